"""The command's tools, run in this process. Each keyword is the command's flag of that name.

None leaves the choice to the command, or to the keyword that a `Model` was loaded with. A report is always
the command's JSON, whatever `json` says. docs/python.md has the forms that shapes and samples take.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from numpy.typing import ArrayLike

from ._commands import Report, Subject, run_command
from ._model import FilePath
from ._progress import Progress
from ._tokenizer import Messages, as_json
from ._types import Error

Files = FilePath | Sequence[FilePath]
Rounding = Literal["litert", "tflite-micro"]
Normalization = Literal["imagenet", "unit", "signed", "none"]
Sides = int | str | Sequence[int]
Levels = str | ArrayLike
Shape = str | ArrayLike | Sequence[int | range]
Shapes = Shape | Sequence[Shape] | Mapping[str, Shape]
# In the command's own notation, such as "ids=1,2,3". Several are a list, or a dictionary by name.
Flag = str | ArrayLike | Mapping[str, str | ArrayLike]
# For one input: an array, a number, a path, a file's bytes or one of Pillow's images.
Value = ArrayLike | FilePath | bytes
Inputs = Value | Sequence[Value] | Mapping[str, Value]
Dataset = Inputs | Iterable[Inputs] | Mapping[str, Iterable[Value]]


def inspect(
    model: Subject,
    *,
    html: FilePath | None = None,
    encode: Flag | None = None,
    decode: Flag | None = None,
    threads: int | None = None,
    isa: str | None = None,
    fp16: bool | None = None,
    method: str | None = None,
    data: Files | None = None,
    rounding: Rounding | None = None,
    list_length: int | None = None,
    shape: Shapes | None = None,
    max_nodes: int | None = None,
    max_bytes: int | str | None = None,
    max_operations: float | None = None,
    max_nesting: int | None = None,
    max_cached_plans: int | None = None,
    json: bool = True,
) -> Report:
    """Inputs, outputs, precision, operators and memory, and whether the model can run."""
    return run_command("inspect", locals())


def bench(
    model: Subject,
    inputs: Dataset | None = None,
    *,
    samples: Iterable[Inputs] | None = None,
    input: Flag | None = None,
    runs: int | None = None,
    seconds: float | None = None,
    warmup: int | None = None,
    html: FilePath | None = None,
    progress: Progress = None,
    pace: float | None = None,
    minibench: FilePath | None = None,
    threads: int | None = None,
    isa: str | None = None,
    fp16: bool | None = None,
    method: str | None = None,
    data: Files | None = None,
    rounding: Rounding | None = None,
    list_length: int | None = None,
    shape: Shapes | None = None,
    resize: Sides | None = None,
    crop: Sides | None = None,
    normalize: Normalization | None = None,
    mean: Levels | None = None,
    std: Levels | None = None,
    bgr: bool = False,
    tokenizer: FilePath | None = None,
    prompt: str | None = None,
    prompt_tokens: int | None = None,
    max_tokens: int | None = None,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    min_p: float | None = None,
    repetition_penalty: float | None = None,
    context: int | None = None,
    seed: int | None = None,
    bos: bool = False,
    no_bos: bool = False,
    max_nodes: int | None = None,
    max_bytes: int | str | None = None,
    max_operations: float | None = None,
    max_nesting: int | None = None,
    max_cached_plans: int | None = None,
    json: bool = True,
) -> Report:
    """Latency, load time and memory; or with `tokenizer`, a language model's tokens a second.

    `inputs` is one call's, a folder, or many calls'. `samples` is always many, which may differ in shape.
    """
    return run_command("bench", locals())


def profile(
    model: Subject,
    inputs: Dataset | None = None,
    *,
    samples: Iterable[Inputs] | None = None,
    input: Flag | None = None,
    runs: int | None = None,
    seconds: float | None = None,
    warmup: int | None = None,
    html: FilePath | None = None,
    progress: Progress = None,
    trace: FilePath | None = None,
    threads: int | None = None,
    isa: str | None = None,
    fp16: bool | None = None,
    method: str | None = None,
    data: Files | None = None,
    rounding: Rounding | None = None,
    list_length: int | None = None,
    shape: Shapes | None = None,
    resize: Sides | None = None,
    crop: Sides | None = None,
    normalize: Normalization | None = None,
    mean: Levels | None = None,
    std: Levels | None = None,
    bgr: bool = False,
    max_nodes: int | None = None,
    max_bytes: int | str | None = None,
    max_operations: float | None = None,
    max_nesting: int | None = None,
    max_cached_plans: int | None = None,
    json: bool = True,
) -> Report:
    """The time by layer and kernel. Inputs are as for `bench`."""
    return run_command("profile", locals())


def compare(
    a: Subject,
    b: Subject,
    inputs: Dataset | None = None,
    *,
    samples: Iterable[Inputs] | None = None,
    input: Flag | None = None,
    labels: FilePath | Sequence[int] | None = None,
    runs: int | None = None,
    seconds: float | None = None,
    warmup: int | None = None,
    html: FilePath | None = None,
    progress: Progress = None,
    threads: int | None = None,
    isa: str | None = None,
    fp16: bool | None = None,
    method: str | None = None,
    data: Files | None = None,
    rounding: Rounding | None = None,
    list_length: int | None = None,
    shape: Shapes | None = None,
    resize: Sides | None = None,
    crop: Sides | None = None,
    normalize: Normalization | None = None,
    mean: Levels | None = None,
    std: Levels | None = None,
    bgr: bool = False,
    max_nodes: int | None = None,
    max_bytes: int | str | None = None,
    max_operations: float | None = None,
    max_nesting: int | None = None,
    max_cached_plans: int | None = None,
    json: bool = True,
) -> Report:
    """Which is faster, how close the outputs are, and why. Inputs are as for `bench`."""
    return run_command("compare", locals())


def quantize(
    model: Subject,
    output: FilePath,
    calibration: Dataset | None = None,
    validation: Dataset | None = None,
    *,
    labels: FilePath | Sequence[int] | None = None,
    min_agreement: float | str | None = None,
    min_cosine: float | str | None = None,
    min_overlap: float | str | None = None,
    min_matched_boxes: float | str | None = None,
    min_snr: float | None = None,
    no_budget: bool = False,
    keep_float: str | Sequence[str] | None = None,
    weights_only: bool = False,
    weight_bits: int | None = None,
    group_size: int | None = None,
    int8_io: bool = False,
    dynamic: bool = False,
    keep_open: bool = False,
    progress: Progress = None,
    threads: int | None = None,
    isa: str | None = None,
    method: str | None = None,
    data: Files | None = None,
    rounding: Rounding | None = None,
    list_length: int | None = None,
    shape: Shapes | None = None,
    resize: Sides | None = None,
    crop: Sides | None = None,
    normalize: Normalization | None = None,
    mean: Levels | None = None,
    std: Levels | None = None,
    bgr: bool = False,
    max_nodes: int | None = None,
    max_bytes: int | str | None = None,
    max_operations: float | None = None,
    max_nesting: int | None = None,
    max_cached_plans: int | None = None,
    json: bool = True,
) -> Report:
    """Writes a quantized model, and measures what that costs in accuracy.

    Each set of samples is a folder, an array with samples along its first axis, or a list, a dictionary or a
    generator of samples, which may differ in shape.
    """
    return run_command("quantize", locals())


def convert(
    model: Subject,
    output: FilePath,
    *,
    keep_open: bool = False,
    threads: int | None = None,
    isa: str | None = None,
    method: str | None = None,
    data: Files | None = None,
    rounding: Rounding | None = None,
    list_length: int | None = None,
    shape: Shapes | None = None,
    max_nodes: int | None = None,
    max_bytes: int | str | None = None,
    max_operations: float | None = None,
    max_nesting: int | None = None,
    max_cached_plans: int | None = None,
    json: bool = True,
) -> Report:
    """Writes the model in the format that the name of `output` says."""
    return run_command("convert", locals())


def embed(
    model: Subject,
    output: FilePath,
    *,
    target: Literal["cortex-m55", "cortex-m4", "generic"] | None = None,
    name: str | None = None,
    max_ram: int | str | None = None,
    int8_io: bool = False,
    header_only: bool = False,
    method: str | None = None,
    data: Files | None = None,
    rounding: Rounding | None = None,
    list_length: int | None = None,
    shape: Shapes | None = None,
    max_nodes: int | None = None,
    max_bytes: int | str | None = None,
    max_operations: float | None = None,
    max_nesting: int | None = None,
    max_cached_plans: int | None = None,
    json: bool = True,
) -> Report:
    """Writes the model as sources for firmware, into the folder `output`."""
    return run_command("embed", locals())


def generate(
    model: Subject,
    tokenizer: FilePath | None = None,
    prompt: str | None = None,
    *,
    messages: Messages | FilePath | None = None,
    chat: bool = False,
    system: str | None = None,
    chat_template: FilePath | None = None,
    chat_format: Literal["chatml", "llama3"] | None = None,
    template_variables: Mapping[str, Any] | None = None,
    drop_oldest: bool = False,
    context: int | None = None,
    max_tokens: int | None = None,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    min_p: float | None = None,
    repetition_penalty: float | None = None,
    seed: int | None = None,
    stop_token: int | Sequence[int] | None = None,
    ignore_end: bool = False,
    bos: bool = False,
    no_bos: bool = False,
    threads: int | None = None,
    isa: str | None = None,
    fp16: bool | None = None,
    method: str | None = None,
    data: Files | None = None,
    rounding: Rounding | None = None,
    list_length: int | None = None,
    max_nodes: int | None = None,
    max_bytes: int | str | None = None,
    max_operations: float | None = None,
    max_nesting: int | None = None,
    max_cached_plans: int | None = None,
    json: bool = True,
) -> Report:
    """Continues a text, or answers messages. The report has `text`, `tokens` and the speeds.

    It loads the model for this one call. A `Generator` loads it once, streams, and keeps its cache.
    """
    options = dict(locals())
    if template_variables is not None:
        options["template_variables"] = as_json(template_variables, "the template's variables")
    if isinstance(messages, str | os.PathLike) or messages is None:
        if prompt is None and messages is None:
            raise Error("give a prompt or messages", "invalid_option")
        return run_command("generate", options | {"prompt": None if prompt is None else "-"}, prompt or "")
    asked = [] if prompt is None else [{"role": "user", "content": prompt}]
    piped = as_json([*messages, *asked], "messages")
    return run_command("generate", options | {"prompt": None, "messages": "-"}, piped)
