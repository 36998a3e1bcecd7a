"""Check that the AAR's code compiles against libc++, the NDK's standard library. Nothing is linked."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.system_headers import Flags, libcxx
from tools.tidy import ROOT, Batch, batches_of, compiled_files

# The kernels use no standard library, and only the command measures.
LEFT_OUT = [ROOT / "src" / name for name in ("kernels", "measure")]


def compiles(batch: Batch, library: Flags) -> bool:
    command = ["clang++-19", "-fsyntax-only", *library, *batch.arguments()]
    return subprocess.run([*command, str(batch.files[-1])]).returncode == 0


def main() -> None:
    library = libcxx()
    paths = [Path(word).resolve() for word in sys.argv[1:]] or [ROOT / "src", ROOT / "bindings" / "java"]
    batches = [
        batch
        for flags, files in compiled_files(paths).items()
        for batch in batches_of(
            flags, [file for file in files if not any(map(file.is_relative_to, LEFT_OUT))]
        )
    ]
    with ThreadPoolExecutor(int(os.environ.get("JOBS", os.cpu_count() or 1))) as pool:
        passed = sum(pool.map(lambda batch: len(batch.files) * compiles(batch, library), batches))
    total = sum(len(batch.files) for batch in batches)
    print(f"libc++: {passed} of {total} files compile")
    sys.exit(0 if batches and passed == total else 1)


if __name__ == "__main__":
    main()
