"""What `compare` says of accuracy, on networks small enough for NumPy to give the expected figures."""

import shlex

import numpy as np
import pytest

from tests.command import BRIEFLY, report, sprat
from tests.quantize.models import smooth_images, weights, write_model

LINEAR = ["return torch.linear(x, c0)"]


def save_samples(folder, samples):
    (folder / "samples").mkdir()
    for index, sample in enumerate(samples):
        np.save(folder / "samples" / f"{index:03}.npy", sample[None])
    return folder / "samples"


def linear_pair(folder, noise, lines=LINEAR, width=10):
    """The arguments that compare a layer with a noisy copy, and the outputs of both."""
    random = np.random.default_rng(0)
    exact = weights(random, width, 16)
    noisy = exact + noise * weights(random, width, 16)
    samples = random.normal(size=(100, 16)).astype(np.float32)
    models = write_model(folder / "a.pt", lines, [exact]), write_model(folder / "b.pt", lines, [noisy])
    return (
        ("compare", *models, "-i", save_samples(folder, samples), *BRIEFLY),
        samples @ exact.T,
        samples @ noisy.T,
    )


def ids(result):
    return [finding["id"] for finding in result["findings"] if finding["kind"] != "speed"]


@pytest.mark.parametrize(("noise", "lost"), [(0.005, False), (0.4, True), (30, True)])
def test_lost_agreement_leads(tmp_path, noise, lost):
    arguments, exact, noisy = linear_pair(tmp_path, noise)
    agreement = (exact.argmax(1) == noisy.argmax(1)).mean()
    result = report(*arguments)
    assert result["accuracy"]["top1_agreement"] == pytest.approx(agreement)
    low, high = result["accuracy"]["top1_agreement_interval"]
    assert low < agreement <= high
    assert (result["accuracy"]["lost"], ids(result)) == (lost, ["lost_accuracy"] * lost)
    text = sprat(*arguments).stdout
    assert (
        f"Accuracy is lost: top-1 agreement is only {100 * agreement:.1f}%" in text.splitlines()[0]
    ) == lost
    assert ("sprat quantize" in text) == lost


@pytest.mark.parametrize(
    ("ending", "width"),
    [
        ("torch.reshape(torch.sigmoid(y), [1, 1, 5, 6])", 30),
        ("y", 128),
        ("torch.div(y, torch.sum(torch.mul(y, y), [1], True))", 10),
    ],
    ids=["mask", "embedding", "normalised"],
)
@pytest.mark.parametrize("noise", [0.005, 1])
def test_other_outputs_are_judged_by_signal_to_noise(tmp_path, ending, width, noise):
    arguments, _, _ = linear_pair(tmp_path, noise, ["y = torch.linear(x, c0)", f"return {ending}"], width)
    result = report(*arguments)
    assert result["accuracy"]["top1_agreement"] is None
    assert ids(result) == ["lost_accuracy"] * (noise == 1)


def test_large_integers_are_compared_exactly(tmp_path):
    a = write_model(tmp_path / "a.pt", ["return torch.add(x, 0)"], [])
    b = write_model(tmp_path / "b.pt", ["return torch.add(x, 1)"], [])
    samples = save_samples(tmp_path, np.int64([[2**62, 2**53, -(2**60)]]))
    accuracy = report("compare", a, b, "-i", samples, *BRIEFLY)["accuracy"]
    assert accuracy["outputs"][0].items() >= {"max_difference": 1, "equal_share": 0}.items()
    assert accuracy["lost"]


def test_random_operators_draw_alike(tmp_path):
    model = write_model(tmp_path / "a.pt", ["return torch.add(x, torch.rand([1, 8]))"], [])
    samples = save_samples(tmp_path, np.zeros((2, 8), np.float32))
    assert (
        report("compare", model, model, "-i", samples, *BRIEFLY)["accuracy"]["outputs"][0]["max_difference"]
        == 0
    )


def hardswish_network(path, head_seed):
    """Most of the first layer's energy lies below -3, where hardswish is zero."""
    random = np.random.default_rng(1)
    arrays = [6 * weights(random, 32, 3, 3, 3), np.full(32, -12), weights(random, 32, 32, 3, 3)]
    arrays.append(weights(np.random.default_rng(head_seed), 32, 32, 3, 3))
    lines = ["x = torch.hardswish(torch.conv2d(x, c0, c1))", "x = torch.relu(torch.conv2d(x, c2))"]
    return write_model(path, [*lines, "return torch.conv2d(x, c3)"], arrays)


@pytest.fixture
def hardswish(tmp_path):
    samples = save_samples(tmp_path, smooth_images(64))
    model, int8 = hardswish_network(tmp_path / "it's $(a).pt", 0), tmp_path / "b.onnx"
    sprat("quantize", model, "--calibration", samples, "--no-budget", "--threads", 1, "-o", int8)
    return model, int8, samples


def test_clipping_where_the_activation_is_flat_is_no_finding(tmp_path, hardswish):
    """The last layers differ, so accuracy is lost and its cause is looked for."""
    _, int8, samples = hardswish
    other = hardswish_network(tmp_path / "other.pt", 1)
    result = report("compare", other, int8, "-i", samples, *BRIEFLY)
    assert ids(result) == ["lost_accuracy"]
    assert result["accuracy"]["collapse_layer"] == len(result["layers"]) - 1


def test_the_fixes_for_an_onnx_file_are_commands(tmp_path, hardswish):
    model, int8, _ = hardswish
    np.save(tmp_path / "bright.npy", 5 * smooth_images(1))
    loss, clipping = report("compare", model, int8, "-i", tmp_path / "bright.npy", *BRIEFLY)["findings"][:2]
    assert (loss["id"], clipping["id"], clipping["layers"][0]) == ("lost_accuracy", "clipping", "input")
    assert shlex.split(loss["fix_code"])[:3] == ["sprat", "quantize", str(model)]
    assert clipping["fix_code"].startswith("sprat quantize")
