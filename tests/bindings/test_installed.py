"""The installed library, from a separate CMake project and from C99 with pkg-config."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.command import CLI_DATA, EXAMPLE_INT8, PROGRAM, ROOT, sprat


def output_of(*command, **options):
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def commands_output(fill, folder):
    sprat("run", EXAMPLE_INT8, "-i", fill, "-o", folder)
    return np.load(folder / "output0.npy").ravel()


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after installing, as a package manager may do."""
    folder = tmp_path_factory.mktemp("installed")
    output_of("cmake", "--install", PROGRAM.parent, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "second")


@pytest.fixture(scope="module")
def consumer(prefix, tmp_path_factory):
    build = tmp_path_factory.mktemp("consumer")
    source = Path(__file__).parent / "consumer"
    output_of("cmake", "-S", source, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", build)
    return build


def test_a_cmake_project_runs_a_model(consumer, tmp_path):
    values = np.array(output_of(consumer / "in_cpp", EXAMPLE_INT8).split(), np.float32)
    np.testing.assert_array_equal(values, commands_output(1, tmp_path))


def test_misuse_from_c_is_an_error_with_its_text(consumer):
    lines = output_of(consumer / "in_c", CLI_DATA / "add_int8_io_xnnpack.pte").splitlines()
    expected = [
        "^6 .*'path' is NULL",
        "^2 .*this is text",
        "^0 .*no method 'backward'",
        "^0 .*number 2",
        "^6 .*z80",
    ]
    expected += ["^5 .*takes 2 inputs", "^5 .*rank 10", r"^1\.99$"]
    for pattern, line in zip(expected, lines, strict=True):
        assert re.search(pattern, line)


def test_the_manuals_c_program(prefix, tmp_path):
    [source] = re.findall(r"```c\n(.*?)```", (ROOT / "docs" / "c.md").read_text(), re.DOTALL)
    (tmp_path / "main.c").write_text(source)
    [package] = prefix.rglob("sprat.pc")
    environment = os.environ | {
        "PKG_CONFIG_PATH": str(package.parent),
        "LD_LIBRARY_PATH": str(package.parents[1]),
    }
    flags = output_of("pkg-config", "--cflags", "--libs", "sprat", env=environment).split()
    output_of("cc", "-std=c99", "-pedantic", "-Wall", "-Werror", "main.c", *flags, cwd=tmp_path)
    assert (
        np.float32(output_of(tmp_path / "a.out", cwd=ROOT, env=environment))
        == commands_output(0, tmp_path)[0]
    )


def test_only_the_public_api_is_exported(prefix):
    [library] = prefix.rglob("libsprat.so")
    names = [
        line.split(maxsplit=2)[2] for line in output_of("nm", "-DC", "--defined-only", library).splitlines()
    ]
    headers = "".join(path.read_text() for path in prefix.rglob("*.h"))
    assert set(re.findall(r"\b(sprat_\w+)\(", headers)) <= set(names)
    for name in names:
        assert all(word in headers for word in re.findall(r"\w+", re.split(r"[(\[]", name)[0])), name
