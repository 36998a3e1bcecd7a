"""Operators that work along some axes leave the others open: one plan serves every size of those."""

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.command import report, sprat

# The shape of x, and the nodes that make y.
CASES = {
    "scales": ("N,3,6,5", 's = Constant <value_floats = [1.0, 1.0, 2.0, 1.5]> () y = Resize (x, "", s)'),
    "sizes": (
        "N,3,6,5",
        "lead = Shape <end = 2> (x) image = Constant <value_ints = [9, 4]> ()"
        's = Concat <axis = 0> (lead, image) y = Resize <mode = "linear"> (x, "", "", s)',
    ),
    "cubic": (
        "2,3,N,8",
        "s = Constant <value_floats = [1.0, 1.0, 1.0, 0.5]> ()"
        'y = Resize <mode = "cubic", antialias = 1> (x, "", s)',
    ),
    "dft": ("N,12,1", "y = DFT <onesided = 1> (x)"),
    "stft": (
        "2,N,1",
        'step = Constant <value_int = 2> () size = Constant <value_int = 8> () y = STFT (x, step, "", size)',
    ),
    "depth_to_space": ("1,8,N,3", "y = DepthToSpace <blocksize = 2> (x)"),
}


@pytest.mark.parametrize("name", CASES)
def test_other_axes_stay_open(name, tmp_path):
    shape, nodes = CASES[name]
    model, example = tmp_path / "model.onnx", tmp_path / "example.npz"
    text = f'<ir_version: 10, opset_import: ["" : 20]> main (float[{shape}] x) => (float[] y) {{ {nodes} }}'
    onnx.save(onnx.parser.parse_model(text), model)
    x = np.random.default_rng(0).normal(size=[int(n) for n in shape.replace("N", "23").split(",")])
    x = x.astype(np.float32)
    np.savez(example, input0=x, output0=onnxruntime.InferenceSession(model).run(None, {"x": x})[0])
    sprat("run", model, "-i", example, "--expect", example)
    sizes = shape.replace("N", "20..99").replace(",", "x")
    assert report("bench", model, "--shape", sizes, "--threads", 1, "--runs", 40)["overhead"]["plans"] == 0
