"""Tensors that are bound to a session ahead of a run. All are NumPy arrays in the CPU's memory."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sprat.onnxruntime._errors import failure

# NumPy's names, by the numbers of ONNX's TensorProto.DataType.
_ELEMENT_TYPES = {1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64"}
_ELEMENT_TYPES |= {9: "bool", 10: "float16", 11: "float64", 12: "uint32", 13: "uint64"}


def type_name(dtype: str) -> str:
    """Such as "tensor(float)"."""
    own = {"float32": "float", "float64": "double"}.get(dtype, dtype)
    return f"tensor({own})"


def _dtype(element_type: DTypeLike | int) -> np.dtype[Any]:
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    if element_type not in _ELEMENT_TYPES:
        raise failure(f"NumPy has no type for ONNX's element type {element_type}", "unsupported")
    return np.dtype(_ELEMENT_TYPES[element_type])


def _check_device(device_type: str) -> None:
    if device_type != "cpu":
        raise failure(f"sprat runs on the CPU, and has no device '{device_type}'", "invalid_option")


def _array_at(address: int, element_type: DTypeLike | int, shape: Sequence[int]) -> NDArray[Any]:
    dtype, count = _dtype(element_type), math.prod(shape)
    if count == 0:
        return np.empty(shape, dtype)
    if not address:
        raise failure("buffer_ptr is null", "invalid_input")
    memory = (ctypes.c_byte * (count * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)


class OrtValue:
    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """It shares the memory of a dense array."""
        _check_device(device_type)
        return cls(np.require(numpy_obj, requirements=["C", "A"]))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: DTypeLike | int, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        _check_device(device_type)
        return cls(np.zeros(shape, _dtype(element_type)))

    def numpy(self) -> NDArray[Any]:
        return self._array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        array, own = np.asarray(data), self._array
        if array.dtype != own.dtype or array.size != own.size:
            raise failure(
                f"the value is {own.dtype} {list(own.shape)}, not {array.dtype} {list(array.shape)}",
                "invalid_input",
            )
        own[...] = array.reshape(own.shape)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return type_name(self._array.dtype.name)

    def element_type(self) -> int:
        return {name: number for number, name in _ELEMENT_TYPES.items()}[self._array.dtype.name]

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False


class IOBinding:
    """Inputs are read where they lie. An output that is bound to memory is copied there."""

    def __init__(self, session: object) -> None:
        self._inputs: dict[str, NDArray[Any]] = {}
        self._targets: dict[str, OrtValue | None] = {}
        self._outputs: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue.numpy()

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _check_device(device_type)
        self._inputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._targets[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _check_device(device_type)
        if buffer_ptr is None:
            self._targets[name] = None
        elif element_type is None or shape is None:
            raise ValueError("an output with a buffer_ptr also needs its element_type and shape")
        else:
            self._targets[name] = OrtValue(_array_at(buffer_ptr, element_type, shape))

    def get_outputs(self) -> list[OrtValue]:
        """Of the last run, in the order in which they were bound."""
        return list(self._outputs)

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [output.numpy().copy() for output in self._outputs]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()
        self._outputs = []

    def synchronize_inputs(self) -> None:
        """The CPU has nothing to wait for."""

    def synchronize_outputs(self) -> None:
        """The CPU has nothing to wait for."""

    def _deliver(self, results: Sequence[NDArray[Any]]) -> None:
        self._outputs = []
        for (name, target), result in zip(self._targets.items(), results, strict=True):
            if target and target.shape() != list(result.shape):
                raise failure(
                    f"output '{name}' has shape {list(result.shape)}, and is bound to {target.shape()}",
                    "invalid_input",
                )
            if target:
                target.update_inplace(result)
            self._outputs.append(target or OrtValue(result))
