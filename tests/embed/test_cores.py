"""Firmware on an emulated Cortex-M55 and Cortex-M4. `pytest -s` prints the figures of the manual."""

import numpy as np
import pytest

from tests.command import EXAMPLE_INT8, PROGRAM, outside_model, report
from tests.embed.boards import (
    FIRMWARE,
    HERE,
    MODELS,
    call,
    compile_model,
    expect_hosts_bits,
    link_and_run,
    needs_boards,
    on_both_cores,
    run_arena,
    run_model,
)

pytestmark = needs_boards

CMSIS_NN_INSTRUCTIONS = {"cortex-m55": 387_000, "cortex-m4": 2_520_000}


def case(name):
    arrays = np.load(MODELS / f"{name}.pte.npz")
    return MODELS / f"{name}.pte", [arrays["input0"]], arrays["output0"]


def seeded_input(model):
    shape = report("inspect", model)["inputs"][0]["shape"]
    return [np.random.default_rng(0).standard_normal(shape, np.float32)]


@on_both_cores
def test_kernels_match_the_references(core, tmp_path):
    call(PROGRAM.with_name("write_firmware_cases"), core, tmp_path)
    arena = run_arena(tmp_path, "cases", core).arena
    for number, line in enumerate((tmp_path / "expected.txt").read_text().splitlines()):
        family, dtype, offset, *numbers = line.split()
        expected = np.array(numbers, float)
        actual = np.frombuffer(arena, dtype, len(numbers), int(offset))
        tolerance = 1e-5 * np.abs(expected[np.isfinite(expected)]).max(initial=1) if dtype == "float32" else 0
        np.testing.assert_allclose(
            actual, expected, rtol=0, atol=tolerance, err_msg=f"{family}, case {number}"
        )


@on_both_cores
def test_addition(core, tmp_path):
    ones = [np.ones((1, 1, 1, 1), np.float32)] * 2
    _, run = expect_hosts_bits(tmp_path, FIRMWARE / "add.pte", core, ones)
    assert run.outputs[0].item() == -5


@on_both_cores
def test_keyword_spotter(core, tmp_path):
    model, inputs, executorchs = case("keyword_spotter")
    _, run = expect_hosts_bits(tmp_path, model, core, inputs)
    np.testing.assert_array_equal(run.outputs[0], executorchs)
    assert run.code_bytes < 24_000
    assert len(run.arena) < 17_000  # Two of its 8,000-byte tensors at a time.
    assert run.imports <= {"memcpy", "memmove", "memset"}


@pytest.mark.parametrize(
    ("core", "flags"),
    [
        ("cortex-m55", ("-O0",)),
        ("cortex-m55", ("-Og",)),
        ("cortex-m4", ("-Og",)),
        ("cortex-m4", ("-Os",)),
        ("cortex-m4", ("-Os", "-fno-omit-frame-pointer")),
        ("cortex-m4", ("-O2", "-fno-omit-frame-pointer")),
        ("cortex-m55", ("-Os", "-fno-omit-frame-pointer")),
    ],
)
def test_other_optimisation_levels(core, flags, tmp_path):
    model, inputs, executorchs = case("keyword_spotter")
    _, run = run_model(tmp_path, model, core, inputs, flags=flags)
    np.testing.assert_array_equal(run.outputs[0], executorchs)


@on_both_cores
def test_a_file_for_cmsis_nn(core, tmp_path):
    model = outside_model("public/kws_cortex_m.pte")
    expect_hosts_bits(tmp_path, model, core, seeded_input(model))


@on_both_cores
def test_convolution_takes_fewer_instructions_than_cmsis_nn(core, tmp_path):
    model, inputs, _ = case("conv3x3")
    facts, run = expect_hosts_bits(tmp_path, model, core, inputs, "--int8-io")
    assert len(facts["kernels"]) == 1
    # No core does more than 16 multiply-adds in one instruction.
    assert 16 * 16 * 16 * 32 * 9 / 16 < run.instructions < CMSIS_NN_INSTRUCTIONS[core]


@on_both_cores
def test_mobilenet_in_strips(core, tmp_path):
    limit = 120 * 1024
    assert (
        report("embed", EXAMPLE_INT8, "--int8-io", "--max-ram", "1M", "-o", tmp_path)["arena_bytes"]
        > 2 * limit
    )
    inputs = seeded_input(EXAMPLE_INT8)
    facts, _ = expect_hosts_bits(tmp_path, EXAMPLE_INT8, core, inputs, "--int8-io", "--max-ram", limit)
    assert facts["arena_bytes"] <= limit


@on_both_cores
def test_float_model(core, tmp_path):
    model, inputs, executorchs = case("float_classifier")
    _, run = run_model(tmp_path, model, core, inputs)
    np.testing.assert_allclose(run.outputs[0], executorchs, rtol=1e-4)


def test_two_models_link_into_one_firmware(tmp_path):
    """The same kernels twice, one of them planned for another core."""
    objects = []
    for name, target in [("first", "cortex-m55"), ("second", "generic")]:
        report("embed", FIRMWARE / "add.pte", "--name", name, "--target", target, "-o", tmp_path / name)
        objects += [f"-I{name}", compile_model(tmp_path / name, name, "cortex-m55")]
    assert link_and_run(tmp_path, "cortex-m55", HERE / "two_models.c", *objects).split() == ["-5", "-5", "1"]
