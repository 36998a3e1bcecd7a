"""What an app carries: the arm64 shared library, from `make build-arm64`."""

import subprocess

import pytest

from tests.command import ROOT

LIBRARY = ROOT / "build" / "arm64" / "libsprat.so"

pytestmark = pytest.mark.skipif(not LIBRARY.exists(), reason="run `make build-arm64` first")


def test_it_is_small(tmp_path):
    subprocess.run(["aarch64-linux-gnu-strip", "-o", tmp_path / "stripped.so", LIBRARY], check=True)
    assert (tmp_path / "stripped.so").stat().st_size < 2_500_000


def test_it_is_aligned_for_16_kb_pages():
    headers = subprocess.check_output(["aarch64-linux-gnu-readelf", "-lW", LIBRARY], text=True)
    alignments = [int(line.split()[-1], 16) for line in headers.splitlines() if " LOAD " in line]
    assert min(alignments) >= 16384
