"""One script for `ai_edge_litert.interpreter` and for `sprat.litert`."""

import ai_edge_litert.interpreter as real
import numpy as np
import pytest

from tests.bindings.test_python_litert import ADDER
from tests.tflite.agreement import DATA, check_output, recorded
from tests.tflite.net import SAME, Net, run_litert

ours = pytest.importorskip("sprat.litert", reason="`make test` builds the Python package")


def plain(value):
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return [*map(plain, value)]
    return (value.dtype, value.tolist()) if isinstance(value, np.ndarray) else value


def both(**options):
    interpreters = [module.Interpreter(**options) for module in (ours, real)]
    for interpreter in interpreters:
        interpreter.allocate_tensors()
    return interpreters


def check_run(own, litert, inputs):
    for actual, expected in zip(run_litert(own, inputs), run_litert(litert, inputs), strict=True):
        check_output(actual, expected, True, "litert", "")
    assert plain(own.get_input_details()) == plain(litert.get_input_details())
    assert plain(own.get_output_details()) == plain(litert.get_output_details())


@pytest.mark.parametrize("name", [x.stem for x in sorted(DATA.glob("*.npz")) if recorded(x.stem, "litert")])
def test_details_and_state(name):
    own, litert = both(model_path=DATA / f"{name}.tflite")
    assert (own.get_signature_list(), own.num_subgraphs()) == (
        litert.get_signature_list(),
        litert.num_subgraphs(),
    )
    for _ in range(2):
        for inputs in recorded(name, "input"):
            check_run(own, litert, inputs)
        own.reset_all_variables()
        litert.reset_all_variables()


def test_resizing_what_the_file_fixes():
    net = Net()
    x = net.input([1, 8, 8, 3], np.int8, net.quant(0.05))
    weights = net.constant(net.values(np.int8, [4, 3, 3, 3], -127), ([0.01, 0.02, 0.01, 0.03], 0))
    bias = net.constant(np.zeros(4, np.int32), (net.scales(x) * net.scales(weights), 0))
    steps = {"padding": SAME, "strideW": 2, "strideH": 2}
    net.out("CONV_2D", x, weights, bias, quant=net.quant(0.5), options="Conv2D", **steps)
    own, litert = both(model_content=net.finished())
    assert plain(own.get_tensor_details()) == plain(litert.get_tensor_details()[:4])
    assert plain(own.get_tensor(weights)) == plain(litert.get_tensor(weights))
    for shape in ([3, 8, 8, 3], [2, 13, 5, 3], [1, 8, 8, 3]):
        for interpreter in (own, litert):
            interpreter.resize_tensor_input(x, shape)
            interpreter.allocate_tensors()
        assert plain(own.get_output_details()) == plain(litert.get_output_details())
        check_run(own, litert, [net.values(np.int8, shape)])


def test_signature_runners():
    own, litert = (each.get_signature_runner("add") for each in both(model_content=ADDER))
    for rows in (1, 4):
        x = np.arange(2 * rows, dtype=np.float32).reshape(rows, 2)
        assert plain(own(left=x)) == plain(litert(left=x))
        assert plain(own.get_input_details()) == plain(litert.get_input_details())
        assert plain(own.get_output_details()) == plain(litert.get_output_details())
