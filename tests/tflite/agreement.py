"""How close sprat must come to each of the two runtimes."""

from pathlib import Path

import numpy as np
import sprat

DATA = Path(__file__).parent / "data"
ROUNDINGS = ("litert", "tflite-micro")

# LiteRT's 16-bit sigmoid and tanh are tables that stray further from the functions than sprat does.
MOST_STEPS = {np.dtype(np.int8): 1, np.dtype(np.uint8): 1, np.dtype(np.int16): 3}


def recorded(name, side):
    """A fixture's "input"s, or one runtime's outputs, for each call. Empty if that runtime cannot run it."""
    calls = {}
    for key, array in np.load(DATA / f"{name}.npz").items():
        if key.split()[0] == side:
            calls.setdefault(key.split()[1], []).append(array)
    return list(calls.values())


def check_output(actual, expected, is_coded, rounding, place):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), place
    if actual.dtype.kind == "f":
        tolerance = 1e-4 * np.abs(expected).max(initial=0)
    else:
        tolerance = MOST_STEPS.get(actual.dtype, 0) if is_coded and rounding == "litert" else 0
    np.testing.assert_allclose(
        actual.astype(float), expected.astype(float), rtol=0, atol=tolerance, err_msg=place
    )


def check_calls(source, calls, results, rounding, **options):
    """One session makes all the calls, so state carries over."""
    model = sprat.load(source, **{"threads": 1, "rounding": rounding, **options})
    for call, (inputs, wanted) in enumerate(zip(calls, results, strict=True)):
        outputs = model.run(inputs, raw=True)
        for info, actual, expected in zip(model.outputs, outputs, wanted, strict=True):
            check_output(
                actual, expected, info.quantization is not None, rounding, f"call {call}, {info.name}"
            )
