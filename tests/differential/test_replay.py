"""Seeded random models of each format, against the recorded outputs of ONNX Runtime and PyTorch."""

import pytest

from tools.differential.check import Verdict, check, default_isas
from tools.differential.recording import recorded

CASES = recorded()


@pytest.mark.parametrize("name", CASES)
def test_recorded_case(name):
    assert check(CASES[name], default_isas()) == Verdict("right")
