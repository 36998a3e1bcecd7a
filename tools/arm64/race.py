"""Count the instructions of one inference under QEMU, for sprat and for ExecuTorch. They are not cycles."""

import argparse
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from tools.arm64 import cases, executorch
from tools.zoo import Precision

BUILD = Path(__file__).resolve().parents[2] / "build"
FOLDER = BUILD / "env" / "race-arm64"


@dataclass(frozen=True)
class Core:
    isa: str
    qemu_name: str
    part: int
    features: str


NEON = Core("neon", "cortex-a72", 0xD08, "")
DOTPROD = Core("dotprod", "cortex-a76", 0xD0B, "fphp asimdhp asimdrdm asimddp")
I8MM = Core("i8mm", "max,sve=off,sme=off", 0xD47, f"{DOTPROD.features} i8mm")


@dataclass(frozen=True)
class Heat:
    title: str
    case: Callable[[], cases.Case]
    core: Core = DOTPROD
    fp16: bool = False  # ExecuTorch would need another file, so it does not run.


def classifier(name: str, precision: Precision, core: Core = DOTPROD) -> Heat:
    return Heat(f"{name} {precision}", partial(cases.classifier, name, precision), core)


TRANSFORMERS: dict[str, Callable[[], cases.Case]] = {
    f"minilm int8, {cases.SENTENCE_TOKENS} tokens": cases.minilm,
    "smollm2 decode, token 129": partial(cases.smollm2, 1, 128),
    "smollm2 prefill, 32 tokens": partial(cases.smollm2, 32, 0),
}
HEATS = (
    *(classifier("mobilenet_v2", "int8", core) for core in (DOTPROD, I8MM, NEON)),
    classifier("mobilenet_v2", "fp32"),
    Heat("mobilenet_v2 fp16", partial(cases.classifier, "mobilenet_v2", "fp32"), fp16=True),
    classifier("mobilenet_v3_large", "int8"),
    classifier("resnet18", "int8"),
    *(Heat(title, case, core) for title, case in TRANSFORMERS.items() for core in (DOTPROD, I8MM)),
)


def build_plugin() -> Path:
    plugin = FOLDER / "count_instructions.so"
    source = Path(__file__).with_name("count_instructions.c")
    FOLDER.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cc", "-shared", "-fPIC", "-O2", source, "-o", plugin], check=True)
    return plugin


def count(plugin: Path, core: Core, *command: object) -> Counter[str]:
    words = ["qemu-aarch64", "-cpu", core.qemu_name, "-plugin", plugin, *command]
    result = subprocess.run([str(word) for word in words], capture_output=True, text=True)
    counts: Counter[str] = Counter()
    for number, function in re.findall(r"^instructions: (\d+) (\S*)$", result.stderr, re.MULTILINE):
        counts[function] += int(number)
    if result.returncode != 0 or not counts:
        errors = re.sub(r"^instructions: .*\n", "", result.stderr, flags=re.MULTILINE)
        sys.exit(f"{' '.join(map(str, words))} failed:\n{errors}")
    return counts


def count_one_run(plugin: Path, core: Core, command: Callable[[int], list[object]]) -> Counter[str]:
    """One more run adds one inference, and nothing else."""
    counts = count(plugin, core, *command(2))
    counts.subtract(count(plugin, core, *command(1)))
    return counts


def run_heat(heat: Heat, plugin: Path, sprat: Path, runner: Path | None) -> tuple[Counter[str], int | None]:
    model, inputs = heat.case()
    with tempfile.TemporaryDirectory() as scratch:
        case = Path(scratch) / "inputs.npz"
        np.savez(case, allow_pickle=False, **{f"input{i}": array for i, array in enumerate(inputs)})
        options = ["-i", case, "--threads=1", "--warmup=0", *(["--fp16"] if heat.fp16 else [])]
        ours = count_one_run(
            plugin, heat.core, lambda runs: [sprat, "bench", model, *options, "--runs", runs]
        )
        if not runner or heat.fp16:
            return ours, None
        files = [executorch.write_input(Path(scratch) / str(i), array) for i, array in enumerate(inputs)]
        root = executorch.system_root(FOLDER, heat.core.part, heat.core.features)
        return ours, count_one_run(
            plugin, heat.core, lambda runs: ["-L", root, runner, model, runs, *files]
        ).total()


def print_hottest(counts: Counter[str], limit: int) -> None:
    for function, number in counts.most_common(limit):
        name = re.sub(
            r"sprat::|kernels::|\(anonymous namespace\)::", "", executorch.output_of("c++filt", function)
        )
        print(f"{number / 1e6:9.2f}  {name.strip()[:110]}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser("python -m tools.arm64.race", description=__doc__)
    parser.add_argument("--sprat", type=Path, default=BUILD / "arm64" / "sprat", metavar="PROGRAM")
    parser.add_argument("--no-rival", action="store_true", help="count sprat alone")
    parser.add_argument("--only", default="", metavar="REGEX", help="run the rows whose title has it")
    parser.add_argument("--hottest", type=int, default=0, metavar="N", help="list sprat's busiest functions")
    args = parser.parse_args()
    plugin = build_plugin()
    runner = None if args.no_rival else executorch.build_runner(FOLDER.resolve())
    print("| Millions of instructions | sprat | ExecuTorch | Fewer by |\n|---|---:|---:|---:|", flush=True)
    for heat in HEATS:
        title = f"{heat.title}, {heat.core.isa}"
        if re.search(args.only, title):
            ours, theirs = run_heat(heat, plugin, args.sprat, runner)
            rival = f"{theirs / 1e6:.1f} | {1 - ours.total() / theirs:.0%}" if theirs else " | "
            print(f"| {title} | {ours.total() / 1e6:.1f} | {rival} |", flush=True)
            print_hottest(ours, args.hottest)


if __name__ == "__main__":
    main()
