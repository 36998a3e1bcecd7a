"""Runs the sprat command on a case, and judges what comes back."""

import functools
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from tools.differential.case import Array, Case, IllConditioned
from tools.differential.compare import difference, measure_slack

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("SPRAT", ROOT / "build" / "release" / "sprat"))

Kind = Literal["right", "ill-conditioned", "refused", "wrong", "failed"]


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


def run(case: Case, isa: str) -> list[Array] | Verdict:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = folder / f"model{case.suffix}"
        model.write_bytes(case.model)
        command: list[str | Path] = [PROGRAM, "run", model, "-o", folder / "out", "--raw", "--json"]
        for index, array in enumerate(case.inputs):
            np.save(folder / f"input{index}.npy", array)
            command += ["-i", folder / f"input{index}.npy"]
        try:
            result = subprocess.run(
                [*command, "--isa", isa, "--threads", "1"], capture_output=True, timeout=120
            )
        except subprocess.TimeoutExpired:
            return Verdict("failed", f"{isa}: it does not end")
        if result.returncode not in (0, 1) or not result.stdout:
            said = result.stderr.decode(errors="replace").strip()
            return Verdict("failed", f"{isa}: exit status {result.returncode}. {said}")
        report = json.loads(result.stdout)
        if error := report.get("error"):
            # The oracle ran this model on these inputs, so sprat may lack something, but not call them bad.
            message = error["message"].removeprefix(f"{model}: ")
            if error["code"] in ("unsupported", "limit_exceeded"):
                return Verdict("refused", message)
            kind: Kind = "wrong" if error["code"].startswith("invalid") else "failed"
            return Verdict(kind, f"{isa}: {error['code']}: {message}")
        return [np.load(folder / "out" / f"output{index}.npy") for index in range(len(report["outputs"]))]


def judge(case: Case, outputs: list[Array] | Verdict, isa: str) -> Verdict:
    if isinstance(outputs, Verdict):
        return outputs
    found = difference(case, outputs)
    return Verdict("wrong", f"{isa}: {found}") if found else Verdict("right")


def check(case: Case, isas: tuple[str, ...]) -> Verdict:
    for isa in isas:
        outputs = run(case, isa)
        # Most outputs are right without any slack, which takes many runs of the oracle to measure.
        if judge(case, outputs, isa).kind == "wrong":
            try:
                measure_slack(case)
            except IllConditioned:
                return Verdict("ill-conditioned")
        if (verdict := judge(case, outputs, isa)).kind != "right":
            return verdict
    return Verdict("right")
