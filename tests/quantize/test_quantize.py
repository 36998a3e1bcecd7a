"""`sprat quantize`. Accuracy is checked on inputs that it never saw, against the float model's outputs."""

import os
import subprocess

import numpy as np
import pytest
from PIL import Image

from tests.command import BRIEFLY, EXAMPLE_FP32, EXAMPLE_INT8, EXAMPLES, PROGRAM, report, sprat
from tests.quantize.commands import outputs, quantize
from tests.quantize.models import perceptron, separable, smooth_images, weights, write_model

ROWS = np.random.default_rng(3).normal(size=(400, 48)).astype(np.float32)


def snr(model, batch, columns=slice(None)):
    exact, rounded = outputs(model, batch)[:, columns], outputs("out.onnx", batch)[:, columns]
    return 10 * np.log10(np.sum(exact**2) / np.sum((exact - rounded) ** 2))


def test_the_report_is_true_and_the_sizes_stay_open():
    result = quantize(separable("model.pt"), smooth_images(64))
    assert (result["calibration_samples"], result["held_out_samples"], result["int8_layers"]) == (48, 16, 4)
    assert result["warnings"] == []
    assert result["inputs"][0]["shape"] == [-1, 3, -1, -1]
    assert result["snr_db"] == pytest.approx(snr("model.pt", smooth_images(16, 1, 17)), abs=1.5)
    assert result["snr_db"] > 30
    assert report("inspect", "out.onnx", "--shape", "1x3x12x12")["precision"] == "int8"


def test_a_hundredfold_spread_across_depthwise_channels_is_equalized_away():
    quantize(separable("even.pt"), smooth_images(64))
    even = snr("even.pt", smooth_images(16, 1))
    result = quantize(separable("spread.pt", 100), smooth_images(64))
    assert result["equalized_layers"] > 0
    assert result["float_layers"] == []
    assert snr("spread.pt", smooth_images(16, 1)) > even - 2


@pytest.mark.parametrize("bounds", [(-0.05, 100), (-100, 0.05)])
def test_equalizing_leaves_a_lopsided_clamp_alone(bounds):
    random = np.random.default_rng(7)
    gains = np.geomspace(0.05, 5, 64)[:, None]
    lines = [
        f"x = torch.hardtanh(torch.linear(x, c0), {bounds[0]}, {bounds[1]})",
        "return torch.linear(x, c1)",
    ]
    model = write_model(
        "model.pt", lines, [weights(random, 64, 48) * gains, weights(random, 64, 64) / gains.T]
    )
    assert quantize(model, ROWS[:300])["equalized_layers"] == 0


def test_compare_sees_through_equalized_layers():
    model = separable("model.pt", 100)
    equalized = quantize(model, smooth_images(64))["equalized_layers"]
    np.save("x.npy", smooth_images(1, 1))
    arguments = ("compare", model, "out.onnx", "-i", "x.npy", *BRIEFLY)
    result = report(*arguments)
    layers = [layer for layer in result["layers"] if layer["op"] != "input"]
    assert 1 <= sum(layer["rescaled"] for layer in layers) <= equalized
    assert min(layer["snr_db"] for layer in layers) > snr(model, smooth_images(1, 1)) - 6
    assert "clipping" not in [finding["id"] for finding in result["findings"]]
    assert "a later layer undoes" in sprat(*arguments).stdout


def test_compare_blames_a_factor_that_nothing_undoes():
    lines = ["x = torch.relu(torch.conv2d(x, c0))", "return torch.conv2d(x, c1)"]
    first, second = (weights(np.random.default_rng(8), *shape) for shape in ((8, 3, 3, 3), (4, 8, 1, 1)))
    pair = [write_model(f"{gain}.pt", lines, [first * gain, second]) for gain in (1, 2)]
    np.save("x.npy", smooth_images(1))
    result = report("compare", *pair, "-i", "x.npy", *BRIEFLY)
    blamed = result["layers"][result["accuracy"]["collapse_layer"]]
    assert (blamed["weight_shape"], blamed["rescaled"]) == ([8, 3, 3, 3], False)
    assert blamed["snr_db"] == pytest.approx(0, abs=0.01)


def test_compare_watches_layers_only_on_samples_that_take_the_first_ones_branch(tmp_path):
    lines = [
        "if bool(torch.gt(torch.sum(x), 0)):",
        "  y = torch.linear(torch.relu(torch.linear(torch.tanh(x), c0)), c1)",
        "else:",
        "  y = torch.linear(x, c2)",
        "return y",
    ]
    random = np.random.default_rng(9)
    arrays = [weights(random, 16, 48), weights(random, 4, 16), weights(random, 4, 48)]
    pair = [write_model(f"{gain}.pt", lines, [*arrays[:2], arrays[2] * gain]) for gain in (1, 2)]
    (tmp_path / "rows").mkdir()
    for index, sign in enumerate((1, -1, 1)):
        np.save(f"rows/{index}.npy", sign * np.abs(ROWS[index : index + 1]))
    result = report("compare", *pair, "-i", "rows", *BRIEFLY)
    assert result["accuracy"]["samples"] == 3
    assert [layer["snr_db"] for layer in result["layers"] if layer["op"] != "input"] == [999, 999]


def test_rare_hundredfold_activations_leave_the_range_to_the_rest():
    samples = smooth_images(64)
    quantize(separable("model.pt"), samples)
    clean = snr("model.pt", smooth_images(16, 1))
    samples[5] *= 100
    samples[22, 1, 4, 4] = 100
    quantize("model.pt", samples)
    assert snr("model.pt", smooth_images(16, 1)) > clean - 2


def test_rounding_compensates_for_itself():
    """Inputs that are exact in 8 bits leave only the weights' error, which cancels as they vary together."""
    random = np.random.default_rng(4)
    matrix = weights(random, 64, 64)
    rows = np.clip(np.rint(random.normal(128, 40, (4, 900, 4)) @ random.dirichlet([1] * 4, 64).T), 0, 255)
    rows[:, 0], rows[:, 1] = 0, 255
    quantize(write_model("model.pt", ["return torch.linear(x, c0)"], [matrix]), rows[:3].astype(np.float32))
    steps = np.abs(matrix).max(1, keepdims=True) / 127
    exact, nearest = rows[3:] @ matrix.T, rows[3:] @ (np.rint(matrix / steps) * steps).T
    assert np.std(outputs("out.onnx", rows[3:].astype(np.float32)) - exact) < np.std(nearest - exact) / 10


def test_a_budget_keeps_only_the_sensitive_layer_float():
    model = separable("model.pt", 100, "gelu")
    assert quantize(model, smooth_images(64), "--no-budget")["snr_db"] < 22
    result = quantize(model, smooth_images(64), "--min-snr", 28)
    assert 1 <= len(result["float_layers"]) <= 2
    assert all("budget" in layer["reason"] for layer in result["float_layers"])
    assert result["snr_db"] >= 28
    assert snr(model, smooth_images(16, 1)) > 27


@pytest.mark.parametrize("share", ["0.9", "90", "90%"])
def test_a_budget_of_agreement(share):
    model = separable("model.pt", 100, "gelu")
    assert quantize(model, smooth_images(64), "--min-agreement", share)["top1_agreement"] >= 0.9
    batch = smooth_images(32, 1)
    assert np.mean(outputs(model, batch).argmax(1) == outputs("out.onnx", batch).argmax(1)) > 0.88


def test_a_budget_that_cannot_be_met_writes_nothing(tmp_path):
    error = quantize(separable("model.pt"), smooth_images(16), "--min-snr", 90, status=1)["error"]
    assert "cannot be met" in error["message"]
    assert not (tmp_path / "out.onnx").exists()


def test_a_layer_that_int8_would_slow_down_stays_float():
    random = np.random.default_rng(5)
    lines = ["x = torch.softmax(torch.linear(x, c0), 1)", "return torch.linear(x, c1)"]
    result = quantize(
        write_model("model.pt", lines, [weights(random, 64, 48), weights(random, 2, 64)]), ROWS[:64]
    )
    assert result["int8_layers"] == 1
    assert ["slower" in layer["reason"] for layer in result["float_layers"]] == [True]


@pytest.mark.parametrize("flags", [(), ("--int8-io",)])
def test_boxes_and_scores_are_kept_apart(flags):
    model = perceptron("model.pt", "return torch.cat([torch.sigmoid(y), torch.linear(x, c4)], 1)")
    result = quantize(model, ROWS[:300], *flags)
    assert result["outputs"][0]["dtype"] == "float32"
    assert any("joins" in warning for warning in result["warnings"]) == bool(flags)
    assert snr(model, ROWS[300:], slice(10)) > 30


def test_int8_inputs_and_outputs_show_their_parameters(tmp_path):
    result = quantize(separable("model.pt"), smooth_images(64), "--int8-io", "--shape", "1x3x12x12")
    shown = report("inspect", "out.onnx")
    embedded = report("embed", "out.onnx", "-o", "firmware")
    for role in ("inputs", "outputs"):
        for key in ("dtype", "scale", "zero_point"):
            assert shown[role][0][key] == embedded[role][0][key] == result[role][0][key]
        assert shown[role][0]["dtype"] == "int8"
    assert snr("model.pt", smooth_images(1, 1)) > 27


def test_dynamic_quantization_needs_no_samples():
    result = report(
        "quantize", perceptron("model.pt"), "--dynamic", "--shape", "4x48", "--keep-open", "-o", "out.onnx"
    )
    assert (result["int8_layers"], result["top1_agreement"], result["warnings"]) == (2, None, [])
    assert snr("model.pt", ROWS[:50]) > 30
    assert report("inspect", "out.onnx", "--shape", "4x48")["precision"] == "dynamic_int8"


def test_the_result_is_the_same_on_any_number_of_threads(tmp_path):
    files = set()
    for threads in (1, 2, 2):
        sprat(
            "quantize",
            EXAMPLE_FP32,
            "--calibration",
            EXAMPLES / "images",
            "-o",
            "out.onnx",
            "--threads",
            threads,
        )
        files.add((tmp_path / "out.onnx").read_bytes())
    assert len(files) == 1


def test_warnings_about_the_samples():
    noise = np.random.default_rng(6).normal(size=(8, 3, 12, 12))
    warnings = " ".join(quantize(separable("model.pt"), noise)["warnings"])
    assert "too few samples" in warnings
    assert "looks like noise" in warnings


def test_a_folder_as_people_keep_one(tmp_path):
    (tmp_path / "photos" / "more" / "still more").mkdir(parents=True)
    photo = Image.open(EXAMPLES / "images" / "star1.png").convert("RGB")
    turned = Image.Exif()
    turned[0x0112] = 6
    photo.save("photos/A.JPG", "JPEG", exif=turned)
    photo.convert("L").resize((300, 200)).save("photos/more/grey.jpeg")
    photo.convert("RGBA").save("photos/more/still more/alpha.PNG")
    photo.save("photos/more/no extension", "PNG")
    for name, contents in {
        "notes.txt": b"notes",
        ".DS_Store": b"\0",
        "more/cut.jpg": b"\xff\xd8\xff\xe0",
    }.items():
        (tmp_path / "photos" / name).write_bytes(contents)
    result = sprat("quantize", separable("model.pt"), "--calibration", "photos", "-o", "out.onnx")
    assert "4 samples; skipped 3 other files" in result.stderr
    assert "finding ranges" in result.stderr
    assert all(word in result.stdout for word in ("size", "speed-up", "SNR", "4 int8, 0 float"))


def test_memory_does_not_grow_with_the_samples():
    model = write_model(
        "model.pt", ["return torch.mean(torch.conv2d(x, c0, None, 8), [2, 3])"], [np.ones((4, 3, 1, 1))]
    )

    def peak_megabytes(count):
        array = np.lib.format.open_memmap("samples.npy", "w+", np.float32, (count, 3, 128, 128))
        array[:, 0, 0] = 1
        array.flush()
        del array
        with subprocess.Popen(
            [PROGRAM, "quantize", model, "--calibration", "samples.npy", "-o", "out.onnx"]
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        return usage.ru_maxrss / 1024

    # The second file has 98 MB more.
    few = peak_megabytes(12)
    assert peak_megabytes(512) < few + 10


@pytest.mark.parametrize(
    ("samples", "words"),
    [
        (smooth_images(4)[:, :2], "1x2x12x12"),
        (smooth_images(4) * np.nan, "NaN"),
        (smooth_images(0), "no whole sample"),
    ],
)
def test_bad_samples_are_named(samples, words):
    assert words in quantize(separable("model.pt"), samples, status=1)["error"]["message"]


def test_wrong_uses():
    assert "--calibration" in report("quantize", EXAMPLE_FP32, "-o", "out.onnx", status=2)["error"]["message"]
    error = report(
        "quantize", EXAMPLE_INT8, "--calibration", EXAMPLES / "images", "-o", "out.onnx", status=1
    )["error"]
    assert "quantized already" in error["message"]
