"""`sprat.litert` against LiteRT's stored outputs. tests/oracles runs the two side by side."""

import numpy as np
import pytest

from tests.tflite.agreement import DATA, check_output, recorded
from tools.handmade import tflite

litert = pytest.importorskip("sprat.litert", reason="configure with -DSPRAT_BUILD_PYTHON=ON")

ADD = 0
# y = x + [10, 20], with the signature "add" from "left" to "sum".
ADDER = tflite.model(
    tflite.subgraph(
        [tflite.tensor(1, 2), tflite.tensor(2, buffer=1), tflite.tensor(1, 2)],
        [tflite.operator(ADD, [0, 1], [2])],
    ),
    buffers=[np.float32([10, 20]).tobytes()],
    more={1: [{3: ADD}], 7: [{0: [{0: "left", 1: 0}], 1: [{0: "sum", 1: 2}], 2: "add"}]},
)


def adder(**options):
    interpreter = litert.Interpreter(model_content=ADDER, **options)
    interpreter.allocate_tensors()
    return interpreter


@pytest.mark.parametrize("name", ["int8_layers", "float_recurrence", "variables", "control_flow", "movement"])
def test_the_usual_loop(name):
    interpreter = litert.Interpreter(DATA / f"{name}.tflite")
    for inputs, outputs in zip(recorded(name, "input"), recorded(name, "litert"), strict=True):
        pairs = list(zip(interpreter.get_input_details(), inputs, strict=True))
        for details, x in pairs:
            interpreter.resize_tensor_input(details["index"], x.shape, strict=True)
        interpreter.allocate_tensors()
        for details, x in pairs:
            interpreter.set_tensor(details["index"], x)
        interpreter.invoke()
        for details, expected in zip(interpreter.get_output_details(), outputs, strict=True):
            assert (details["dtype"], tuple(details["shape"])) == (expected.dtype, expected.shape)
            check_output(interpreter.get_tensor(details["index"]), expected, True, "litert", name)


def test_a_fixed_shape_can_be_resized():
    interpreter = adder()
    for shape in ([3, 2], [5, 2], [2, 3, 2], [1, 2]):
        interpreter.resize_tensor_input(0, shape)
        interpreter.allocate_tensors()
        assert interpreter.get_output_details()[0]["shape"].tolist() == shape
        interpreter.tensor(0)()[...] = 1
        interpreter.invoke()
        np.testing.assert_array_equal(interpreter.get_tensor(2), np.broadcast_to([11, 21], shape))


def test_signatures_and_constants():
    interpreter = adder()
    assert interpreter.get_signature_list() == {"add": {"inputs": ["left"], "outputs": ["sum"]}}
    assert interpreter.get_signature_runner()(left=np.float32([[1, 2], [3, 4]]))["sum"].tolist() == [
        [11, 22],
        [13, 24],
    ]
    assert interpreter.get_tensor(1).tolist() == [10, 20]


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: adder().set_tensor(0, np.zeros((1, 2))), ValueError, "float64"),
        (lambda: adder().set_tensor(0, np.float32([1, 2])), ValueError, r"\[2\]"),
        (lambda: adder().set_tensor(1, np.float32([1, 2])), ValueError, "only inputs"),
        (lambda: adder().get_tensor(3), ValueError, "index 3"),
        (lambda: adder().resize_tensor_input(0, [2, 2], strict=True), RuntimeError, "cannot become"),
        (lambda: adder().get_signature_runner("other"), ValueError, "add"),
        (lambda: litert.Interpreter(model_content=ADDER).invoke(), RuntimeError, "allocate_tensors"),
        (lambda: litert.Interpreter("missing.tflite"), ValueError, "missing.tflite"),
        (lambda: adder(experimental_preserve_all_tensors=True), ValueError, "fuses"),
        (lambda: adder(experimental_delegates=[object()]), ValueError, "delegates"),
        (
            lambda: litert.Interpreter(
                DATA / "int8_layers.tflite", experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF
            ),
            ValueError,
            "rounds",
        ),
    ],
)
def test_what_cannot_be_done_is_an_error(call, kind, words):
    with pytest.raises(kind, match=words):
        call()
