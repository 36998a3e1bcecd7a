"""The classes of `ai_edge_litert.interpreter`, so that a script for it changes one import."""

import contextlib
import enum
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._model import FilePath, load
from ._types import Error

__all__ = ["Interpreter", "OpResolverType", "SignatureRunner", "load_delegate"]


class OpResolverType(enum.Enum):
    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


def load_delegate(library: str, options: dict[str, Any] | None = None) -> NoReturn:
    """Fails as for a device that is not there, so that a script falls back to the CPU."""
    raise ValueError(f"Failed to load delegate from {library}: sprat runs on the CPU, and has no delegates")


class _Tensor(NamedTuple):
    """As the file declares it."""

    name: str
    element: str
    shape: list[int]
    signature: list[int]
    scales: list[float]
    zero_points: list[int]
    axis: int
    is_variable: bool

    @property
    def dtype(self) -> Any:
        held_as = {"int4": "int8", "int2": "int8", "uint4": "uint8", "string": "bytes"}
        try:
            return np.dtype(held_as.get(self.element, self.element)).type
        except TypeError:
            return np.object_

    def takes(self, shape: Sequence[int]) -> bool:
        pairs = zip(shape, self.signature, strict=False)
        return len(shape) == len(self.signature) and all(own in (size, -1) for size, own in pairs)


class _Subgraph:
    """Its tensors, and the arrays of those that are inputs and outputs."""

    def __init__(self, tensors: Sequence[Any], inputs: list[int], outputs: list[int]) -> None:
        self.tensors = [_Tensor(*each) for each in tensors]
        self.inputs = inputs
        self.outputs = outputs
        self.method = ""
        self.shapes = {index: tuple(self.tensors[index].shape) for index in inputs}
        self.input_arrays: dict[int, NDArray[Any]] = {}
        self.output_arrays: dict[int, NDArray[Any]] = {}  # Empty until they are asked for, or computed.
        self.is_allocated = False

    def tensor(self, index: int) -> _Tensor:
        if not 0 <= index < len(self.tensors):
            raise ValueError(f"Invalid tensor index {index}: there are {len(self.tensors)} tensors")
        return self.tensors[index]

    def arguments(self) -> list[NDArray[Any]]:
        return [self.input_arrays[index] for index in self.inputs]


class Interpreter:
    """Runs a .tflite file. As in LiteRT, quantized tensors hold codes, and the default is one thread.

    `rounding="tflite-micro"` is sprat's own, and gives the bits of TFLite Micro's reference kernels.
    """

    def __init__(
        self,
        model_path: FilePath | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[Any] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
        *,
        rounding: str | None = None,
    ) -> None:
        source = model_path or model_content
        if not source or (model_path and model_content):
            raise ValueError("give either `model_path` or `model_content`")
        if num_threads is not None and (not isinstance(num_threads, int) or num_threads < 1):
            raise ValueError(f"num_threads must be a whole number from 1 on, not {num_threads!r}")
        if experimental_delegates:
            raise ValueError("sprat runs on the CPU, and has no delegates. Leave out experimental_delegates")
        if experimental_preserve_all_tensors:
            raise ValueError("sprat fuses layers, so it cannot preserve the tensors between them")
        try:
            model = load(source, threads=num_threads or 1, rounding=rounding)
        except Error as error:
            raise ValueError(str(error)) from error
        if model.format != "tflite":
            raise ValueError(f"this is no .tflite file, but {model.format}. Open it with sprat.load")

        self._runner = model._runner
        subgraphs, signatures = _core.tflite_layout(self._runner)
        self._subgraphs = [_Subgraph(*each) for each in subgraphs]
        self._signatures = {}
        for method, (key, subgraph, inputs, outputs) in zip(model.methods, signatures, strict=True):
            self._subgraphs[subgraph].method = method
            if inputs or outputs:
                self._signatures[key] = subgraph, dict(sorted(inputs.items())), dict(sorted(outputs.items()))
        tensors = [tensor for subgraph in self._subgraphs for tensor in subgraph.tensors]
        self._has_variables = any(tensor.is_variable for tensor in tensors)
        self._has_resources = any(tensor.element == "resource" for tensor in tensors)
        self._has_run = False
        self._open_ranks: dict[tuple[int, int], int] = {}  # Of the inputs that left the file's shapes.

        resolver = OpResolverType(experimental_op_resolver_type)
        if resolver not in (OpResolverType.AUTO, OpResolverType.BUILTIN) and any(t.scales for t in tensors):
            raise ValueError(
                f"{resolver.name} rounds integers in a way of its own, which sprat does not have. Leave it "
                "out, or give rounding='tflite-micro' for the bits of TFLite Micro's reference kernels"
            )

    def allocate_tensors(self) -> None:
        """Needed once, and after each resize."""
        self._allocate(0)

    def invoke(self) -> None:
        self._invoke(0)

    def get_input_details(self) -> list[dict[str, Any]]:
        return [self._details(index, 0) for index in self._subgraphs[0].inputs]

    def get_output_details(self) -> list[dict[str, Any]]:
        return [self._details(index, 0) for index in self._subgraphs[0].outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[dict[str, Any]]:
        """The tensors between layers have the shapes that the file declares."""
        count = len(self._subgraph(subgraph_index).tensors)
        return [self._details(index, subgraph_index) for index in range(count)]

    def num_subgraphs(self) -> int:
        return len(self._subgraphs)

    def resize_tensor_input(self, input_index: int, tensor_size: ArrayLike, strict: bool = False) -> None:
        """Unless `strict`, also along the axes that the file fixes."""
        self._resize(input_index, 0, tensor_size, strict)

    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        """Copies a value of the input's own type and shape."""
        self._set(tensor_index, 0, value)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> NDArray[Any]:
        """A copy of an input, an output or a constant."""
        return self._array(tensor_index, subgraph_index).copy()

    def tensor(self, tensor_index: int) -> Callable[[], NDArray[Any]]:
        """A function that gives the tensor's present array, with no copy."""
        return lambda: self._array(tensor_index, 0)

    def reset_all_variables(self) -> None:
        """Resets the variable tensors, such as an LSTM's state. As in LiteRT, resource variables stay."""
        if self._has_variables:
            self._refuse_to_lose_resources("reset the variable tensors")
            self._runner.reset_state()

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            key: {"inputs": list(inputs), "outputs": list(outputs)}
            for key, (_, inputs, outputs) in sorted(self._signatures.items())
        }

    def get_signature_runner(self, signature_key: str | None = None) -> "SignatureRunner":
        """The key may be left out if the file has just one signature."""
        if signature_key is None and len(self._signatures) == 1:
            [signature_key] = self._signatures
        return SignatureRunner(self, signature_key)

    def _subgraph(self, number: int) -> _Subgraph:
        if not 0 <= number < len(self._subgraphs):
            raise ValueError(f"subgraph_index {number} is out of range: there are {len(self._subgraphs)}")
        return self._subgraphs[number]

    def _refuse_to_lose_resources(self, action: str) -> None:
        if self._has_resources and self._has_run:
            raise Error(f"sprat cannot {action} and keep the resource variables too", "unsupported")

    def _resize(self, index: int, number: int, sizes: ArrayLike, strict: bool) -> None:
        subgraph = self._subgraphs[number]
        tensor, shape = subgraph.tensor(index), tuple(np.asarray(sizes, np.int64).ravel().tolist())
        if index not in subgraph.shapes:
            raise ValueError(f"tensor {index} is no input. Those are {subgraph.inputs}")
        if shape == subgraph.shapes[index]:
            return
        if min(shape, default=0) < 0 or (strict and not tensor.takes(shape)):
            raise Error(
                f"input '{tensor.name}' is declared as {tensor.signature}, and cannot become {list(shape)}",
                "invalid_input",
            )
        rank = self._open_ranks.get((number, index))
        if not (tensor.takes(shape) if rank is None else rank == len(shape)):
            self._refuse_to_lose_resources("resize a fixed dimension")
            ranks = self._open_ranks | {(number, index): len(shape)}
            self._runner = _core.tflite_resizable(self._runner, [[*key, n] for key, n in ranks.items()])
            self._open_ranks = ranks
        subgraph.shapes[index] = shape
        subgraph.is_allocated = False

    def _allocate(self, number: int) -> None:
        subgraph = self._subgraphs[number]
        if subgraph.is_allocated:
            return
        self._runner.check_runnable(subgraph.method)
        if subgraph.input_arrays:
            self.reset_all_variables()
        for index, shape in subgraph.shapes.items():
            if index not in subgraph.input_arrays or subgraph.input_arrays[index].shape != shape:
                subgraph.input_arrays[index] = np.zeros(shape, subgraph.tensors[index].dtype)
        subgraph.output_arrays = {}
        subgraph.is_allocated = True

    def _invoke(self, number: int) -> None:
        subgraph = self._subgraphs[number]
        if not subgraph.is_allocated:
            raise Error("the model is not ready. Call allocate_tensors() first", "invalid_input")
        outputs = self._runner.run(subgraph.arguments(), subgraph.method)
        subgraph.output_arrays = dict(zip(subgraph.outputs, outputs, strict=True))
        self._has_run = True

    def _set(self, index: int, number: int, value: ArrayLike) -> None:
        subgraph, array = self._subgraphs[number], np.asarray(value)
        if index not in subgraph.shapes:
            name = subgraph.tensor(index).name
            raise ValueError(f"Cannot set tensor {index}, '{name}': sprat sets only inputs")
        target = self._array(index, number)
        if array.dtype != target.dtype or array.shape != target.shape:
            raise ValueError(
                f"Cannot set tensor: input '{subgraph.tensors[index].name}' is {target.dtype} "
                f"{list(target.shape)}, and this is {array.dtype} {list(array.shape)}"
            )
        target[...] = array

    def _outputs(self, subgraph: _Subgraph) -> dict[int, NDArray[Any]]:
        """Before the first run, zeros in the shapes that it will give, as far as those can be known."""
        if not subgraph.output_arrays:
            shapes = [subgraph.tensors[index].shape for index in subgraph.outputs]
            # A loop over inputs that are not set yet might never end.
            if "WHILE" not in self._runner.operators(subgraph.method):
                with contextlib.suppress(Error):
                    shapes = self._runner.output_shapes(subgraph.arguments(), subgraph.method)
            for index, shape in zip(subgraph.outputs, shapes, strict=True):
                subgraph.output_arrays[index] = np.zeros(shape, subgraph.tensors[index].dtype)
        return subgraph.output_arrays

    def _array(self, index: int, number: int) -> NDArray[Any]:
        subgraph = self._subgraph(number)
        if subgraph.is_allocated and index in subgraph.shapes:
            return subgraph.input_arrays[index]
        if subgraph.is_allocated and index in subgraph.outputs:
            return self._outputs(subgraph)[index]
        name = subgraph.tensor(index).name
        if index in subgraph.shapes or index in subgraph.outputs:
            raise ValueError(f"tensor '{name}' is unallocated. Call allocate_tensors() first")
        return self._constant(index, number)

    def _constant(self, index: int, number: int) -> NDArray[Any]:
        tensor = self._subgraphs[number].tensors[index]
        content = _core.tflite_constant(self._runner, number, index)
        dtype, count = np.dtype(tensor.dtype), math.prod(tensor.shape)
        if dtype.name != tensor.element or len(content) < count * dtype.itemsize:
            raise ValueError(
                f"tensor {index}, '{tensor.name}', is no input, output or dense constant, so it has no data"
            )
        return np.frombuffer(content, dtype, count).reshape(tensor.shape)

    def _details(self, index: int, number: int) -> dict[str, Any]:
        subgraph = self._subgraphs[number]
        tensor = subgraph.tensors[index]
        shape: Sequence[int] = subgraph.shapes.get(index, tensor.shape)
        if index in subgraph.outputs and subgraph.is_allocated:
            shape = self._outputs(subgraph)[index].shape
        zero_points = tensor.zero_points or [0] * len(tensor.scales)
        return {
            "name": tensor.name,
            "index": index,
            "shape": np.array(shape, np.int32),
            "shape_signature": np.array(tensor.signature if -1 in tensor.signature else shape, np.int32),
            "dtype": tensor.dtype,
            "quantization": (tensor.scales[0], zero_points[0]) if len(tensor.scales) == 1 else (0.0, 0),
            "quantization_parameters": {
                "scales": np.array(tensor.scales, np.float32),
                "zero_points": np.array(zero_points, np.int64).astype(np.int32),
                "quantized_dimension": tensor.axis if tensor.scales else 0,
                "block_size": 0,
            },
            "sparsity_parameters": {},
        }


class SignatureRunner:
    """One entry point of a model, with its inputs and outputs by name. It resizes the inputs as needed."""

    def __init__(self, interpreter: Interpreter, signature_key: str | None) -> None:
        if signature_key not in interpreter._signatures:
            keys = list(interpreter._signatures)
            raise ValueError(f"Invalid signature_key {signature_key!r}. The model's signatures are {keys}")
        self._interpreter = interpreter
        self._subgraph, self._inputs, self._outputs = interpreter._signatures[signature_key]

    def __call__(self, /, **inputs: Any) -> dict[str, NDArray[Any]]:
        if inputs.keys() != self._inputs.keys():
            raise ValueError(f"the signature's inputs are {list(self._inputs)}, not {list(inputs)}")
        interpreter, subgraph = self._interpreter, self._subgraph
        for name, value in inputs.items():
            interpreter._resize(self._inputs[name], subgraph, np.shape(value), strict=False)
        interpreter._allocate(subgraph)
        for name, value in inputs.items():
            interpreter._set(self._inputs[name], subgraph, value)
        interpreter._invoke(subgraph)
        return {name: interpreter.get_tensor(index, subgraph) for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, dict[str, Any]]:
        return {name: self._interpreter._details(i, self._subgraph) for name, i in self._inputs.items()}

    def get_output_details(self) -> dict[str, dict[str, Any]]:
        return {name: self._interpreter._details(i, self._subgraph) for name, i in self._outputs.items()}
