"""Fuzz each parser, and on through plan and run, under AddressSanitizer and UndefinedBehaviorSanitizer.

Each target runs for --minutes and stops at its first finding. Its corpus is kept, so a run resumes the last.
"""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.fuzz.seeds import LARGEST, TARGETS, write_seeds

BUILD = Path(__file__).resolve().parent.parent.parent / "build" / "fuzz"
# The targets' limits allow a few megabytes and a few million operations.
FLAGS = ("-timeout=10", "-malloc_limit_mb=256", "-rss_limit_mb=2000", f"-max_len={LARGEST}")


def fuzz(target: str, minutes: float) -> bool:
    """Whether nothing was found."""
    corpus, findings = (BUILD / kind / target for kind in ("corpus", "findings"))
    for folder in (corpus, findings):
        folder.mkdir(parents=True, exist_ok=True)
    log = BUILD / f"{target}.log"
    options = [
        f"--target={target}",
        f"-max_total_time={round(60 * minutes)}",
        f"-artifact_prefix={findings}/",
    ]
    command = [str(BUILD / "fuzzer"), *FLAGS, *options, str(corpus), str(BUILD / "seeds" / target)]
    with log.open("wb") as output:
        status = subprocess.run(command, stderr=output).returncode
    ending = re.findall(r"^(?:Done |SUMMARY|.*Test unit written).*", log.read_text(errors="replace"), re.M)
    print(f"{target}: {'; '.join(ending)} ({log})", flush=True)
    return status == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=list(TARGETS), help="default: all")
    parser.add_argument("--minutes", type=float, default=20, help="for each target; default: 20")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()
    for target in args.targets:
        if not (BUILD / "seeds" / target).exists():
            write_seeds(target, BUILD / "seeds" / target)
    with ThreadPoolExecutor(args.jobs) as pool:
        clean = list(pool.map(lambda target: fuzz(target, args.minutes), args.targets))
    sys.exit(0 if all(clean) else 1)


if __name__ == "__main__":
    main()
