"""Whether outputs are the oracle's.

Types, shapes and integers must be equal, and so must the places of NaN and of each infinity. A float may be
off by a small part of itself or of the tensor's small elements, never of its largest. Beyond that an element
gets only the slack that the oracle itself shows when its arithmetic is jittered.
"""

import numpy as np

from tools.differential.case import Array, Case, IllConditioned, Jitter

TRIALS = 32
RELATIVE_TOLERANCE = {2: 2e-3, 4: 2e-5, 8: 1e-12}  # By the size of an element.


def distance(a: Array, b: Array) -> Array:
    """0 where they are equal, however large, and infinite where they differ and either is not finite."""
    with np.errstate(all="ignore"):
        gap = np.abs(a.astype(np.float64) - b.astype(np.float64))
    if a.dtype.kind != "f":
        return np.where(a == b, 0, np.maximum(gap, 1))
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.where(np.isnan(gap), np.inf, gap))


def lower_quartile(sizes: Array) -> float:
    """Of those that are neither zero nor infinite."""
    kept = np.sort(sizes[(sizes > 0) & np.isfinite(sizes)])
    return float(kept[kept.size // 4]) if kept.size else 0


def tolerance(expected: Array) -> Array:
    if expected.dtype.kind != "f":
        return np.zeros(expected.shape)
    sizes = np.where(np.isfinite(expected), np.abs(expected), 0).astype(np.float64)
    relative: Array = RELATIVE_TOLERANCE[expected.itemsize] * (sizes + lower_quartile(sizes))
    return relative + float(np.finfo(expected.dtype).tiny)


def measure_slack(case: Case) -> None:
    """Fills in `case.slack`, without a look at sprat's outputs. Raises IllConditioned."""
    if case.slack or not case.rerun:
        return
    spreads = [np.zeros(x.shape) for x in case.expected]
    for trial in range(TRIALS):
        outputs = case.rerun(Jitter(trial))
        if [x.shape for x in outputs] != [x.shape for x in case.expected]:
            raise IllConditioned
        moves = map(distance, outputs, case.expected)
        spreads = [np.maximum(spread, move) for spread, move in zip(spreads, moves, strict=True)]
    # Powers of two keep a recording small.
    with np.errstate(all="ignore"):
        case.slack = [np.asarray(2 ** np.ceil(np.log2(2 * spread)), np.float32) for spread in spreads]


def difference(case: Case, outputs: list[Array]) -> str | None:
    """The first way in which the outputs are wrong, if any."""
    if len(outputs) != len(case.expected):
        return f"{len(outputs)} outputs, not {len(case.expected)}"
    for index, (output, expected) in enumerate(zip(outputs, case.expected, strict=True)):
        if (output.dtype, output.shape) != (expected.dtype, expected.shape):
            return f"output{index} is {output.dtype}{output.shape}, not {expected.dtype}{expected.shape}"
        allowed = tolerance(expected) + (case.slack[index] if case.slack else 0)
        gaps = distance(output, expected)
        if (wrong := gaps > allowed).any():
            worst = np.unravel_index(np.argmax(np.where(wrong, gaps, 0)), expected.shape)
            return (
                f"output{index}{[int(i) for i in worst]} is {output[worst]!s}, not {expected[worst]!s} "
                f"within {allowed[worst]:.2g} ({wrong.sum()} of {expected.size} {expected.dtype} are wrong)"
            )
    return None
