import numpy as np
import pytest

from tests.command import CLI_DATA, EXAMPLE_FP32, EXAMPLE_INT8, EXAMPLES, refusal, report, sprat

FP32, INT8, TAGGER = (CLI_DATA / f"{name}.pte" for name in ("small_fp32", "small_int8", "tagger"))


def case_of(model):
    return f"{model}.npz"


def saved(folder, array, name="array.npy"):
    np.save(folder / name, array)
    return folder / name


def test_outputs_are_written_as_npy(tmp_path):
    folder = tmp_path / "new" / "größe x"
    sprat("run", FP32, "-i", case_of(FP32), "-o", folder)
    assert [path.name for path in folder.iterdir()] == ["output0.npy"]
    np.testing.assert_allclose(np.load(folder / "output0.npy"), np.load(case_of(FP32))["output0"], atol=1e-5)


@pytest.mark.parametrize("model", [EXAMPLE_FP32, EXAMPLE_INT8])
@pytest.mark.parametrize("shape", ["circle", "triangle", "square", "star"])
def test_examples_name_their_pictures(model, shape):
    picture = EXAMPLES / "images" / f"{shape}1.png"
    top = report("run", model, "-i", picture, "--labels", EXAMPLES / "labels.txt")["outputs"][0]["top"]
    assert top[0]["label"] == shape
    assert sum(entry["probability"] for entry in top) == pytest.approx(1)


def test_labels_must_match_the_classes():
    assert "4 labels" in refusal("run", FP32, "--labels", EXAMPLES / "labels.txt")["message"]


def test_expect_is_relative_for_floats(tmp_path):
    expected = np.load(case_of(FP32))["output0"]
    arguments = ("run", FP32, "-i", case_of(FP32), "--expect")
    assert "matches" in sprat(*arguments, case_of(FP32)).stdout
    off = saved(tmp_path, expected + 0.001 * np.abs(expected).max())
    failed = report(*arguments, off, status=1)
    assert failed["outputs"][0]["expect"]["error"] == pytest.approx(0.001, rel=0.02)
    assert "output0" in failed["error"]["message"]
    sprat(*arguments, off, "--tolerance", 0.002)


def test_expect_counts_steps_for_a_dequantized_output(tmp_path):
    expected = np.load(case_of(INT8))["output0"]
    arguments = ("run", INT8, "-i", case_of(INT8), "--expect")
    check = report(*arguments, case_of(INT8))["outputs"][0]["expect"]
    assert (check["unit"], check["error"], check["tolerance"]) == ("steps", 0, 1)
    sprat(*arguments, saved(tmp_path, expected + np.ptp(expected) / 50), status=1)


def test_expect_never_passes_nan_or_another_shape(tmp_path):
    expected = np.load(case_of(FP32))["output0"]
    arguments = ("run", FP32, "-i", case_of(FP32), "--tolerance", 1000, "--expect")
    assert "1x4" in refusal(*arguments, saved(tmp_path, expected[:, :4]))["message"]
    expected[0, 2] = np.nan
    sprat(*arguments, saved(tmp_path, expected), status=1)


def test_inputs_go_by_order_or_by_name(tmp_path):
    case = np.load(case_of(TAGGER))
    ids = ",".join(map(str, case["input0"][0]))
    mask = saved(tmp_path, case["input1"], "a=b.npy")
    for inputs in ([ids, mask], [f"input1={mask}", ids], [mask, f"input0={ids}"]):
        sprat("run", TAGGER, "-i", inputs[0], "-i", inputs[1], "--expect", case_of(TAGGER))


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        (["1,2"], "'input1' is missing"),
        (["1", "1", "1"], "too many"),
        (["ids=1", "1"], "no input is named 'ids'"),
        (["input0=1", "input0=2"], "given twice"),
        (["1.5,2", "1,1"], "cannot hold 1.5"),
        ([",".join("1" * 13), "1"], "1x13"),
    ],
)
def test_wrong_inputs_are_named(inputs, words):
    arguments = [word for value in inputs for word in ("-i", value)]
    assert words in refusal("run", TAGGER, *arguments)["message"]


def test_shape_chooses_a_dynamic_size():
    assert report("run", TAGGER)["outputs"][0]["shape"] == [1, 12, 4]
    assert report("run", TAGGER, "--shape", "1x3", "--shape", "input1=1x3")["outputs"][0]["shape"] == [
        1,
        3,
        4,
    ]
    assert "no shape open" in refusal("run", FP32, "--shape", "1x3x8x8")["message"]


def test_methods_are_chosen_by_name():
    echo = CLI_DATA / "echo.pte"
    result = report("run", echo, "--method", "integers", "-i", "-1,2,3,4,5,6")
    assert result["outputs"][0]["values"] == [-1, 2, 3, 4, 5, 6]
    assert "grey" in refusal("run", echo, "--method", "gray")["message"]


def test_weights_may_be_in_a_data_file():
    arguments = ("run", CLI_DATA / "external.pte", "-i", "1,10")
    assert report(*arguments, "--data", CLI_DATA / "external.ptd")["outputs"][0]["values"] == [21.5, 42.5]
    assert "--data" in refusal(*arguments)["message"]


def test_a_bundle_is_checked_against_its_own_outputs():
    def passes(name, status):
        cases = report("run", CLI_DATA / name, status=status)["test_cases"]
        return [case["outputs"][0]["expect"]["passed"] for case in cases]

    assert passes("bundled.bpte", 0) == [True, True]
    assert passes("bundled_wrong.bpte", 1) == [True, False]
