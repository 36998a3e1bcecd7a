"""One session takes several ways through each model of make_data.py."""

from pathlib import Path

import numpy as np
import pytest

sprat = pytest.importorskip("sprat", reason="configure with -DSPRAT_BUILD_PYTHON=ON, as `make test` does")

MODELS = sorted(path for path in (Path(__file__).parent / "data").iterdir() if path.suffix != ".npz")


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_every_call_gives_the_oracles_outputs(path):
    arrays = np.load(f"{path}.npz")
    model = sprat.load(path)
    calls = sorted({name.split(".")[0] for name in arrays})
    for call in calls * 2:
        inputs, outputs = (
            [arrays[n] for n in arrays if n.startswith(f"{call}.{kind}")] for kind in ("input", "output")
        )
        for actual, expected in zip(model.run(inputs), outputs, strict=True):
            np.testing.assert_allclose(actual, expected, 1e-4, 1e-5, err_msg=f"call {call}", strict=True)
