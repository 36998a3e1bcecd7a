"""`ConvInteger` and `MatMulInteger` give ONNX's exact sums on tuned kernels, whatever reads them."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from tests.command import report, sprat

ENDINGS = {
    "sums": ([helper.make_node("Identity", ["sums"], ["y"])], onnx.TensorProto.INT32),
    "bias": (
        [
            helper.make_node("Add", ["sums", "bias"], ["total"]),
            helper.make_node("Cast", ["total"], ["y"], to=1),
        ],
        onnx.TensorProto.FLOAT,
    ),
    "reals": ([helper.make_node("Cast", ["sums"], ["y"], to=1)], onnx.TensorProto.FLOAT),
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("dtypes", [(np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.uint8)])
@pytest.mark.parametrize("form", ["conv", "conv_fixed", "matmul", "matmul_by_column"])
def test_exact_sums(form, dtypes, ending, tmp_path):
    random = np.random.default_rng(0)

    def codes(dtype, *shape):
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)

    conv = form.startswith("conv")
    feed = {"x": codes(dtypes[0], *((2, 20, 7, 9) if conv else (2, 5, 70))), "zero": codes(dtypes[0])}
    feed["bias"] = random.integers(-9000, 9000, (1, 12, 1, 1) if conv else 12).astype(np.int32)
    fixed = {"w": codes(dtypes[1], *((12, 20, 3, 3) if conv else (70, 12)))}
    fixed["w_zero"] = codes(dtypes[1], 12) if form == "matmul_by_column" else codes(dtypes[1])
    if form == "conv_fixed":
        fixed["zero"] = feed.pop("zero")
    window = {"pads": [1, 2, 0, 1], "strides": [1, 2]} if conv else {}
    product = helper.make_node(
        "ConvInteger" if conv else "MatMulInteger", ["x", "w", "zero", "w_zero"], ["sums"], **window
    )
    nodes, result = ENDINGS[ending]
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, value in feed.items()
    ]
    constants = [numpy_helper.from_array(value, name) for name, value in fixed.items()]
    graph = helper.make_graph(
        [product, *nodes], "g", inputs, [helper.make_tensor_value_info("y", result, None)], constants
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    path, example = tmp_path / "model.onnx", tmp_path / "example.npz"
    onnx.save(model, path)
    np.savez(example, output0=ReferenceEvaluator(model).run(None, feed)[0], **feed)
    sprat("run", path, "-i", example, "--expect", example, "--tolerance", 0)
    steps = report("profile", path, "-i", example, "--runs", 1, "--threads", 1)["steps"]
    assert not any(
        stage["reference"] and np.prod(stage["shape"]) > 12 for step in steps for stage in step["stages"]
    )
