"""Flags with which Clang reads code for a system that this machine is not. They serve no link."""

import subprocess
import tempfile
from pathlib import Path

ENV = Path(__file__).resolve().parent.parent / "build" / "env"

Flags = tuple[str, ...]


def unpacked(name: str, packages: list[str], inner: str) -> Path:
    """A folder of Debian's packages. Installing them would displace other versions, or take gigabytes."""
    target = ENV / name
    if not target.exists():
        ENV.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=ENV) as folder:
            subprocess.run(["apt-get", "-qq", "download", *packages], cwd=folder, check=True)
            for package in list(Path(folder).glob("*.deb")):
                subprocess.run(["dpkg", "-x", package, folder], check=True)
            Path(folder, inner).rename(target)
    return target


def libcxx() -> Flags:
    headers = unpacked(
        "libcxx-headers", ["libc++-19-dev", "libc++abi-19-dev"], "usr/lib/llvm-19/include/c++/v1"
    )
    return ("-nostdinc++", f"-isystem{headers}")


def with_c_library(*folders: Path) -> Flags:
    """This machine's folder comes last, for the libraries that suit any system."""
    return ("-nostdlibinc", *libcxx(), *(f"-idirafter{each}" for each in (*folders, "/usr/include")))


def from_zig(*names: str) -> Flags:
    [headers] = ENV.glob("zig/lib/*/site-packages/ziglang/lib/libc/include")
    return with_c_library(*(headers / name for name in names))


def windows() -> Flags:
    versions = ("-D_WIN32_WINNT=0x0a00", "-D__MSVCRT_VERSION__=0xe00")
    return ("--target=x86_64-windows-gnu", *versions, *from_zig("any-windows-any"))


def macos() -> Flags:
    return ("--target=arm64-apple-macos12", *from_zig("any-darwin-any"))


def armv7() -> Flags:
    core = ("-march=armv7-a", "-mfpu=neon-vfpv4", "-flax-vector-conversions")
    headers = from_zig("arm-linux-musl", "generic-musl")
    return ("--target=arm-linux-musleabihf", *core, "-D_LIBCPP_HAS_MUSL_LIBC", *headers)


def webassembly() -> Flags:
    folder = unpacked("emscripten-headers", ["emscripten"], "usr/share/emscripten/cache/sysroot/include")
    headers = with_c_library(folder / "compat", folder)
    return (
        "--target=wasm32-unknown-emscripten",
        "-pthread",
        "-msimd128",
        "-D_LIBCPP_HAS_MUSL_LIBC",
        *headers,
    )
