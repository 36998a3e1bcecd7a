"""Runs one of the commands in this process, and makes a report of what it says."""

import html
import json
import os
import threading
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import _core
from ._flags import flags
from ._model import FilePath, Model
from ._progress import Progress, ProgressDisplay
from ._samples import add_dataset, add_samples
from ._types import Error

Subject = Model | FilePath | bytes
_SECONDS_BETWEEN_LOOKS = 0.1
_SECONDS_TO_STOP = 0.5


class Report(dict[str, Any]):
    """The command's JSON, whose keys are also attributes. Jupyter shows its page, which `html` holds.

    `notes` has what the command would print beside it, such as how photos were resized.
    """

    html: str | None = None
    notes: Sequence[str] = ()

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise AttributeError(key)
        return self[key]

    def _repr_html_(self) -> str | None:
        # A frame keeps the page's styles and scripts apart from the notebook's.
        frame = '<iframe sandbox="allow-scripts" width="100%" height="640" srcdoc="{}"></iframe>'
        return self.html and frame.format(html.escape(self.html))


def _with_models_own(models: Sequence[Subject], options: dict[str, Any]) -> dict[str, Any]:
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
    if isinstance(models[-1], Model) and models[-1].fp16:
        inherited["fp16"] = True
    return inherited | options


def _new_job(name: str, models: Sequence[Subject], options: dict[str, Any], stdin: str) -> _core.Job:
    sources = [model._source if isinstance(model, Model) else model for model in models]
    names = ["model in memory" if isinstance(each, bytes) else Path(each).absolute() for each in sources]
    words = [os.fsencode(word) for word in [name, *names, *flags(options), "--json"]]
    if any(b"\0" in word for word in words):
        raise Error("a path or a keyword holds a null character", "invalid_option")
    job = _core.Job(words, stdin.encode())
    for index, source in enumerate(sources):
        if isinstance(source, bytes):
            job.set_model(index, source)
    return job


def _finish(job: _core.Job, progress: Progress) -> int:
    """Gives the exit status. The job gets a thread, so that this one hears Ctrl-C at any time."""
    status = []
    done = threading.Event()

    def work() -> None:
        try:
            status.append(job.run())
        finally:
            done.set()

    display = ProgressDisplay(progress)
    try:
        threading.Thread(target=work, name="sprat").start()
        while True:
            is_done = done.wait(_SECONDS_BETWEEN_LOOKS)
            for step in job.take_progress():
                display.show(*step)
            if is_done:
                return status[0] if status else 1
    except BaseException:
        # It ends at its next step, and writes no file from now on.
        job.abandon()
        done.wait(_SECONDS_TO_STOP)
        raise
    finally:
        display.clear()


def _report(status: int, messages: list[tuple[str, str]]) -> Report:
    def said(*kinds: str) -> list[str]:
        return [text for kind, text in messages if kind in kinds]

    document = (said("result") or ["{}"])[-1]
    report = Report(json.loads(document))
    if status != 0:
        error = report.get("error") or {"message": "\n".join(said("error"))}
        raise Error(error["message"], error.get("code", "internal"))
    report.html = "".join(said("page")) or None
    report.notes = said("note", "warning")
    for warning in said("warning"):
        # The others, such as one on skipped files, would go unseen.
        if json.dumps(warning)[1:-1] not in document:
            warnings.warn(warning, RuntimeWarning, stacklevel=4)
    return report


def run_command(name: str, keywords: Mapping[str, Any], stdin: str = "") -> Report:
    """`keywords` are all the parameters of a tool's function. None leaves a flag out."""
    options = {key: value for key, value in keywords.items() if value is not None and key != "json"}
    models = [options.pop(key) for key in ("model", "a", "b") if key in options]
    datasets = {key: options.pop(key) for key in ("inputs", "calibration", "validation") if key in options}
    samples, progress = options.pop("samples", None), options.pop("progress", None)
    # The working directory may change while the job runs.
    for key in options.keys() & {"output", "html", "trace", "minibench"}:
        options[key] = Path(options[key]).absolute()

    options = _with_models_own(models, options)
    if name == "embed":
        # These describe the host.
        options = {key: value for key, value in options.items() if key not in ("threads", "isa", "fp16")}
    job = _new_job(name, models, options, stdin)
    for role, value in datasets.items():
        add_dataset(job, role, value)
    if samples is not None:
        add_samples(job, "samples", samples)
    return _report(_finish(job, progress), job.messages())
