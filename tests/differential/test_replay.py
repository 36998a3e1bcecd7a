"""Seeded random models of each format, against the recorded outputs of ONNX Runtime and PyTorch."""

import pytest

from tools.differential.check import Verdict, check, default_isas
from tools.differential.recording import recorded

CASES = recorded()


@pytest.mark.parametrize("name", CASES)
def test_recorded_case(name):
    assert check(CASES[name], default_isas()) == Verdict("right")


@pytest.mark.parametrize("route", ["pte", "tflite"])
def test_recorded_cases_after_writing(route):
    verdicts = {name: check(CASES[name], (route,)) for name in list(CASES)[::2]}
    assert {name: each.detail for name, each in verdicts.items() if each.is_finding} == {}
    assert sum(each.kind == "right" for each in verdicts.values()) > len(verdicts) / 2
