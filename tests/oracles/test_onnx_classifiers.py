"""One network as .pte and as ONNX: the right values, from the same kernels."""

import collections

import numpy as np
import onnxruntime
import pytest
from onnxruntime import quantization

from tests.command import report, sprat
from tools.photos import photo_batch
from tools.race.forms import ensure_form
from tools.zoo import Network

NETWORKS = [Network("mobilenet_v2"), Network("resnet18")]


def qoperator_form(network):
    path = network.path("int8_qoperator.onnx")
    if not path.exists():
        samples = iter({"input0": sample[None]} for sample in photo_batch(network.size))
        reader = type(
            "Photos", (quantization.CalibrationDataReader,), {"get_next": lambda _: next(samples, None)}
        )
        options = {
            "quant_format": quantization.QuantFormat.QOperator,
            "activation_type": quantization.QuantType.QUInt8,
        }
        quantization.quantize_static(
            ensure_form(network, "fp32", "onnx"), path, reader(), per_channel=True, **options
        )
    return path


def layer_kernels(model):
    steps = report("profile", model, "--runs", 1, "--warmup", 0, "--threads", 1)["steps"]
    kernels = [kernel for step in steps for kernel in step["kernel"].split(" + ")]
    return collections.Counter(
        kernel for kernel in kernels if kernel.startswith(("conv", "depthwise", "winograd", "reference"))
    )


@pytest.mark.parametrize("network", NETWORKS, ids=lambda network: network.name)
def test_fp32(network):
    model, twin = ensure_form(network, "fp32", "onnx"), ensure_form(network, "fp32", "pte")
    sprat("run", model, "-i", f"{twin}.npz", "--expect", f"{twin}.npz")
    assert layer_kernels(model) == layer_kernels(twin)


@pytest.mark.parametrize("network", NETWORKS, ids=lambda network: network.name)
def test_int8(network, tmp_path):
    twin = ensure_form(network, "int8", "pte")
    for model in (ensure_form(network, "int8", "onnx"), qoperator_form(network)):
        assert layer_kernels(model) == layer_kernels(twin)

    # In float, since ONNX Runtime's integer sums can saturate. Its roundings then differ here and there.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    sample = {"input0": np.load(f"{twin}.npz")["input0"]}
    [expected], [unquantized] = (
        onnxruntime.InferenceSession(ensure_form(network, precision, "onnx"), options).run(None, sample)
        for precision in ("int8", "fp32")
    )
    sprat("run", ensure_form(network, "int8", "onnx"), "-i", f"{twin}.npz", "-o", tmp_path)
    assert np.linalg.norm(np.load(tmp_path / "output0.npy") - expected) < np.linalg.norm(
        unquantized - expected
    )
