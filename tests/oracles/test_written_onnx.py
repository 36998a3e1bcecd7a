"""What `convert` and `quantize` write, in ONNX's checker, ONNX Runtime and OpenVINO."""

import os
import subprocess

import numpy as np
import onnx
import onnxruntime
import openvino
import pytest
import torch
from executorch.exir import to_edge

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
from tests.quantize.models import perceptron, separable, smooth_images, weights, write_model

SCRIPTS = ROOT / "tests" / "torchscript" / "data"


def plain_session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def exact_session(path):
    """Optimised, with the setting that keeps sums from saturating on a CPU without VNNI."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(path, options)


def run(model, *inputs):
    session = plain_session(model)
    return session.run(
        None, {port.name: array for port, array in zip(session.get_inputs(), inputs, strict=True)}
    )


def opened_everywhere(path):
    onnx.checker.check_model(path, full_check=True)
    onnxruntime.InferenceSession(path)
    exact_session(path)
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


def tied(path):
    lines = ["x = torch.relu(torch.linear(x, c0))"] * 3 + ["return torch.linear(x, c0)"]
    return write_model(path, lines, [weights(np.random.default_rng(0), 48, 48)])


@pytest.mark.parametrize(
    ("write", "flags"),
    [(write, flags) for write in (separable, perceptron, tied) for flags in ((), ("--int8-io",))]
    + [(perceptron, ("--dynamic",)), (tied, ("--dynamic",))],
)
def test_onnx_runtime_is_right_in_its_setting_for_cpus_without_vnni(write, flags, tmp_path):
    rows = np.random.default_rng(1).normal(size=(64, 48)).astype(np.float32)
    samples = smooth_images(64) if write is separable else rows
    np.save(tmp_path / "samples.npy", samples)
    source, written = write(tmp_path / "model.pt"), tmp_path / "out.onnx"
    sprat("quantize", source, "--calibration", tmp_path / "samples.npy", "-o", written, *flags)
    given = (samples * 30).astype(np.int8) if "--int8-io" in flags else samples
    session = exact_session(written)
    found = session.run(None, {session.get_inputs()[0].name: given})[0].astype(float)
    wanted = run(onnx.load(written), given)[0].astype(float)
    assert np.linalg.norm(found - wanted) < 0.01 * np.linalg.norm(wanted)


def test_converted_weights_that_several_layers_read(tmp_path):
    text = """<ir_version: 10, opset_import: ["": 20]> tied (float[3, 2] x) => (float[3, 2] y)
        <int8[2, 2] w = {100, -128, 127, 5}, float s = {0.02}, int8 z = {0}, uint8 u = {128}> {
        v = DequantizeLinear(w, s, z)
        a = QuantizeLinear(x, s, u)  b = DequantizeLinear(a, s, u)  c = MatMul(b, v)
        d = QuantizeLinear(c, s, u)  e = DequantizeLinear(d, s, u)  y = MatMul(e, v) }"""
    source = onnx.parser.parse_model(text)
    onnx.save(source, tmp_path / "in.onnx")
    sprat("convert", tmp_path / "in.onnx", "--shape", "3x2", "-o", tmp_path / "out.onnx")
    x = np.linspace(-1, 1, 6, dtype=np.float32).reshape(3, 2)
    found = exact_session(tmp_path / "out.onnx").run(None, {"x": x})[0]
    np.testing.assert_allclose(found, run(source, x)[0], atol=1e-5)


LARGE = np.array([2**62 + 1, -(2**53) - 1, -(2**63), 7], np.int64).reshape(1, 1, 2, 2)
SMALL = np.array([1e-12, -3e-6, 0, np.inf], np.float32).reshape(1, 1, 2, 2)


@pytest.mark.parametrize(
    ("x", "formula"),
    [
        (LARGE, f"torch.constant_pad_nd(x, [1, 1], {2**60 + 1})"),
        (LARGE, "torch.nn.functional.avg_pool2d(x, (2, 1), 1, (1, 0), count_include_pad=False)"),
        (LARGE, "torch.fmod(x, 1000)"),
        (LARGE, "torch.floor_divide(x, 1000)"),
        (LARGE, "torch.clamp(x, None, 5)"),
        (-SMALL, "torch.clamp(x, None, 5.0)"),
        (SMALL, "torch.log1p(x)"),
        (SMALL, "torch.expm1(x)"),
    ],
)
def test_extreme_numbers_are_written_whole(x, formula, tmp_path):
    class Source(torch.nn.Module):
        def forward(self, x):
            return eval(formula, {"torch": torch, "x": x})

    program = to_edge(torch.export.export(Source(), (torch.from_numpy(x),))).to_executorch()
    (tmp_path / "in.pte").write_bytes(program.buffer)
    sprat("convert", tmp_path / "in.pte", "-o", tmp_path / "out.onnx")
    found, wanted = run(onnx.load(tmp_path / "out.onnx"), x)[0], Source()(torch.from_numpy(x)).numpy()
    if x.dtype == np.int64:
        assert found.tolist() == wanted.tolist()
    else:
        np.testing.assert_allclose(found, wanted, rtol=1e-5)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
@pytest.mark.parametrize(
    "how", [{"scale_factor": 1.2}, {"scale_factor": 0.6}, {"scale_factor": 3}, {"size": 15}]
)
def test_nearest_resizing_picks_pytorchs_pixels(mode, how, tmp_path):
    source = torch.nn.Upsample(mode=mode, **how)
    torch.jit.trace(source, torch.zeros(1, 1, 25, 25)).save(tmp_path / "in.pt")
    flags = ("--shape", "1x1x25x105", "--keep-open", "-o", tmp_path / "out.onnx")
    shape = report("convert", tmp_path / "in.pt", *flags)["inputs"][0]["shape"]
    for height, width in ((25, 105), (40, 55)):
        x = torch.randn(1, 1, height if shape[2] < 0 else shape[2], width if shape[3] < 0 else shape[3])
        assert np.array_equal(run(onnx.load(tmp_path / "out.onnx"), x.numpy())[0], source(x).numpy())


def test_nearest_resizing_keeps_large_integers(tmp_path):
    text = """<ir_version: 10, opset_import: ["": 20]> resize (int64[1, 1, 2, 2] x) => (int64[1, 1, 4, 4] y)
        <float[4] scales = {1, 1, 2, 2}> { y = Resize(x, "", scales) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "in.onnx")
    sprat("convert", tmp_path / "in.onnx", "--shape", "1x1x2x2", "-o", tmp_path / "out.onnx")
    assert (
        run(onnx.load(tmp_path / "out.onnx"), LARGE)[0].tolist() == LARGE.repeat(2, 2).repeat(2, 3).tolist()
    )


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


@pytest.mark.parametrize("command", [("convert", "--keep-open"), ("quantize", "--dynamic")])
def test_a_decoders_length_stays_apart_from_its_encoders(command, tmp_path):
    text = """<ir_version: 10, opset_import: ["": 20, "com.microsoft": 1]>
        decoder (float[b, d, 64] x, float[b, d, 64] mask, float[b, e, 64] keys, float[b, e, 64] values)
        => (float[b, d, 64] y) {
        q = Mul(x, mask)  k = Transpose<perm = [0, 2, 1]>(keys)  s = MatMul(q, k)  p = Softmax(s)
        h = MatMul(p, values)  g = com.microsoft.Gelu(h)  y = MatMul(g, w) }"""
    source, random = onnx.parser.parse_model(text), np.random.default_rng(0)
    source.graph.initializer.append(onnx.numpy_helper.from_array(weights(random, 64, 64).astype("f"), "w"))
    onnx.save(source, tmp_path / "in.onnx")
    sprat(command[0], tmp_path / "in.onnx", command[1], "-o", tmp_path / "out.onnx")
    model = onnx.load(tmp_path / "out.onnx")
    lengths = [port.type.tensor_type.shape.dim[1].dim_param for port in model.graph.input]
    assert lengths[0] == lengths[1] != lengths[2] == lengths[3]
    inputs = [random.normal(size=(2, length, 64)).astype("f") for length in (3, 3, 11, 11)]
    np.testing.assert_allclose(run(model, *inputs)[0], run(source, *inputs)[0], atol=0.1)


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
                ).reshape([-1 if dim.dim_param else dim.dim_value for dim in port.type.tensor_type.shape.dim])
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
