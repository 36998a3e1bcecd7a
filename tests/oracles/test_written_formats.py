"""What `convert` and `quantize` write, in ExecuTorch, LiteRT, TFLite Micro and Vela."""

import os
import subprocess

import numpy as np
import onnx
import pytest
import torch

from tests.command import EXAMPLE_FP32, EXAMPLES, PROGRAM, report
from tests.convert.written import (
    FORMATS,
    SOURCES,
    Written,
    check_open_sizes,
    check_outputs,
    check_refused_sizes,
    check_source,
)
from tests.quantize.models import separable, smooth_images, write_model
from tools import runtimes
from tools.differential.check import check
from tools.differential.recording import recorded
from tools.written_accuracy import most_steps_in_a_layer, vela_placement

each_format = pytest.mark.parametrize("suffix", FORMATS)


def in_its_runtime(path):
    return (runtimes.executorch if path.suffix == ".pte" else runtimes.litert)(path.read_bytes())


@each_format
@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.name)
def test_outputs_are_the_sources(source, suffix, tmp_path):
    check_source(source, tmp_path / f"out{suffix}", in_its_runtime)


@each_format
def test_batch_height_and_width_stay_open(suffix, tmp_path):
    check_open_sizes(tmp_path / f"out{suffix}", in_its_runtime)


@each_format
def test_sizes_at_which_the_model_does_other_work_are_refused(suffix, tmp_path):
    check_refused_sizes(tmp_path / f"out{suffix}", in_its_runtime)


def test_executorch_refuses_a_larger_batch_whose_elements_would_fit(tmp_path):
    source = write_model(tmp_path / "model.pt", ["return torch.view(torch.tanh(x), [1, -1, 2])"], [])
    written = Written(
        "convert", source, tmp_path / "out.pte", "--shape", "1x20x2", "--keep-open", load=in_its_runtime
    )
    assert written(np.zeros((1, 4, 2), np.float32))[0].shape == (1, 4, 2)
    with pytest.raises(RuntimeError):
        written(np.zeros((2, 4, 2), np.float32))


@each_format
def test_a_float_layer_with_int8_weights_adds_its_bias(suffix, tmp_path):
    text = """<ir_version: 10, opset_import: ["": 20]> layer (float[1, 2] x) => (float[1, 2] y)
        <int8[2, 2] w = {100, -50, 20, 5}, float[2] s = {0.02, 0.5}, float[2] b = {1, -3}> {
        v = DequantizeLinear<axis = 0>(w, s)  y = Gemm<transB = 1>(x, v, b) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "in.onnx")
    written = Written("convert", tmp_path / "in.onnx", tmp_path / f"out{suffix}", load=in_its_runtime)
    np.testing.assert_allclose(written(np.array([[1, 0.5]], np.float32))[0], [[2.5, 8.25]], 1e-6)


@each_format
def test_an_encoder_at_several_lengths(suffix, tmp_path):
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(32, 4, 64, activation="gelu", batch_first=True)
    module = torch.nn.Sequential(torch.nn.Embedding(50, 32), layer).eval()
    ids = torch.randint(50, (2, 20))
    torch.onnx.export(module, (ids,), tmp_path / "in.onnx", dynamic_shapes=[{0: "batch", 1: "length"}])
    flags = ("--shape", "3x40", "--keep-open")
    written = Written("convert", tmp_path / "in.onnx", tmp_path / f"out{suffix}", *flags, load=in_its_runtime)
    for shape in ((3, 40), (1, 7), (2, 1), (2, 33)):
        ids = torch.randint(50, shape)
        check_outputs(written(ids.numpy()), [module(ids).detach().numpy()], 1e-4)


@pytest.mark.parametrize("route", ["executorch", "litert"])
def test_recorded_random_models(route):
    verdicts = {name: check(case, (route,)) for name, case in recorded().items()}
    # It asks whether a GELU far below zero is exactly 0, as XNNPACK's is sooner than PyTorch's.
    del verdicts["torchscript_148.pt"]
    assert {name: each.detail for name, each in verdicts.items() if each.is_finding} == {}
    assert sum(each.kind == "right" for each in verdicts.values()) > len(verdicts) / 3


@each_format
def test_every_operator_of_the_pte_fixtures(suffix, tmp_path):
    environment = os.environ | {"SPRAT_CONVERTED": str(tmp_path)}
    subprocess.run([PROGRAM.parent / "convert_test"], env=environment, capture_output=True, check=False)
    ran = 0
    for path in sorted(tmp_path.glob(f"*{suffix}")):
        types = [line.split() for line in path.with_suffix(".types").read_text().splitlines()]
        # ExecuTorch's own kernels round sums beyond 2^53, and wrap a shift by more than the width.
        if "bfloat16" in str(types) or path.name.startswith("large_scalars") or "left_shift" in path.name:
            continue
        arrays = {"i": [], "o": []}
        for name, dtype, sizes in types:
            shape = [] if sizes == "scalar" else [int(size) for size in sizes.split("x")]
            arrays[name[0]].append(np.fromfile(path.with_suffix(f".{name}"), dtype).reshape(shape))
        if all(np.isfinite(x).all() for x in arrays["i"]):
            is_coarse = any(word in path.name for word in ("int8", "int4", "fp16", "quantized", "xnnpack"))
            outputs = in_its_runtime(path)(arrays["i"])
            check_outputs(outputs, arrays["o"], 0.02 if is_coarse or "float16" in str(types) else 1e-4)
            ran += 1
    assert ran > 100


@each_format
@pytest.mark.parametrize("activation", ["relu", "silu", "hardswish", "hardsigmoid"])
def test_each_quantized_layer_is_within_a_step(activation, suffix, tmp_path):
    np.save(tmp_path / "samples.npy", smooth_images(48))
    source, path = separable(tmp_path / "model.pt", activation=activation), tmp_path / f"out{suffix}"
    report("quantize", source, "--calibration", tmp_path / "samples.npy", "--shape", "1x3x12x12", "-o", path)
    x = smooth_images(1, seed=1)
    assert (
        most_steps_in_a_layer(path, [x if suffix == ".pte" else x.transpose(0, 2, 3, 1).copy()], tmp_path)
        <= 1
    )


def test_executorch_gives_the_scales_of_int8_inputs_and_outputs(tmp_path):
    path = tmp_path / "out.pte"
    result = report("quantize", EXAMPLE_FP32, "--calibration", EXAMPLES / "images", "--int8-io", "-o", path)
    for name, port in (("input0", result["inputs"][0]), ("output0", result["outputs"][0])):
        wanted = {
            "scale": port["scale"],
            "zp": port["zero_point"],
            "quant_min": -128,
            "quant_max": 127,
            "dtype": 1,
        }
        for key, value in wanted.items():
            assert runtimes.executorch(path.read_bytes(), f"{name}_{key}")([])[0] == pytest.approx(value)


@pytest.mark.parametrize("is_wide", [False, True], ids=["int8", "int16"])
@pytest.mark.parametrize("name", ["keyword_spotter", "silu", "hardswish"])
def test_int8_io_runs_in_micro_and_goes_whole_onto_an_ethos_u(name, is_wide, tmp_path):
    source, samples = separable(tmp_path / "model.pt", activation=name), smooth_images(64)
    if name == "keyword_spotter":
        source = keyword_spotter(tmp_path / "model.pt")
        samples = np.random.default_rng(0).normal(size=(64, 1, 49, 10)).astype("f")
    np.save(tmp_path / "samples.npy", samples)
    path = tmp_path / "out.tflite"
    flags = ["--no-budget", *(["--keep-float", "2" if name == "keyword_spotter" else "*conv*_1"] * is_wide)]
    written = Written(
        "quantize", source, path, "--calibration", tmp_path / "samples.npy", "--int8-io", *flags
    )
    assert bool(written.report["int16_layers"]) == is_wide
    assert vela_placement(path, tmp_path)[1] == 0
    expected = written.on_reals(samples[:1])
    for written.run in (runtimes.tflite_micro(path.read_bytes()), in_its_runtime(path)):
        np.testing.assert_allclose(written.on_reals(samples[:1]), expected, 0, np.abs(expected).max() / 25)


def keyword_spotter(path):
    """The DS-CNN of MLPerf Tiny, smaller and with random weights."""
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(1, 16, (10, 4), 2, (5, 1)), torch.nn.ReLU()]
    for _ in range(2):
        layers += [
            torch.nn.Conv2d(16, 16, 3, 1, 1, groups=16),
            torch.nn.ReLU(),
            torch.nn.Conv2d(16, 16, 1),
            torch.nn.ReLU(),
        ]
    head = [torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(16, 12), torch.nn.Softmax(1)]
    torch.jit.trace(torch.nn.Sequential(*layers, *head).eval(), torch.zeros(1, 1, 49, 10)).save(path)
    return path
