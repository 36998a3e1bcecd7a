"""The comparison must see the faults that a tolerance on the largest element hides."""

import numpy as np
import pytest

from tools.differential.case import Case, IllConditioned
from tools.differential.compare import difference, measure_slack


def case_of(expected, rerun=None):
    return Case(".onnx", b"", [], [expected], rerun=rerun)


@pytest.mark.parametrize(
    ("expected", "output"),
    [
        (np.float32([1e9, 1, 2, 3]), np.float32([1e9, 1.001, 2, 3])),
        (np.float32([np.inf, 1]), np.float32([np.nan, 1])),
        (np.float32([np.inf, 1]), np.float32([-np.inf, 1])),
        (np.float32([np.nan, 1]), np.float32([np.nan, np.nan])),
        (np.float32([0, 0]), np.float32([0, 1e-9])),
        (np.int64([2**62 + 1]), np.int64([2**62])),
        (np.int64([1]), np.int32([1])),
        (np.float32([[1]]), np.float32([1])),
    ],
)
def test_a_fault_is_seen(expected, output):
    assert difference(case_of(expected), [expected]) is None
    assert difference(case_of(expected), [output])


def test_only_a_near_tie_gets_slack():
    x = np.float32([1, 0.999, 0])
    case = case_of(x >= 1, lambda jitter: [jitter(x) >= 1])
    measure_slack(case)
    assert difference(case, [np.array([False, False, False])]) is None
    assert difference(case, [np.array([True, True, False])])


def test_a_shape_that_hangs_on_rounding_is_ill_conditioned():
    x = np.float32([1, 2])
    with pytest.raises(IllConditioned):
        measure_slack(case_of(x[x > 1], lambda jitter: [x[jitter(x) > 1]]))
