"""ONNX's own node tests. Each case must give the expected values, or be refused as unsupported."""

import json
import re
import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

from tests.command import ROOT, sprat


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return load_model_tests(kind="node")


def as_array(value):
    """None for a sequence or an optional."""
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.ndarray | np.generic) else None


def fits_npy(array):
    return array is not None and array.dtype.kind in "biuf" and array.dtype.isbuiltin != 2


def tolerance(case, expected):
    """ONNX's own, which is relative to each element. One near zero also gets a few roundings of the largest.
    Half precision is computed in float32 here, and rounded at each step by NumPy."""
    epsilon = {"float16": 2**-9, "bfloat16": 2**-6}.get(expected.dtype.name, 2**-20)
    sizes = np.abs(expected.astype(np.float64))
    return case.atol + case.rtol * sizes + epsilon * sizes[np.isfinite(sizes)].max(initial=0)


def difference(case, actual, expected):
    if actual.shape != expected.shape or (fits_npy(expected) and actual.dtype != expected.dtype):
        return f"{actual.dtype}{actual.shape} for {expected.dtype}{expected.shape}"
    if expected.dtype.kind in "biu":
        same = actual == expected
    else:
        a, b = actual.astype(np.float64), expected.astype(np.float64)
        with np.errstate(invalid="ignore"):
            close = np.isfinite(b) & (np.abs(a - b) <= tolerance(case, expected))
        same = close | (a == b) | (np.isnan(a) & np.isnan(b))
    return None if same.all() else f"{actual[~same][:4]} for {expected[~same][:4]}"


def outcome(case, folder, constants):
    """'passed', 'unsupported', 'random' or what went wrong. With `constants`, inputs after the first become
    initializers, as weights and shapes are in real files, and so take other kernels."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    inputs, outputs = ([as_array(value) for value in values] for values in case.data_sets[0])
    flags = []
    for index, (info, array) in enumerate(zip(model.graph.input, inputs, strict=True)):
        if array is not None and array.dtype.name == "bfloat16":
            array = array if constants and index > 0 else array.astype(np.float32)
        if array is not None and array.dtype.kind not in "OU" and constants and index > 0:
            model.graph.initializer.append(numpy_helper.from_array(array, info.name))
        else:
            np.save(folder / f"{index}.npy", array if fits_npy(array) else np.zeros(1))
            flags += ["-i", folder / f"{index}.npy"]
    onnx.save(model, folder / "model.onnx")
    process = sprat(
        "run", folder / "model.onnx", *flags, "-o", folder, "--raw", "--threads", 1, "--json", status=None
    )
    if process.returncode != 0:
        error = (
            json.loads(process.stdout)["error"] if process.returncode == 1 else {"code": process.returncode}
        )
        return "unsupported" if error["code"] == "unsupported" else str(error)
    if any(node.op_type.startswith("Random") for node in model.graph.node):
        return "random"
    for index, expected in enumerate(outputs):
        if wrong := difference(case, np.load(folder / f"output{index}.npy"), expected):
            return f"output {index}: {wrong}"
    return "passed"


def sorted_out(cases, folder, constants):
    outcomes = {case.name: outcome(case, folder, constants) for case in cases}
    assert {
        name: text for name, text in outcomes.items() if text not in ("passed", "unsupported", "random")
    } == {}
    return list(outcomes.values())


def test_node_cases(cases, tmp_path):
    passed = sorted_out(cases, tmp_path, constants=False).count("passed")
    assert passed >= 1500
    documented = re.search(r"([\d,]+) of the ([\d,]+)", (ROOT / "docs" / "onnx.md").read_text())
    assert documented.groups() == (f"{passed:,}", f"{len(cases):,}")


def test_node_cases_with_constant_operands(cases, tmp_path):
    chosen = [case for case in cases if len(case.model.graph.input) > 1 and "expanded" not in case.name]
    assert sorted_out(chosen, tmp_path, constants=True).count("passed") > 700
