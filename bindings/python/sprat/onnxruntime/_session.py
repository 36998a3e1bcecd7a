"""Loading and running."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sprat import _core
from sprat._inputs import fitted, numpy_dtype
from sprat._model import FilePath, load
from sprat._types import Error, TensorInfo
from sprat.onnxruntime._errors import failure
from sprat.onnxruntime._options import (
    CPU,
    Provider,
    RunOptions,
    SessionOptions,
    check_providers,
    chosen_seed,
)
from sprat.onnxruntime._values import IOBinding, OrtValue, type_name


@dataclass(frozen=True)
class NodeArg:
    """An input or output. An open dimension is its name, or None if it has none."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _node_args(described: Sequence[Any], sizes: Mapping[str, int]) -> list[NodeArg]:
    arguments = []
    for name, dtype, shape, _, _, names in described:
        axes = zip(shape, names or [""] * len(shape), strict=True)
        dims = [size if size >= 0 else sizes.get(own, own or None) for size, own in axes]
        arguments.append(NodeArg(name, type_name(dtype), dims))
    return arguments


def _prepared(value: Any, info: TensorInfo) -> Any:
    """An array must have the input's own type. Python's numbers take it on."""
    dtype = numpy_dtype(info)
    if isinstance(value, OrtValue | np.ndarray | np.generic):
        array = np.asarray(value)
        if array.dtype.name != info.dtype:
            raise Error(f"input '{info.name}' must be {info.dtype}, but is {array.dtype}", "invalid_input")
    else:
        array = value
    array = fitted(array, TensorInfo(info.name, info.dtype, info.shape, info.dynamic, None), dtype)
    return array.reshape(()) if not (info.shape or info.dynamic) and array.size == 1 else array


class InferenceSession:
    """Runs an ONNX file. Several threads may call it at once."""

    def __init__(
        self,
        path_or_bytes: FilePath | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        """As in ONNX Runtime, other keywords are ignored. Its own tune the optimizer and the fallback."""
        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            raise TypeError(f"Unable to load from type '{type(path_or_bytes)}'")
        options = sess_options or SessionOptions()
        options._check()
        check_providers(providers)
        self._sess_options = options
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        try:
            model = load(path_or_bytes, threads=options.intra_op_num_threads)
            if model.format != "onnx":
                raise Error(f"this is no ONNX file, but {model.format}. Use sprat.load", "unknown_format")
            model._runner.check_runnable("")
        except Error as error:
            raise failure(str(error), error.code) from None

        seed = chosen_seed()
        self._runner = model._runner if seed is None else model._runner.another(seed)
        self._idle = [self._runner]
        # Callers get sessions of their own while there are cores for their threads. Random numbers that are
        # to repeat must all come from one.
        self._spare = iter(range(0 if seed is not None else (os.cpu_count() or 1) // model.threads - 1))
        [(_, inputs, outputs)] = self._runner.methods()
        self._inputs_meta = _node_args(inputs, options._sizes)
        self._outputs_meta = _node_args(outputs, options._sizes)
        self._inputs = [(x.name, numpy_dtype(x), len(x.shape), x) for x in model.inputs]
        self._positions = {output.name: index for index, output in enumerate(model.outputs)}

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs_meta)

    def get_outputs(self) -> list[NodeArg]:
        """In the shapes that the file declares."""
        return list(self._outputs_meta)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None: sprat packs them as weights."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(*_core.onnx_metadata(self._runner))

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU: {}}

    def set_providers(
        self, providers: Sequence[Provider] | None = None, provider_options: Sequence[Any] | None = None
    ) -> None:
        check_providers(providers)

    def enable_fallback(self) -> None:
        """There is no other provider to fall back from."""

    def disable_fallback(self) -> None:
        """There is no other provider to fall back from."""

    def end_profiling(self) -> str:
        """The name of no file, as for any session that does not profile."""
        return ""

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]:
        """The named outputs, or all of them. Dense inputs are not copied. Outputs are yours to keep."""
        if run_options is not None and run_options.terminate:
            raise failure("the run was stopped by its terminate flag", "internal")
        try:
            arrays = []
            for name, dtype, rank, info in self._inputs:
                array = input_feed[name]
                is_ready = type(array) is np.ndarray and array.dtype is dtype and array.ndim == rank
                arrays.append(array if is_ready and array.flags.carray else _prepared(array, info))
            if len(input_feed) != len(arrays):
                raise KeyError
            positions = [self._positions[name] for name in output_names] if output_names else None
            outputs = self._run(arrays)
        except KeyError:
            raise self._misnamed(output_names or (), input_feed) from None
        except Error as error:
            raise failure(str(error), error.code) from None
        return outputs if positions is None else [outputs[position] for position in positions]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(each) for each in self.run(output_names, input_dict_ort_values, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[NDArray[Any]], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls back with the outputs, `user_data`, and the error's text or an empty one."""
        feed = dict(input_feed)

        def work() -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except (Error, ValueError) as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if not iobinding._targets:
            raise failure("no output is bound", "invalid_input")
        iobinding._deliver(self.run(list(iobinding._targets), iobinding._inputs, run_options))

    def _run(self, arrays: list[Any]) -> list[NDArray[Any]]:
        try:
            runner = self._idle.pop()
        except IndexError:
            if next(self._spare, None) is None:
                return self._runner.run(arrays, "")
            runner = self._runner.another(None)
        try:
            return runner.run(arrays, "")
        finally:
            self._idle.append(runner)

    def _misnamed(self, output_names: Sequence[str], input_feed: Mapping[str, Any]) -> Exception:
        inputs = [each.name for each in self._inputs_meta]
        if missing := [name for name in inputs if name not in input_feed]:
            return ValueError(
                f"Required inputs ({missing}) are missing from input feed ({list(input_feed)})."
            )
        if unknown := [name for name in input_feed if name not in inputs]:
            return failure(
                f"Invalid input name: {unknown[0]}. The inputs are {inputs}; initializers are fixed",
                "invalid_input",
            )
        unknown = [name for name in output_names if name not in self._positions]
        return failure(
            f"Invalid output names: {unknown}. The model's are {list(self._positions)}", "invalid_input"
        )
