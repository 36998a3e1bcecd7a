"""What a length never seen before costs sprat, against a repeated one. `sprat bench` measures it."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tools.race import apps
from tools.race.jobs import HEAD_SIZE, piper_sentence
from tools.race.results import NewLength
from tools.race.runners import Sprat

SHORTEST = 8
SMOLLM2_LAYERS = 30


@dataclass(frozen=True)
class Subject:
    file: str
    inputs: Callable[[range, Path], list[str]]  # Flags for these lengths. It may fill the folder.


def span(lengths: range, more: int = 0) -> str:
    return f"{lengths[0] + more}..{lengths[-1] + more}"


def sequence(features: str = "") -> Callable[[range, Path], list[str]]:
    return lambda lengths, _: [f"--shape=1x{span(lengths)}{features}"]


def token_after_cache(lengths: range, _: Path) -> list[str]:
    shapes = {"input_ids": "1x1", "position_ids": "1x1", "attention_mask": f"1x{span(lengths, more=1)}"}
    for layer in range(SMOLLM2_LAYERS):
        for part in ("key", "value"):
            shapes[f"past_key_values.{layer}.{part}"] = f"1x3x{span(lengths)}x{HEAD_SIZE}"
    return [f"--shape={name}={shape}" for name, shape in shapes.items()]


def piper_sentences(lengths: range, folder: Path) -> list[str]:
    random = np.random.default_rng(0)
    for length in lengths:
        np.savez(folder / f"{length}.npz", allow_pickle=False, **piper_sentence(random, length))
    return ["-i", str(folder)]


SUBJECTS = {
    "minilm_fp32": Subject(apps.MINILM, sequence()),
    "minilm_int8": Subject(apps.MINILM_INT8, sequence()),
    "smollm2_token": Subject(apps.SMOLLM2, token_after_cache),
    "piper": Subject(apps.PIPER, piper_sentences),
    "lstm": Subject(apps.LSTM, sequence("x128")),
    "encoder_pte": Subject(apps.ENCODER_PTE, sequence("x384")),
    "encoder_torchscript": Subject(apps.ENCODER_SCRIPT, sequence("x384")),
}


def measure_lengths(name: str, folder: Path, count: int, sprat: Sprat) -> NewLength:
    subject = SUBJECTS[name]
    with tempfile.TemporaryDirectory() as scratch:
        inputs = subject.inputs(range(SHORTEST, SHORTEST + count), Path(scratch))
        report = sprat.report(
            "bench", folder / subject.file, *inputs, "--threads=1", "--warmup=0", "--runs", count
        )
    shapes, overhead = report["new_shapes"], report["overhead"]
    return NewLength(name, shapes["count"], shapes["new_ms"], shapes["repeated_ms"], overhead["plans"])
