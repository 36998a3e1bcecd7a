"""Check the inner loops of the arm64 matrix products: none may spill, and llvm-mca models their cycles."""

import argparse
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

KERNELS = Path(__file__).resolve().parents[2] / "build" / "arm64" / "src" / "kernels" / "CMakeFiles"
# LLVM's models of other cores are borrowed from these or from older ones, and mislead.
CORES = ("cortex-a55", "neoverse-n1", "neoverse-v2")
ARITHMETIC = re.compile(r"(fmla|sdot|usmmla|smull2?|smlal2?|sadalp|saddlp|addp|scvtf)\s")
ITERATIONS = 200


@dataclass(frozen=True)
class Product:
    title: str
    isa: str
    source: str
    math: str  # Part of the name of its functions.


PRODUCTS = (
    Product("fp32", "neon", "conv_f32", "FloatStep"),
    Product("int8, NEON", "neon", "conv_u8", "Widening<true>"),
    Product("int8, NEON, with pairs of -128", "neon", "conv_u8", "Widening<false>"),
    Product("int16, for Winograd", "neon", "winograd_u8", "PairStep"),
    Product("int8, dot product", "dotprod", "conv_u8", "DotStep"),
    Product("int8, i8mm", "i8mm", "conv_u8", "TwoByTwo"),
    Product("4-bit, NEON", "neon", "nibble_linear", "multiply_panel"),
    Product("4-bit, dot product", "dotprod", "nibble_linear", "multiply_panel"),
    Product("4-bit, i8mm", "i8mm", "nibble_linear", "multiply_panel"),
)

Loop = list[str]


def inner_loops(product: Product) -> Iterator[Loop]:
    """The loops of every tile size that multiply, and have no branch but the one that repeats them."""
    path = KERNELS / f"kernels_{product.isa}.dir" / f"{product.source}.cpp.o"
    command = ["aarch64-linux-gnu-objdump", "--disassemble", "--demangle", "--no-show-raw-insn", str(path)]
    for function in subprocess.run(command, capture_output=True, text=True, check=True).stdout.split("\n\n"):
        if product.math not in function.partition("\n")[0]:
            continue
        straight: dict[int, str] = {}
        for address, text in re.findall(r"^\s+([0-9a-f]+):\t(.*)$", function, re.MULTILINE):
            branch = re.match(r"(?:b|b\.\w+|[ct]bn?z)\s.*?\b([0-9a-f]+) <", text)
            if not branch:
                straight[int(address, 16)] = text.partition("//")[0]
                continue
            loop = [line for at, line in straight.items() if at >= int(branch[1], 16)]
            if int(branch[1], 16) in straight and any(map(ARITHMETIC.match, loop)):
                yield ["top:", *loop, "b.ne top"]
            straight = {}


def spills(loop: Loop) -> bool:
    return any("[sp" in line for line in loop)


def cycles(lines: list[str], core: str) -> float:
    command = ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}"]
    report = subprocess.run(
        command, input="\n".join(lines), capture_output=True, text=True, check=True
    ).stdout
    return int(re.findall(r"Total Cycles:\s+(\d+)", report)[0]) / ITERATIONS


def main() -> None:
    argparse.ArgumentParser("python -m tools.arm64.pipelines", description=__doc__).parse_args()
    print("Cycles of the largest tile's loop, and in brackets of its arithmetic alone.\n")
    print(f"| Product | Instructions | {' | '.join(CORES)} | Spills |\n|---|{'---:|' * (len(CORES) + 2)}")
    for product in PRODUCTS:
        loops = list(inner_loops(product))
        loop = max(loops, key=len)
        alone = [line for line in loop if ARITHMETIC.match(line)]
        cores = CORES[-1:] if product.isa == "i8mm" else CORES
        cells = [
            f"{cycles(loop, core):.0f} ({cycles(alone, core):.0f})" if core in cores else "" for core in CORES
        ]
        row = [product.title, f"{len(loop) - 1} ({len(alone)})", *cells, str(sum(map(spills, loops)))]
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
