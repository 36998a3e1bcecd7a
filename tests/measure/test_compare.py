import shutil

import numpy as np
import pytest

from tests.command import BRIEFLY, CLI_DATA, EXAMPLE_FP32, EXAMPLE_INT8, EXAMPLES, report, sprat

FP32, INT8 = CLI_DATA / "small_fp32.pte", CLI_DATA / "small_int8.pte"


@pytest.fixture(scope="module")
def demo():
    return report("compare", EXAMPLE_FP32, EXAMPLE_INT8, "-i", EXAMPLES / "images", *BRIEFLY)


def test_the_contract(demo):
    assert (demo["a"]["precision"], demo["b"]["precision"]) == ("fp32", "int8")
    assert demo["a"]["runs"] == demo["b"]["runs"] == 10
    low, high = demo["interval"]
    assert low < demo["speedup"] < high
    assert demo["verdict"] == ("b_faster" if low > 1 else "a_faster" if high < 1 else "no_difference")


def test_every_layer_is_matched(demo):
    layers = [layer for layer in demo["layers"] if layer["op"] != "input"]
    assert len(layers) == 53
    assert {(layer["a"]["precision"], layer["b"]["precision"]) for layer in layers} == {("fp32", "int8")}
    assert min(layer["snr_db"] for layer in layers) > 10


def test_a_sound_pair_gets_no_false_alarm(demo):
    assert [finding for finding in demo["findings"] if finding["id"] != "no_int8_dot_product"] == []
    assert demo["accuracy"].items() >= {"samples": 8, "top1_agreement": 1, "collapse_layer": None}.items()


@pytest.mark.parametrize("pair", [(FP32, INT8), (INT8, FP32)])
def test_signal_to_noise_is_that_of_executorchs_outputs(pair):
    real, integer = (np.load(f"{model}.npz")["output0"] for model in (FP32, INT8))
    expected = 10 * np.log10((real**2).sum() / ((real - integer) ** 2).sum())
    result = report("compare", *pair, "-i", f"{FP32}.npz", *BRIEFLY)
    assert result["accuracy"]["outputs"][0]["snr_db"] == pytest.approx(expected, abs=0.05)
    assert result["layers"][-1]["snr_db"] == pytest.approx(expected, abs=0.05)


def test_without_inputs_accuracy_is_not_assessed():
    assert "Accuracy was not assessed" in sprat("compare", FP32, INT8, *BRIEFLY).stdout
    result = report("compare", FP32, INT8, *BRIEFLY)
    assert not result["accuracy"]["assessed"]
    assert all(layer["snr_db"] is None for layer in result["layers"])


def test_too_few_runs_give_no_verdict():
    result = report("compare", FP32, INT8, "--runs", 1, "--threads", 1)
    assert (result["verdict"], result["interval"]) == ("inconclusive", [0, None])


def test_different_networks_are_timed_but_not_matched():
    result = report("compare", FP32, EXAMPLE_FP32, *BRIEFLY)
    assert any("differ in shape" in warning for warning in result["warnings"])
    assert sum(layer["a"] is not None for layer in result["layers"] if layer["op"] != "input") == 2


def test_swapped_names_are_exposed(tmp_path):
    a = shutil.copy(INT8, tmp_path / "xnnpack_fp32.pte")
    b = shutil.copy(FP32, tmp_path / "qs8_xnnpack.pte")
    result = report("compare", a, b, *BRIEFLY)
    assert (result["a"]["precision"], result["b"]["precision"]) == ("int8", "fp32")
    first_two = [(finding["id"], finding["side"]) for finding in result["findings"][:2]]
    assert first_two == [("misleading_name", "a"), ("misleading_name", "b")]
    assert (
        "qs8_xnnpack.pte is named 'qs8', but its precision is fp32" in sprat("compare", a, b, *BRIEFLY).stderr
    )


@pytest.mark.parametrize(
    ("model", "stem", "misleads"),
    [
        (FP32, "net-INT8", True),
        (FP32, "net.quantized", True),
        (INT8, "net_float32", True),
        (FP32, "net_fp32", False),
        (FP32, "quantum_seq8", False),
        (INT8, "net", False),
        (INT8, "net_int8_fp32_io", False),
    ],
)
def test_names(tmp_path, model, stem, misleads):
    path = shutil.copy(model, tmp_path / f"{stem}.pte")
    for command in (["inspect"], ["bench", "--runs", 1]):
        assert any("is named" in warning for warning in report(*command, path)["warnings"]) == misleads
