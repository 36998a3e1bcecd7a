"""Seeded random models against ONNX Runtime and PyTorch. `make sweep` runs many more."""

import os

import numpy as np
import pytest

from tests.differential.make_corners import NEAREST_RULES, case_of, nearest
from tools.differential.check import ROOT, Verdict, check, default_isas
from tools.differential.sweep import Tally, sweep


@pytest.mark.parametrize(("format_name", "count"), [("onnx", 3000), ("torchscript", 1000)])
def test_random_models(format_name, count):
    tally = Tally()
    folder = ROOT / "build" / "differential"
    for verdict in sweep(format_name, range(count), default_isas(), folder, os.cpu_count()):
        tally.add(verdict)
    assert tally.findings == []
    assert tally.kinds["right"] >= 0.95 * count, str(tally)


@pytest.mark.parametrize(("opset", "transform", "rounding"), NEAREST_RULES)
def test_nearest_picks_onnx_runtimes_pixel(opset, transform, rounding):
    scales = [*np.arange(3, 31) / 10, 1 / 3, 2 / 3, 4 / 3, 0.75, 1.25]
    case = case_of(opset, nearest, transform, rounding, [*range(4, 15), 20, 26, 45], range(1, 31), scales)
    assert check(case, default_isas()) == Verdict("right")
