"""Detectors' operators and ONNX Runtime's own, against its stored outputs."""

import numpy as np
import pytest

from tests.command import available_isas
from tests.onnx.test_models import DATA, calls_of, run

NAMES = sorted(path.stem for path in (DATA / "operators").glob("*.onnx"))


def assert_same(outputs, expected, where):
    for index, (output, wanted) in enumerate(zip(outputs, expected, strict=True)):
        tolerance = 1e-4 * np.abs(wanted).max(initial=0) if wanted.dtype.kind == "f" else 0
        message = f"output {index} of {where}"
        np.testing.assert_allclose(output, wanted, rtol=0, atol=tolerance, strict=True, err_msg=message)


@pytest.mark.parametrize("name", NAMES)
def test_outputs(name, tmp_path):
    for call, (inputs, expected) in enumerate(calls_of(f"operators/{name}")):
        for isa in available_isas():
            outputs = run(DATA / "operators" / f"{name}.onnx", inputs, tmp_path, "--isa", isa, "--raw")
            assert_same(outputs, expected, f"call {call} on {isa}")


@pytest.mark.parametrize("name", NAMES)
def test_one_session_serves_every_call(name):
    sprat = pytest.importorskip("sprat", reason="configure with -DSPRAT_BUILD_PYTHON=ON, as `make test` does")
    calls = calls_of(f"operators/{name}")
    for order in (calls, calls[::-1]):
        model = sprat.load(DATA / "operators" / f"{name}.onnx", threads=2)
        for call, (inputs, expected) in enumerate(order + order):
            assert_same(model.run(inputs, raw=True), expected, f"call {call}")
