"""Small ONNX files against ONNX Runtime's stored outputs, and Caffe2-domain ones against PyTorch's."""

from pathlib import Path

import numpy as np
import pytest

from tests.command import available_isas, refusal, report, sprat

DATA = Path(__file__).parent / "data"
STATIC = [f"network_{form}_{types}" for form in ("qdq", "qoperator") for types in ("s8s8", "u8s8", "u8u8")]
DYNAMIC = ["network_dynamic_u8s8", "network_dynamic_u8u8", "encoder_dynamic", "recurrent_dynamic"]


def calls_of(name):
    """The inputs and the expected outputs of each call."""
    arrays = np.load(DATA / f"{name}.npz")
    calls = sorted({key.split("/")[0] for key in arrays if "/" in key})
    assert calls
    return [
        [[arrays[key] for key in arrays if key.startswith(f"{call}/{side}")] for side in ("input", "output")]
        for call in calls
    ]


def input_flags(inputs, folder):
    for index, array in enumerate(inputs):
        np.save(folder / f"input{index}.npy", array)
    return [word for index in range(len(inputs)) for word in ("-i", folder / f"input{index}.npy")]


def run(model, inputs, folder, *flags):
    count = len(report("run", model, *input_flags(inputs, folder), "-o", folder, *flags)["outputs"])
    return [np.load(folder / f"output{index}.npy") for index in range(count)]


def kernels_of(name, folder):
    flags = input_flags(calls_of(name)[0][0], folder)
    steps = report("profile", DATA / f"{name}.onnx", *flags, "--runs", 1, "--threads", 1)["steps"]
    return [kernel for step in steps for kernel in step["kernel"].split(" + ")]


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [(name, 1e-4) for name in ("network", "encoder", "recurrent", "control", "images", "fusions", *DYNAMIC)]
    + [("network_fp16", 3e-3)],
)
def test_float_outputs(name, tolerance, tmp_path):
    for inputs, expected in calls_of(name):
        for isa in available_isas():
            outputs = run(DATA / f"{name}.onnx", inputs, tmp_path, "--isa", isa)
            for output, wanted in zip(outputs, expected, strict=True):
                np.testing.assert_allclose(
                    output, wanted, rtol=0, atol=tolerance * np.abs(wanted).max(), strict=True
                )


@pytest.mark.parametrize("name", STATIC)
def test_int8_is_within_a_step_and_alike_everywhere(name, tmp_path):
    for inputs, [expected] in calls_of(name):
        settings = [("--isa", isa, "--threads", threads) for isa in available_isas() for threads in (1, 2)]
        outputs = [run(DATA / f"{name}.onnx", inputs, tmp_path, *flags)[0] for flags in settings]
        assert len({output.tobytes() for output in outputs}) == 1
        step = np.load(DATA / f"{name}.npz")["step"]
        assert np.abs(outputs[0] - expected).max() <= 1.01 * step


@pytest.mark.parametrize("name", STATIC)
def test_every_static_spelling_runs_on_integer_kernels(name, tmp_path):
    assert [
        kernel
        for kernel in kernels_of(name, tmp_path)
        if kernel.startswith("reference") or kernel.endswith("f32")
    ] == []
    assert report("inspect", DATA / f"{name}.onnx", "--shape", "1x3x16x16")["precision"] == "int8"


def test_dynamic_quantization_runs_on_integer_kernels(tmp_path):
    assert (
        kernels_of("encoder_dynamic", tmp_path).count("dynamic_linear") == 2
    )  # Queries, keys and values are one layer.
    for name in ("network_dynamic_u8s8", "network_dynamic_u8u8", "recurrent_dynamic"):
        assert not {"reference_conv", "reference_linear", "reference_matmul"} & set(
            kernels_of(name, tmp_path)
        )


def test_common_resizes_use_the_kernels(tmp_path):
    assert sum(kernel.startswith("resize") for kernel in kernels_of("images", tmp_path)) >= 2


@pytest.mark.parametrize("path", sorted((DATA / "caffe2").glob("*.onnx")), ids=lambda path: path.stem)
def test_caffe2_domain(path, tmp_path):
    arrays = np.load(path.with_suffix(".npz"))
    [output] = run(path, [arrays["input0"]], tmp_path)
    [step] = np.frombuffer(path.read_bytes().rpartition(b"Y_scale\x15")[2][:4], np.float32)
    only_moves = path.stem in ("cat", "max_pool2d", "relu", "reshape", "slice", "upsample")
    assert np.abs(output - arrays["caffe2_output0"].reshape(output.shape)).max() <= (
        0 if only_moves else 1.01 * step
    )
    # PyTorch gave the result of `cat` a scale of its own, which the file does not hold.
    assert np.abs(output - arrays["output0"]).max() <= (
        0 if only_moves and path.stem != "cat" else 1.01 * step
    )
    assert output.shape == arrays["output0"].shape


def test_inspect_describes_the_file():
    found = report("inspect", DATA / "encoder.onnx")
    assert (found["format"], found["runnable"]) == ("onnx", True)
    assert [(info["name"], info["dtype"], info["shape"]) for info in found["inputs"]] == [
        ("tokens", "int64", [-1, -1]),
        ("mask", "int64", [-1, -1]),
    ]


def test_int8_inputs_and_outputs_explain_themselves(tmp_path):
    found = report("inspect", DATA / "int8_io.onnx")
    assert [(info["scale"], info["zero_point"]) for info in found["inputs"] + found["outputs"]] == [
        (0.5, -3),
        (0.25, 7),
    ]
    [(inputs, [expected])] = calls_of("int8_io")
    np.testing.assert_array_equal(
        run(DATA / "int8_io.onnx", inputs, tmp_path, "--raw")[0], expected, strict=True
    )


def test_a_fixed_dimension_beside_open_ones_is_checked(tmp_path):
    flags = input_flags([np.zeros((1, 1, 8, 8), np.float32)], tmp_path)
    error = refusal("run", DATA / "network.onnx", *flags)
    assert error["code"] == "invalid_input"
    assert "?x3x?x?" in error["message"]


def test_the_profile_has_the_files_names(tmp_path):
    assert "a_node" in sprat("profile", DATA / "network.onnx", "--shape", "1x3x16x16", "--runs", 1).stdout


def test_one_shape_serves_inputs_that_are_declared_alike():
    assert report("inspect", DATA / "encoder.onnx", "--shape", "1x7")["macs"] == 7 * 32 * (4 * 32 + 2 * 7)
