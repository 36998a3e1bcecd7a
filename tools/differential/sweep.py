"""Checks a range of seeds, and writes out those that fail."""

import importlib
import re
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from tools.differential.case import Case
from tools.differential.check import Verdict, check

# Each of these modules has `generate(seed: int) -> Case`.
GENERATORS = {"onnx": "tools.differential.onnx_graphs", "torchscript": "tools.differential.torchscript"}


def generate(format_name: str, seed: int) -> Case:
    case: Case = importlib.import_module(GENERATORS[format_name]).generate(seed)
    return case


def check_seed(format_name: str, isas: tuple[str, ...], folder: Path, seed: int) -> Verdict:
    case = generate(format_name, seed)
    verdict = check(case, isas)
    if not verdict.is_finding:
        return verdict
    for part in case.parts():
        if (found := check(part, isas)).is_finding:
            case, verdict = part, found
            break
    stem = f"{format_name}_{seed}"
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in case.files(stem).items():
        (folder / name).write_bytes(content)
    (folder / f"{stem}.txt").write_text(f"{verdict.detail}\n{case.text}\n")
    return Verdict(verdict.kind, f"{folder / stem}{case.suffix}: {verdict.detail}")


def sweep(
    format_name: str, seeds: range, isas: tuple[str, ...], folder: Path, jobs: int
) -> Iterator[Verdict]:
    work = partial(check_seed, format_name, isas, folder)
    if jobs == 1:
        yield from map(work, seeds)
        return
    # The oracles' thread pools do not survive a fork.
    with ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
        yield from pool.map(work, seeds, chunksize=25)


@dataclass
class Tally:
    kinds: Counter[str] = field(default_factory=Counter)
    refusals: Counter[str] = field(default_factory=Counter)
    findings: list[str] = field(default_factory=list)

    def add(self, verdict: Verdict) -> None:
        self.kinds[verdict.kind] += 1
        if verdict.kind == "refused":
            self.refusals[re.sub(r"\d+", "N", verdict.detail)] += 1
        if verdict.is_finding:
            self.findings.append(verdict.detail)

    def __str__(self) -> str:
        counts = ", ".join(f"{count} {kind}" for kind, count in self.kinds.most_common())
        reasons = [f"  {count} refused: {reason}" for reason, count in self.refusals.most_common(10)]
        return "\n".join([f"{self.kinds.total()} models: {counts}", *reasons])
