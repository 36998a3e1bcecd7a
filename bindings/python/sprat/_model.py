"""Loading and running."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._inputs import fitted, is_undeclared_double, numpy_dtype
from ._types import Error, MethodInfo, Quantization, TensorInfo

FilePath = str | os.PathLike[str]

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_core.count_fork)


def _tensor_infos(described: Iterable[Any]) -> tuple[TensorInfo, ...]:
    return tuple(
        TensorInfo(name, dtype, tuple(shape), dynamic, Quantization(*coding) if coding else None)
        for name, dtype, shape, dynamic, coding, _ in described
    )


class Model:
    """A loaded model and its state; see `load`. Calls from several threads take turns, without the GIL.

    A pickle holds the file's content, and leaves out the state and any data files.
    """

    def __init__(self, source: Path | bytes, options: dict[str, Any]) -> None:
        """Call `load` instead. `options` holds those of its keywords that are not None."""
        self._source = source
        self._options = options
        rest = (options["data"], options, options["threads"], options.get("isa", ""), "fp16" in options)
        self._runner = (
            _core.from_bytes(source, *rest) if isinstance(source, bytes) else _core.from_path(source, *rest)
        )
        self.methods: dict[str, MethodInfo] = {
            name: MethodInfo(name, _tensor_infos(inputs), _tensor_infos(outputs))
            for name, inputs, outputs in self._runner.methods()
        }
        self._default = "forward" if "forward" in self.methods else next(iter(self.methods), "")
        self._dtypes = {name: [*map(numpy_dtype, each.inputs)] for name, each in self.methods.items()}
        self._decoding = {
            name for name, each in self.methods.items() if any(x.quantization for x in each.outputs)
        }
        self._refusing_doubles: set[str] = set()

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        """Of `forward`, or else of the first method."""
        return self.methods[self._default].inputs

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        """Of that method too. `methods` has the others'."""
        return self.methods[self._default].outputs

    @property
    def format(self) -> str:
        """Such as "pte" or "onnx"."""
        return self._runner.format()

    @property
    def isa(self) -> str:
        """The instruction set in use, such as "avx2"."""
        return self._runner.isa()

    @property
    def fp16(self) -> bool:
        """Whether fp16 arithmetic was asked for, and the CPU has it."""
        return self._runner.fp16()

    @property
    def threads(self) -> int:
        """How many are in use."""
        return self._runner.threads()

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Runs the default method. Gives its one output, or a tuple of several."""
        outputs = self.run(self._in_order(self._default, inputs, named) if named else inputs)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def run(
        self, inputs: Sequence[Any] | Mapping[str, Any], method: str | None = None, *, raw: bool = False
    ) -> list[NDArray[Any]]:
        """Runs a method on arrays, torch tensors or numbers, in the model's order or by name.

        Dense arrays of the right dtype are not copied. A quantized input takes real values or codes, and a
        quantized output is given as real values unless `raw` is set. The outputs are yours to keep.
        """
        name = method or self._default
        if name not in self._dtypes:
            return self._runner.run([], name)
        if type(inputs) is not tuple and not isinstance(inputs, list):
            inputs = self._in_order(name, (), inputs) if isinstance(inputs, Mapping) else [inputs]
        arrays, dtypes = list(inputs), self._dtypes[name]
        if len(arrays) != len(dtypes):
            raise Error(f"method '{name}' takes {len(dtypes)} inputs, but got {len(arrays)}", "invalid_input")
        doubles = []
        for index, array in enumerate(arrays):
            is_ready = type(array) is np.ndarray and array.dtype is dtypes[index] and array.flags.carray
            if not is_ready or array.ndim == 0:
                info = self.methods[name].inputs[index]
                if name not in self._refusing_doubles and is_undeclared_double(array, info):
                    doubles.append(index)
                arrays[index] = fitted(array, info, np.dtype(float) if index in doubles else dtypes[index])
        try:
            outputs = self._runner.run(arrays, name)
        except Error:
            if not doubles:
                raise
            for index in doubles:
                arrays[index] = fitted(arrays[index], self.methods[name].inputs[index], dtypes[index])
            outputs = self._runner.run(arrays, name)
            self._refusing_doubles.add(name)
        if raw or name not in self._decoding:
            return outputs
        pairs = zip(outputs, self.methods[name].outputs, strict=True)
        return [info.quantization.decode(output) if info.quantization else output for output, info in pairs]

    def reset_state(self) -> None:
        """Puts caches and other mutable buffers back to their initial values."""
        self._runner.reset_state()

    def _in_order(self, method: str, first: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        names = [info.name for info in self.methods[method].inputs[len(first) :]]
        if set(names) != set(named):
            raise Error(f"the inputs to give by name are {names}, not {list(named)}", "invalid_input")
        return [*first, *(named[name] for name in names)]

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self._source, bytes):
            return _unpickle, (None, self._source, self._options)
        return _unpickle, (self._source, self._source.read_bytes(), self._options)

    def __repr__(self) -> str:
        source = "in memory" if isinstance(self._source, bytes) else repr(str(self._source))
        return f"<sprat.Model {source}: {self.format}, {self.isa}, threads={self.threads}>"


def _unpickle(path: Path | None, content: bytes, options: dict[str, Any]) -> Model:
    """From the file where it is the same, since that is shared between processes and finds external data.

    Stored pickles name this function, so it keeps its name and its arguments.
    """
    if path and os.access(path, os.R_OK) and path.is_file() and path.read_bytes() == content:
        return load(path, **options)
    return load(content, **options)


def load(
    source: FilePath | bytes | bytearray | memoryview,
    *,
    threads: int = 0,
    isa: str | None = None,
    fp16: bool = False,
    data: FilePath | Iterable[FilePath] = (),
    rounding: str | None = None,
    list_length: int | None = None,
    max_nodes: int | None = None,
    max_bytes: int | None = None,
    max_operations: int | None = None,
    max_nesting: int | None = None,
    max_cached_plans: int | None = None,
) -> Model:
    """Loads a model from a path or from its content. The format is told from the content.

    With `fp16`, float layers use fp16 arithmetic on Arm cores that have it.
    `threads` is by default one for each physical core, and `isa` the best that the CPU has. `data` names
    files that hold the model's weights. `rounding` is "litert" or "tflite-micro": whose bits the integer
    layers of a .tflite file give. `list_length` counts the items of a TorchScript parameter that is a list.
    The others limit what the file may ask for.
    """
    options = {
        "threads": threads,
        "isa": isa,
        "fp16": True if fp16 else None,
        "data": [Path(file).absolute() for file in ([data] if isinstance(data, str | os.PathLike) else data)],
        "rounding": rounding,
        "list_length": list_length,
        "max_nodes": max_nodes,
        "max_bytes": max_bytes,
        "max_operations": max_operations,
        "max_nesting": max_nesting,
        "max_cached_plans": max_cached_plans,
    }
    return Model(
        Path(source).absolute() if isinstance(source, str | os.PathLike) else bytes(memoryview(source)),
        {key: value for key, value in options.items() if value is not None},
    )
