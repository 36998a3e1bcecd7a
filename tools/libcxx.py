"""Check that the AAR's code compiles against libc++, the NDK's standard library. Nothing is linked."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.tidy import BUILD, ROOT, Batch, batches_of, compiled_files

UNPACKED = BUILD / "env" / "libcxx"
HEADERS = UNPACKED / "usr" / "lib" / "llvm-19" / "include" / "c++" / "v1"
# The kernels use no standard library, and only the command measures.
LEFT_OUT = [ROOT / "src" / name for name in ("kernels", "measure")]


def unpack_headers() -> None:
    """Installing them would displace any other version's."""
    UNPACKED.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            ["apt-get", "-qq", "download", "libc++-19-dev", "libc++abi-19-dev"], cwd=folder, check=True
        )
        for package in Path(folder).iterdir():
            subprocess.run(["dpkg", "-x", package, UNPACKED], check=True)


def compiles(batch: Batch) -> bool:
    command = ["clang++-19", "-fsyntax-only", "-nostdinc++", "-isystem", str(HEADERS), *batch.arguments()]
    return subprocess.run([*command, str(batch.files[-1])]).returncode == 0


def main() -> None:
    if not HEADERS.exists():
        unpack_headers()
    paths = [Path(word).resolve() for word in sys.argv[1:]] or [ROOT / "src", ROOT / "bindings" / "java"]
    batches = [
        batch
        for flags, files in compiled_files(paths).items()
        for batch in batches_of(
            flags, [file for file in files if not any(map(file.is_relative_to, LEFT_OUT))]
        )
    ]
    with ThreadPoolExecutor(int(os.environ.get("JOBS", os.cpu_count() or 1))) as pool:
        passed = sum(
            len(batch.files) for batch, ok in zip(batches, pool.map(compiles, batches), strict=True) if ok
        )
    total = sum(len(batch.files) for batch in batches)
    print(f"libc++: {passed} of {total} files compile")
    sys.exit(0 if batches and passed == total else 1)


if __name__ == "__main__":
    main()
