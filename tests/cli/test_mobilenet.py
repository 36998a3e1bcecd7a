"""Whole MobileNetV2 files, on every instruction set and thread count."""

import numpy as np
import pytest

from tests.command import EXAMPLE_FP32, EXAMPLE_INT8, available_isas, outside_model, report, sprat


def outputs_everywhere(model, sample, folder):
    np.save(folder / "input.npy", sample)
    for isa in available_isas():
        for threads in (1,) if isa == "reference" else (1, 2, 3):
            sprat("run", model, "-i", folder / "input.npy", "-o", folder, "--isa", isa, "--threads", threads)
            yield f"{isa} on {threads}", np.load(folder / "output0.npy")


def test_fp32_file_of_executorch_0_7(tmp_path):
    model = outside_model("seed/xnnpack_mobilenetv2.pte")
    case = np.load(f"{model}.npz")
    for setting, output in outputs_everywhere(model, case["input0"], tmp_path):
        assert np.abs(output - case["output0"]).max() <= 1e-4 * np.abs(case["output0"]).max(), setting


def test_int8_file_of_executorch_0_7(tmp_path):
    model = outside_model("seed/qs8_xnnpack_mobilenetv2.pte")
    case = np.load(f"{model}.npz")
    outputs = dict(outputs_everywhere(model, case["input0"], tmp_path))
    assert len({output.tobytes() for output in outputs.values()}) == 1
    step = np.diff(np.unique(case["output0"])).min()
    assert np.abs(outputs["reference on 1"] - case["output0"]).max() <= 1.01 * step


@pytest.mark.parametrize("size", [1, 1000])
def test_int8_bits_are_the_same_everywhere(size, tmp_path):
    """At a size of 1000 nearly every input code is at one end of its range."""
    sample = size * np.random.default_rng(0).standard_normal((1, 3, 128, 128), np.float32)
    outputs = dict(outputs_everywhere(EXAMPLE_INT8, sample, tmp_path))
    for setting, output in outputs.items():
        assert output.tobytes() == outputs["reference on 1"].tobytes(), setting


def test_inspect_reads_both_examples():
    real, integer = report("inspect", EXAMPLE_FP32), report("inspect", EXAMPLE_INT8)
    assert (real["precision"], integer["precision"]) == ("fp32", "int8")
    assert (real["bit_exact"], integer["bit_exact"]) == (False, True)
    assert real["macs"] == integer["macs"] > 0
    for facts in (real, integer):
        assert (facts["format"], facts["runnable"], facts["warnings"]) == ("pte", True, [])
        assert facts["arena_bytes"] > 0
        assert (
            facts["inputs"][0].items()
            >= {"name": "input0", "dtype": "float32", "shape": [1, 3, 128, 128]}.items()
        )
        assert facts["outputs"][0]["shape"] == [1, 4]
