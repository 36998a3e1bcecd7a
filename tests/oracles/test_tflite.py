"""Fresh random cases and published .tflite files, against LiteRT and TFLite Micro themselves."""

import numpy as np
import pytest
import sprat

from tests.command import outside_model
from tests.tflite.agreement import ROUNDINGS, check_calls
from tests.tflite.cases import CASES, ORACLES
from tests.tflite.net import Net, OpResolverType, litert, run_litert
from tools.published import packaged_models
from tools.race.tflite import EXPORTS, MEDIAPIPE, ensure_export

MLPERF_TINY = ("ad01_int8", "kws_ref_model", "pretrainedResnet_quant", "vww_96_int8")
OTHER_INT8 = ("hello_world_int8", "micro_speech_quantized", "str_ww_ref_model", "trained_lstm_int8")


def seeded_calls(path, count):
    net = Net()
    return [
        [
            net.values(np.dtype(x.dtype), np.abs(x.shape), *((0, 1) if x.dtype == "float32" else ()))
            for x in sprat.load(path).inputs
        ]
        for _ in range(count)
    ]


def check_file(path, rounding, count):
    calls = seeded_calls(path, count)
    check_calls(path, calls, ORACLES[rounding](path.read_bytes(), calls), rounding)


@pytest.mark.parametrize("name", CASES)
def test_random_cases(name):
    for seed in range(1, 11):
        content, calls, results = CASES[name].make(seed)
        for rounding, outputs in results.items():
            check_calls(content, calls, outputs, rounding)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("name", [*MLPERF_TINY, *OTHER_INT8, "pretrainedResnet"])
def test_tiny_models(name, rounding):
    check_file(outside_model(f"tflite/{name}.tflite"), rounding, 20)


def test_a_file_that_only_micro_takes():
    check_file(outside_model("tflite/person_detect.tflite"), "tflite-micro", 5)


def test_a_hybrid_model():
    check_file(outside_model("tflite/kws_ref_model_float32.tflite"), "litert", 3)


@pytest.mark.parametrize("name", MEDIAPIPE)
def test_mediapipe(name):
    """Within 1e-4, or where an output magnifies last bits, nearer than LiteRT's two sets of kernels are."""
    path = packaged_models("mediapipe") / f"{name}.tflite"
    (inputs,) = seeded_calls(path, 1)
    outputs, expected = sprat.load(path).run(inputs), run_litert(litert(path.read_bytes()), inputs)
    others = expected
    if name == "pose_landmark_full":
        others = run_litert(
            litert(path.read_bytes(), OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES), inputs
        )
    for actual, wanted, other in zip(outputs, expected, others, strict=True):
        assert np.abs(actual - wanted).max() <= max(1e-4 * np.abs(wanted).max(), np.abs(other - wanted).max())


def test_landmark_transforms_are_named():
    model = sprat.load(packaged_models("mediapipe") / "face_landmark_with_attention.tflite")
    with pytest.raises(
        sprat.Error, match="Landmarks2TransformMatrix, TransformLandmarks, TransformTensorBilinear"
    ):
        model(np.zeros((1, 192, 192, 3), np.float32))


@pytest.mark.parametrize("name", EXPORTS)
def test_exports_of_litert_torch(name):
    check_file(ensure_export(name, "tflite"), "litert", 1)
