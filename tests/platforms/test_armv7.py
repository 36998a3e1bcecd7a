"""The 32-bit Arm build under QEMU. `make test-armv7` builds it and runs these."""

import json

import numpy as np
import pytest

from tests.cli.graphs import step, through_codes, write_model
from tests.cli.test_damage import MODELS
from tests.command import CLI_DATA, ROOT
from tests.platforms.checks import BUNDLES, CORTEX_A7, CommandChecks, run
from tools.damage import faults

BUILD = ROOT / "build" / "armv7"


@pytest.fixture
def there():
    return [*CORTEX_A7, BUILD / "sprat"]


class TestCommand(CommandChecks):
    pass


@pytest.mark.parametrize(("core", "isa"), [("cortex-a7", "neon"), ("cortex-a9", "scalar")])
def test_neon_is_chosen_where_it_has_fused_multiply_add(core, isa):
    arguments = ("bench", CLI_DATA / "small_int8.pte", "--runs", 1, "--warmup", 0, "--json")
    assert json.loads(run("qemu-arm", "-cpu", core, BUILD / "sprat", *arguments).stdout)["isa"] == isa


def test_the_portable_kernels_need_no_neon():
    run("qemu-arm", "-cpu", "cortex-a7,neon=off", BUILD / "sprat", "run", BUNDLES / "blocks_int8.bpte")


@pytest.mark.parametrize(
    ("program", "only"), [("kernel_tests", "*"), ("random_graphs_test", "*Kernels*"), ("runtime_tests", "*")]
)
def test_the_cpp_tests_pass(program, only):
    run(*CORTEX_A7, BUILD / program, f"--gtest_filter={only}", "--gtest_brief=1", SPRAT_QUICK_SWEEPS="1")


@pytest.mark.parametrize("name", [*MODELS, "tflite/data/int8_functions.tflite"])
def test_damaged_copies_give_a_result_or_an_error(name):
    assert list(faults(ROOT / "tests" / name, range(100), BUILD / "sprat", emulator=CORTEX_A7)) == []


@pytest.mark.parametrize("limit", [[], ["--max-bytes", "4095M"]], ids=["default", "raised"])
def test_a_tensor_of_4_gib_is_not_taken_for_an_empty_one(there, limit, tmp_path):
    steps = [step("Expand", np.int64([2**28, 4])), step("Sin")]
    model = write_model(tmp_path / "m.onnx", steps, (1, 4), result_shape=(2**28, 4))
    error = json.loads(run(*there, "run", model, "-i", 1, *limit, "--json", status=1).stdout)["error"]
    assert error["code"] == "limit_exceeded" and str(2**32) in error["message"]


def test_a_file_beyond_the_address_space_is_refused(there, tmp_path):
    with (tmp_path / "m.pte").open("wb") as file:
        file.write((CLI_DATA / "small_int8.pte").read_bytes())
        file.truncate(2**32 + file.tell())
    assert "32-bit" in run(*there, "inspect", tmp_path / "m.pte", status=1).stderr


STEP = 2.0**-126
TINY = np.float32([1e-38, -1e-38, 1e-44, 0, 3e-38, -7e-39, 1, -1] * 4)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([step("Ceil")], np.ceil(TINY)),
        ([step("Sign")], np.sign(TINY)),
        ([step("Greater", np.float32(0))], TINY > 0),
        ([step("Abs"), step("Sqrt")], np.sqrt(np.abs(TINY))),
        (
            through_codes(STEP, np.int8(0)),
            np.float32(np.rint(np.float64(TINY) / STEP).clip(-128, 127) * STEP),
        ),
    ],
    ids=["ceil", "sign", "greater", "sqrt", "quantize"],
)
def test_subnormal_numbers_count_where_they_decide(there, steps, expected, tmp_path):
    np.save(tmp_path / "x.npy", TINY)
    model = write_model(tmp_path / "m.onnx", steps, TINY.shape, result=expected.dtype)
    run(*there, "run", model, "-i", tmp_path / "x.npy", "-o", tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "output0.npy"), expected)
