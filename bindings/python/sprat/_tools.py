"""The command's tools. Each runs in a process of its own, so that Python's memory is not measured.

A keyword is the command's flag of that name: `threads=2`, `min_agreement=0.99`, `int8_io=True`,
`shape=["ids=1x128"]`, `mean=[0.5, 0.4, 0.3]`. A size in a shape may be a range: `shape=[1, range(8, 129)]`.
"""

import html
import json
import os
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ._inputs import as_array
from ._model import FilePath, Model
from ._types import Error

PROGRAM = Path(__file__).parent / "bin" / "sprat"
Subject = Model | FilePath
# The flags whose one value is several numbers, with what stands between those.
_SEPARATORS = {"mean": ",", "std": ",", "resize": "x", "crop": "x", "shape": "x"}
_SEPARATORS |= {"input": ",", "encode": ",", "decode": ",", "stop_token": ","}
# The flags that may be given several times. Of any other, the command would use only the last.
_REPEATABLE = {"shape", "data", "input", "encode", "decode", "stop_token"}


class Report(dict[str, Any]):
    """The command's JSON, whose keys are also attributes. Jupyter shows its page, which `html` holds."""

    html: str | None = None

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise AttributeError(key)
        return self[key]

    def _repr_html_(self) -> str | None:
        # A frame keeps the page's styles and scripts apart from the notebook's.
        frame = '<iframe sandbox="allow-scripts" width="100%" height="640" srcdoc="{}"></iframe>'
        return self.html and frame.format(html.escape(self.html))


def _as_file(value: Any, folder: Path) -> str:
    """A path or a number as it is, and a model in memory or an array as a new file."""
    if type(value) in (int, float):
        return repr(value)
    source = value._source if isinstance(value, Model) else value
    if isinstance(source, str | os.PathLike):
        return str(Path(source).absolute())
    path = folder / f"{len(list(folder.iterdir()))}{'' if isinstance(source, bytes) else '.npy'}"
    if isinstance(source, bytes):
        path.write_bytes(source)
    else:
        np.save(path, as_array(source))
    return str(path)


def _as_folder(samples: Iterable[Any], folder: Path) -> Path:
    """A new folder with a file for each sample: an array, or a list or a dictionary of them."""
    folder.mkdir()
    for index, sample in enumerate(samples):
        arrays = sample if isinstance(sample, Mapping | list | tuple) else [sample]
        named = arrays if isinstance(arrays, Mapping) else {f"arr_{i}": each for i, each in enumerate(arrays)}
        saved: dict[str, Any] = {name: as_array(each) for name, each in named.items()}
        np.savez(folder / f"{index:09}.npz", **saved)
    return folder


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
        return [str(value)]
    if value and key in _SEPARATORS and all(isinstance(each, int | float) for each in value):
        return [_SEPARATORS[key].join(map(str, value))]
    if len(value) > 1 and key not in _REPEATABLE:
        wanted = "numbers" if key in _SEPARATORS else "one value"
        raise Error(f"{key} takes {wanted}, not {value!r}", "invalid_option")
    return [text for each in value for text in _texts(key, each)]


def _flags(options: dict[str, Any]) -> list[str]:
    words = []
    for key, value in options.items():
        flag = "--" + key.replace("_", "-")
        if isinstance(value, bool | np.bool_):
            words += [flag] if value else []
        elif value is not None:
            for text in _texts(key, value):
                words += [f"{flag}={text}"] if text else [flag, ""]
    return words


def _with_models_own(models: list[Subject], options: dict[str, Any]) -> dict[str, Any]:
    """A loaded model brings the keywords that it was loaded with, unless `options` has them."""
    inherited: dict[str, Any] = {"data": []}
    for model in (each for each in models if isinstance(each, Model)):
        own: dict[str, Any] = model._options | {"threads": model.threads, "isa": model.isa}
        own.pop("fp16", None)
        inherited["data"] += [file for file in own.pop("data") if file not in inherited["data"]]
        for key, value in own.items():
            if inherited.setdefault(key, value) != value and key not in options:
                raise Error(f"the models differ in {key}, and both get the same; say which", "invalid_option")
    # Of two models, the flag is for the second.
    if models and isinstance(models[-1], Model) and models[-1].fp16:
        inherited["fp16"] = True
    return inherited | options


def _command(
    name: str,
    models: list[Subject],
    options: dict[str, Any],
    page: bool = False,
    stdin: str = "",
    **files: Any,
) -> Report:
    """Each of `files` is the value of a flag that takes paths or arrays, one or a list."""
    options = _with_models_own(models, options)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        words = [_as_file(model, folder) for model in models]
        for flag, value in files.items():
            for each in [] if value is None else value if isinstance(value, list | tuple) else [value]:
                words += [f"--{flag}", _as_file(each, folder)]
        if (samples := options.pop("samples", None)) is not None:
            words += ["--input", str(_as_folder(samples, folder / "samples"))]
        if page:
            options = {"html": folder / "report.html"} | options
        process = subprocess.run(
            [PROGRAM, name, *words, *_flags(options), "--json"], input=stdin.encode(), capture_output=True
        )
        report = Report(json.loads(process.stdout or "{}"))
        if process.returncode != 0:
            error = report.get("error") or {"message": process.stderr.decode(errors="replace")}
            raise Error(error["message"], error.get("code", "internal"))
        if page:
            report.html = Path(options["html"]).read_text(encoding="utf-8")
        return report


def inspect(model: Subject, **options: Any) -> Report:
    """Inputs, outputs, precision, operators and memory, and whether the model can run."""
    return _command("inspect", [model], options, page=True)


def bench(model: Subject, inputs: Any = None, **options: Any) -> Report:
    """Latency, load time and memory. `inputs` is an array or a path, or a list with one for each input.

    `samples=` takes many such inputs, which may differ in shape. So do `profile` and `compare`.
    """
    return _command("bench", [model], options, page=True, input=inputs)


def profile(model: Subject, inputs: Any = None, **options: Any) -> Report:
    """The time by layer and kernel."""
    return _command("profile", [model], options, page=True, input=inputs)


def compare(a: Subject, b: Subject, inputs: Any = None, **options: Any) -> Report:
    """Which is faster, how close the outputs are, and why. `inputs` may be a folder of images."""
    return _command("compare", [a, b], options, page=True, input=inputs)


def quantize(
    model: Subject, output: FilePath, calibration: Any = None, validation: Any = None, **options: Any
) -> Report:
    """Writes an int8 ONNX file. Each set of samples is a folder of images, or an array."""
    return _command(
        "quantize", [model], options, output=output, calibration=calibration, validation=validation
    )


def convert(model: Subject, output: FilePath, **options: Any) -> Report:
    """Writes the model as ONNX."""
    return _command("convert", [model], options, output=output)


def generate(model: Subject, tokenizer: FilePath, prompt: str, **options: Any) -> Report:
    """Continues a text with a language model. The report has `text`, `tokens` and the speeds."""
    return _command("generate", [model], options | {"prompt": "-"}, stdin=prompt, tokenizer=tokenizer)
