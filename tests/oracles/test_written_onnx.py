"""What `convert` and `quantize` write, in ONNX's checker, ONNX Runtime and OpenVINO."""

import os
import subprocess

import numpy as np
import onnx
import onnxruntime
import openvino
import pytest

from tests.command import (
    CLI_DATA,
    EXAMPLE_FP32,
    EXAMPLE_INT8,
    EXAMPLES,
    PROGRAM,
    ROOT,
    outside_model,
    report,
    sprat,
)
from tests.quantize.models import perceptron

SCRIPTS = ROOT / "tests" / "torchscript" / "data"


def plain_session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def run(model, *inputs):
    session = plain_session(model)
    return session.run(
        None, {port.name: array for port, array in zip(session.get_inputs(), inputs, strict=True)}
    )


def opened_everywhere(path):
    onnx.checker.check_model(path, full_check=True)
    onnxruntime.InferenceSession(path)
    openvino.Core().compile_model(path, "CPU")
    return onnx.load(path)


def check_each_layer(model, sample, folder):
    """Every tensor of codes is made an input of the next layer, so that both runtimes start from the same."""
    model = onnx.shape_inference.infer_shapes(model)
    graph = model.graph
    types = {info.name: info for info in [*graph.value_info, *graph.output]}
    codes = [node.output[0] for node in graph.node if node.op_type == "QuantizeLinear"]
    del graph.output[:]
    graph.output.extend(types[name] for name in codes)
    given = run(model, sample)
    for node in graph.node:
        node.input[:] = [f"given {name}" if name in codes else name for name in node.input]
    for name in codes:
        graph.input.add().CopyFrom(types[name])
        graph.input[-1].name = f"given {name}"
    onnx.save(model, folder / "cut.onnx")
    np.savez(folder / "cut.npz", **{f"input{i}": array for i, array in enumerate([sample, *given])})
    sprat("run", folder / "cut.onnx", "-i", folder / "cut.npz", "--raw", "-o", folder)
    for i, theirs in enumerate(given):
        assert np.abs(np.load(folder / f"output{i}.npy").astype(int) - theirs).max() <= 1, codes[i]


def sample_for(model):
    shape = [dim.dim_value or 1 for dim in model.graph.input[0].type.tensor_type.shape.dim]
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("name", ["example", "seed/qs8_xnnpack_mobilenetv2.pte"])
def test_converted_mobilenet(name, tmp_path):
    sprat("convert", EXAMPLE_INT8 if name == "example" else outside_model(name), "-o", tmp_path / "out.onnx")
    model = opened_everywhere(tmp_path / "out.onnx")
    assert [node.op_type for node in model.graph.node].count("Transpose") <= 1
    check_each_layer(model, sample_for(model), tmp_path)


@pytest.mark.parametrize("flags", [(), ("--int8-io",), ("--min-snr", 30)])
def test_quantized_mobilenet(flags, tmp_path):
    sprat("quantize", EXAMPLE_FP32, "--calibration", EXAMPLES / "images", "-o", tmp_path / "out.onnx", *flags)
    model = opened_everywhere(tmp_path / "out.onnx")
    sample = sample_for(model)
    check_each_layer(model, (sample * 40).astype(np.int8) if "--int8-io" in flags else sample, tmp_path)


def test_dynamic_quantization(tmp_path):
    source, written = perceptron(tmp_path / "model.pt"), tmp_path / "out.onnx"
    sprat("quantize", source, "--dynamic", "--shape", "4x48", "-o", written)
    model = opened_everywhere(written)
    np.savez(tmp_path / "case.npz", input0=sample_for(model), output0=run(model, sample_for(model))[0])
    sprat("run", written, "-i", tmp_path / "case.npz", "--expect", tmp_path / "case.npz")


@pytest.mark.parametrize("path", sorted((SCRIPTS / "caffe2").glob("*.pt")), ids=lambda path: path.stem)
def test_old_quantized_torchscript_is_within_one_step_of_pytorch(path, tmp_path):
    case = np.load(path.with_suffix(".npz"))
    sprat("convert", path, "--shape", "x".join(map(str, case["input0"].shape)), "-o", tmp_path / "out.onnx")
    model = opened_everywhere(tmp_path / "out.onnx")
    last = model.graph.node[-1]
    constants = {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
    step = constants[last.input[1]] if last.op_type == "DequantizeLinear" else 1e-5
    assert np.abs(run(model, case["input0"])[0] - case["output0"]).max() <= 1.01 * step


def test_open_dimensions(tmp_path):
    sprat("convert", SCRIPTS / "classifier.traced.pt", "-o", tmp_path / "out.onnx")
    model = opened_everywhere(tmp_path / "out.onnx")
    for case in map(np.load, (SCRIPTS / "classifier.npz", SCRIPTS / "classifier_larger.npz")):
        np.testing.assert_allclose(run(model, case["input0"])[0], case["output0"], atol=1e-5)


def test_an_open_length(tmp_path):
    source = CLI_DATA / "tagger.pte"
    assert report("convert", source, "-o", tmp_path / "out.onnx")["warnings"] == []
    model, case = opened_everywhere(tmp_path / "out.onnx"), np.load(f"{source}.npz")
    inputs = [case[name] for name in sorted(case) if name.startswith("input")]
    np.testing.assert_allclose(run(model, *inputs)[0], case["output0"], atol=1e-5)


def test_every_operator_of_the_pte_fixtures(tmp_path):
    environment = os.environ | {"SPRAT_CONVERTED": str(tmp_path)}
    subprocess.run([PROGRAM.parent / "convert_test"], env=environment, capture_output=True, check=False)
    ran, wrong = 0, []
    for path in sorted(tmp_path.glob("*.onnx")):
        model = onnx.load(path)
        ports = {"input": model.graph.input, "output": model.graph.output}
        kinds = {port.type.tensor_type.elem_type for group in ports.values() for port in group}
        # ONNX Runtime has few kernels for these.
        if kinds & {onnx.TensorProto.DOUBLE, onnx.TensorProto.BFLOAT16}:
            continue
        arrays = {
            role: [
                np.fromfile(
                    path.with_suffix(f".{role}{i}"),
                    onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type),
                ).reshape([dim.dim_value for dim in port.type.tensor_type.shape.dim])
                for i, port in enumerate(group)
            ]
            for role, group in ports.items()
        }
        # ONNX leaves open what most operators make of NaN.
        if not all(np.isfinite(array).all() for array in arrays["input"]):
            continue
        types = sorted({node.op_type for node in model.graph.node})
        try:
            onnx.checker.check_model(model, full_check=True)
            for theirs, ours in zip(run(model, *arrays["input"]), arrays["output"], strict=True):
                scale = np.abs(np.nan_to_num(ours.astype(float), posinf=0, neginf=0)).max(initial=0)
                tolerance = {"float32": 1e-4, "float16": 1e-2}.get(ours.dtype.name, 0) * max(scale, 1)
                if "QuantizeLinear" in types:
                    tolerance = max(scale / 30, 1 if ours.dtype.kind in "iu" else 0)
                np.testing.assert_allclose(theirs.astype(float), ours.astype(float), 0, tolerance)
            ran += 1
        except Exception as error:
            wrong.append(f"{path.name} {types}: {' '.join(str(error).split())[:300]}")
    assert not wrong, "\n".join(wrong)
    assert ran > 100
