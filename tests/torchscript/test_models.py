"""TorchScript files against PyTorch's outputs."""

from pathlib import Path

import numpy as np
import pytest

from tests.command import EXAMPLES, refusal, report, sprat

DATA = Path(__file__).parent / "data"
MODELS = sorted(DATA.glob("*.*.pt*"))
OLD_MODELS = sorted((DATA / "caffe2").glob("*.pt"))


def check(model, case, *flags):
    outputs = report("run", model, "-i", case, "--expect", case, *flags)["outputs"]
    expected = np.load(case)
    assert len(outputs) == sum(name.startswith("output") for name in expected)
    for i, output in enumerate(outputs):
        assert output["expect"]["passed"]
        assert (output["dtype"], *output["shape"]) == (
            expected[f"output{i}"].dtype.name,
            *expected[f"output{i}"].shape,
        )
    return outputs


@pytest.mark.parametrize("model", MODELS, ids=lambda path: path.name)
def test_outputs_are_pytorchs(model):
    case = DATA / f"{model.name.split('.')[0]}.npz"
    check(model, case)
    check(model, case, "--isa", "reference")


@pytest.mark.parametrize("model", ["integers.scripted.pt", "nearest.scripted.pt", "nearest.traced.pt"])
def test_integers_and_picked_pixels_are_exact(model, tmp_path):
    case = DATA / f"{model.split('.')[0]}.npz"
    report("run", DATA / model, "-i", case, "-o", tmp_path)
    for name, expected in np.load(case).items():
        if name.startswith("output"):
            output = np.load(tmp_path / f"{name}.npy")
            compare = np.testing.assert_allclose if expected.dtype.kind == "f" else np.testing.assert_equal
            compare(output, expected, err_msg=name)


@pytest.mark.parametrize("model", OLD_MODELS, ids=lambda path: path.stem)
def test_old_quantized_models_are_within_one_step(model, tmp_path):
    case = np.load(model.with_suffix(".npz"))
    np.savez(tmp_path / "case.npz", input0=case["input0"], output0=case["output0"])
    only_moves = model.stem in ("relu", "upsample", "reshape", "slice", "cat", "max_pool2d")
    check(model, tmp_path / "case.npz", *(["--tolerance", 0] if only_moves else []))


@pytest.mark.parametrize("form", ["traced", "scripted"])
def test_dynamic_quantization_takes_pytorchs_least_scale_and_integer_kernels(form):
    check(DATA / f"dynamic.{form}.pt", DATA / "dynamic_small.npz")
    steps = report("profile", DATA / f"dynamic.{form}.pt", "-i", DATA / "dynamic.npz", "--runs", 1)["steps"]
    assert any("dynamic_linear" in step["kernel"] for step in steps)


@pytest.mark.parametrize("form", ["traced.pt", "scripted.pt", "frozen.pt", "lite.ptl"])
def test_other_shapes_than_the_traced_one(form):
    check(DATA / f"classifier.{form}", DATA / "classifier_larger.npz")


def test_branches_follow_shapes_numbers_and_data():
    outputs = check(DATA / "language.scripted.pt", DATA / "language_other_branch.npz")
    assert [output["name"] for output in outputs] == ["total", "sizes", "peak"]


def test_an_exported_method(tmp_path):
    np.save(tmp_path / "x.npy", np.array([2, 6]))
    result = report("run", DATA / "language.scripted.pt", "--method", "halve", "-i", tmp_path / "x.npy")
    assert result["outputs"][0]["values"] == [1, 3]


def test_the_models_own_error_is_passed_on():
    error = refusal("run", DATA / "language.scripted.pt", "--shape", "2x2x2", "-i", 1, "-i", 1, "-i", 1)
    assert error["code"] == "invalid_input"
    assert "expected a matrix, got 3 dimensions" in error["message"]


def test_a_wrong_input_names_the_module():
    message = refusal("run", DATA / "classifier.traced.pt", "--shape", "1x5x20x20")["message"]
    assert "float32 1x5x20x20" in message
    assert "module stem.0" in message


@pytest.mark.parametrize("form", ["traced", "scripted"])
def test_the_profile_has_the_module_names(form):
    steps = report("profile", DATA / f"classifier.{form}.pt", "--shape", "1x3x20x20", "--runs", 1)["steps"]
    names = str(steps)
    assert all(name in names for name in ("stem.0", "blocks.0.conv", "blocks.1.add", "head.3"))


def test_a_trace_brings_its_example_shape():
    model = DATA / "classifier.traced.pt"
    inspection = report("inspect", model)
    assert (inspection["format"], inspection["precision"]) == ("torchscript", "fp32")
    assert inspection["outputs"][0]["shape"] == [1, 5]
    assert "central 20x20" in sprat("run", model, "-i", EXAMPLES / "images" / "star1.png").stderr


@pytest.mark.parametrize("model", ["classifier.scripted.pt", "caffe2/conv.pt"])
def test_the_first_convolution_shows_the_channels(model):
    [described] = report("inspect", DATA / model)["inputs"]
    assert (described["dtype"], described["shape"]) == ("float32", [-1, 3, -1, -1])


def test_an_undeclared_input_asks_for_a_shape():
    assert "--shape" in refusal("bench", DATA / "caffe2" / "relu.pt")["message"]


def test_eager_quantization_runs_on_integers():
    assert report("inspect", DATA / "caffe2" / "sequential.pt", "--shape", "1x3x10x10")["precision"] == "int8"
