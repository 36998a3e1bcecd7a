"""Run .pte, ONNX, .tflite and TorchScript files on the CPU: `sprat.load(path)(x)`."""

from ._commands import Report
from ._core import version as __version__
from ._model import Model, load
from ._tools import bench, compare, convert, generate, inspect, profile, quantize
from ._types import Error, MethodInfo, Quantization, TensorInfo

__all__ = [
    "Error",
    "MethodInfo",
    "Model",
    "Quantization",
    "Report",
    "TensorInfo",
    "__version__",
    "bench",
    "compare",
    "convert",
    "generate",
    "inspect",
    "load",
    "profile",
    "quantize",
]
