"""The classes of `executorch.runtime`, so that a script for it changes one import."""

import enum
import math
from collections.abc import Sequence
from typing import Any

from . import _model, _types

# The numbers of PyTorch's ScalarType, and the bytes of an element.
_SCALAR_TYPES = {
    "uint8": (0, 1),
    "int8": (1, 1),
    "int16": (2, 2),
    "int32": (3, 4),
    "int64": (4, 8),
    "float16": (5, 2),
    "float32": (6, 4),
    "float64": (7, 8),
    "bool": (11, 1),
    "bfloat16": (15, 2),
    "uint16": (27, 2),
    "uint32": (28, 4),
    "uint64": (29, 8),
}


class Verification(enum.Enum):
    """sprat always checks the whole file."""

    Minimal = 0
    InternalConsistency = 1


class TensorInfo:
    def __init__(self, info: _types.TensorInfo) -> None:
        self._info = info

    def sizes(self) -> tuple[int, ...]:
        return self._info.shape

    def dtype(self) -> int:
        return _SCALAR_TYPES[self._info.dtype][0]

    def nbytes(self) -> int:
        return math.prod(self._info.shape) * _SCALAR_TYPES[self._info.dtype][1]

    def is_memory_planned(self) -> bool:
        return True


class MethodMeta:
    def __init__(self, info: _types.MethodInfo) -> None:
        self._info = info

    def name(self) -> str:
        return self._info.name

    def num_inputs(self) -> int:
        return len(self._info.inputs)

    def num_outputs(self) -> int:
        return len(self._info.outputs)

    def input_tensor_meta(self, index: int) -> TensorInfo:
        return TensorInfo(self._info.inputs[index])

    def output_tensor_meta(self, index: int) -> TensorInfo:
        return TensorInfo(self._info.outputs[index])


class Method:
    def __init__(self, model: _model.Model, name: str) -> None:
        self._model = model
        self._info = model.methods[name]

    @property
    def metadata(self) -> MethodMeta:
        return MethodMeta(self._info)

    def execute(self, inputs: Sequence[Any]) -> list[Any]:
        """Takes and gives torch tensors. Quantized ones hold codes, and a number is a tensor of rank 0."""
        import torch

        outputs = [torch.from_numpy(output) for output in self._model.run(inputs, self._info.name, raw=True)]
        narrow = {index for index, info in enumerate(self._info.outputs) if info.dtype == "bfloat16"}
        return [output.bfloat16() if index in narrow else output for index, output in enumerate(outputs)]


class Program:
    def __init__(self, model: _model.Model) -> None:
        self._model = model

    @property
    def method_names(self) -> set[str]:
        return set(self._model.methods)

    def load_method(self, name: str) -> Method:
        """Methods keep their state in the program."""
        if name not in self._model.methods:
            raise _types.Error(
                f"there is no method '{name}'. The model has: {', '.join(self._model.methods)}", "not_found"
            )
        return Method(self._model, name)

    def metadata(self, name: str) -> MethodMeta:
        return self.load_method(name).metadata


class BackendRegistry:
    """The delegates whose payloads sprat runs."""

    @property
    def registered_backend_names(self) -> list[str]:
        return ["XnnpackBackend"]

    def is_available(self, name: str) -> bool:
        return name in self.registered_backend_names


class Runtime:
    backend_registry = BackendRegistry()

    @staticmethod
    def get() -> "Runtime":
        return _RUNTIME

    def load_program(
        self,
        data: Any,
        *,
        verification: Verification = Verification.InternalConsistency,
        data_path: _model.FilePath | None = None,
    ) -> Program:
        """From a path, bytes or an open file, in any format that sprat reads."""
        return Program(_model.load(data.read() if hasattr(data, "read") else data, data=data_path or ()))


_RUNTIME = Runtime()
