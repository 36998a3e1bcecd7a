"""Each operator against what LiteRT and TFLite Micro gave for it."""

import re

import numpy as np
import pytest
import sprat

from tests.command import BRIEFLY, ROOT, available_isas, report
from tests.tflite.agreement import DATA, ROUNDINGS, check_calls, check_output, recorded

RECORDED = [
    (file.stem, each)
    for file in sorted(DATA.glob("*.npz"))
    for each in ROUNDINGS
    if recorded(file.stem, each)
]


@pytest.mark.parametrize(("name", "rounding"), RECORDED)
def test_outputs(name, rounding):
    for isa in available_isas():
        for threads in (1, 3):
            calls, results = recorded(name, "input"), recorded(name, rounding)
            check_calls(DATA / f"{name}.tflite", calls, results, rounding, isa=isa, threads=threads)


def test_int8_convolutions_have_litert_s_own_bits():
    outputs = sprat.load(DATA / "int8_layers.tflite").run(recorded("int8_layers", "input")[0], raw=True)
    for actual, expected in list(zip(outputs, recorded("int8_layers", "litert")[0], strict=True))[:7]:
        np.testing.assert_array_equal(actual, expected)


def test_int8_lstms_have_litert_s_own_bits():
    model = sprat.load(DATA / "int8_recurrence.tflite")
    for inputs, expected in zip(
        recorded("int8_recurrence", "input"), recorded("int8_recurrence", "litert"), strict=True
    ):
        np.testing.assert_array_equal(model.run(inputs, raw=True)[:2], expected[:2])


@pytest.mark.parametrize("name", ["int8_recurrence", "float_recurrence", "variables"])
def test_state_can_be_reset(name):
    model, inputs = sprat.load(DATA / f"{name}.tflite"), recorded(name, "input")
    model.run(inputs[1])
    model.reset_state()
    for actual, expected in zip(model.run(inputs[0], raw=True), recorded(name, "litert")[0], strict=True):
        check_output(actual, expected, True, "litert", name)


def test_a_layer_norm_is_found_in_its_pieces():
    steps = report("profile", DATA / "layer_norms.tflite", *BRIEFLY)["steps"]
    assert sum(step["kernel"].count("layer_norm") for step in steps) == 1


def test_micro_s_layers_run_on_tuned_kernels():
    steps = report("profile", DATA / "int8_layers.tflite", "--rounding", "tflite-micro", *BRIEFLY)["steps"]
    kernels = " ".join(stage["kernel"] for step in steps for stage in step["stages"])
    assert "rescale_u8" in kernels
    assert "reference_conv" not in kernels


def test_what_has_no_exact_form_is_refused_and_not_approximated():
    model = sprat.load(DATA / "more_int8_functions.tflite", rounding="tflite-micro")
    with pytest.raises(sprat.Error, match=r"RSQRT.*exact bits"):
        model.run(recorded("more_int8_functions", "input")[0])


def test_the_manual_lists_the_operators():
    tables = "".join(file.read_text() for file in (ROOT / "src" / "import" / "tflite").glob("*.cpp"))
    section = (ROOT / "docs" / "tflite.md").read_text().split("## Operators")[1].split("\n- ")[0]
    assert set(re.findall(r"`(\w+)`", section)) == set(re.findall(r'^    \{":?([A-Z]\w+)", ', tables, re.M))
