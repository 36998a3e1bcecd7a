"""`sprat convert`, with its files read back by sprat. tests/oracles gives them to other runtimes."""

import numpy as np
import pytest

from tests.command import CLI_DATA, EXAMPLE_INT8, ROOT, outside_model, refusal, report, sprat

SCRIPTS = ROOT / "tests" / "torchscript" / "data"
BUNDLES = ROOT / "tests" / "import" / "data"


def shape_flags(case):
    arrays = np.load(case)
    inputs = sorted(name for name in arrays if name.startswith("input"))
    return [word for name in inputs for word in ("--shape", "x".join(map(str, arrays[name].shape)))]


def output_bytes(model, folder, *flags):
    sprat("run", model, "-o", folder, *flags)
    return (folder / "output0.npy").read_bytes()


@pytest.mark.parametrize("name", ["example", "seed/qs8_xnnpack_mobilenetv2.pte"])
def test_int8_mobilenet_reads_back_to_the_same_bits(name, tmp_path):
    model = EXAMPLE_INT8 if name == "example" else outside_model(name)
    sprat("convert", model, "-o", tmp_path / "out.onnx")
    assert output_bytes(tmp_path / "out.onnx", tmp_path) == output_bytes(model, tmp_path)
    assert report("inspect", tmp_path / "out.onnx")["precision"] == "int8"


def test_int8_inputs_and_outputs_keep_their_parameters(tmp_path):
    model = CLI_DATA / "add_int8_io_xnnpack.pte"
    sprat("convert", model, "-o", tmp_path / "out.onnx")
    before, after = report("inspect", model), report("inspect", tmp_path / "out.onnx")
    for role in ("inputs", "outputs"):
        for key in ("dtype", "shape", "scale", "zero_point"):
            assert [tensor[key] for tensor in after[role]] == [tensor[key] for tensor in before[role]]


@pytest.mark.parametrize("model", sorted((SCRIPTS / "caffe2").glob("*.pt")), ids=lambda path: path.stem)
def test_old_quantized_torchscript(model, tmp_path):
    case = model.with_suffix(".npz")
    sprat("convert", model, *shape_flags(case), "-o", tmp_path / "out.onnx")
    sprat("run", tmp_path / "out.onnx", "-i", case, "--expect", case)


@pytest.mark.parametrize("name", ["layers", "in_place", "sequences", "quantized_qnnpack"])
def test_torchscript_operators(name, tmp_path):
    case = SCRIPTS / f"{name}.npz"
    sprat("convert", SCRIPTS / f"{name}.traced.pt", *shape_flags(case), "-o", tmp_path / "out.onnx")
    sprat("run", tmp_path / "out.onnx", "-i", case, "--expect", case)


@pytest.mark.parametrize("form", ["traced", "scripted"])
def test_batch_height_and_width_stay_open(form, tmp_path):
    result = report("convert", SCRIPTS / f"classifier.{form}.pt", "-o", tmp_path / "out.onnx")
    assert (result["inputs"][0]["shape"], result["outputs"][0]["shape"]) == ([-1, 3, -1, -1], [-1, 5])
    assert result["warnings"] == []
    for case in (SCRIPTS / "classifier.npz", SCRIPTS / "classifier_larger.npz"):
        sprat("run", tmp_path / "out.onnx", "-i", case, "--expect", case)


def test_a_shape_fixes_dimensions_unless_it_is_only_an_example(tmp_path):
    arguments = (
        "convert",
        SCRIPTS / "classifier.traced.pt",
        "--shape",
        "2x3x33x27",
        "-o",
        tmp_path / "out.onnx",
    )
    assert report(*arguments)["inputs"][0]["shape"] == [2, 3, 33, 27]
    assert report(*arguments, "--keep-open")["inputs"][0]["shape"] == [-1, 3, -1, -1]


def test_a_bounded_length_stays_open(tmp_path):
    result = report("convert", BUNDLES / "encoder.bpte", "-o", tmp_path / "out.onnx")
    assert all(tensor["shape"][1] == -1 for tensor in result["inputs"])


def test_a_dimension_that_unrolls_a_loop_is_fixed_with_a_warning(tmp_path):
    model = ROOT / "tests" / "control" / "data" / "shares_memory.pt"
    result = report("convert", model, "--shape", "5x3", "--keep-open", "-o", tmp_path / "out.onnx")
    assert result["inputs"][0]["shape"][0] == 5
    assert any("axis 0 of 'x' is fixed at 5" in warning for warning in result["warnings"])


def test_standard_onnx_is_kept_as_it_is(tmp_path):
    sprat("convert", CLI_DATA / "small_int8.pte", "-o", tmp_path / "first.onnx")
    sprat("convert", tmp_path / "first.onnx", "-o", tmp_path / "second.onnx")
    assert (tmp_path / "first.onnx").read_bytes() == (tmp_path / "second.onnx").read_bytes()


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (BUNDLES / "state.bpte", "keeps state"),
        (BUNDLES / "cortex_m.bpte", "lost the scales"),
        (CLI_DATA / "add_int8_io_ethos_u55.pte", "Ethos-U"),
        (SCRIPTS / "caffe2" / "relu.pt", "--shape"),
    ],
)
def test_a_refusal_gives_the_reason_and_spares_the_old_file(model, words, tmp_path):
    (tmp_path / "out.onnx").write_text("old")
    assert words in refusal("convert", model, "-o", tmp_path / "out.onnx")["message"]
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
