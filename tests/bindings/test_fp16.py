"""fp16 where there is none. tests/arm64 has the cores that have it."""

import numpy as np
import pytest

from tests.command import EXAMPLE_FP32 as MODEL

sprat = pytest.importorskip("sprat", reason="configure with -DSPRAT_BUILD_PYTHON=ON, as `make test` does")


def test_a_program_goes_on_in_float32():
    asking, plain = (sprat.load(MODEL, isa="scalar", fp16=fp16) for fp16 in (True, False))
    pixels = np.ones(plain.inputs[0].shape, np.float32)
    assert not asking.fp16
    assert asking(pixels).tobytes() == plain(pixels).tobytes()
    assert sprat.bench(asking, runs=1, warmup=0)["precision"] == "fp32"


def test_a_measurement_is_refused():
    with pytest.raises(sprat.Error, match="no fp16 arithmetic"):
        sprat.compare(MODEL, MODEL, isa="scalar", fp16=True)
