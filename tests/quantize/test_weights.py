"""Tables, recurrent layers, 4-bit weights, and layers that are left out. Expected values come from NumPy."""

import numpy as np
import pytest

from tests.command import report, sprat
from tests.quantize.commands import folder_of, outputs, quantize, quantize_folder
from tests.quantize.models import decibels, perceptron, weights, write_model

ROWS = np.random.default_rng(3).normal(size=(128, 48)).astype(np.float32)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.parametrize("flags", [(), ("--dynamic",)])
def test_an_encoder_with_a_table_on_sentences_of_any_length(flags):
    random = np.random.default_rng(1)
    table, matrix = (
        random.normal(size=(1000, 64)) * np.geomspace(0.01, 1, 1000)[:, None],
        weights(random, 128, 64),
    )
    lines = ["return torch.layer_norm(torch.linear(torch.embedding(c0, x), c1), [128])"]
    sentences = [random.integers(0, 1000, (1, length)) for length in [1, 2, *random.integers(3, 40, 62)]]
    result = quantize_folder(write_model("model.pt", lines, [table, matrix]), folder_of(sentences), *flags)
    assert (result["int8_tables"], result["float_layers"]) == (1, [])
    assert result["file_bytes"] < 1.15 * (table.size + matrix.size)
    assert (result["min_cosine"], result["min_snr_db"]) == (0.99, None)
    ids = random.integers(0, 1000, (1, 77))
    exact, found = table[ids] @ matrix.T, outputs("out.onnx", ids)
    exact -= exact.mean(-1, keepdims=True)
    cosine = np.mean(
        (exact * found).sum(-1) / np.linalg.norm(exact, axis=-1) / np.linalg.norm(found, axis=-1)
    )
    assert 0.99 < cosine == pytest.approx(result["cosine"], abs=0.005)


@pytest.mark.parametrize("flags", [(), ("--dynamic",), ("--weight-bits", 4)])
def test_a_gru_shrinks(flags):
    random = np.random.default_rng(2)
    first, of_input, of_state = (
        weights(random, 64, 32),
        weights(random, 384, 64) / 2,
        weights(random, 384, 128) / 2,
    )
    lines = [
        "x = torch.linear(x, c0)",
        "y, h = torch.gru(x, torch.zeros([1, 1, 128]), [c1, c2], False, 1, 0., False, False, True)",
        "return y",
    ]
    samples = random.normal(size=(41, 1, 10, 32)).astype(np.float32)
    result = quantize_folder(
        write_model("model.pt", lines, [first, of_input, of_state]), folder_of(samples[1:]), *flags
    )
    assert result["int8_recurrent_layers"] == 1
    assert result["file_bytes"] < 0.33 * result["source_bytes"]
    state, exact = np.zeros(128), []
    for step in samples[0, 0] @ first.T:
        a, b = np.split(of_input @ step, 3), np.split(of_state @ state, 3)
        update = sigmoid(a[1] + b[1])
        state = (1 - update) * np.tanh(a[2] + sigmoid(a[0] + b[0]) * b[2]) + update * state
        exact.append(state)
    assert decibels(np.array(exact), outputs("out.onnx", samples[0])[0]) > (16 if 4 in flags else 28)


@pytest.mark.parametrize(("width", "group"), [(64, 32), (33, 64)])
def test_four_bit_errors_cancel(width, group):
    """Against each weight at its nearest code, with the scale of ONNX Runtime's symmetric quantizer."""
    random = np.random.default_rng(4)
    matrix = weights(random, width, 256)
    rows = random.normal(size=(65, 64, 24)) @ random.normal(size=(24, 256)) + random.normal(
        size=(65, 64, 256)
    )
    rows = rows.astype(np.float32)
    model = write_model("model.pt", ["return torch.linear(x, c0)"], [matrix])
    result = quantize(model, rows[1:], "--weight-bits", 4, "--group-size", group)
    assert result["int4_layers"] == 1
    assert result["file_bytes"] < matrix.size * (4 + 20 / group) / 8 + 1000
    blocks = matrix.reshape(-1, group)
    steps = np.take_along_axis(blocks, np.abs(blocks).argmax(1)[:, None], 1) / -8
    nearest = (np.clip(np.rint(blocks / steps), -8, 7) * steps).reshape(matrix.shape)
    exact = rows[:1] @ matrix.T
    assert decibels(exact, outputs("out.onnx", rows[:1])) > decibels(exact, rows[:1] @ nearest.T) + 5
    assert "nibble_linear" in sprat("profile", "out.onnx", "-i", "batch.npy", "--runs", 1, "--json").stdout


def test_weights_alone_leave_the_inputs_exact():
    random = np.random.default_rng(5)
    matrix, rows = weights(random, 512, 512), random.normal(size=(9, 4, 512)).astype(np.float32)
    rows[..., 0] *= 300
    model = write_model("model.pt", ["return torch.linear(x, c0)"], [matrix])
    result = quantize(model, rows[1:], "--weights-only")
    assert (result["int8_layers"], len(result["int8_weight_layers"])) == (0, 1)
    assert result["file_bytes"] < 1.1 * matrix.size
    steps = np.abs(matrix).max(1, keepdims=True) / 127
    assert decibels(rows[:1] @ (np.rint(matrix / steps) * steps).T, outputs("out.onnx", rows[:1])) > 80


def test_four_bits_without_samples_say_what_they_miss():
    model = perceptron("model.pt")
    result = report("quantize", model, "--weight-bits", 4, "--shape", "4x48", "-o", "out.onnx")
    assert any("--calibration" in warning for warning in result["warnings"])
    assert result["int4_layers"] == 2
    assert ["48 inputs" in layer["reason"] for layer in result["int8_weight_layers"]] == [True]


@pytest.mark.parametrize(
    "flags", [("--weight-bits", 5), ("--group-size", 48), ("--weight-bits", 4, "--int8-io")]
)
def test_weights_that_cannot_be_had(flags):
    assert quantize(perceptron("model.pt"), ROWS, *flags, status=1)["error"]["code"] == "invalid_option"


def test_a_large_layer_that_the_budget_spares_still_has_int8_weights():
    random = np.random.default_rng(5)
    first, second = weights(random, 256, 48), weights(random, 64, 256)
    lines = ["return torch.linear(torch.add(torch.tanh(torch.linear(x, c0)), c2), c1)"]
    offsets = np.r_[1000, np.zeros(255)]
    second[:, 0] = 0
    result = quantize(write_model("model.pt", lines, [first, second, offsets]), ROWS, "--dynamic")
    assert (result["int8_layers"], len(result["int8_weight_layers"]), result["float_layers"]) == (1, 1, [])
    assert result["file_bytes"] < 0.33 * result["source_bytes"]
    assert decibels(np.tanh(ROWS @ first.T) @ second.T, outputs("out.onnx", ROWS)) > 25


def test_named_layers_stay_float():
    model = perceptron("model.pt")
    error = quantize(model, ROWS, "--keep-float", "linear", status=1)["error"]["message"]
    name = error.split("such as '")[1].split("'")[0]
    for pattern in (name, f"*{name[3:]}", f"{name[:2]}*{name[-2:]}"):
        result = quantize(model, ROWS, "--keep-float", pattern)
        assert {"name": name, "reason": "it was named"} in result["float_layers"]
    assert "no layer is left" in quantize(model, ROWS, "--keep-float", "*", status=1)["error"]["message"]


@pytest.mark.parametrize("first_states", [0, 0.1])
def test_a_streaming_state_has_one_scale(first_states):
    random = np.random.default_rng(6)
    arrays = [weights(random, 32, 48), weights(random, 32, 32) / 2, weights(random, 4, 32)]
    lines = [
        "h = torch.tanh(torch.add(torch.linear(x, c0), torch.linear(h, c1)))",
        "return (torch.linear(h, c2), h)",
    ]
    samples = [{"x": row[None], "h": first_states * np.tanh(row[None, :32])} for row in ROWS[:64]]
    model = write_model("model.pt", lines, arrays, ("x", "h"))
    result = quantize_folder(model, folder_of(samples), "--int8-io")
    taken, given = result["inputs"][1], result["outputs"][1]
    assert (taken["scale"], taken["zero_point"]) == (given["scale"], given["zero_point"])
    assert taken["scale"] == pytest.approx(2 / 255, rel=0.05)


@pytest.mark.parametrize("flags", [(), ("--weight-bits", 4)])
def test_a_cache_that_is_empty_in_every_sample_can_grow(flags):
    matrix = weights(np.random.default_rng(7), 32, 32)
    lines = ["return torch.cat([past, torch.linear(x, c0)], 1)"]
    rows = ROWS[:, :32].reshape(-1, 1, 2, 32)
    samples = folder_of({"x": each, "past": each[:, :0]} for each in rows)
    assert (
        quantize_folder(write_model("model.pt", lines, [matrix], ("x", "past")), samples, *flags)["warnings"]
        == []
    )
    np.savez("call.npz", x=rows[0], past=rows[1])
    sprat("run", "out.onnx", "-i", "call.npz", "-o", "outputs")
    assert decibels(np.concatenate([rows[1], rows[0] @ matrix.T], 1), np.load("outputs/output0.npy")) > 20
