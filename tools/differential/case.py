"""A model with its inputs and the oracle's outputs, in memory and on disk."""

import io
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Jitter:
    """Seeded noise that stands for another runtime's rounding, and is some tens of times as large.

    Trials 2n and 2n + 1 draw opposite noise, so one of the two carries a near tie over to its other side.
    """

    def __init__(self, trial: int) -> None:
        self._random = np.random.default_rng(trial // 2)
        self._sign = 1 if trial % 2 else -1

    def __call__(self, x: Array, size: Array | float | None = None) -> Array:
        """Floats, moved by a small part of `size`, which by default is each element itself.

        So by default a zero stays zero, though it may change sign. Infinities and other dtypes stay.
        """
        if x.dtype.kind != "f":
            return x
        part = {2: 2.0**-9, 4: 2.0**-17, 8: 2.0**-42}[x.itemsize]
        draws = self._sign * self._random.uniform(-1, 1, x.shape)
        with np.errstate(all="ignore"):
            moved = x + part * draws * (np.abs(x) if size is None else size)
            moved = np.where(moved == 0, 0 * draws, moved)
            return np.where(np.isfinite(x), moved, x).astype(x.dtype)

    def or_zero(self, x: Array, unjittered: Array) -> Array:
        """What is nothing but rounding error may as well be exactly zero, which noise alone never hits."""
        if x.shape != unjittered.shape or self._random.random() < 0.75:
            return x
        with np.errstate(all="ignore"):
            return np.where(np.abs(x - unjittered) > np.abs(unjittered), 0, x).astype(x.dtype)


class IllConditioned(Exception):
    """Rounding alone changes a shape, or leads to a result that the format leaves undefined."""


@dataclass
class Case:
    suffix: str
    model: bytes
    inputs: list[Array]
    expected: list[Array]
    text: str = ""
    """The model, for a person to read."""
    rerun: Callable[[Jitter], list[Array]] | None = None
    """The oracle's outputs with jitter wherever another runtime may round differently."""
    parts: Callable[[], Iterable["Case"]] = tuple
    """Smaller cases cut from this one, the smallest first. The first that still fails is reported."""
    slack: list[Array] = field(default_factory=list)
    """How far rounding alone can move each expected element. Empty until it is measured."""

    def files(self, stem: str) -> dict[str, bytes]:
        """The model, and an .npz that `sprat run` takes for both `-i` and `--expect`."""
        groups = {"input": self.inputs, "output": self.expected, "slack": self.slack}
        arrays: dict[str, Any] = {f"{name}{i}": x for name in groups for i, x in enumerate(groups[name])}
        archive = io.BytesIO()
        np.savez(archive, **arrays)
        return {stem + self.suffix: self.model, f"{stem}{self.suffix}.npz": archive.getvalue()}

    @staticmethod
    def from_files(name: str, files: Mapping[str, bytes]) -> "Case":
        arrays = np.load(io.BytesIO(files[f"{name}.npz"]))
        inputs, expected, slack = (
            [arrays[key] for key in arrays if key.startswith(group)] for group in ("input", "output", "slack")
        )
        return Case(name[name.rindex(".") :], files[name], inputs, expected, slack=slack)
