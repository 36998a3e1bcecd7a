"""Checks sprat against ONNX Runtime or PyTorch on seeded random models. $SPRAT names the command."""

import argparse
import os
import sys
from pathlib import Path

from tools.differential.check import ROOT, WRITTEN, default_isas
from tools.differential.recording import record
from tools.differential.sweep import GENERATORS, Tally, sweep


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.differential", description=__doc__)
    parser.add_argument("format", choices=GENERATORS)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="how many models")
    parser.add_argument(
        "--isa", action="append", help="repeat it for several; by default the best and scalar"
    )
    parser.add_argument(
        "--written",
        action="append",
        choices=WRITTEN,
        help="convert first, and run the file in sprat or in its own runtime",
    )
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1, help="how many processes")
    parser.add_argument("--findings", type=Path, default=ROOT / "build" / "differential", help="their folder")
    parser.add_argument("--record", action="store_true", help="write the archive that `make test` replays")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.count)
    if options.record:
        record(options.format, seeds)
        return 0

    isas = tuple(options.written or options.isa or default_isas())
    tally = Tally()
    for verdict in sweep(options.format, seeds, isas, options.findings, options.jobs):
        tally.add(verdict)
        if verdict.is_finding:
            print(verdict.detail, flush=True)
    print(f"{options.format} on {' and '.join(isas)}, {tally}")
    return 1 if tally.findings else 0


if __name__ == "__main__":
    sys.exit(main())
