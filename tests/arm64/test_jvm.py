"""The Java library on an arm64 virtual machine under QEMU."""

import subprocess

import numpy as np
import pytest

from tests.command import CLI_DATA, ROOT, sprat
from tools import java

NATIVE = ROOT / "build" / "arm64"
RUNTIME = ROOT / "build" / "env" / "arm64-jre"

pytestmark = pytest.mark.skipif(
    not (NATIVE / "libsprat_jni.so").exists(), reason="`make test-arm64` builds it"
)


@pytest.mark.parametrize(("name", "tolerance"), [("small_fp32.pte", 1e-4), ("small_int8.pte", 0)])
def test_it_gives_the_hosts_outputs(name, tolerance, tmp_path):
    subprocess.run([ROOT / "tools" / "arm64_jre.sh", RUNTIME], check=True)
    libraries = f"LD_LIBRARY_PATH={RUNTIME}/lib/aarch64-linux-gnu:{RUNTIME}/usr/lib/aarch64-linux-gnu"
    program = (RUNTIME / "java").resolve()
    machine = ["qemu-aarch64", "-cpu", "cortex-a76", "-L", "/usr/aarch64-linux-gnu", "-E", libraries, program]
    output = java.repeat(
        CLI_DATA / name, 100, NATIVE, [*machine, "-Xint", "-XX:+UseSerialGC", "-Xcheck:jni"]
    ).output
    sprat("run", CLI_DATA / name, "-i", 0.5, "-o", tmp_path)
    expected = np.load(tmp_path / "output0.npy").ravel()
    np.testing.assert_allclose(np.float32(output), expected, rtol=0, atol=tolerance * np.abs(expected).max())
