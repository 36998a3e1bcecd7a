"""Hands a tool its inputs and samples, in whichever form the caller has them."""

import functools
import io
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._inputs import as_array
from ._types import Error

# Its kind, the input's name, what messages call it, and its content.
_Source = tuple[str, str, bytes, Any]


def _is_picture(value: Any) -> bool:
    """One of Pillow's."""
    return hasattr(value, "getbands")


def _is_file(value: Any) -> bool:
    return isinstance(value, str | os.PathLike | bytes) or _is_picture(value)


def _is_file_or_array(value: Any) -> bool:
    return _is_file(value) or hasattr(value, "__array__")


def _is_group(value: Any) -> bool:
    """A list of files or arrays, and not the numbers of one array."""
    return isinstance(value, list | tuple) and any(
        _is_file_or_array(each) and not isinstance(each, np.generic) for each in value
    )


def _is_stream(value: Any) -> bool:
    """A generator, or one of PyTorch's loaders or data sets."""
    if _is_file_or_array(value) or isinstance(value, list | tuple | range | Mapping):
        return False
    return isinstance(value, Iterable) or hasattr(value, "__getitem__")


def _dense(value: Any, place: str, copy: bool) -> NDArray[Any]:
    try:
        array = as_array(value)
    except ValueError as error:
        raise Error(f"{place}: this is no array: {error}", "invalid_input") from None
    if array.dtype.kind not in "biuf":
        raise Error(f"{place}: this holds {array.dtype}, and not numbers", "invalid_input")
    dense = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    return dense.copy() if copy else dense


def _source(value: Any, name: str, place: str, copy: bool = False) -> _Source:
    if isinstance(value, str | os.PathLike):
        return "path", name, os.fsencode(Path(value).absolute()), None
    if type(value) in (int, float):
        return "numbers", name, repr(value).encode(), None
    if _is_picture(value):
        value.convert("RGB").save(file := io.BytesIO(), "PNG", compress_level=0)
        value = file.getvalue()
    if isinstance(value, bytes):
        return "bytes", name, place.encode(), value
    return "array", name, place.encode(), _dense(value, place, copy)


def _sources(call: Any, place: str, copy: bool = False) -> list[_Source]:
    """For one value, or for a list or a dictionary with one for each input."""
    if not isinstance(call, Mapping | list | tuple):
        return [_source(call, "", place, copy)]
    if not isinstance(call, Mapping):
        return [_source(each, "", f"{place}[{index}]", copy) for index, each in enumerate(call)]
    return [_source(each, str(name), f"{place}[{name!r}]", copy) for name, each in call.items()]


def add_samples(job: _core.Job, role: str, samples: Iterable[Any]) -> None:
    """Each is the inputs of one call. A dictionary may hold more than the model takes, such as labels."""
    # A generator may fill one array again and again.
    copy = not isinstance(samples, list | tuple)
    input_names = functools.cache(job.input_names)
    index = -1
    for index, sample in enumerate(samples):
        place = f"{role}[{index}]"
        if isinstance(sample, Mapping):
            known = {*input_names(), *(f"input{number}" for number in range(len(input_names())))}
            sample = {name: each for name, each in sample.items() if name in known} or sample
        if isinstance(sample, Mapping) and not any(map(_is_file, sample.values())):
            arrays = {str(name): _dense(each, f"{place}[{name!r}]", copy) for name, each in sample.items()}
            job.add_sample(role, [("arrays", "", place.encode(), arrays)])
        else:
            job.add_sample(role, _sources(sample, place, copy))
    if index < 0:
        raise Error(f"{role} holds no sample. A generator gives its samples only once", "invalid_input")


def _zipped(columns: Mapping[str, Any], role: str) -> Iterable[dict[str, Any]]:
    end = object()
    iterators = {name: iter(column) for name, column in columns.items()}
    while True:
        sample = {name: next(each, end) for name, each in iterators.items()}
        ended = [name for name, each in sample.items() if each is end]
        if len(ended) == len(sample):
            return
        if ended:
            raise Error(f"{role}[{ended[0]!r}] holds fewer samples than the others", "invalid_input")
        yield sample


def add_dataset(job: _core.Job, role: str, value: Any) -> None:
    """Either one value for each input, such as a folder or an array, or else samples one by one."""
    input_count = functools.cache(lambda: len(job.input_names()))

    def is_call(item: Any) -> bool:
        return isinstance(item, Mapping) or (_is_group(item) and len(item) == input_count())

    def is_list_of_samples() -> bool:
        if not isinstance(value, list | tuple) or any(map(is_call, value)):
            return isinstance(value, list | tuple)
        if len(value) < 2 or len(value) <= input_count():
            return False
        # An .npz holds a whole call.
        return input_count() == 1 or all(map(_is_file, value))

    if isinstance(value, Mapping) and any(_is_group(each) or _is_stream(each) for each in value.values()):
        add_samples(job, role, _zipped(value, role))
    elif _is_stream(value) or is_list_of_samples():
        add_samples(job, role, value)
    else:
        job.add_sources(role, _sources(value, role))
