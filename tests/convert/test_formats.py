"""Written .pte and .tflite files, read back by sprat. tests/oracles gives them to their own runtimes."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.command import CLI_DATA, EXAMPLE_INT8, ROOT, refusal, report, sprat
from tests.convert.written import (
    FORMATS,
    ONNX,
    SOURCES,
    Written,
    check_open_sizes,
    check_refused_sizes,
    check_source,
    in_sprat,
)
from tests.quantize.models import perceptron, separable, smooth_images, weights, write_model

BUNDLES = ROOT / "tests" / "import" / "data"
each_format = pytest.mark.parametrize("suffix", FORMATS)


@pytest.fixture(autouse=True)
def in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@each_format
@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.name)
def test_outputs_are_the_sources(source, suffix, tmp_path):
    check_source(source, tmp_path / f"out{suffix}")


@each_format
def test_int8_mobilenet_stays_int8_and_keeps_its_bits(suffix, tmp_path):
    written = Written("convert", EXAMPLE_INT8, tmp_path / f"out{suffix.upper()}")
    described = report("inspect", tmp_path / f"out{suffix.upper()}")
    assert (described["format"], described["precision"]) == (suffix[1:], "int8")
    assert written.report["file_bytes"] < 1.2 * EXAMPLE_INT8.stat().st_size
    x = (
        np.random.default_rng(0)
        .normal(size=report("inspect", EXAMPLE_INT8)["inputs"][0]["shape"])
        .astype("f")
    )
    expected = in_sprat(Path(shutil.copy(EXAMPLE_INT8, tmp_path)))([x])[0].ravel()
    # A .tflite rounds its mean in another way.
    allowed = 0 if suffix == ".pte" else np.abs(expected).max() / 30
    np.testing.assert_allclose(written(x)[0].ravel(), expected, 0, allowed)


def test_the_report_says_which_tensors_are_now_channels_last(tmp_path):
    arguments = ("convert", separable(tmp_path / "model.pt"), "--shape", "1x3x12x10", "-o", "out.tflite")
    result = report(*arguments)
    for port, shape in ((result["inputs"][0], [1, 12, 10, 3]), (result["outputs"][0], [1, 8, 6, 8])):
        assert (port["shape"], port["layout"], port["source_axes"]) == (shape, "NHWC", [0, 2, 3, 1])
    assert sprat(*arguments).stdout.count("now channels-last (NHWC)") == 2
    assert "TRANSPOSE" not in sprat("inspect", "out.tflite").stdout
    assert "in the source's order" in sprat("convert", "out.tflite", "-o", "again.tflite").stdout


@each_format
def test_batch_height_and_width_stay_open(suffix, tmp_path):
    result, largest = check_open_sizes(tmp_path / f"out{suffix}")
    assert result["inputs"][0]["shape"] == (largest if suffix == ".pte" else [-1, -1, -1, 3])


def test_a_pte_keeps_the_sources_bounds_and_says_where_it_assumes_one(tmp_path):
    source = BUNDLES / "encoder.bpte"
    result = report("convert", source, "-o", "out.pte")
    shapes = [port["shape"] for port in report("inspect", source)["inputs"]]
    assert ([port["shape"] for port in result["inputs"]], result["warnings"]) == (shapes, [])
    sprat("convert", source, "-o", "open.onnx")
    assert any(
        "can be at most" in text for text in report("convert", "open.onnx", "-o", "out.pte")["warnings"]
    )


@each_format
def test_sizes_at_which_the_model_does_other_work_are_refused(suffix, tmp_path):
    check_refused_sizes(tmp_path / f"out{suffix}")


@each_format
def test_int8_inputs_and_outputs_keep_their_parameters(suffix, tmp_path):
    model = CLI_DATA / "add_int8_io_xnnpack.pte"
    sprat("convert", model, "-o", f"out{suffix}")
    before, after = report("inspect", model), report("inspect", f"out{suffix}")
    for role in ("inputs", "outputs"):
        for key in ("dtype", "shape", "scale", "zero_point"):
            assert [tensor[key] for tensor in after[role]] == [tensor[key] for tensor in before[role]]
    if suffix == ".pte":
        assert "from the methods input0_scale and input0_zp" in sprat("inspect", "out.pte").stdout


@each_format
@pytest.mark.parametrize(("name", "precision"), [("dynamic_int8", "dynamic_int8"), ("dynamic_int4", "int4")])
def test_dynamic_layers_stay_so(name, precision, suffix, tmp_path):
    sprat("convert", BUNDLES / f"{name}.bpte", "-o", f"out{suffix}")
    assert report("inspect", f"out{suffix}")["precision"] == precision


@each_format
@pytest.mark.parametrize(
    ("model", "words"),
    [
        (BUNDLES / "state.bpte", "keeps state"),
        (BUNDLES / "cortex_m.bpte", "lost the scales"),
        (ONNX / "control.onnx", "sprat writes no"),
        ("return torch.nonzero(x)", "nonzero_1: sprat writes no size that comes from data"),
        ("return torch.max_pool2d_with_indices(x, [2, 2])[1]", "has no operator for this max_pool_indices"),
    ],
)
def test_a_refusal_names_the_cause_and_spares_the_old_file(model, words, suffix, tmp_path):
    flags = ()
    if isinstance(model, str):
        model, flags = write_model(tmp_path / "model.pt", [model], []), ("--shape", "1x2x4x4")
    out = tmp_path / "written" / f"out{suffix}"
    out.parent.mkdir()
    out.write_text("old")
    error = refusal("convert", model, *flags, "-o", out)
    assert (error["code"], words in error["message"]) == ("unsupported", True), error
    assert [path.read_text() for path in out.parent.iterdir()] == ["old"]


@each_format
@pytest.mark.parametrize("flags", [(), ("--int8-io",)])
@pytest.mark.parametrize("activation", ["relu", "silu", "hardswish", "hardsigmoid"])
def test_quantized_networks(activation, flags, suffix, tmp_path):
    source = separable(tmp_path / "model.pt", activation=activation)
    np.save("samples.npy", smooth_images(48))
    written = Written("quantize", source, tmp_path / f"out{suffix}", "--calibration", "samples.npy", *flags)
    x = smooth_images(1, seed=1)
    expected = in_sprat(source)([x])[0]
    assert np.linalg.norm(written.on_reals(x) - expected) < 0.1 * np.linalg.norm(expected)
    assert written.report["inputs"][0]["dtype"] == ("int8" if flags else "float32")
    assert not any("stored as float32" in text for text in written.report["warnings"])


def test_a_tflite_with_int8_io_has_no_floats_even_where_8_bits_are_too_few(tmp_path):
    np.save("samples.npy", np.random.default_rng(0).normal(size=(64, 48)).astype("f"))
    flags = ("--calibration", "samples.npy", "--int8-io", "--keep-float", "linear_1")
    result = report("quantize", perceptron(tmp_path / "model.pt"), *flags, "-o", "out.tflite")
    assert "linear_1" in [layer["name"] for layer in result["int16_layers"]]
    assert result["snr_db"] > 25
    text = sprat("inspect", "out.tflite").stdout
    assert "QUANTIZE" in text
    assert "DEQUANTIZE" not in text


def test_a_tflite_with_int8_io_may_end_in_a_log_softmax(tmp_path):
    source = perceptron(tmp_path / "model.pt", "return torch.log_softmax(y, 1)")
    samples = np.random.default_rng(0).normal(size=(64, 48)).astype("f")
    np.save("samples.npy", samples)
    flags = ("--calibration", "samples.npy", "--int8-io", "--no-budget")
    written = Written("quantize", source, tmp_path / "out.tflite", *flags)
    np.testing.assert_allclose(written.on_reals(samples[:1]), in_sprat(source)([samples[:1]])[0], atol=0.2)


def test_a_tflite_with_int8_io_refuses_a_layer_that_must_be_float(tmp_path):
    lines = ["return torch.linear(torch.sin(torch.linear(x, c0)), c0)"]
    source = write_model(tmp_path / "model.pt", lines, [weights(np.random.default_rng(0), 48, 48)])
    np.save("samples.npy", np.random.default_rng(0).normal(size=(64, 48)).astype("f"))
    error = report(
        "quantize", source, "--calibration", "samples.npy", "--int8-io", "-o", "out.tflite", status=1
    )
    assert "sin" in error["error"]["message"]
    assert not (tmp_path / "out.tflite").exists()
