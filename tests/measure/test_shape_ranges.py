"""bench, compare and profile over inputs that differ in shape, or whose data decides sizes."""

import numpy as np
import pytest

from tests.cli.graphs import dequantized, described, quantized, step, write_model
from tests.command import CLI_DATA, refusal, report, sprat
from tools.handmade.onnx import field, node

ONE = ("--threads", 1, "--warmup", 0)
WEIGHTS = np.random.default_rng(0).normal(size=(2, 16, 16)).astype(np.float32)


@pytest.fixture
def layers(tmp_path):
    steps = [step("MatMul", WEIGHTS[0]), step("Relu"), step("MatMul", WEIGHTS[1])]
    return write_model(tmp_path / "layers.onnx", steps, [-1, -1, 16])


@pytest.fixture
def nonzero(tmp_path):
    steps = [step("MatMul", WEIGHTS[0]), step("Relu"), step("NonZero")]
    return write_model(tmp_path / "nonzero.onnx", steps, [50, 16], result="int64", result_shape=[2, -1])


def write_samples(folder, arrays):
    folder.mkdir()
    for index, array in enumerate(arrays):
        np.save(folder / f"{index}.npy", np.float32(array))
    return folder


def assert_adds_up(profile):
    overhead = profile["overhead"]
    rows = [each["ms"] for each in profile["steps"]] + [profile["other_steps_ms"], profile["rest_ms"]]
    rows += [overhead["planning_ms"], overhead["binding_ms"]]
    assert min(rows) >= 0
    assert sum(rows) == pytest.approx(profile["total_ms"])


def test_each_size_of_a_range_is_new_once(layers):
    result = report("bench", layers, "--shape", "1x8..47x16", "--runs", 80, *ONE)
    assert (result["shape_ranges"], result["input_count"]) == (["1x8..47x16"], 40)
    assert result["new_shapes"]["count"] == 39  # The first run had the other.
    # Going round 40 sizes, a session that keeps 16 finds none of them again.
    overhead = result["overhead"]
    assert overhead["calls"] == 80 and overhead["plans"] < 3 and overhead["bindings"] > 75
    kept = report("bench", layers, "--shape", "1x8..47x16", "--runs", 80, "--max-cached-plans", 40, *ONE)
    assert kept["overhead"]["bindings"] < 60
    text = sprat("bench", layers, "--shape", "1x8..47x16", "--runs", 5, *ONE).stdout
    assert all(row in text for row in ("Planning", "Binding", "New shape", "1x8..47x16"))


def test_one_shape_has_no_overhead(layers):
    result = report("bench", layers, "--shape", "1x8x16", "--runs", 5, *ONE)
    assert result["overhead"] == {"calls": 5, "plans": 0, "planning_ms": 0, "bindings": 0, "binding_ms": 0}
    assert (result["new_shapes"], result["input_count"], result["findings"]) == (None, 1, [])
    assert_adds_up(report("profile", layers, "--shape", "1x8x16", "--runs", 5, *ONE))


@pytest.mark.parametrize(
    ("shape", "count", "reached"),
    [
        ("2..5x2..5x16", 4, "2..5x2..5x16"),
        ("2..5x3..6x16", 4, "2..5x3..6x16"),
        ("2..5x2..4x16", 12, "2..5x2..4x16"),
        ("1x8..35:8x16", 4, "1x8..32x16"),
    ],
)
def test_ranges_of_equally_many_sizes_move_together(layers, shape, count, reached):
    result = report("bench", layers, "--shape", shape, "--runs", 1, *ONE)
    assert (result["input_count"], result["shape_ranges"]) == (count, [reached])


def test_dimensions_of_one_name_move_together(tmp_path):
    graph = field(1, node("Add", ["x", "z"], ["y"])) + field(12, described("y", "float32", [-1, 4]))
    graph += field(11, described("x", "float32", [-1, 4])) + field(11, described("z", "float32", [-1, 1]))
    model = tmp_path / "tied.onnx"
    model.write_bytes(field(1, 8) + field(7, graph) + field(8, field(2, 17)))
    result = report("bench", model, "--shape", "x=2..9x4", "--runs", 8, *ONE)
    assert result["shape_ranges"] == ["2..9x4", "2..9x1"]


def test_ranges_shape_typed_numbers_and_ids(layers):
    assert report("bench", layers, "--shape", "1x2..9x16", "-i", 1, "--runs", 9, *ONE)["input_count"] == 8
    ids = report(
        "bench", CLI_DATA / "tagger.pte", "--shape", "1x3..9", "--shape", "1x3..9", "--runs", 9, *ONE
    )
    assert ids["shape_ranges"] == ["1x3..9", "1x3..9"]


@pytest.mark.parametrize(
    "shape", ["1x9..8", "1x..8", "1x8..", "1x2..8:0", "1x2..8:2:2", "1x-1..8", "1x2...8"]
)
def test_a_bad_range_is_refused(layers, shape):
    assert shape in refusal("bench", layers, "--shape", shape, status=2)["message"]


def test_other_commands_refuse_a_range(layers):
    assert "bench, compare and profile" in refusal("run", layers, "--shape", "1x2..9x16", status=2)["message"]


def test_a_range_that_arrays_override_is_reported(layers, tmp_path):
    folder = write_samples(tmp_path / "samples", [np.ones((1, 4, 16))])
    result = report("profile", layers, "-i", folder, "--shape", "1x2..9x16", "--runs", 3, *ONE)
    assert "no effect" in result["warnings"][0]


def test_a_profile_adds_up_over_a_folder(layers, tmp_path):
    folder = write_samples(tmp_path / "samples", [np.ones((1, rows, 16)) for rows in (3, 10, 20, 300)])
    result = report("profile", layers, "-i", folder, "--runs", 8, *ONE)
    assert result["shape_ranges"] == ["1x3..300x16"]
    assert result["input_shapes"] == [[1, 20, 16]] and result["macs"] == 2 * 20 * 16 * 16
    assert_adds_up(result)


def test_seeded_data_varies_where_it_decides_sizes(nonzero):
    result = report("profile", nonzero, "--runs", 20, *ONE)
    assert result["input_count"] > 1 and result["overhead"]["bindings"] > 0
    assert_adds_up(result)
    assert "(binding)" in sprat("profile", nonzero, "--runs", 20, *ONE).stdout


def test_inspect_says_when_its_figures_depend_on_data(layers, nonzero):
    assert "depend on the data" in report("inspect", nonzero)["warnings"][0]
    assert report("inspect", layers, "--shape", "1x8x16")["warnings"] == []


def test_the_finding_names_the_axis_that_plans(tmp_path):
    # The number of channels decides a norm's groups.
    norm = step("InstanceNormalization", np.float32([2]), np.float32([1]))
    model = write_model(tmp_path / "norm.onnx", [norm], [-1, -1, 2])
    for command in (("bench", model), ("profile", model), ("compare", model, model)):
        result = report(*command, "--shape", "2..3x8..47x2", "--runs", 60, *ONE)
        finding = next(each for each in result["findings"] if each["id"] == "planning")
        assert "axis 1 of 'x'" in finding["detail"] and "axis 0" not in finding["detail"]


def test_layers_are_compared_on_samples_of_every_shape(layers, tmp_path):
    rounding = [quantized(0.5, np.int8(0)), dequantized(0.5, np.int8(0))]
    steps = [*rounding, step("MatMul", WEIGHTS[0]), step("Relu"), step("MatMul", WEIGHTS[1])]
    rounded = write_model(tmp_path / "rounded.onnx", steps, [-1, -1, 16])
    random = np.random.default_rng(1)
    # The first sample survives rounding, so all the error is in the others.
    arrays = [np.ones((1, 5, 16))] + [np.float32(random.normal(size=(1, rows, 16))) for rows in (9, 30)]
    folder = write_samples(tmp_path / "samples", arrays)
    result = report("compare", layers, rounded, "-i", folder, "--runs", 10, *ONE)

    rows = np.concatenate(arrays, axis=1)
    truth, actual = (np.maximum(x @ WEIGHTS[0], 0) @ WEIGHTS[1] for x in (rows, np.round(rows * 2) / 2))
    expected = 10 * np.log10(np.sum(truth**2) / np.sum((truth - actual) ** 2))
    assert result["layers"][-1]["snr_db"] == pytest.approx(expected, abs=0.05)
    assert result["a"]["overhead"]["calls"] == result["b"]["overhead"]["calls"] > 0


def test_layers_are_compared_though_data_gives_outputs_other_sizes(nonzero, tmp_path):
    steps = [step("Add", np.float32(0.25)), step("MatMul", WEIGHTS[0]), step("Relu"), step("NonZero")]
    other = write_model(tmp_path / "other.onnx", steps, [50, 16], result="int64", result_shape=[2, -1])
    x = np.float32(np.random.default_rng(2).normal(size=(50, 16)))
    result = report("compare", nonzero, other, "-i", write_samples(tmp_path / "x", [x]), "--runs", 10, *ONE)

    truth, actual = (np.maximum(each @ WEIGHTS[0], 0) for each in (x, x + 0.25))
    assert np.count_nonzero(truth) != np.count_nonzero(actual) and not result["accuracy"]["assessed"]
    expected = 10 * np.log10(np.sum(truth**2) / np.sum((truth - actual) ** 2))
    assert result["layers"][-1]["snr_db"] == pytest.approx(expected, abs=0.05)
