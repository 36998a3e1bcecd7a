"""The Python package, against the command and the oracles' stored outputs."""

import json
import multiprocessing
import pickle
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests import command
from tests.cli.graphs import dequantized, write_identity, write_model
from tests.command import CLI_DATA, EXAMPLE_FP32, EXAMPLE_INT8, ROOT
from tools.handmade import torchscript

sprat = pytest.importorskip("sprat", reason="configure with -DSPRAT_BUILD_PYTHON=ON, as `make test` does")

SMALL = CLI_DATA / "small_fp32.pte"
ONNX_DATA = ROOT / "tests" / "onnx" / "data"
X, EXPECTED = (np.load(f"{SMALL}.npz")[name] for name in ("input0", "output0"))


def assert_right(output):
    np.testing.assert_allclose(output, EXPECTED, rtol=0, atol=1e-4 * np.abs(EXPECTED).max(), strict=True)


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "layout",
    [
        np.copy,
        np.asfortranarray,
        misaligned,
        lambda x: x[..., ::-1].copy()[..., ::-1],
        lambda x: x.repeat(2, axis=1)[:, ::2],
        lambda x: np.broadcast_to(x, x.shape),
        lambda x: x.astype(">f4"),
        lambda x: x.astype(np.float64),
        lambda x: x.tolist(),
    ],
)
def test_any_layout_gives_the_right_answer(layout):
    assert_right(sprat.load(SMALL)(layout(X)))


def test_outputs_are_the_callers_to_keep():
    model = sprat.load(SMALL.read_bytes())
    first = model(X)
    model(-X)
    del model
    assert_right(first)
    assert first.flags.writeable


def test_inputs_by_name_and_integers_that_fit():
    model, arrays = sprat.load(ONNX_DATA / "encoder.onnx"), np.load(ONNX_DATA / "encoder.npz")
    output = model(mask=arrays["1/input1"].astype(bool), tokens=arrays["1/input0"].astype(np.int32))
    np.testing.assert_allclose(output, arrays["1/output0"], atol=1e-4)
    assert model.inputs[0] == sprat.TensorInfo("tokens", "int64", (-1, -1), True, None)


def test_quantized_inputs_and_outputs():
    model = sprat.load(CLI_DATA / "add_int8_io_xnnpack.pte")
    ones = np.ones(model.inputs[0].shape)
    assert model(ones, ones).item() == pytest.approx(1.99, abs=0.005)
    codes = [info.quantization.encode(ones, info.dtype) for info in model.inputs]
    assert [code.item() for code in codes] == [3, 0]
    assert model.run(codes, raw=True)[0].item() == -5


@pytest.mark.parametrize("backend", ["xnnpack", "portable"])
@pytest.mark.parametrize("one", [1.0, 1, np.float32(1), np.array(1.0), [1.0]], ids=repr)
def test_one_plus_one(backend, one):
    assert sprat.load(CLI_DATA / f"add_int8_io_{backend}.pte")(one, one).item() == pytest.approx(
        1.99, abs=0.005
    )


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("float32", np.float64([0, 1e39])),
        ("float32", [0, -1e39]),
        ("float32", [0, 10**400]),
        ("float16", [0, 70000]),
        ("float16", np.float32([0, 65520])),
        ("int64", np.uint64([0, 2**63])),
        ("int64", [0, 2**64]),
        ("uint64", np.int64([0, -1])),
        ("int32", [0, 2**31]),
        ("bool", [0, 2]),
    ],
)
def test_what_a_type_cannot_hold_is_refused(dtype, values, tmp_path):
    with pytest.raises(sprat.Error, match=f"is {dtype}, which cannot hold"):
        sprat.load(write_identity(tmp_path / "m.onnx", (2,), dtype))(values)


@pytest.mark.parametrize(
    ("dtype", "values"),
    [("int64", [2**53 + 1, -(2**63)]), ("uint64", [1, 2**64 - 1]), ("float16", [-np.inf, 0.5])],
)
def test_what_a_type_can_hold_arrives(dtype, values, tmp_path):
    assert sprat.load(write_identity(tmp_path / "m.onnx", (2,), dtype))(values).tolist() == values


def test_an_undeclared_input_keeps_float64_where_pytorch_would_take_it():
    double = sprat.load(torchscript.model("return torch.mul(x, 2)"))
    assert double(np.float64([0.1, 1e300])).tolist() == [0.2, 2e300]
    add = sprat.load(torchscript.model("return torch.matmul(x, torch.ones([2, 1]))"))
    for _ in range(2):
        np.testing.assert_array_equal(add(np.float64([0.5, 2])), np.float32([2.5]), strict=True)


def test_values_that_a_quantized_input_would_clip(tmp_path):
    steps = [dequantized(1 / 255, np.uint8(0))]
    model = sprat.load(write_model(tmp_path / "m.onnx", steps, (3,), "uint8", "float32"))
    with pytest.raises(sprat.Error, match="would clip most"):
        model([0, 128.0, 255.0])
    with pytest.raises(sprat.Error, match="cannot hold nan"):
        model([0, 1, np.nan])
    with pytest.warns(RuntimeWarning, match="clips some"):
        assert model([0, 1, 9]).tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("call", "code", "words"),
    [
        (lambda: sprat.load("missing.pte"), "not_found", "missing.pte"),
        (lambda: sprat.load(b"just text"), "unknown_format", "text"),
        (lambda: sprat.load(SMALL, isa="z80"), "invalid_option", "z80"),
        (lambda: sprat.load(SMALL)(X[..., 1:]), "invalid_input", "must have shape"),
        (lambda: sprat.load(SMALL)(X.astype(np.uint8)), "invalid_input", "must be float32"),
        (lambda: sprat.load(SMALL)(X.astype(complex)), "invalid_input", "real numbers"),
        (lambda: sprat.load(SMALL)("text"), "invalid_input", "not an array of numbers"),
        (lambda: sprat.load(SMALL)(X, X), "invalid_input", "got 2"),
        (lambda: sprat.load(SMALL)(pixels=X), "invalid_input", "input0"),
        (lambda: sprat.load(SMALL).run([X], "backward"), "not_found", "backward"),
        (lambda: sprat.load(SMALL, max_nodes=3)(X), "limit_exceeded", "3"),
        (lambda: sprat.load(SMALL.read_bytes(), max_bytes=1000)(X), "limit_exceeded", "1000"),
        (lambda: pickle.loads(pickle.dumps(sprat.load(SMALL, max_operations=99)))(X), "limit_exceeded", "99"),
        (lambda: sprat.bench(sprat.load(SMALL, max_operations=99)), "limit_exceeded", "99"),
        (lambda: sprat.load(SMALL, max_nesting=0), "invalid_option", "max_nesting"),
        (lambda: sprat.load(SMALL, max_cached_plans=-1), "invalid_option", "max_cached_plans"),
        (lambda: sprat.compare(*(sprat.load(SMALL, threads=n) for n in (1, 2))), "invalid_option", "threads"),
        (lambda: sprat.bench(SMALL, threads=[1, 2]), "invalid_option", "one value"),
        (lambda: sprat.bench(SMALL, mean=[0.5, 0.4]), "invalid_option", "one number or three"),
        (lambda: sprat.load(SMALL)(1.0), "invalid_input", "must have shape"),
        (lambda: sprat.bench("missing.pte"), "not_found", "missing.pte"),
    ],
)
def test_errors_keep_their_text(call, code, words):
    with pytest.raises(sprat.Error, match=words) as caught:
        call()
    assert caught.value.code == pickle.loads(pickle.dumps(caught.value)).code == code


def test_threads_may_share_a_model():
    model = sprat.load(SMALL, threads=2)
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(model, [X, -X] * 50))
    for output in outputs[::2]:
        assert_right(output)


def test_the_gil_is_released_while_running():
    model = sprat.load(EXAMPLE_FP32, isa="reference")
    pixels, events = np.zeros(model.inputs[0].shape, np.float32), []
    worker = threading.Thread(target=lambda: events.append(model(pixels)))
    interval = sys.getswitchinterval()
    # Now this thread gets the GIL back only if the worker lets go of it.
    sys.setswitchinterval(100)
    try:
        worker.start()
        finished_first = bool(events)
    finally:
        sys.setswitchinterval(interval)
    worker.join()
    assert events and not finished_first


def test_a_pickle_works_without_the_file(tmp_path):
    path = shutil.copy(SMALL, tmp_path / "model.pte")
    pickled = pickle.dumps(sprat.load(path, threads=1))
    path.unlink()
    assert_right(pickle.loads(pickled)(X))
    assert pickle.loads(pickled).threads == 1


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_can_use_a_model_that_has_run():
    model = sprat.load(EXAMPLE_INT8, threads=2)
    pixels = np.ones(model.inputs[0].shape, np.float32)
    expected = model(pixels)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(model(pixels), expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_the_dask_example(tmp_path):
    inputs = [X, -X, 3 * X[..., ::-1]]
    for index, array in enumerate(inputs):
        np.save(tmp_path / f"{index}.npy", array)
    script = ROOT / "examples" / "python" / "score_on_dask.py"
    lines = subprocess.check_output(
        [sys.executable, script, SMALL, tmp_path], text=True, timeout=300
    ).splitlines()
    tops = [
        command.report("run", SMALL, "-i", tmp_path / f"{i}.npy")["outputs"][0]["argmax"] for i in range(3)
    ]
    assert lines == [f"{index}.npy {top}" for index, top in enumerate(tops)]


def test_generate():
    data = ROOT / "tests" / "text" / "data"
    case = json.loads((data / "custom_8da4w.tokens.json").read_text())
    options = {"temperature": 0, "max_tokens": 5, "ignore_end": True}
    report = sprat.generate(data / "custom_8da4w.pte", data / "smol.json", case["prompt"], **options)
    assert report.tokens == case["greedy"][:5]
    assert sprat.generate(data / "custom_8da4w.pte", data / "smol.json", "-", **options).prompt_tokens == 1


def test_the_manuals_examples(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    for source in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL):
        exec(source, names)
    assert names["scores"].shape == (1, 4)
    assert names["report"]["b"]["precision"] == "int8"


def test_the_command_and_no_torch():
    assert sprat.__version__ in subprocess.check_output(
        [sys.executable, "-m", "sprat", "--version"], text=True
    )
    subprocess.run(
        [sys.executable, "-c", "import sys, sprat.executorch; assert 'torch' not in sys.modules"], check=True
    )
