"""Seeded choices, shapes and arrays, with the values that rewrites forget."""

import random
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from tools.differential.case import Array

T = TypeVar("T")
INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")


class Values:
    def __init__(self, seed: int, attempt: int) -> None:
        self.random = random.Random(f"{seed} {attempt}")
        self.numbers = np.random.default_rng([seed, attempt])

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, *options: T) -> T:
        return self.random.choice(options)

    def between(self, lowest: int, highest: int) -> int:
        return self.random.randint(lowest, highest)

    def maybe(self, *options: T) -> T | None:
        """For an attribute that may be left out."""
        return self.pick(*options) if self.chance(0.6) else None

    def any_dtype(self) -> str:
        if self.chance(0.68):
            return "float32"
        return self.pick("float16", "float64", "bool", "int64", "int64", "int64", "int32", *INTEGERS)

    def shape(self, rank: int | None = None) -> list[int]:
        rank = self.pick(0, 1, 2, 2, 3, 3, 4, 4, 4, 4, 5) if rank is None else rank
        shape = [self.pick(1, 1, 2, 3, 4, 5, 6, 8) for _ in range(rank)]
        if rank > 3:
            shape[0] = self.pick(1, 1, 2)
        if 0 < rank < 5 and self.chance(0.25):
            shape[self.between(rank // 4, rank - 1)] = self.pick(7, 9, 16, 17, 33)
        if rank > 0 and self.chance(0.01):
            shape[self.between(0, rank - 1)] = 0
        return shape

    def broadcastable(self, shape: Sequence[int], may_grow: bool = True) -> list[int]:
        """A shape that broadcasts with this one."""
        kept = self.pick(0, 0.3, 0.7, 1)
        other = [size if self.chance(kept) else 1 for size in shape]
        if may_grow and self.chance(0.1):
            other = [self.pick(1, 3) if size == 1 else mine for size, mine in zip(shape, other, strict=True)]
            return [1, *other] if len(other) < 5 and self.chance(0.3) else other
        return other[self.pick(0, self.between(0, len(shape))) :]

    def normal(self, shape: Sequence[int], size: float = 1, dtype: DTypeLike = "float32") -> Array:
        """With few digits, so that a recording compresses."""
        fractions, exponents = np.frexp(size * self.numbers.standard_normal(shape))
        return np.asarray(np.ldexp(np.round(64 * fractions) / 64, exponents), dtype)

    def integers(self, shape: Sequence[int], lowest: int, highest: int, dtype: DTypeLike = "int64") -> Array:
        return np.asarray(self.numbers.integers(lowest, highest, shape, endpoint=True)).astype(dtype)

    def array(self, shape: Sequence[int], dtype: DTypeLike) -> Array:
        dtype = np.dtype(dtype)
        if dtype.kind == "b":
            return np.asarray(self.numbers.random(shape) < self.pick(0, 0.2, 0.5, 0.5, 0.8, 1))
        return self._reals(shape, dtype) if dtype.kind == "f" else self._whole(shape, dtype)

    def _sprinkled(self, x: Array, options: Sequence[Any], count: int) -> Array:
        for _ in range(count if x.size else 0):
            x.flat[self.between(0, x.size - 1)] = self.pick(*options)
        return x

    def _reals(self, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
        x = self.normal(shape, self.pick(1, 1, 1, 1, 3, 0.01, 30), dtype)
        match self.pick(*["plain"] * 7, "halves", "mask", "hole", "hole", "outlier", "not finite"):
            case "halves":
                return np.asarray(self.integers(shape, -8, 8) / 2, dtype)
            case "mask":
                return self.array(shape, bool).astype(dtype)
            case "hole":
                starts = [self.between(0, size // 2) for size in shape[-2:]]
                hole: Any = (..., *(slice(start, start + self.between(1, 7)) for start in starts))
                x[hole] = 0
            case "outlier":
                self._sprinkled(x, (-9999, 3e4) if dtype.itemsize == 2 else (-9999, 1e6, -1e9), 1)
            case "not finite":
                self._sprinkled(x, (np.nan, np.inf, -np.inf), self.pick(1, 1, 2))
        return x

    def _whole(self, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
        limits = np.iinfo(dtype)
        if self.chance(0.15):
            return np.asarray(self.numbers.integers(limits.min, limits.max, shape, dtype, endpoint=True))
        x = self.integers(shape, max(limits.min, -9), 9, dtype)
        # Beyond what a float32 or a float64 holds exactly, and the ends of the type.
        large = [sign * (2**bits + odd) for sign in (1, -1) for bits in (24, 53, 62) for odd in (1, 3)]
        fitting = [
            n for n in (*large, limits.min, limits.max, limits.max - 1) if limits.min <= n <= limits.max
        ]
        return self._sprinkled(x, fitting, self.pick(0, 0, 1, 4))
