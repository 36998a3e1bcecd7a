"""Count the instructions of one inference under QEMU, for sprat and for ExecuTorch. They are not cycles."""

import argparse
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tools.arm64 import executorch
from tools.zoo import Network, Precision, ensure_pte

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

HEATS: tuple[tuple[str, Precision, Core], ...] = (
    ("mobilenet_v2", "int8", DOTPROD),
    ("mobilenet_v2", "int8", I8MM),
    ("mobilenet_v2", "int8", NEON),
    ("mobilenet_v2", "fp32", DOTPROD),
    ("mobilenet_v3_large", "int8", DOTPROD),
    ("resnet18", "int8", DOTPROD),
)


def build_plugin() -> Path:
    plugin = FOLDER / "count_instructions.so"
    source = Path(__file__).with_name("count_instructions.c")
    FOLDER.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cc", "-shared", "-fPIC", "-O2", source, "-o", plugin], check=True)
    return plugin


def count(plugin: Path, core: Core, *command: object) -> int:
    words = ["qemu-aarch64", "-cpu", core.qemu_name, "-plugin", plugin, *command]
    result = subprocess.run([str(word) for word in words], capture_output=True, text=True)
    found = re.search(r"^instructions: (\d+)$", result.stderr, re.MULTILINE)
    if result.returncode != 0 or not found:
        sys.exit(f"{' '.join(map(str, words))} failed:\n{result.stderr}")
    return int(found[1])


def main() -> None:
    parser = argparse.ArgumentParser("python -m tools.arm64.race", description=__doc__)
    parser.add_argument("--sprat", type=Path, default=BUILD / "arm64" / "sprat", metavar="PROGRAM")
    parser.add_argument("--no-rival", action="store_true", help="count sprat alone")
    args = parser.parse_args()
    plugin = build_plugin()
    runner = None if args.no_rival else executorch.build_runner(FOLDER)
    print("| Millions of instructions | sprat | ExecuTorch |\n|---|---:|---:|")
    for name, precision, core in HEATS:
        network = Network(name)
        model = ensure_pte(network, precision)
        # One more run adds one inference, and nothing else.
        bench = [args.sprat, "bench", model, "-i", f"{model}.npz", "--threads", 1, "--warmup", 0, "--runs"]
        ours = count(plugin, core, *bench, 2) - count(plugin, core, *bench, 1)
        theirs = ""
        if runner:
            command = ["-L", executorch.system_root(FOLDER, core.part, core.features), runner, model]
            counts = [count(plugin, core, *command, runs, network.size) for runs in (1, 2)]
            theirs = f"{(counts[1] - counts[0]) / 1e6:.1f}"
        print(f"| {name} {precision}, {core.isa} | {ours / 1e6:.1f} | {theirs} |", flush=True)


if __name__ == "__main__":
    main()
