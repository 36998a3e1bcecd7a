"""The default budget. What is written is checked against NumPy, on inputs that it never saw."""

import numpy as np
import pytest

from tests.command import EXAMPLE_FP32, EXAMPLE_INT8, report, sprat
from tests.quantize.commands import outputs, quantize
from tests.quantize.models import decibels, perceptron, smooth_images, weights, write_model

ROWS, OTHERS = np.split(np.random.default_rng(3).normal(size=(2128, 48)).astype(np.float32), [128])


def fragile(ending, width=10):
    """Writes model.pt, in which one channel takes all of a tensor's codes, and gives y for OTHERS."""
    random = np.random.default_rng(1)
    first, second, third = weights(random, 64, 48), weights(random, 64, 64), weights(random, 64, 64)
    second[0] *= 300
    third[:, 0] /= 40
    last = weights(random, width, 64)
    lines = [
        "h = torch.relu(torch.linear(x, c0))",
        "h = torch.silu(torch.linear(h, c1))",
        "h = torch.relu(torch.linear(h, c2))",
        "y = torch.linear(h, c3)",
        f"return {ending}",
    ]
    write_model("model.pt", lines, [first, second, third, last, weights(random, 4, 48) * 300])
    hidden = np.maximum(OTHERS @ first.T, 0) @ second.T
    hidden *= (1 + np.tanh(hidden / 2)) / 2
    return np.maximum(hidden @ third.T, 0) @ last.T


def agreement(scores):
    return np.mean(outputs("out.onnx", OTHERS).argmax(1) == scores.argmax(1))


@pytest.mark.parametrize("ending", ["y", "torch.softmax(y, 1)", "torch.log_softmax(y, 1)"])
@pytest.mark.parametrize("count", [32, 128])
def test_a_classifier_keeps_its_classes(ending, count):
    scores = fragile(ending)
    assert quantize("model.pt", ROWS[:count], "--no-budget")["min_agreement"] is None
    assert agreement(scores) < 0.8
    result = quantize("model.pt", ROWS[:count])
    assert result["min_agreement"] == 0.95 <= result["top1_agreement"]
    assert agreement(scores) > 0.95
    assert agreement(scores) == pytest.approx(result["expected_agreement"], abs=0.02)


def test_an_agreement_comes_with_its_interval():
    """Wilson's interval for n of n starts at n / (n + 1.96^2)."""
    fragile("y")
    result = quantize("model.pt", ROWS[:64])
    assert result["top1_agreement_interval"] == pytest.approx([16 / (16 + 1.96**2), 1], abs=1e-4)
    printed = sprat("quantize", "model.pt", "--calibration", "samples.npy", "-o", "out.onnx", "--threads", 1)
    assert "top-1 agreement 100.0% (95% interval 80.6 to 100.0)" in printed.stdout
    assert result["speedup_interval"][0] <= result["speedup"] <= result["speedup_interval"][1]


@pytest.mark.parametrize(
    ("ending", "width", "finish"),
    [
        ("y", 1, None),
        ("y", 128, None),
        ("torch.tanh(y)", 10, np.tanh),
        ("torch.reshape(y, [-1, 3, 4])", 12, None),
    ],
    ids=["regression", "embedding", "actions", "boxes"],
)
def test_anything_else_keeps_its_signal(ending, width, finish):
    exact = (finish or np.asarray)(fragile(ending, width))
    assert quantize("model.pt", ROWS, "--no-budget")["snr_db"] < 15
    result = quantize("model.pt", ROWS)
    assert (result["top1_agreement"], result["min_agreement"], result["min_snr_db"]) == (None, None, 20)
    assert decibels(exact, outputs("out.onnx", OTHERS).reshape(exact.shape)) > 20


@pytest.mark.parametrize("channels", [1, 3])
def test_a_mask_or_a_picture_has_no_top_class(channels):
    random = np.random.default_rng(2)
    lines = ["return torch.sigmoid(torch.conv2d(torch.relu(torch.conv2d(x, c0)), c1))"]
    write_model("model.pt", lines, [weights(random, 16, 3, 3, 3), weights(random, channels, 16, 3, 3)])
    assert quantize("model.pt", smooth_images(64))["top1_agreement"] is None
    printed = sprat("quantize", "model.pt", "--calibration", "samples.npy", "-o", "out.onnx").stdout
    assert "agreement" not in printed


def test_the_outputs_beside_class_scores_keep_their_signal():
    exact = fragile("(torch.softmax(torch.linear(x, c0), 1), y)", 1)
    result = quantize("model.pt", ROWS)
    assert (result["min_agreement"], result["min_snr_db"]) == (0.95, 20)
    assert decibels(exact, outputs("out.onnx", OTHERS, 1)) > 20


def test_large_boxes_do_not_hide_the_scores_that_they_are_joined_to():
    exact = fragile("torch.cat([y, torch.linear(x, c4)], 1)")
    quantize("model.pt", ROWS)
    assert decibels(exact, outputs("out.onnx", OTHERS)[:, :10]) > 20


def test_labels_agree():
    scores = fragile("torch.argmax(y, 1)")
    quantize("model.pt", ROWS)
    assert np.mean(outputs("out.onnx", OTHERS) == scores.argmax(1)) > 0.93


def test_one_sample_still_shows_a_ruined_model():
    scores = fragile("y")
    result = quantize("model.pt", ROWS[:1])
    assert (result["held_out_samples"], result["top1_agreement"]) == (0, None)
    assert any("budget" in layer["reason"] for layer in result["float_layers"])
    assert agreement(scores) > 0.8


@pytest.mark.parametrize("samples", [(), ("--calibration", "samples.npy")])
def test_dynamic_quantization_has_a_budget_with_and_without_samples(samples):
    exact = fragile("y", 128)
    np.save("samples.npy", ROWS)
    arguments = (
        "quantize",
        "model.pt",
        "--dynamic",
        "--shape",
        "1x48",
        "--keep-open",
        "-o",
        "out.onnx",
        *samples,
    )
    report(*arguments, "--no-budget")
    assert decibels(exact, outputs("out.onnx", OTHERS)) < 15
    assert len(report(*arguments)["float_layers"]) == 1
    assert decibels(exact, outputs("out.onnx", OTHERS)) > 20


def test_the_default_budget_writes_nothing_if_it_cannot_be_met(tmp_path):
    matrix = weights(np.random.default_rng(4), 64, 48)
    matrix[:, 0] /= 150
    write_model("model.pt", ["return torch.linear(x, c0)"], [matrix])
    error = quantize("model.pt", ROWS * np.r_[1000, np.ones(47)], status=1)["error"]
    assert "--no-budget" in error["message"]
    assert not (tmp_path / "out.onnx").exists()


def test_a_budget_cannot_be_both_given_and_waived():
    quantize(perceptron("model.pt"), ROWS, "--no-budget", "--min-snr", 10, status=2)


def test_an_int8_depthwise_layer_before_a_float_one_keeps_its_kernel():
    random = np.random.default_rng(5)
    lines = [
        "x = torch.conv2d(torch.relu(torch.conv2d(x, c0)), c1, None, 1, 1, 1, 32)",
        "return torch.softmax(x, 1)",
    ]
    write_model("model.pt", lines, [weights(random, 32, 3, 3, 3), weights(random, 32, 1, 3, 3)])
    assert quantize("model.pt", smooth_images(32), "--no-budget", "--shape", "1x3x12x12")["int8_layers"] == 2
    assert "depthwise_u8" in sprat("profile", "out.onnx", "--runs", 1, "--json").stdout


@pytest.mark.parametrize("name", ["x.bpte", "x.onnx.pt", "x.ptl", "x.Ort"])
def test_a_name_that_says_another_format_is_refused_before_any_work(name, tmp_path):
    for command in (("convert", EXAMPLE_INT8), ("quantize", EXAMPLE_FP32, "--calibration", "missing")):
        assert "only .onnx, .pte and .tflite" in report(*command, "-o", name, status=2)["error"]["message"]
    assert not (tmp_path / name).exists()
