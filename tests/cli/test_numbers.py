"""No number changes on its way in or out, but for the rounding of floats."""

import numpy as np
import pytest

from tests.cli.graphs import write_identity
from tests.command import refusal, report, sprat
from tools.handmade import torchscript

ODD = 2**53 + 1


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, array):
    np.save(name, array)
    return name


@pytest.mark.parametrize(
    ("dtype", "values"),
    [("int64", [ODD - 1, ODD, -(2**63), -ODD]), ("uint64", [2**64 - 2, 2**64 - 1, 0, ODD])],
)
def test_large_integers_keep_every_digit(dtype, values, tmp_path):
    model = write_identity(tmp_path / "m.onnx", (4,), dtype)
    typed = ",".join(map(str, values))
    for given in (
        typed,
        typed.replace(",", ".0,"),
        typed.replace(",", "0e-1,"),
        saved("x.npy", np.array(values, dtype)),
    ):
        output = report("run", model, "-i", given)["outputs"][0]
        assert (output["values"], output["min"], output["max"]) == (values, min(values), max(values))
        assert output["argmax"] == 1
        assert sprat("run", model, "-i", given).stdout.split()[-4:] == typed.split(",")


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("float32", np.float64(1e39)),
        ("float32", np.float64(-1e300)),
        ("float16", np.float32(65520)),
        ("int64", np.uint64(2**63)),
        ("uint64", np.int64(-1)),
        ("int32", np.int64(2**31)),
        ("uint8", np.int8(-1)),
        ("bool", np.int64(2)),
    ],
    ids=str,
)
def test_what_a_type_cannot_hold_is_refused(dtype, value, tmp_path):
    model = write_identity(tmp_path / "m.onnx", (2,), dtype)
    for given in (f"1,{value}", saved("x.npy", np.array([1, value], value.dtype))):
        assert f"is {dtype}, which cannot hold" in refusal("run", model, "-i", given)["message"]


@pytest.mark.parametrize(
    ("dtype", "text"),
    [
        ("float64", "1e999"),
        ("float32", "1e99999"),
        ("uint64", 2**64),
        ("int64", -(2**63) - 1),
        ("int64", "inf"),
        ("int64", f"{ODD}.5"),
    ],
)
def test_typed_numbers_beyond_every_type(dtype, text, tmp_path):
    model = write_identity(tmp_path / "m.onnx", (1,), dtype)
    assert "cannot hold" in refusal("run", model, f"--input={text}")["message"]


def test_floats_are_rounded_and_infinities_pass(tmp_path):
    values = np.float64([65519, 0.1, -np.inf, np.nan])
    sprat(
        "run", write_identity(tmp_path / "m.onnx", (4,), "float16"), "-i", saved("x.npy", values), "-o", "."
    )
    np.testing.assert_array_equal(np.load("output0.npy"), values.astype(np.float16), strict=True)


def test_an_undeclared_input_keeps_float64_where_pytorch_would_take_it(tmp_path):
    (tmp_path / "m.pt").write_bytes(torchscript.model("return torch.mul(x, 2)"))
    arguments = ("run", tmp_path / "m.pt", "-i", saved("x.npy", np.float64([0.1, 1e300])))
    assert report(*arguments)["outputs"][0]["values"] == [0.2, 2e300]
    assert "float64" in sprat(*arguments).stdout

    (tmp_path / "m.pt").write_bytes(torchscript.model("return torch.matmul(x, torch.ones([2, 1]))"))
    assert "cannot hold" in refusal(*arguments)["message"]
    saved("x.npy", np.float64([0.5, 2]))
    assert report(*arguments)["outputs"][0]["values"] == [2.5]
    assert "converted to float32" in sprat(*arguments).stderr


def check_of(folder, found, expected, status):
    model = write_identity(folder / "m.onnx", found.shape, found.dtype)
    arguments = ("run", model, "-i", saved("x.npy", found), "--expect", saved("y.npy", expected))
    return report(*arguments, status=status)["outputs"][0]["expect"]


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (np.int64([0, ODD]), np.int64([0, ODD - 1])),
        (np.int64([0, ODD]), np.float64([0, ODD])),
        (np.int64([0, -1]), np.uint64([0, 2**64 - 1])),
        (np.uint64([0, 2**64 - 1]), np.uint64([0, 2**64 - 2])),
        (np.float32([0, np.nan]), np.float32([0, 1])),
        (np.float32([0, 1]), np.float32([0, np.nan])),
        (np.float32([0, np.inf]), np.float32([0, -np.inf])),
        (np.float32([0, 3e38]), np.float32([0, np.inf])),
        (np.float32([np.inf, 1]), np.float32([np.inf, 2])),
        (np.float32([1e9, 3.01]), np.float32([1e9, 3])),
        (np.float32([-9999, 0.5, 0, 0]), np.float32([-9999, 0, 0, 0])),
        (np.float32([2, 1.01] + [-3e38] * 50), np.float32([2, 1] + [-3e38] * 50)),
    ],
)
def test_expect_sees_the_second_element_differ(found, expected, tmp_path):
    assert check_of(tmp_path, found, expected, status=1)["index"] == 1
    assert check_of(tmp_path, found, found, status=0)["error"] == 0


@pytest.mark.parametrize("size", [1e-6, 1, 1e6])
def test_expect_lets_rounding_pass_at_any_size(size, tmp_path):
    draw = np.random.default_rng(0)
    expected = np.float32(size * draw.normal(size=1000))
    found = np.float32(expected + 3e-5 * size * draw.normal(size=1000))
    expected[7], found[7] = 1e9 * size, 1.00001e9 * size
    check_of(tmp_path, found, expected, status=0)
