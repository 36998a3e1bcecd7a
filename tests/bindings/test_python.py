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
from PIL import Image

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


@pytest.mark.parametrize("sequence", [list, tuple, np.array, np.float32])
def test_keywords_that_hold_several_numbers(sequence, tmp_path):
    """The range that calibration finds shows what the model was given."""
    (tmp_path / "photos").mkdir()
    for index in range(4):
        Image.new("RGB", (40, 40), (255, 0, 0)).save(tmp_path / "photos" / f"{index}.png")
    options = {"mean": sequence([0.25, 0.5, 0.125]), "std": sequence([0.25, 0.25, 1]), "resize": [20, 30]}
    written = sprat.quantize(
        SMALL, tmp_path / "m.onnx", tmp_path / "photos", int8_io=True, no_budget=True, **options
    )
    codes = written.inputs[0]
    ends = (np.array([codes["quant_min"], codes["quant_max"]]) - codes["zero_point"]) * codes["scale"]
    assert ends == pytest.approx([-2, 3], abs=0.05)


@pytest.mark.parametrize(
    "shape", [(2, 3), [2, 3], np.array([2, 3]), ["2x3"], [(2, 3)], {"x": [2, 3]}], ids=repr
)
def test_shapes_in_any_form(shape, tmp_path):
    model = write_identity(tmp_path / "open.onnx", (-1, -1), "float32")
    assert sprat.convert(model, tmp_path / "fixed.onnx", shape=shape).inputs[0]["shape"] == [2, 3]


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


def test_reports_are_dictionaries_and_pages():
    model = sprat.load(SMALL.read_bytes(), threads=1)
    assert sprat.inspect(model).precision == "fp32"
    assert sprat.bench(model, X, runs=5, warmup=0)["threads"] == 1
    report = sprat.profile(ONNX_DATA / "network.onnx", shape=(1, 3, 8, 8), runs=2)
    assert (
        report.steps and report._repr_html_().startswith("<iframe") and "<script" not in report._repr_html_()
    )


def test_tools_take_ranges_and_samples(tmp_path):
    model = write_identity(tmp_path / "open.onnx", (-1, -1), "float32")
    for shape in ([1, range(2, 9, 2)], {"x": (1, range(2, 9, 2))}, [[1, range(2, 9, 2)]], "1x2..8:2"):
        report = sprat.bench(model, shape=shape, runs=2, warmup=0)
        assert (report.shape_ranges, report.input_count) == (["1x2..8"], 4)
    short, middle, long = (np.ones((1, length), np.float32) for length in (2, 3, 5))
    report = sprat.profile(model, samples=[short, [middle], {"x": long}], runs=3, warmup=0)
    assert (report.shape_ranges, report.input_count) == (["1x2..5"], 3)


def test_convert_and_quantize(tmp_path):
    sprat.convert(sprat.load(SMALL), tmp_path / "float.onnx")
    assert_right(sprat.load(tmp_path / "float.onnx")(X))
    samples = np.random.default_rng(0).normal(size=(16, *X.shape[1:])).astype(np.float32)
    assert (
        sprat.quantize(SMALL, tmp_path / "int8.onnx", samples, samples[:3], int8_io=True).held_out_samples
        == 3
    )
    assert sprat.load(tmp_path / "int8.onnx").inputs[0].quantization.scale > 0


def test_generate():
    data = ROOT / "tests" / "text" / "data"
    case = json.loads((data / "custom_8da4w.tokens.json").read_text())
    options = {"temperature": 0, "max_tokens": 5, "ignore_end": True}
    report = sprat.generate(data / "custom_8da4w.pte", data / "smol.json", case["prompt"], **options)
    assert report.tokens == case["greedy"][:5]
    assert sprat.generate(data / "custom_8da4w.pte", data / "smol.json", "-", **options).prompt_tokens == 1


def test_a_data_file_follows_its_model_into_the_tools():
    external = sprat.load(CLI_DATA / "external.pte", data=CLI_DATA / "external.ptd", threads=1)
    assert external([[1, 10]]).tolist() == [[21.5, 42.5]]
    assert sprat.compare(sprat.load(SMALL, threads=1), external, runs=2, warmup=0).b["macs"] == 4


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
