"""Race sprat against ONNX Runtime on whole jobs, and check every call's result."""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tools.race.jobs import JOBS, Array
from tools.race.results import JOB_RIVAL, JobHeat, Results, thread_words
from tools.race.runners import RivalError, Sprat

MODULES = {"sprat": "sprat", JOB_RIVAL: "onnxruntime"}
IDENTICAL_DB = 200.0


@dataclass(frozen=True)
class Round:
    ms: float
    load_ms: float
    memory_bytes: int
    sizes: list[int]  # Of each call's result.
    samples: list[Array]


def run_round(runtime: str, job: str, folder: Path, threads: int, sprat: Sprat, isa: str) -> Round:
    package = sprat.program.resolve().parent / "python"
    environment = os.environ | {"PYTHONPATH": str(package), "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.NamedTemporaryFile(suffix=".npz") as samples:
        words = [sys.executable, "-m", "tools.race.job_round", MODULES[runtime], job, folder, threads, isa]
        done = subprocess.run(
            [*map(str, words), samples.name], env=environment, capture_output=True, text=True
        )
        if done.returncode != 0:
            cause = done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"
            raise RivalError(f"{runtime} failed: {cause}")
        return Round(**json.loads(done.stdout.splitlines()[-1]), samples=list(np.load(samples.name).values()))


def agreement_db(ours: Round, theirs: Round, chaotic: bool = False) -> float:
    """The signal-to-noise ratio of the worst call, or the median one. 0 if any has another size, or a NaN."""
    if ours.sizes != theirs.sizes or not all(np.isfinite(sample).all() for sample in ours.samples):
        return 0
    ratios = []
    for got, expected in zip(ours.samples, theirs.samples, strict=True):
        signal, noise = (float(np.square(x, dtype=np.float64).sum()) for x in (expected, got - expected))
        ratios.append(
            IDENTICAL_DB if noise == 0 else 10 * math.log10(signal / noise) if noise < signal else 0
        )
    return statistics.median(ratios) if chaotic else min(ratios)


def run_job(job: str, folder: Path, threads: int, rounds: int, sprat: Sprat, results: Results) -> None:
    heat = JobHeat(job, "", threads, agreement_db=IDENTICAL_DB)
    order = list(MODULES)
    for _ in range(rounds):
        try:
            done = {
                runtime: run_round(runtime, job, folder, threads, sprat, results.isa) for runtime in order
            }
        except RivalError as error:
            results.failed.append(f"{job}, {thread_words(threads)}: {error}")
            return
        for runtime in MODULES:
            heat.rounds_ms.setdefault(runtime, []).append(done[runtime].ms)
            heat.loads_ms.setdefault(runtime, []).append(done[runtime].load_ms)
            heat.memory_bytes[runtime] = max(heat.memory_bytes.get(runtime, 0), done[runtime].memory_bytes)
        agreement = agreement_db(done["sprat"], done[JOB_RIVAL], JOBS[job].chaotic)
        heat.agreement_db = min(heat.agreement_db, agreement)
        order.reverse()
    if heat.agreement_db < JOBS[job].least_db:
        results.wrong.append(f"sprat: {job} agrees with {JOB_RIVAL} to {heat.agreement_db:.0f} dB")
    results.jobs.append(heat)
