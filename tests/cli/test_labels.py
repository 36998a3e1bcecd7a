"""--labels prints the probabilities that the operators' definitions give, and says how it got them."""

import numpy as np
import pytest

from tests.cli.graphs import dequantized, quantized, step, through_codes, type_number, write_model
from tests.command import report, sprat

LOGITS = np.array([-1.5, 1.6, 0.25, -3])
SIGMOID, SOFTMAX = 1 / (1 + np.exp(-LOGITS)), np.exp(LOGITS) / np.exp(LOGITS).sum()
ONE, HALF, AXIS = np.float32(1), np.float32(0.5), np.int64([1])
UNSIGNED, SIGNED = np.uint8(0), np.int8(-128)
TABLE = np.uint8(np.rint(255 / (1 + np.exp(-(np.arange(256) - 128) / 20))))


def cast(dtype):
    return step("Cast", to=type_number(dtype))


def ranked(folder, steps, values=LOGITS, result=None, flags=()):
    model = write_model(folder / "model.onnx", steps, (1, len(values)), result=result)
    (folder / "labels.txt").write_text("\n".join("abcd"[: len(values)]))
    arguments = ("run", model, "-i", ",".join(map(str, values)), "--labels", folder / "labels.txt", *flags)
    output = report(*arguments)["outputs"][0]
    by_index = sorted(output["top"], key=lambda entry: entry["index"])
    return output, [entry["probability"] for entry in by_index], sprat(*arguments).stdout


TAILS = {
    "logits": ("none", SOFTMAX, [step("Identity")]),
    "quantized logits": ("none", SOFTMAX, through_codes(0.05, np.int8(0))),
    "gated logits": ("none", None, [step("Sigmoid"), step("Mul", "x", "v0")]),
    "softmax": ("softmax", SOFTMAX, [step("Softmax")]),
    "sigmoid": ("sigmoid", SIGMOID, [step("Sigmoid")]),
    "log-softmax": ("log_softmax", SOFTMAX, [step("LogSoftmax")]),
    "log of sigmoid": ("log_sigmoid", SIGMOID, [step("Sigmoid"), step("Log")]),
    "exp of log-softmax": ("softmax", SOFTMAX, [step("LogSoftmax"), step("Exp")]),
    "log of softmax": ("log_softmax", SOFTMAX, [step("Softmax"), step("Add", np.float32(1e-9)), step("Log")]),
    "reshaped": ("sigmoid", SIGMOID, [step("Sigmoid"), step("Transpose"), step("Reshape", np.int64([1, 4]))]),
    "cast": ("sigmoid", SIGMOID, [step("Sigmoid"), cast("float16"), cast("float32")]),
    "int8 softmax": ("softmax", SOFTMAX, [step("Softmax"), *through_codes(1 / 256, SIGNED)]),
    "int8 sigmoid": (
        "sigmoid",
        SIGMOID,
        [*through_codes(0.05, np.int8(0)), step("Sigmoid"), *through_codes(1 / 256, UNSIGNED)],
    ),
    "table": (
        "sigmoid",
        SIGMOID,
        [
            quantized(0.05, np.uint8(128)),
            cast("int32"),
            step("Gather", TABLE, "v1"),
            dequantized(1 / 255, UNSIGNED),
        ],
    ),
    "sigmoid in pieces": (
        "sigmoid",
        SIGMOID,
        [step("Neg"), step("Exp"), step("Add", ONE), step("Reciprocal")],
    ),
    "sigmoid by tanh": (
        "sigmoid",
        SIGMOID,
        [step("Mul", HALF), step("Tanh"), step("Add", ONE), step("Mul", HALF)],
    ),
    "softmax in pieces": (
        "softmax",
        SOFTMAX,
        [step("Exp"), step("ReduceSum", AXIS), step("Div", "v0", "v1")],
    ),
    "softmax by log-sum-exp": (
        "softmax",
        SOFTMAX,
        [step("ReduceLogSumExp"), step("Sub", "x", "v0"), step("Exp")],
    ),
    "ensemble": (
        "softmax",
        SOFTMAX,
        [step("Softmax"), step("Softmax", "x"), step("Add", "v0", "v1"), step("Mul", HALF)],
    ),
    "quantized pieces": (
        "softmax",
        SOFTMAX,
        [step("Exp"), step("ReduceSum", AXIS), *through_codes(0.026, UNSIGNED), step("Div", "v0", "v3")],
    ),
    "decisions": ("sigmoid", LOGITS > 0, [step("Greater", np.float32(0)), cast("float32")]),
    "percent": ("softmax", SOFTMAX, [step("Softmax"), step("Mul", np.float32(100))]),
    "complement": ("sigmoid", 1 - SIGMOID, [step("Sigmoid"), step("Sub", ONE, "v0")]),
    "layer after a softmax": ("none", None, [step("Softmax"), step("MatMul", np.eye(4, dtype=np.float32))]),
}


@pytest.mark.parametrize("tail", TAILS)
def test_the_graph_decides(tail, tmp_path):
    activation, expected, steps = TAILS[tail]
    output, probabilities, text = ranked(tmp_path, steps)
    applied = "softmax" if activation == "none" else "exp" if activation.startswith("log_") else "none"
    assert (output["activation"], output["applied"]) == (activation, applied)
    assert ("as they are" if applied == "none" else f"{applied} was applied") in text
    if expected is not None:
        np.testing.assert_allclose(probabilities, expected, atol=0.004)


@pytest.mark.parametrize("flags", [(), ("--raw",)])
@pytest.mark.parametrize(
    ("operator", "codes", "expected"),
    [
        ("Softmax", (1 / 256, SIGNED), SOFTMAX),
        ("Sigmoid", (1 / 255, UNSIGNED), SIGMOID),
        ("LogSoftmax", (0.02, np.int8(127)), SOFTMAX),
    ],
)
def test_outputs_that_are_codes(operator, codes, expected, flags, tmp_path):
    steps = [step(operator), quantized(*codes)]
    np.testing.assert_allclose(
        ranked(tmp_path, steps, LOGITS, codes[1].dtype, flags)[1], expected, atol=0.008
    )


def test_logits_that_happen_to_look_like_probabilities(tmp_path):
    values = np.array([0.1, 0.2, 0.3, 0.4])
    expected = np.exp(values) / np.exp(values).sum()
    np.testing.assert_allclose(ranked(tmp_path, [step("Identity")], values)[1], expected, atol=1e-6)


def test_one_logit_gets_a_sigmoid(tmp_path):
    assert ranked(tmp_path, [step("Identity")], LOGITS[:1])[1] == pytest.approx(SIGMOID[:1])


def test_infinite_logits(tmp_path):
    assert ranked(tmp_path, [step("Identity")], [-np.inf, np.inf, 0])[1] == [0, 1, 0]


def test_integers_with_no_scale_get_no_probability(tmp_path):
    output, probabilities, text = ranked(tmp_path, [cast("int64")], [3, 9, 5], "int64")
    assert probabilities == [None] * 3
    assert [entry["score"] for entry in output["top"]] == [9, 5, 3]
    assert "%" not in text
