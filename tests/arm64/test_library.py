"""What an app carries: the arm64 shared library, from `make build-arm64`."""

import re
import subprocess

import pytest

from tests.command import ROOT

LIBRARY = ROOT / "build" / "arm64" / "libsprat.so"
TOOLS = (
    "7convert|convert_to_onnx|format_named_by|quantize_model|5embed|4Core|parse_core|measure_peak|9Closeness"
)
# The parts that are libraries of their own, by their namespaces and their C names.
PARTS = "5sprat(4text|7measure|4data)|^sprat_(free|messages|generat|tokenizer|batch)"

pytestmark = pytest.mark.skipif(not LIBRARY.exists(), reason="run `make build-arm64` first")


def test_it_is_small_with_pte_and_onnx(tmp_path):
    """Linked again as with SPRAT_TOOLS and the other formats off. A format changes only import.cpp."""
    symbols = subprocess.check_output(["aarch64-linux-gnu-nm", "-D", "--defined-only", LIBRARY], text=True)
    # Asking for an inline function, which is weak, would bring in any tool that has a copy of it.
    exports = re.findall(r" [TDRB] (\S+)", symbols)
    command = [
        "aarch64-linux-gnu-g++",
        "-std=c++20",
        "-O2",
        "-fPIC",
        "-shared",
        "-s",
        "-o",
        tmp_path / "small.so",
    ]
    command += [
        "-Iinclude",
        "-Isrc",
        "-Ibuild/arm64/fmt-include",
        "-DSPRAT_WITHOUT_TFLITE",
        "-DSPRAT_WITHOUT_TORCHSCRIPT",
        "src/import/import.cpp",
    ]
    command += [f"-Wl,-u,{name}" for name in exports if not re.search(f"{TOOLS}|{PARTS}", name)]
    command += ["build/arm64/libsprat.a", "build/arm64/libsprat_fmt.a"]
    command += ["-Wl,--gc-sections,--no-undefined,-z,max-page-size=16384,--version-script=cmake/exports.map"]
    subprocess.run(command, cwd=ROOT, check=True)
    assert (tmp_path / "small.so").stat().st_size < 2_500_000


def test_it_is_aligned_for_16_kb_pages():
    headers = subprocess.check_output(["aarch64-linux-gnu-readelf", "-lW", LIBRARY], text=True)
    alignments = [int(line.split()[-1], 16) for line in headers.splitlines() if " LOAD " in line]
    assert min(alignments) >= 16384
