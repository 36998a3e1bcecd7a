"""Each finding is provoked by a real export, and cleared by the lines that it prints. See make_data.py."""

import json
import lzma
import re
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


def as_onnx(models, case, producer):
    path = models / f"{case}_by_{producer}.onnx"
    sprat("convert", models / f"{case}.pte", "-o", path)
    path.write_bytes(path.read_bytes().replace(b"\x12\x05sprat", b"\x12\x05" + producer.encode(), 1))
    return path


@pytest.mark.parametrize("case", sorted(FIXES.keys() - {"clipping"}))
def test_an_onnx_file_gets_no_executorch_code_and_no_internal_names(models, case):
    found = findings("profile", as_onnx(models, case, "other"))
    assert found.keys() - {"no_int8_dot_product"}
    for finding in found.values():
        assert finding["fix_code"] == "" or finding["fix_code"].startswith("sprat quantize")
        text = " ".join(finding[part] for part in ("title", "detail", "fix"))
        assert not re.search(r"XNNPACK|torch\.cat|forward\(|\btables?\b|\bpass\b|fold_", text)


def test_layers_that_sprat_keeps_in_float_are_no_finding(models):
    assert findings("profile", as_onnx(models, "float_layer", "sprat")).keys() <= {"no_int8_dot_product"}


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
    assert result["findings"][0]["id"] == "lost_accuracy"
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
