"""What a model says about itself, and how it fails."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray


class Error(RuntimeError):
    """Any failure. `code` is as in the command's JSON, such as `invalid_input` or `unsupported`."""

    def __init__(self, message: str, code: str = "internal") -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Quantization:
    """real = (code - zero_point) * scale."""

    scale: float
    zero_point: int
    quant_min: int
    quant_max: int

    def encode(self, reals: ArrayLike, dtype: DTypeLike) -> NDArray[Any]:
        """The nearest codes, rounded as the command rounds them. NaN becomes `quant_min`."""
        with np.errstate(over="ignore"):
            steps = np.rint(np.asarray(reals, np.float32) * (np.float32(1) / np.float32(self.scale)))
        codes = np.fmin(np.fmax(steps.astype(np.float64) + self.zero_point, self.quant_min), self.quant_max)
        return np.asarray(codes, dtype)

    def decode(self, codes: ArrayLike) -> NDArray[np.float32]:
        """The real values."""
        steps = np.asarray(codes, np.int64) - self.zero_point
        return np.asarray(steps.astype(np.float32) * np.float32(self.scale))


@dataclass(frozen=True)
class TensorInfo:
    """An input or output. If it is `dynamic`, each dimension is an upper bound, or -1 for none."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    dynamic: bool
    quantization: Quantization | None


@dataclass(frozen=True)
class MethodInfo:
    """One entry point of a model."""

    name: str
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
