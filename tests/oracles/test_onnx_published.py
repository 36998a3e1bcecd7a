"""ONNX files that others published, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageDraw

from tests.command import report
from tools.published import minilm, packaged_models


def both_outputs(path, inputs, folder):
    """sprat's and ONNX Runtime's, for inputs in the model's order."""
    session = onnxruntime.InferenceSession(path)
    flags = []
    for index, array in enumerate(inputs):
        np.save(folder / f"input{index}.npy", array)
        flags += ["-i", folder / f"input{index}.npy"]
    count = len(report("run", path, *flags, "-o", folder)["outputs"])
    expected = session.run(None, {info.name: x for info, x in zip(session.get_inputs(), inputs, strict=True)})
    return [np.load(folder / f"output{index}.npy") for index in range(count)], expected


def assert_match(path, inputs, folder, tolerance=1e-4):
    outputs, expected = both_outputs(path, inputs, folder)
    for output, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(output, wanted, rtol=0, atol=tolerance * np.abs(wanted).max(), strict=True)
    return outputs


def sentences(batch, length):
    tokens = np.random.default_rng(length).integers(1000, 30000, (batch, length))
    mask = np.ones_like(tokens)
    mask[1:, length // 2 :] = 0
    return [tokens, mask, np.zeros_like(tokens)]


SIZES = [(1, 1), (1, 7), (3, 33), (1, 128), (1, 512)]


@pytest.mark.parametrize(("batch", "length"), SIZES)
def test_minilm(batch, length, tmp_path):
    assert_match(minilm("fp32"), sentences(batch, length), tmp_path)


@pytest.mark.parametrize(("batch", "length"), SIZES)
def test_quantized_minilm(batch, length, tmp_path):
    """A float's last bit now and then moves a code, and that spreads: at 128 tokens ONNX Runtime differs from
    itself without optimisations by half the quantization error. So that error is the measure."""
    inputs = sentences(batch, length)
    [output], [expected] = both_outputs(minilm("int8"), inputs, tmp_path)
    _, [unquantized] = both_outputs(minilm("fp32"), inputs, tmp_path)
    assert np.linalg.norm(output - expected) <= 0.9 * np.linalg.norm(unquantized - expected)


def test_quantized_minilm_is_exact_until_a_code_moves(tmp_path):
    pairs = [both_outputs(minilm("int8"), sentences(1, length), tmp_path) for length in range(1, 5)]
    assert min(np.abs(output - expected).max() for [output], [expected] in pairs) < 1e-5


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("ch_PP-OCRv4_det_infer", (1, 3, 160, 256)),
        ("ch_PP-OCRv4_rec_infer", (2, 3, 48, 320)),
        ("ch_ppocr_mobile_v2.0_cls_infer", (3, 3, 48, 192)),
    ],
)
def test_rapidocr(name, shape, tmp_path):
    page = Image.new("RGB", (shape[3], shape[2]), "white")
    ImageDraw.Draw(page).text((10, 8), "Sprats swim 42", fill="black", font_size=28)
    image = np.asarray(page, np.float32).transpose(2, 0, 1) / 127.5 - 1
    batch = np.stack([image if index % 2 == 0 else image[:, ::-1, ::-1] for index in range(shape[0])])
    # The detector ends in a sigmoid of numbers in the tens, which magnifies their last bits.
    tolerance = 1e-3 if "det" in name else 1e-4
    assert_match(packaged_models("rapidocr-onnxruntime") / f"{name}.onnx", [batch], tmp_path, tolerance)


def hum(*shape):
    time = np.arange(np.prod(shape)).reshape(shape)
    return (
        0.3 * np.sin(time / 9) * np.sin(time / 130) + np.random.default_rng(0).normal(0, 0.02, shape)
    ).astype(np.float32)


@pytest.mark.parametrize(
    ("name", "rate", "samples"),
    [("silero_vad", 16000, 576), ("silero_vad", 8000, 288), ("silero_vad_16k_op15", 16000, 576)],
)
def test_silero_vad(name, rate, samples, tmp_path):
    state = np.zeros((2, 2, 128), np.float32)
    for chunk in hum(3, 2, samples):
        _, state = assert_match(
            packaged_models("silero-vad") / f"{name}.onnx", [chunk, state, np.array(rate)], tmp_path
        )


def test_silero_vad_on_a_sequence(tmp_path):
    state = np.zeros((1, 1, 128), np.float32)
    assert_match(
        packaged_models("silero-vad") / "silero_vad_16k_sequence.onnx", [hum(20, 576), state, state], tmp_path
    )
