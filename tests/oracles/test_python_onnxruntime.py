"""One script for `onnxruntime` and for `sprat.onnxruntime`, and two packages written for the first."""

import importlib
import queue

import numpy as np
import onnxruntime
import pytest

from tests.command import ROOT
from tools import drop_in

ours = pytest.importorskip("sprat.onnxruntime", reason="`make test` builds the Python package")

DATA = ROOT / "tests" / "onnx" / "data"
ARRAYS = np.load(DATA / "encoder.npz")
FEED = {"tokens": ARRAYS["1/input0"], "mask": ARRAYS["1/input1"]}


def public_values(thing):
    values = {name: getattr(thing, name) for name in dir(thing) if not name.startswith("_")}
    return {name: getattr(each, "value", each) for name, each in values.items() if not callable(each)}


def test_defaults_and_enums():
    for name in ("SessionOptions", "RunOptions"):
        assert public_values(getattr(ours, name)()) == public_values(getattr(onnxruntime, name)())
    for name in ("GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"):
        own, real = (
            {k: int(v) for k, v in getattr(m, name).__members__.items()} for m in (ours, onnxruntime)
        )
        assert own == real
    assert set(ours.__all__) <= set(dir(onnxruntime))
    assert ours.__version__ == onnxruntime.__version__


@pytest.mark.parametrize("name", ["encoder", "network", "network_fp16", "int8_io", "recurrent", "control"])
def test_descriptions(name):
    own, real = (module.InferenceSession(DATA / f"{name}.onnx") for module in (ours, onnxruntime))
    assert [*map(public_values, own.get_inputs())] == [*map(public_values, real.get_inputs())]
    assert [(x.name, x.type) for x in own.get_outputs()] == [(x.name, x.type) for x in real.get_outputs()]
    assert public_values(own.get_modelmeta()) == public_values(real.get_modelmeta())
    assert own.get_provider_options() == real.get_provider_options()


def script(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("N", 2)
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = ort.InferenceSession(
            str(DATA / "encoder.onnx"), options, [("CUDAExecutionProvider", {}), "CPUExecutionProvider"]
        )
    values = {name: ort.OrtValue.ortvalue_from_numpy(each) for name, each in FEED.items()}
    [value] = session.run_with_ort_values(None, values)
    binding = session.io_binding()
    for name, each in values.items():
        binding.bind_ortvalue_input(name, each)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    answers = queue.Queue()
    session.run_async(["y"], FEED, lambda outputs, data, error: answers.put(outputs[0].copy()), None)
    arrays = [*session.run([], FEED), value.numpy(), *binding.copy_outputs_to_cpu(), answers.get(timeout=60)]

    facts = [session.get_providers(), session.get_inputs()[0].shape, ort.get_device()]
    facts += [value.shape(), value.data_type(), value.element_type(), value.device_name()]
    for names, feed in [
        (["z"], FEED),
        (None, {"mask": FEED["mask"]}),
        (None, FEED | {"z": FEED["mask"]}),
        (None, FEED | {"mask": FEED["mask"].astype(np.int32)}),
        (None, FEED | {"mask": FEED["mask"][0]}),
    ]:
        with pytest.raises(Exception) as caught:
            session.run(names, feed)
        facts.append(caught.type.__name__)
    return facts, arrays


def test_one_script_gives_the_same():
    (own_facts, own), (real_facts, real) = script(ours), script(onnxruntime)
    assert own_facts == real_facts
    np.testing.assert_allclose(own, real, atol=1e-4, strict=True)


def test_rapidocr_reads_the_same():
    pages, texts = zip(*map(drop_in.page, range(3)), strict=True)
    real, own = (drop_in.read_pages(runtime, pages, threads=1) for runtime in drop_in.RUNTIMES)
    assert (
        importlib.import_module("rapidocr_onnxruntime.utils.infer_engine").SessionOptions
        is ours.SessionOptions
    )
    for call, lines in enumerate(texts):
        expected, found = real(call), own(call)
        assert len(expected) > len(lines) / 2
        assert [line[:2] for line in found] == [line[:2] for line in expected]
        assert [line[2] for line in found] == pytest.approx([line[2] for line in expected], abs=1e-3)


@pytest.mark.filterwarnings("ignore:This model support only")
@pytest.mark.parametrize("opset", [15, 16])
def test_silero_finds_the_same_speech(opset):
    sound = drop_in.babble(1, 9)
    expected, found = (drop_in.find_speech(each, sound, opset_version=opset)(0) for each in drop_in.RUNTIMES)
    assert expected and found == expected


@pytest.mark.parametrize(("batch", "rate"), [(1, 16000), (3, 8000)])
def test_silero_gives_the_same_probabilities(batch, rate):
    import torch

    sound, results = torch.from_numpy(drop_in.babble(2, 6)[:: 16000 // rate].reshape(batch, -1).copy()), []
    for runtime in drop_in.RUNTIMES:
        with drop_in.imported("silero_vad", runtime) as package:
            model = package.load_silero_vad(onnx=True)
        assert type(model.session).__module__.startswith(runtime)
        results.append(model.audio_forward(sound, rate))
    np.testing.assert_allclose(*results, atol=1e-4)
