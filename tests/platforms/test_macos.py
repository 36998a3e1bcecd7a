"""The files of the macOS build. Nothing here can run them. `make test-macos` builds them and runs these."""

import re

import pytest

from tests.command import ROOT
from tests.platforms.checks import run

BUILD = ROOT / "build" / "macos"


@pytest.mark.parametrize(("name", "kind"), [("sprat", "EXECUTE"), ("libsprat.dylib", "DYLIB")])
def test_it_is_signed_and_needs_only_the_system(name, kind):
    headers = run("llvm-objdump-19", "--macho", "--private-headers", BUILD / name).stdout
    assert re.search(f"ARM64 .* {kind} .*NOUNDEFS", headers)
    assert "LC_CODE_SIGNATURE" in headers and "minos 12.0" in headers
    assert re.findall(r"LC_LOAD_DYLIB\n.*\n +name (\S+)", headers) == ["/usr/lib/libSystem.B.dylib"]


def test_the_library_exports_the_c_api():
    exported = run("llvm-nm-19", "--extern-only", "--defined-only", BUILD / "libsprat.dylib").stdout.split()
    declared = re.findall(r"\b(sprat_\w+)\(", (ROOT / "include" / "sprat" / "c_api.h").read_text())
    assert declared and {f"_{name}" for name in declared} <= set(exported)


def test_it_has_the_kernels_of_every_apple_core():
    symbols = run("llvm-nm-19", "--demangle", BUILD / "sprat").stdout
    assert all(f"kernels::{name}::conv_u8" in symbols for name in ("neon", "dotprod", "i8mm"))
