"""Random ONNX graphs with every dimension open give, at each size, what a file of that size alone gives."""

import os
import random

import numpy as np
import onnx
import pytest

from tools.differential.onnx_graphs import generate

sprat = pytest.importorskip("sprat", reason="configure with -DSPRAT_BUILD_PYTHON=ON, as `make test` does")

SEEDS = range(int(os.environ.get("SPRAT_TEST_SEEDS", "500")))


def with_shapes(model_bytes, shapes):
    model = onnx.load_from_string(model_bytes)
    del model.graph.value_info[:]
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    for port, shape in zip(model.graph.input, shapes, strict=True):
        for dim, size in zip(port.type.tensor_type.shape.dim, shape, strict=True):
            dim.Clear()
            if size is not None:
                dim.dim_value = size
    return model.SerializeToString()


def outcome(model, inputs):
    try:
        return model.run(inputs, raw=True)
    except sprat.Error as error:
        assert error.code != "internal", error
        return None


def resized(inputs, choices):
    """Axes of one size change together, so that they still fit each other."""
    old = choices.choice([size for x in inputs for size in x.shape] or [0])
    new = choices.choice([1, 2, 3, old + 1, 2 * old, choices.randint(1, 40)])
    return [np.resize(x, [new if size == old else size for size in x.shape]) for x in inputs]


def agree(actual, expected):
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return False
    if actual.dtype.kind != "f":
        return np.array_equal(actual, expected)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.allclose(actual, expected, 1e-3, 1e-4 * float(largest), equal_nan=True)


def test_a_bound_plan_gives_what_a_plan_for_one_shape_gives():
    compared, differing = 0, []
    for seed in SEEDS:
        case, choices = generate(seed), random.Random(seed)
        given = case.inputs
        any_shape = sprat.load(with_shapes(case.model, [[None] * x.ndim for x in given]), threads=1)
        for inputs in [given, *(resized(given, choices) for _ in range(6))]:
            one_shape = sprat.load(with_shapes(case.model, [x.shape for x in inputs]), threads=1)
            actual, expected = outcome(any_shape, inputs), outcome(one_shape, inputs)
            compared += expected is not None
            if (actual is None) != (expected is None) or not all(map(agree, actual or [], expected or [])):
                differing.append((seed, [x.shape for x in inputs], actual is None, expected is None))
    assert differing == []
    assert compared > 2 * len(SEEDS)
