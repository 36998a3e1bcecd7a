"""Each finding is provoked by a real export, and cleared by the lines that it prints. See make_data.py."""

import json
import lzma
from pathlib import Path

import pytest

from tests.command import available_isas, report, sprat

DATA = Path(__file__).parent / "data"
FIXES = json.loads((DATA / "fixes.json").read_text())
BUDGET = ("--runs", 30, "--warmup", 3, "--threads", 1)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("findings")
    for packed in DATA.glob("*.xz"):
        (folder / packed.stem).write_bytes(lzma.decompress(packed.read_bytes()))
    return folder


def findings(*arguments):
    return {finding["id"]: finding for finding in report(*arguments, *BUDGET)["findings"]}


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("float_layer", "float_island"),
        ("float_operator", "float_island"),
        ("io_conversion", "io_conversion"),
        ("fusion_declined", "fusion_declined"),
        ("memory_bound", "memory_bound"),
        ("depthwise_scale", "depthwise_scale"),
        ("shared_output_scale", "shared_output_scale"),
    ],
)
def test_the_printed_fix_clears_the_finding(models, case, expected):
    finding = findings("profile", models / f"{case}.pte")[expected]
    assert finding["fix_code"] == FIXES[case]
    assert finding["layers"]
    text = sprat("profile", models / f"{case}.pte", *BUDGET).stdout
    assert all(line in text for line in FIXES[case].splitlines())
    assert expected not in findings("profile", models / f"{case}_fixed.pte")


def against_twin(models, case, suffix=""):
    pair = (models / f"{case}_twin.pte", models / f"{case}{suffix}.pte")
    return ("compare", *pair, "-i", DATA / "photo.npy")


def test_calibrating_on_noise_clips(models):
    finding = findings(*against_twin(models, "clipping"))["clipping"]
    assert (finding["side"], finding["fix_code"], finding["layers"][0]) == ("b", FIXES["clipping"], "input")
    assert "clipping" not in findings(*against_twin(models, "clipping", "_fixed"))


def test_the_layer_where_accuracy_collapses_is_named(models):
    result = report(*against_twin(models, "depthwise_scale"), *BUDGET)
    assert result["layers"][result["accuracy"]["collapse_layer"]]["weight_shape"] == [16, 3, 3, 1]
    assert result["findings"][0]["kind"] == "accuracy"
    assert (
        report(*against_twin(models, "depthwise_scale", "_fixed"), *BUDGET)["accuracy"]["collapse_layer"]
        is None
    )


def test_no_dot_product(models):
    model = models / "float_layer_fixed.pte"
    finding = findings("profile", model, "--isa", "scalar")["no_int8_dot_product"]
    if available_isas()[-1] in ("avxvnni", "avx512vnni", "dotprod", "i8mm"):
        assert "leave out --isa" in finding["fix"]
        assert "no_int8_dot_product" not in findings("profile", model)
