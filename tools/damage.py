"""Run sprat on randomly damaged copies of model files. Each must give a result or an error, and soon.

python -m tools.damage --copies 500 tests/cli/data/*.pte
"""

import argparse
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

PROGRAM = Path(__file__).resolve().parent.parent / "build" / "release" / "sprat"
MEMORY_KIB = 1 << 20
EDGE_WORDS = (0, 1, 2, 0x7F, 0xFF, 0xFFFF, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFE, 0xFFFFFFFF)


def capped(command: list[str]) -> list[str]:
    """The command, with a gigabyte of address space."""
    return ["sh", "-c", f'ulimit -v {MEMORY_KIB}; exec "$@"', "sh", *command]


def damaged(original: bytes, seed: int) -> bytes:
    chance = random.Random(seed)
    data = bytearray(original)
    for _ in range(chance.choice((1, 1, 2, 4))):
        at = chance.randrange(len(data))
        word = slice(at & ~3, (at & ~3) + 4)
        match chance.randrange(4):
            case 0:
                data[at] = chance.randrange(256)
            case 1:
                data[at] = (data[at] + chance.choice((-1, 1))) % 256
            case 2:
                data[word] = chance.choice(EDGE_WORDS).to_bytes(4, "little")
            case _:
                data[word] = original[chance.randrange(len(original)) & ~3 :][:4].ljust(4, b"\0")
    return bytes(data[: chance.randrange(len(data))] if chance.random() < 0.03 else data)


def faults(
    model: Path, seeds: range, program: Path = PROGRAM, seconds: float = 60, emulator: Sequence[str] = ()
) -> Iterator[tuple[int, str]]:
    """The seeds whose copy crashed sprat, hung it, or failed without saying why."""
    original = model.read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / model.name
        # A bundle brings its own inputs, and for any other file `bench` makes some.
        use = ["run"] if model.suffix == ".bpte" else ["bench", "--runs", "1", "--warmup", "0"]
        command = [str(program), *use, str(copy), "--threads", "1"]
        # An emulator reserves its guest's whole address space.
        command = [*emulator, *command] if emulator else capped(command)
        for seed in seeds:
            copy.write_bytes(damaged(original, seed))
            try:
                result = subprocess.run(command, capture_output=True, timeout=seconds)
            except subprocess.TimeoutExpired:
                yield seed, f"no answer in {seconds} s"
                continue
            if result.returncode != 0 and (result.returncode != 1 or b"error:" not in result.stderr):
                yield seed, f"status {result.returncode}: {result.stderr[-200:]!r}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--copies", type=int, default=500, help="of each model; default: 500")
    parser.add_argument("--sprat", type=Path, default=PROGRAM, metavar="PROGRAM")
    parser.add_argument("--keep", type=Path, default=PROGRAM.parent.parent / "damaged", metavar="FOLDER")
    args = parser.parse_args()
    count = 0
    for model in args.models:
        for seed, fault in faults(model, range(args.copies), args.sprat):
            kept = args.keep / f"{seed}_{model.name}"
            args.keep.mkdir(parents=True, exist_ok=True)
            kept.write_bytes(damaged(model.read_bytes(), seed))
            print(f"{kept}: {fault}", flush=True)
            count += 1
    print(f"{count} faults in {args.copies * len(args.models)} copies")
    sys.exit(1 if count else 0)


if __name__ == "__main__":
    main()
