"""Spells keywords as the command's flags, whose parser checks them."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._types import Error

# The flags whose one value is several numbers, with what stands between those.
_SEPARATORS = {"mean": ",", "std": ",", "resize": "x", "crop": "x", "shape": "x"}
_SEPARATORS |= {"input": ",", "encode": ",", "decode": ",", "stop_token": ",", "labels": ","}
# The flags that may be given several times. Of any other, the command would use only the last.
_REPEATABLE = {"shape", "data", "input", "encode", "decode", "stop_token", "keep_float"}


def _plain(value: Any) -> Any:
    """Arrays, tensors and tuples as lists, and NumPy's scalars as Python's."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return [_plain(each) for each in value] if isinstance(value, list | tuple | range) else value


def _with_ranges_spelled(shape: Any) -> Any:
    """A shape that holds a `range` as the command's text, and likewise each of several shapes."""
    if not isinstance(shape, list | tuple):
        return shape
    if not any(isinstance(size, range) for size in shape):
        return [_with_ranges_spelled(each) for each in shape]
    return "x".join(
        f"{size.start}..{size.stop - 1}:{size.step}" if isinstance(size, range) else str(_plain(size))
        for size in shape
    )


def _texts(key: str, value: Any) -> list[str]:
    """One for each time that the flag is given."""
    value = _plain(_with_ranges_spelled(value) if key == "shape" else value)
    if isinstance(value, Mapping) and key in _REPEATABLE:
        return [f"{name}={text}" for name, each in value.items() for text in _texts(key, each)]
    if not isinstance(value, list):
        return [os.fspath(value) if isinstance(value, os.PathLike) else str(value)]
    if value and key in _SEPARATORS and all(isinstance(each, int | float) for each in value):
        return [_SEPARATORS[key].join(map(str, value))]
    if len(value) > 1 and key not in _REPEATABLE:
        wanted = "numbers" if key in _SEPARATORS else "one value"
        raise Error(f"{key} takes {wanted}, not {value!r}", "invalid_option")
    return [text for each in value for text in _texts(key, each)]


def flags(options: Mapping[str, Any]) -> list[str]:
    words = []
    for key, value in options.items():
        flag = "--" + key.replace("_", "-")
        if isinstance(value, bool | np.bool_):
            words += [flag] if value else []
        elif value is not None:
            for text in _texts(key, value):
                words += [f"{flag}={text}"] if text else [flag, ""]
    return words
