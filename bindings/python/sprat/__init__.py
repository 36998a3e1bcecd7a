"""Run .pte, ONNX, .tflite and TorchScript files on the CPU: `sprat.load(path)(x)`."""

from ._commands import Report
from ._core import version as __version__
from ._generator import Generation, Generator, Stream
from ._model import Model, load
from ._tokenizer import Tokenizer
from ._tools import bench, compare, convert, embed, generate, inspect, profile, quantize
from ._types import Error, MethodInfo, Quantization, TensorInfo

__all__ = [
    "Error",
    "Generation",
    "Generator",
    "MethodInfo",
    "Model",
    "Quantization",
    "Report",
    "Stream",
    "TensorInfo",
    "Tokenizer",
    "__version__",
    "bench",
    "compare",
    "convert",
    "embed",
    "generate",
    "inspect",
    "load",
    "profile",
    "quantize",
]
