"""Makes what a caller has into what an input takes, where that loses nothing and guesses nothing."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._types import Error, Quantization, TensorInfo


def numpy_dtype(info: TensorInfo) -> np.dtype[Any] | None:
    return None if info.dtype == "bfloat16" else np.dtype(info.dtype)


def as_array(value: Any) -> NDArray[Any]:
    """Of a torch tensor too. NumPy has no bfloat16, so that is widened."""
    if hasattr(value, "detach"):
        value = (value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy(force=True)
    return np.asarray(value)


def _is_undeclared(info: TensorInfo) -> bool:
    return info.dynamic and not info.shape


def is_undeclared_double(value: Any, info: TensorInfo) -> bool:
    """Whether only the model's code can tell if it takes this float64 array as it is."""
    return _is_undeclared(info) and str(getattr(value, "dtype", "")).endswith("float64")


def _cannot_hold(info: TensorInfo, dtype: np.dtype[Any], value: Any) -> Error:
    return Error(f"input '{info.name}' is {dtype}, which cannot hold {value}", "invalid_input")


def _converted(array: NDArray[Any], info: TensorInfo, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Floats may be rounded, but none becomes infinite. Whole numbers stay as they are."""
    with np.errstate(over="ignore"):
        converted = array.astype(dtype)
    if dtype.kind == "f":
        lost = np.isinf(converted) & np.isfinite(array)
    else:
        lost = (converted.astype(array.dtype) != array) | ((converted < 0) != (array < 0))
    if lost.any():
        raise _cannot_hold(info, dtype, array[lost][0])
    return converted


def _from_numbers(value: Any, info: TensorInfo, dtype: np.dtype[Any]) -> NDArray[Any]:
    """NumPy makes floats or objects of Python's integers where they pass 2**63."""
    array = np.asarray(value)
    if array.dtype.kind != "O" and (array.dtype.kind != "f" or dtype.kind == "f" or info.quantization):
        return array
    numbers = np.asarray(value, object)
    if not all(isinstance(each, int) for each in numbers.flat):
        return array
    try:
        return numbers.astype(float if dtype.kind == "f" or info.quantization else np.uint64)
    except OverflowError:
        raise _cannot_hold(info, dtype, "these values") from None


def _encoded(array: NDArray[Any], info: TensorInfo, codes: Quantization) -> NDArray[Any]:
    reals = _converted(array, info, np.dtype(np.float32))
    if np.isnan(reals).any():
        raise _cannot_hold(info, np.dtype(info.dtype), np.nan)
    least, most = codes.decode([codes.quant_min, codes.quant_max])
    # Calibration cuts a little off both ends on purpose.
    margin = (most - least) / 10
    if clipped := np.count_nonzero((reals < least - margin) | (reals > most + margin)):
        start = f"input '{info.name}' is quantized to values from {least:.3g} to {most:.3g}"
        if 2 * clipped > reals.size:
            raise Error(
                f"{start}, which would clip most of these, from {reals.min():.3g} to {reals.max():.3g}. "
                "Scale them as the model's samples were, or quantize it again on such values",
                "invalid_input",
            )
        warnings.warn(f"{start}, which clips some of these", RuntimeWarning, stacklevel=4)
    return codes.encode(reals, info.dtype)


def fitted(value: Any, info: TensorInfo, dtype: np.dtype[Any] | None) -> Any:
    """A dense array of `dtype`. What would need a guess is left for the engine to refuse."""
    is_tensor = hasattr(value, "detach")
    if is_tensor and not value.is_cpu:
        raise Error(f"input '{info.name}' is on {value.device}; call .cpu() first", "invalid_input")
    if is_tensor and dtype is None:
        return value.detach().contiguous()
    # Python's numbers stand for their value, whatever their type.
    is_typed = is_tensor or isinstance(value, np.ndarray | np.generic)
    array = as_array(value) if is_typed or dtype is None else _from_numbers(value, info, dtype)
    array = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    if array.size == 1 and array.ndim < len(info.shape) and (info.dynamic or max(info.shape) == 1):
        array = array.reshape([1] * len(info.shape))
    kind = array.dtype.kind
    if dtype is None or array.dtype == dtype or kind not in "biuf":
        return array
    if info.quantization:
        return _encoded(array, info, info.quantization) if kind == "f" or not is_typed else array
    if dtype.kind == "f":
        is_real = kind == "f" or not (is_typed or _is_undeclared(info))
        return _converted(array, info, dtype) if is_real else array
    return array if kind == "f" or _is_undeclared(info) else _converted(array, info, dtype)
