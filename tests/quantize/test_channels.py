"""Networks whose channels lie far apart, as MobileNetV3's do. The expected values come from NumPy."""

import numpy as np
import pytest

from tests.quantize.commands import outputs, quantize
from tests.quantize.models import decibels, smooth_images, weights, write_model

SAMPLES, OTHERS = smooth_images(64), smooth_images(16, 1)
FUNCTIONS = {"hardswish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1), "silu": lambda x: x / (1 + np.exp(-x))}
GAINS = np.geomspace(0.02, 8, 16)


def mix(x, matrix):
    return np.einsum("nchw,oc->nohw", x, matrix)


def as_filters(*matrices):
    return [each[..., None, None] for each in matrices]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_quiet_channels_survive_a_gated_activation(function):
    random = np.random.default_rng(1)
    first, taps, last = (
        weights(random, 16, 3) * GAINS[:, None],
        random.normal(size=(16, 2)),
        weights(random, 8, 16),
    )
    taps /= GAINS[:, None]
    lines = [
        f"x = torch.{function}(torch.conv2d(x, c0))",
        "x = torch.relu(torch.conv2d(x, c1, None, 1, 0, 1, 16))",
        "return torch.conv2d(x, c2)",
    ]
    write_model("model.pt", lines, [*as_filters(first), taps[:, None, None], *as_filters(last)])
    result = quantize("model.pt", SAMPLES)
    assert (result["int8_layers"], result["float_layers"]) == (3, [])
    x = FUNCTIONS[function](mix(OTHERS, first))
    x = x[..., :-1] * taps[:, :1, None] + x[..., 1:] * taps[:, 1:, None]
    assert decibels(mix(np.maximum(x, 0), last), outputs("out.onnx", OTHERS)) > 27


def test_a_squeeze_and_excite_block_that_shuts_the_loud_channels():
    random = np.random.default_rng(2)
    gains = np.geomspace(1, 40, 16)
    first, last = weights(random, 16, 3) * gains[:, None], weights(random, 8, 16)
    excite, levels = weights(random, 16, 16) / gains / gains[:, None] / 4, 5 / gains - 3
    lines = [
        "x = torch.relu(torch.conv2d(x, c0))",
        "gate = torch.hardsigmoid(torch.conv2d(torch.mean(x, [2, 3], True), c1, c3))",
        "return torch.conv2d(torch.mul(x, gate), c2)",
    ]
    write_model("model.pt", lines, [*as_filters(first, excite, last), levels])
    assert quantize("model.pt", SAMPLES, "--no-budget")["float_layers"] == []
    x = np.maximum(mix(OTHERS, first), 0)
    gate = np.clip((mix(x.mean((2, 3), keepdims=True), excite) + levels[:, None, None]) / 6 + 0.5, 0, 1)
    assert decibels(mix(x * gate, last), outputs("out.onnx", OTHERS)) > 30


def test_a_chain_of_residual_sums_is_equalized_as_one():
    random = np.random.default_rng(3)
    first, last = weights(random, 16, 3) * GAINS[:, None], weights(random, 8, 16) / GAINS
    inner = weights(random, 16, 16) * GAINS[:, None] / GAINS
    lines = [
        "x = torch.conv2d(x, c0)",
        "return torch.conv2d(torch.add(x, torch.relu(torch.conv2d(x, c1))), c2)",
    ]
    write_model("model.pt", lines, as_filters(first, inner, last))
    assert quantize("model.pt", SAMPLES)["float_layers"] == []
    x = mix(OTHERS, first)
    assert decibels(mix(x + np.maximum(mix(x, inner), 0), last), outputs("out.onnx", OTHERS)) > 28


def test_an_error_that_every_pixel_shares_goes_into_the_bias():
    """The second channel is always 0.4 of a step, and so rounds to 0."""
    samples = np.random.default_rng(4).integers(0, 256, (80, 2, 8, 8)).astype(np.float32)
    samples[:, 1] = 0.4
    matrix = np.array([[1, 100], [-1, 100]] * 8)
    quantize(
        write_model("model.pt", ["return torch.conv2d(x, c0)"], as_filters(matrix)),
        samples[:64],
        "--no-budget",
    )
    assert np.abs((outputs("out.onnx", samples[64:]) - mix(samples[64:], matrix)).mean((0, 2, 3))).max() < 4
