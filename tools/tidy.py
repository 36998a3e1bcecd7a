"""Run clang-tidy, in parallel, on the project's own files among those that the release build compiles."""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build" / "release"


def compiled_files() -> list[Path]:
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    files = {Path(command["file"]).resolve() for command in commands}
    return sorted(file for file in files if file.is_relative_to(ROOT) and not file.is_relative_to(BUILD))


def is_clean(file: Path) -> bool:
    # The compile commands are GCC's, and may name warnings that Clang lacks.
    command = ["clang-tidy-19", "--quiet", "-p", str(BUILD), "--extra-arg=-Wno-unknown-warning-option"]
    result = subprocess.run([*command, str(file)], capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout, result.stderr, sep="", flush=True)
    return result.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT], help="files or folders; default: all")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()
    files = [file for file in compiled_files() if any(file.is_relative_to(p.resolve()) for p in args.paths)]
    with ThreadPoolExecutor(args.jobs) as pool:
        clean = sum(pool.map(is_clean, files))
    print(f"clang-tidy: {clean} of {len(files)} files are clean")
    sys.exit(0 if files and clean == len(files) else 1)


if __name__ == "__main__":
    main()
