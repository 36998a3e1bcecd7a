"""Tables, recurrent layers and 4-bit weights from `sprat quantize`, as ONNX Runtime runs them."""

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.oracles.test_written_onnx import exact_session
from tests.quantize.commands import folder_of, outputs, quantize_folder
from tests.quantize.models import decibels, weights, write_model

RANDOM = np.random.default_rng(1)
ARRAYS = [
    RANDOM.normal(size=(500, 64)),
    weights(RANDOM, 192, 64),
    weights(RANDOM, 192, 64),
    np.r_[1e3, np.zeros(63)],
]
ARRAYS[1][:, 0] = 0
SENTENCES = [RANDOM.integers(0, 500, (1, length)) for length in RANDOM.integers(1, 30, 48)]
BODIES = {
    "linear": ["y = torch.linear(e, c1)"],
    "branch": [
        "if bool(torch.gt(torch.sum(e), 0)):",
        "  y = torch.linear(torch.add(e, c3), c1)",
        "else:",
        "  y = torch.linear(e, c2)",
    ],
    "gru": [
        "e = torch.linear(e, torch.slice(c2, 0, 0, 64))",
        "y, h = torch.gru(e, torch.zeros([1, 1, 64]), [c1, c2], False, 1, 0., False, False, True)",
    ],
}


@pytest.mark.parametrize("flags", [(), ("--dynamic",), ("--weight-bits", 4)])
@pytest.mark.parametrize("body", BODIES)
def test_both_runtimes_agree(body, flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_model("model.pt", ["e = torch.embedding(c0, x)", *BODIES[body], "return y"], ARRAYS)
    if "--dynamic" not in flags:
        write_model(
            "model.pt", ["e = torch.embedding(c0, x)", *BODIES[body], "return y"], [*ARRAYS[:3], np.ones(64)]
        )
    assert quantize_folder("model.pt", folder_of(SENTENCES), *flags)["float_layers"] == []
    onnx.checker.check_model("out.onnx", full_check=True)
    session = exact_session("out.onnx")
    for ids in SENTENCES[:6]:
        theirs = session.run(None, {session.get_inputs()[0].name: ids})[0]
        assert decibels(theirs, outputs("out.onnx", ids) + 1e-9) > 25
    if 4 in flags:
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath = "fused.onnx"
        onnxruntime.InferenceSession("out.onnx", options)
        assert b"MatMulNBits" in (tmp_path / "fused.onnx").read_bytes()
