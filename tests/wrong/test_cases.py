"""Small models that are easy to get wrong. Beside each, an .npz has ONNX Runtime's or PyTorch's outputs."""

from pathlib import Path

import numpy as np
import pytest

from tests.command import available_isas, sprat

MODELS = sorted(path for path in (Path(__file__).parent / "data").iterdir() if path.suffix != ".npz")


@pytest.mark.parametrize("model", MODELS, ids=lambda path: path.stem)
def test_every_element_is_the_oracles(model, tmp_path):
    case = np.load(f"{model}.npz")
    for isa in available_isas():
        sprat("run", model, "-i", f"{model}.npz", "--isa", isa, "--raw", "-o", tmp_path / isa)
        outputs = sorted((tmp_path / isa).iterdir())
        assert len(outputs) == sum(name.startswith("output") for name in case)
        for path in outputs:
            actual, expected = np.load(path), case[path.stem]
            if expected.dtype.kind != "f":
                np.testing.assert_array_equal(actual, expected, err_msg=isa, strict=True)
                continue
            # The median, unlike the largest, does not let an outlier excuse errors elsewhere.
            typical = np.median(np.abs(expected[np.isfinite(expected)]))
            np.testing.assert_allclose(actual, expected, 1e-4, 1e-4 * typical, err_msg=isa, strict=True)
