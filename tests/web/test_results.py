"""What the package computes in Node and in Chromium, against the host's bits and other runtimes' records."""

import base64
import json
import shutil
import subprocess

import numpy as np
import pytest

from tests.command import EXAMPLE_INT8, ROOT, report
from tests.onnx.test_models import DATA as ONNX_DATA
from tests.onnx.test_models import DYNAMIC, STATIC, calls_of, input_flags

HERE = ROOT / "tests" / "web"
# A page whose runtime knows no relaxed SIMD, as Safari's and Node 20's: their opcodes end in 0x02.
WITHOUT_RELAXED = """{
  const validate = WebAssembly.validate;
  WebAssembly.validate = (bytes) => bytes.at(-2) !== 0x02 && validate(bytes);
}"""
IN_PAGE = """async (jobs) =>
  (await import("./calls.mjs")).makeCalls(await import("./sprat/index.js"), jobs)"""
# Whether the page is isolated, and the instruction sets that it has.
PAGES = {
    "chromium": (True, ["relaxed", "relaxed_dot"]),
    "chromium without threads": (False, ["relaxed"]),
    "chromium without relaxed": (True, ["simd128"]),
}


def encode(data):
    return base64.b64encode(data).decode()


def job(path, calls, **options):
    def tensor(array):
        return {"dtype": array.dtype.name, "shape": list(array.shape), "data": encode(array.tobytes())}

    calls = [[tensor(array) for array in inputs] for inputs in calls]
    return {"file": encode(path.read_bytes()), "options": options, "calls": calls}


def arrays_of(outputs):
    return [np.frombuffer(base64.b64decode(x["data"]), x["dtype"]).reshape(x["shape"]) for x in outputs]


def in_node(jobs):
    command = ["node", HERE / "in_node.mjs"]
    return json.loads(subprocess.check_output(command, input=json.dumps(jobs), text=True, timeout=300))


@pytest.fixture(scope="module", params=["node", *PAGES])
def run_all(request, browser, serve, tmp_path_factory):
    """Makes each model's calls with every instruction set, and yields its key with a list of outputs."""
    isolated, isas = PAGES.get(request.param, (True, [None]))
    run = in_node
    if request.param in PAGES:
        site = tmp_path_factory.mktemp("site")
        shutil.copytree(ROOT / "build" / "web", site / "sprat")
        shutil.copy(HERE / "calls.mjs", site)
        page = browser.new_page()
        request.addfinalizer(page.close)
        if isas == ["simd128"]:
            page.add_init_script(WITHOUT_RELAXED)
        page.goto(serve(site, isolated))

        def run(jobs):
            return page.evaluate(IN_PAGE, jobs)

    def each(models):
        settings = [
            {"threads": threads} | ({"isa": isa} if isa else {}) for isa in isas for threads in (1, 2)
        ]
        wanted = [(key, options) for key in models for options in settings]
        results = run([job(*models[key], **options) for key, options in wanted])
        for (key, options), result in zip(wanted, results, strict=True):
            assert result["threads"] == (options["threads"] if isolated else 1)
            yield key, [arrays_of(outputs) for outputs in result["outputs"]]

    return each


@pytest.fixture(scope="module")
def int8_models(tmp_path_factory):
    """Each with one call, and what the command gives for it."""
    picture = np.random.default_rng(0).normal(size=(1, 3, 128, 128)).astype(np.float32)
    models = {name: (ONNX_DATA / f"{name}.onnx", [calls_of(name)[0][0]]) for name in STATIC}
    models["example"] = (EXAMPLE_INT8, [[picture]])
    on_host = {}
    for name, (path, [inputs]) in models.items():
        folder = tmp_path_factory.mktemp(name)
        report("run", path, *input_flags(inputs, folder), "-o", folder)
        on_host[name] = np.load(folder / "output0.npy")
    return models, on_host


def test_int8_models_give_the_host_s_bits(run_all, int8_models):
    models, on_host = int8_models
    for name, [[output]] in run_all(models):
        np.testing.assert_array_equal(output, on_host[name], strict=True, err_msg=name)


def test_floats_are_onnx_runtime_s(run_all):
    calls = {
        name: calls_of(name) for name in ("network", "encoder", "recurrent", "control", "images", *DYNAMIC)
    }
    models = {name: (ONNX_DATA / f"{name}.onnx", [inputs for inputs, _ in calls[name]]) for name in calls}
    for name, results in run_all(models):
        for outputs, (_, expected) in zip(results, calls[name], strict=True):
            for output, wanted in zip(outputs, expected, strict=True):
                tolerance = 1e-4 * np.abs(wanted).max()
                np.testing.assert_allclose(output, wanted, rtol=0, atol=tolerance, strict=True, err_msg=name)


def test_tflite_and_torchscript_give_their_runtimes_results(run_all):
    litert = np.load(ROOT / "tests/tflite/data/int8_layers.npz")
    torch = np.load(ROOT / "tests/torchscript/data/classifier.npz")

    def starting(arrays, prefix):
        return [arrays[key] for key in arrays if key.startswith(prefix)]

    models = {
        "tflite": (ROOT / "tests/tflite/data/int8_layers.tflite", [starting(litert, "input 0")]),
        "torchscript": (ROOT / "tests/torchscript/data/classifier.traced.pt", [starting(torch, "input")]),
    }
    for name, [outputs] in run_all(models):
        if name == "tflite":
            # The convolutions come first, and have LiteRT's own bits.
            for output, wanted in zip(outputs[:7], starting(litert, "litert 0")[:7], strict=True):
                np.testing.assert_array_equal(output, wanted, strict=True)
        else:
            for output, wanted in zip(outputs, starting(torch, "output"), strict=True):
                np.testing.assert_allclose(output, wanted, rtol=0, atol=1e-4 * np.abs(wanted).max())
