"""Runs the sprat command on a case, and judges what comes back.

A route is an instruction set, or one of WRITTEN: the model is then converted first.
"""

import functools
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from tools import runtimes
from tools.differential.case import Array, Case, IllConditioned
from tools.differential.compare import difference, distance, measure_slack

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("SPRAT", ROOT / "build" / "release" / "sprat"))

# The file that each route writes. The first two give it back to sprat, and the others to its own runtime.
WRITTEN = {"pte": ".pte", "tflite": ".tflite", "executorch": ".pte", "litert": ".tflite"}

Kind = Literal["right", "ill-conditioned", "rounded", "refused", "wrong", "failed"]


@dataclass
class Verdict:
    kind: Kind
    detail: str = ""

    @property
    def is_finding(self) -> bool:
        return self.kind in ("wrong", "failed")


@functools.cache
def default_isas() -> tuple[str, ...]:
    """The CPU's best, and plain C++."""
    model = ROOT / "tests" / "cli" / "data" / "small_fp32.pte"
    report = subprocess.check_output([PROGRAM, "bench", model, "--runs", "1", "--threads", "1", "--json"])
    best = json.loads(report)["isa"]
    return (best, "reference" if best == "scalar" else "scalar")


def report_of(arguments: list[str | Path], route: str) -> dict[str, Any] | Verdict:
    """The command's JSON. Its second argument is the model."""
    try:
        result = subprocess.run([PROGRAM, *arguments, "--json"], capture_output=True, timeout=120)
    except subprocess.TimeoutExpired:
        return Verdict("failed", f"{route}: it does not end")
    if result.returncode not in (0, 1) or not result.stdout:
        said = result.stderr.decode(errors="replace").strip()
        return Verdict("failed", f"{route}: exit status {result.returncode}. {said}")
    report: dict[str, Any] = json.loads(result.stdout)
    if error := report.get("error"):
        # The oracle ran this model on these inputs, so sprat may lack something, but not call them bad.
        message = error["message"].removeprefix(f"{arguments[1]}: ")
        if error["code"] in ("unsupported", "limit_exceeded"):
            return Verdict("refused", message)
        kind: Kind = "wrong" if error["code"].startswith("invalid") else "failed"
        return Verdict(kind, f"{route}: {error['code']}: {message}")
    return report


def run_in_sprat(case: Case, isa: str, folder: Path) -> list[Array] | Verdict:
    model = folder / f"model{case.suffix}"
    model.write_bytes(case.model)
    command: list[str | Path] = ["run", model, "-o", folder / "out", "--raw", "--isa", isa, "--threads", "1"]
    for index, array in enumerate(case.inputs):
        np.save(folder / f"input{index}.npy", array)
        command += ["-i", folder / f"input{index}.npy"]
    report = report_of(command, isa)
    if isinstance(report, Verdict):
        return report
    return [np.load(folder / "out" / f"output{index}.npy") for index in range(len(report["outputs"]))]


def run_written(case: Case, route: str, folder: Path) -> list[Array] | Verdict:
    """What the model leaves open stays so, with the case's shapes as the example."""
    if case.suffix == ".pt" and any(x.ndim == 0 or x.dtype != np.float32 for x in case.inputs):
        return Verdict("refused", "TorchScript declares no inputs, and --shape gives only float32 arrays")
    is_read_back = route == WRITTEN[route][1:]
    if not is_read_back and not all(np.isfinite(x).all() for x in (*case.inputs, *case.expected)):
        return Verdict("refused", "XNNPACK has its own ways with NaN and infinity")
    source, written = folder / f"source{case.suffix}", folder / f"written{WRITTEN[route]}"
    source.write_bytes(case.model)
    sizes = {i: "x".join(map(str, x.shape)) for i, x in enumerate(case.inputs) if x.ndim}
    shapes = [f"--shape=input{i}={text}" for i, text in sizes.items()]
    report = report_of(["convert", source, *shapes, "--keep-open", "-o", written], route)
    if isinstance(report, Verdict):
        return report
    if changes := [text for text in report["warnings"] if "any layer like it" in text]:
        return Verdict("refused", "it warns of other numbers: " + changes[0].split("like it: ")[1])
    turned = zip(case.inputs, report["inputs"], strict=True)
    inputs = [x.transpose(port.get("source_axes")).copy() if "layout" in port else x for x, port in turned]
    if is_read_back:
        outputs = run_in_sprat(
            replace(case, suffix=written.suffix, model=written.read_bytes(), inputs=inputs),
            default_isas()[0],
            folder,
        )
    else:
        try:
            outputs = runtimes.apart(route, written.read_bytes(), inputs)
        except RuntimeError as error:
            return Verdict("failed", f"{route}: {error}")
    if isinstance(outputs, Verdict):
        return Verdict("failed", f"{route}: {outputs.detail}")
    ports = zip(outputs, report["outputs"], strict=True)
    return [y.transpose(np.argsort(port["source_axes"])) if "layout" in port else y for y, port in ports]


def run(case: Case, route: str) -> list[Array] | Verdict:
    with tempfile.TemporaryDirectory() as folder:
        return (run_written if route in WRITTEN else run_in_sprat)(case, route, Path(folder))


def is_a_step_off(case: Case, outputs: list[Array]) -> bool:
    """A written file's integer operators round in their own ways, which moves few codes, and not far."""
    if b"Quantize" not in case.model and b"QLinear" not in case.model:
        return False
    for output, expected in zip(outputs, case.expected, strict=True):
        if (output.dtype, output.shape) != (expected.dtype, expected.shape):
            return False
        gaps, largest = distance(output, expected), np.abs(expected.astype(float)).max(initial=0)
        if (gaps > 0.05 * largest + (expected.itemsize == 1)).any() or (
            gaps > 1e-4 * largest
        ).sum() > 2 + gaps.size / 3:
            return False
    return True


def judge(case: Case, outputs: list[Array] | Verdict, route: str) -> Verdict:
    if isinstance(outputs, Verdict):
        return outputs
    found = difference(case, outputs)
    if found and route in WRITTEN and is_a_step_off(case, outputs):
        return Verdict("rounded")
    return Verdict("wrong", f"{route}: {found}") if found else Verdict("right")


def check(case: Case, routes: tuple[str, ...]) -> Verdict:
    for route in routes:
        outputs = run(case, route)
        # Most outputs are right without any slack, which takes many runs of the oracle to measure.
        if judge(case, outputs, route).kind == "wrong":
            try:
                measure_slack(case)
            except IllConditioned:
                return Verdict("ill-conditioned")
        if (verdict := judge(case, outputs, route)).kind != "right":
            return verdict
    return Verdict("right")
