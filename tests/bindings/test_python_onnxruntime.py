"""`sprat.onnxruntime` against ONNX Runtime's stored outputs. tests/oracles runs the two side by side."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.cli.graphs import write_identity
from tests.command import CLI_DATA, ROOT
from tools.handmade.onnx import field

ort = pytest.importorskip("sprat.onnxruntime", reason="configure with -DSPRAT_BUILD_PYTHON=ON")
errors = ort.capi.onnxruntime_pybind11_state

ENCODER = ROOT / "tests" / "onnx" / "data" / "encoder.onnx"
ARRAYS = np.load(ENCODER.with_suffix(".npz"))
FEED, EXPECTED = {"mask": ARRAYS["1/input1"], "tokens": ARRAYS["1/input0"]}, ARRAYS["1/output0"]


def assert_right(output):
    np.testing.assert_allclose(output, EXPECTED, atol=1e-4, strict=True)


@pytest.mark.parametrize(
    "form", [np.copy, np.asfortranarray, np.ndarray.tolist, ort.OrtValue.ortvalue_from_numpy]
)
def test_a_session_describes_and_runs(form):
    session = ort.InferenceSession(ENCODER.read_bytes(), providers=["CPUExecutionProvider"])
    assert session.get_inputs()[0] == ort.NodeArg("tokens", "tensor(int64)", ["N", "T"])
    assert session.get_outputs() == [ort.NodeArg("y", "tensor(float)", ["N", "T", 32])]
    assert_right(session.run(["y"], {name: form(each) for name, each in FEED.items()})[0])


def test_metadata_is_as_the_file_has_it(tmp_path):
    characters = "a\n\x01\u4e2d\n" * 1000
    more = field(2, "maker") + field(4, "org.example") + field(5, 7) + field(6, "about")
    more += field(14, field(1, "character") + field(2, characters))
    session = ort.InferenceSession(write_identity(tmp_path / "m.onnx", (2,), "float32").read_bytes() + more)
    assert session.get_modelmeta() == ort.ModelMetadata(
        "maker", "", "org.example", "about", "", 7, {"character": characters}
    )


def test_outputs_outlive_their_inputs_and_later_runs(tmp_path):
    session = ort.InferenceSession(write_identity(tmp_path / "m.onnx", (2,), "float32"))
    x = np.float32([1, 2])
    [first] = session.run(None, {"x": x})
    x[:] = 0
    session.run(None, {"x": x})
    assert first.tolist() == [1, 2]


def test_threads_may_call_at_once():
    session = ort.InferenceSession(ENCODER, ort.SessionOptions(intra_op_num_threads=1))
    other = FEED | {"tokens": FEED["tokens"][:, ::-1]}
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda feed: session.run(None, feed)[0], [FEED, other] * 30))
    for output in outputs[::2]:
        assert_right(output)


def test_bound_memory_is_read_and_written():
    session, output = ort.InferenceSession(ENCODER), np.zeros_like(EXPECTED)
    binding = session.io_binding()
    binding.bind_cpu_input("mask", FEED["mask"])
    binding.bind_input("tokens", "cpu", 0, np.int64, FEED["tokens"].shape, FEED["tokens"].ctypes.data)
    binding.bind_output("y", "cpu", 0, np.float32, output.shape, output.ctypes.data)
    session.run_with_iobinding(binding)
    assert_right(output)


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda s: s.run(None, {"mask": FEED["mask"]}), ValueError, "tokens"),
        (lambda s: s.run(None, FEED | {"weight": EXPECTED}), errors.InvalidArgument, "weight"),
        (lambda s: s.run(["z"], FEED), errors.InvalidArgument, "'z'"),
        (lambda s: s.run(None, FEED | {"mask": FEED["mask"] > 0}), errors.InvalidArgument, "must be int64"),
        (lambda s: s.run(None, FEED | {"mask": FEED["mask"][0]}), errors.InvalidArgument, "shape"),
        (lambda s: s.run(None, FEED, ort.RunOptions(terminate=True)), errors.Fail, "terminate"),
        (lambda s: ort.InferenceSession("missing.onnx"), errors.NoSuchFile, "missing.onnx"),
        (lambda s: ort.InferenceSession(CLI_DATA / "small_fp32.pte"), errors.InvalidProtobuf, "sprat.load"),
        (lambda s: s.io_binding().bind_output("y", "cuda"), errors.InvalidArgument, "cuda"),
        (lambda s: ort.SessionOptions().add_initializer("w", None), errors.NotImplemented, "'w'"),
        (lambda s: ort.SessionOptions().register_custom_ops_library("x"), errors.NotImplemented, "custom"),
        (lambda s: ort.SessionOptions().add_session_config_entry("ep.x", "1"), errors.NotImplemented, "ep.x"),
        (lambda s: setattr(ort.SessionOptions(), "threads", 1), AttributeError, "threads"),
    ],
)
def test_what_cannot_be_done_is_an_error(call, kind, words):
    with pytest.raises(kind, match=words):
        call(ort.InferenceSession(ENCODER))


def test_it_can_stand_in_for_a_package_that_imports_onnxruntime():
    script = """
import sys, sprat.onnxruntime
sys.modules["onnxruntime"] = sprat.onnxruntime
from onnxruntime import InferenceSession
from onnxruntime.capi.onnxruntime_pybind11_state import NoSuchFile
try:
    InferenceSession("missing.onnx")
except NoSuchFile:
    print("caught")
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "caught\n"
