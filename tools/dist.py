"""Put archives of the command and the library, and Python wheels, into build/dist. `make dist` runs this."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import distribution
from pathlib import Path

from tools.licenses import LIBRARIES, write_licenses

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
DIST = BUILD / "dist"
LINUX = {"linux-x86_64": "x86_64", "linux-arm64": "aarch64"}
WINDOWS = "windows-x64"
# The part of nanobind that cannot keep to Python's stable ABI. With it, one wheel serves 3.10 and later.
BACKEND = "nanobind-backend>=1.0"


def run(*command: object, **variables: str) -> None:
    # auditwheel looks for patchelf on the path.
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run([*map(str, command)], cwd=ROOT, env=os.environ | {"PATH": path} | variables, check=True)


def module(*arguments: object, **variables: str) -> None:
    run(sys.executable, "-m", *arguments, **variables)


def drop_search_paths(folder: Path) -> None:
    """conda-forge's compilers add their own folder to whatever they link."""
    for file in folder.rglob("*"):
        if file.is_file() and not file.is_symlink() and file.read_bytes().startswith(b"\x7fELF"):
            run("patchelf", "--remove-rpath", file)


def build_wheel(processor: str, build: Path, scratch: Path) -> None:
    """Also builds the command and the library, from the same objects."""
    defines = {
        "CMAKE_TOOLCHAIN_FILE": ROOT / "cmake" / "manylinux.cmake",
        "SPRAT_PROCESSOR": processor,
        "SPRAT_INSTALL": "ON",
        "SPRAT_PYTHON_SPLIT": "ON",
        "CMAKE_INSTALL_LIBDIR": "lib",
    }
    settings = [f"build-dir={build}", "wheel.py-api=cp310"]
    settings += [f"build.targets={target}" for target in ("_core", "sprat_cli", "sprat_shared")]
    settings += [f"cmake.define.{name}={value}" for name, value in defines.items()]
    options = ["--no-deps", "--no-build-isolation", "--quiet", *(f"-C{each}" for each in settings)]
    module(
        "pip", "wheel", *options, "-w", scratch / "built", ROOT, _PYTHON_HOST_PLATFORM=f"linux-{processor}"
    )

    module("wheel", "unpack", "-d", scratch / "unpacked", *scratch.glob("built/*.whl"))
    [package] = scratch.glob("unpacked/*")
    [metadata] = package.glob("*.dist-info/METADATA")
    text = metadata.read_text(encoding="utf-8")
    metadata.write_text(
        text.replace("Requires-Dist:", f"Requires-Dist: {BACKEND}\nRequires-Dist:", 1), "utf-8"
    )
    [nanobind] = (
        file for file in distribution("nanobind").files or [] if file.match("*.dist-info/**/LICENSE")
    )
    write_licenses(metadata.parent / "licenses", build, LIBRARIES, {"nanobind": Path(nanobind.locate())})
    drop_search_paths(package)
    module("wheel", "pack", "-d", scratch, package)
    module("auditwheel", "repair", "-w", DIST, *scratch.glob("*.whl"))


def write_archive(platform: str, build: Path, scratch: Path) -> None:
    cache = (build / "CMakeCache.txt").read_text().splitlines()
    [version] = [line.split("=")[1] for line in cache if line.startswith("CMAKE_PROJECT_VERSION:")]
    name = f"sprat-{version}-{platform}"
    stripped = [] if platform == WINDOWS else ["--strip"]
    run("cmake", "--install", build, "--prefix", scratch / name, "--component", "Unspecified", *stripped)
    drop_search_paths(scratch / name)
    for document in ("LICENSE", "README.md", "THIRD_PARTY.md"):
        shutil.copy(ROOT / document, scratch / name)
    runtimes = BUILD.glob("env/zig/lib/*/site-packages/ziglang/lib/libc/mingw/COPYING")
    write_licenses(
        scratch / name, build, LIBRARIES, {"MinGW-w64": next(runtimes)} if platform == WINDOWS else {}
    )
    shutil.make_archive(str(DIST / name), "zip" if platform == WINDOWS else "gztar", scratch, name)


def main() -> None:
    platforms = [*LINUX, WINDOWS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platforms", nargs="+", choices=platforms)
    DIST.mkdir(parents=True, exist_ok=True)
    for platform in parser.parse_args().platforms:
        print(f"Building for {platform}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            build = BUILD / ("windows" if platform == WINDOWS else f"dist-{platform}")
            if platform in LINUX:
                build_wheel(LINUX[platform], build, Path(scratch))
            write_archive(platform, build, Path(scratch))


if __name__ == "__main__":
    main()
