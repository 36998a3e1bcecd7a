"""A quantized input's range chooses how images are normalised, and what it would clip is refused."""

import numpy as np
import pytest
from PIL import Image

from tests.cli.graphs import dequantized, step, through_codes, write_identity, write_model
from tests.command import BRIEFLY, CLI_DATA, refusal, report, sprat

SHAPE = (1, 3, 8, 8)
PIXELS = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
UNIT = PIXELS.transpose(2, 0, 1)[None] / 255
MEAN, STD = (np.float32(each).reshape(3, 1, 1) for each in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
IMAGENET = (UNIT - MEAN) / STD


@pytest.fixture(autouse=True)
def photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PIXELS).save("x.png")


def model_for(folder, scale, zero_point, takes_codes=False, shape=SHAPE):
    if takes_codes:
        steps = [dequantized(scale, zero_point)]
        return write_model(folder / "int8.onnx", steps, shape, zero_point.dtype, "float32")
    return write_model(folder / "int8.onnx", through_codes(scale, zero_point), shape)


def seen_by(model, *flags):
    said = sprat("run", model, "-i", "x.png", "-o", ".", *flags).stderr
    return np.load("output0.npy"), said


@pytest.mark.parametrize("takes_codes", [True, False])
@pytest.mark.parametrize(
    ("scale", "zero_point", "expected"),
    [
        (1, np.uint8(0), UNIT * 255),
        (1, np.int8(-128), UNIT * 255),
        (255 / 127, np.int8(0), UNIT * 255),
        (1 / 255, np.uint8(0), UNIT),
        (1 / 255, np.int8(-128), UNIT),
        (1 / 127.5, np.uint8(128), UNIT * 2 - 1),
        (0.01866, np.int8(-14), IMAGENET),
        (2.64 / 127, np.int8(0), IMAGENET),
        (0.045, np.int8(3), IMAGENET),
    ],
)
def test_the_range_chooses(scale, zero_point, expected, takes_codes, tmp_path):
    values, said = seen_by(model_for(tmp_path, scale, zero_point, takes_codes))
    np.testing.assert_allclose(values, expected, atol=1.01 * scale)
    assert "range" in said


def test_the_range_is_found_behind_the_models_own_normalisation(tmp_path):
    steps = [step("Div", np.float32(255)), step("Sub", MEAN), step("Div", STD)]
    model = write_model(tmp_path / "m.onnx", steps + through_codes(0.01866, np.int8(-14)), (1, 3, -1, -1))
    np.testing.assert_allclose(seen_by(model)[0], IMAGENET, atol=0.01)


def test_an_input_that_is_also_read_as_a_float_has_no_range(tmp_path):
    steps = [*through_codes(1 / 255, np.uint8(0)), step("Min", "x", "v1")]
    values, _ = seen_by(write_model(tmp_path / "m.onnx", steps, SHAPE))
    np.testing.assert_allclose(values, np.minimum(IMAGENET, 1), atol=0.004)


@pytest.mark.parametrize("takes_codes", [True, False])
@pytest.mark.parametrize(
    ("scale", "flags", "advice"),
    [
        (1, ["--normalize", "imagenet"], "--normalize none"),
        (1, ["--normalize", "unit"], "--normalize none"),
        (1 / 255, ["--normalize", "imagenet"], "--normalize unit"),
        (1 / 255, ["--normalize", "signed"], "--normalize unit"),
        (1 / 255, ["--normalize", "none"], "--normalize unit"),
        (1 / 255, ["--mean", "0.5", "--std", "0.1"], "--normalize unit"),
    ],
)
def test_what_would_ruin_the_image_is_refused(scale, flags, advice, takes_codes, tmp_path):
    model = model_for(tmp_path, scale, np.uint8(0), takes_codes)
    assert advice in refusal("run", model, "-i", "x.png", *flags)["message"]


def test_an_unusual_range_is_not_guessed_at(tmp_path):
    model = model_for(tmp_path, 1, np.int8(0))
    assert "-128 to 127" in refusal("run", model, "-i", "x.png")["message"]
    values, _ = seen_by(model, "--normalize", "none", "--mean", 128)
    np.testing.assert_allclose(values, UNIT * 255 - 128, atol=1e-4)


def test_compare_gives_a_float_model_the_pixels_of_its_twin(tmp_path):
    pair = [write_identity(tmp_path / "fp32.onnx", SHAPE, "float32"), model_for(tmp_path, 1, np.uint8(0))]
    for a, b in (pair, pair[::-1]):
        assert report("compare", a, b, "-i", "x.png", *BRIEFLY)["accuracy"]["outputs"][0]["snr_db"] > 100


def test_numbers_and_arrays_that_would_be_clipped(tmp_path):
    add = CLI_DATA / "add_int8_io_xnnpack.pte"
    assert "would clip" in refusal("run", add, "-i", 500, "-i", 1)["message"]
    assert "cannot hold nan" in refusal("run", add, "-i", "nan", "-i", 1)["message"]
    model = model_for(tmp_path, 1 / 255, np.uint8(0), takes_codes=True, shape=(3,))
    assert "clips 1 of" in sprat("run", model, "-i", "0,0.5,9").stderr
    assert sprat("run", model, "-i", "0,0.5,1.01").stderr == ""
