"""`sprat embed`, with the host's compiler."""

import shutil

import numpy as np
import pytest

from tests.command import EXAMPLE_INT8, refusal, report, sprat
from tests.embed.boards import FIRMWARE, MODELS, WARNINGS, call

ADD = FIRMWARE / "add.pte"
NPU_ADD = MODELS / "add_int8_io_ethos_u55.pte"


def run_c(folder, header, statements, *objects):
    """The words that a strict C99 program prints."""
    source = f'#include <math.h>\n#include <stdio.h>\n#include "{header}"\nint main(void) {{{statements}}}\n'
    (folder / "main.c").write_text(source)
    call(
        "cc", "-std=c99", "-pedantic", "-Wconversion", *WARNINGS, "main.c", *objects, "-o", "main", cwd=folder
    )
    return call(folder / "main").split()


def test_header_of_an_npu_file(tmp_path):
    facts = report("embed", NPU_ADD, "--header-only", "--name", "npu", "-o", tmp_path)
    assert facts["files"] == [path.name for path in tmp_path.iterdir()] == ["sprat_npu.h"]
    statements = """
        printf("%d %d %d ", npu_quantize_input0(1.0f), npu_quantize_input1(0.0f), NPU_INPUT0_ZERO_POINT);
        printf("%d %d ", npu_quantize_input0(INFINITY), npu_quantize_input0(NAN));
        printf("%.3f", (double)npu_dequantize_output0(127));"""
    assert run_c(tmp_path, "sprat_npu.h", statements) == ["127", "-128", "-128", "127", "-128", "2.000"]


def test_an_npu_file_has_no_sources(tmp_path):
    assert "--header-only" in refusal("embed", NPU_ADD, "-o", tmp_path / "out")["message"]
    assert not (tmp_path / "out").exists()


def test_the_quantize_helper_rounds_halves_to_even(tmp_path):
    tensor = report("embed", ADD, "--header-only", "-o", tmp_path)["inputs"][0]
    scale = np.float32(tensor["scale"])
    reals = np.arange(-600, 600, dtype=np.float32) / 2 * scale
    steps = reals * (1 / scale)
    assert (steps % 1 == 0.5).sum() > 100
    expected = np.clip(np.rint(steps) + tensor["zero_point"], tensor["quant_min"], tensor["quant_max"])
    statements = """for (int i = -600; i < 600; ++i)
        printf("%d ", add_quantize_input0((float)i / 2 * ADD_INPUT0_SCALE));"""
    assert list(map(int, run_c(tmp_path, "sprat_add.h", statements))) == expected.tolist()


def test_sources_run_on_the_host_whatever_the_file_is_called(tmp_path):
    model = tmp_path / 'x";\n#error ??.pte'
    shutil.copy(ADD, model)
    assert report("embed", model, "--target", "cortex-m55", "-o", tmp_path)["name"] == "x_error"
    call("c++", "-std=c++20", "-fno-exceptions", *WARNINGS, "-c", "sprat_x_error.cpp", cwd=tmp_path)
    statements = """
        x_error_arena_t arena;
        x_error_reset(&arena);
        *x_error_input0(&arena) = 3;
        *x_error_input1(&arena) = 0;
        if (x_error_run(&arena) == 0) printf("%d", *x_error_output0(&arena));"""
    assert run_c(tmp_path, "sprat_x_error.h", statements, "sprat_x_error.o") == ["-5"]


def test_only_the_kernels_in_use_are_written(tmp_path):
    text = sprat("embed", ADD, "-o", tmp_path).stdout
    facts = report("embed", ADD, "-o", tmp_path)
    assert f"arena      {facts['arena_bytes']} bytes" in text
    assert f"constants  {facts['constant_bytes']} bytes" in text
    runtime = (tmp_path / "sprat_add_runtime.inc").read_text()
    assert "AddCodes" in runtime
    assert "convolve" not in runtime


def test_a_limit_that_cannot_be_met_names_the_layer(tmp_path):
    least = report("embed", EXAMPLE_INT8, "-o", tmp_path)["least_arena_bytes"]
    assert report("embed", EXAMPLE_INT8, "--max-ram", least, "-o", tmp_path)["arena_bytes"] <= least
    error = refusal("embed", EXAMPLE_INT8, "--max-ram", "64K", "-o", tmp_path)
    assert error["code"] == "limit_exceeded"
    for part in (f"{least} bytes", "65536", "layer conv", "--int8-io"):
        assert part in error["message"]


def test_files_of_others_are_left_alone(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("project(mine)\n")
    assert "CMakeLists.txt" in refusal("embed", ADD, "-o", tmp_path)["message"]
    assert [path.read_text() for path in tmp_path.iterdir()] == ["project(mine)\n"]


@pytest.mark.parametrize("name", ["2fast", "a b", "a;b", "../up", "_Reserved", "x" * 65])
def test_names_must_be_identifiers(name, tmp_path):
    assert refusal("embed", ADD, "--name", name, "-o", tmp_path)["code"] == "invalid_option"


@pytest.mark.parametrize(
    "options",
    [("--target", "cortex-m0"), ("--max-ram", "lots"), ("--max-ram", "5GB"), ("--header-only", "--int8-io")],
)
def test_wrong_usage(options, tmp_path):
    refusal("embed", ADD, *options, "-o", tmp_path, status=2)
