"""Writes data/corners.tar.xz: corners of ONNX's operators that a few hundred random graphs would miss.

build/env/oracle/bin/python -m tests.differential.make_corners
"""

import itertools

import numpy as np
from onnx import numpy_helper

from tools.differential.compare import measure_slack
from tools.differential.onnx_graphs.builder import MICROSOFT, Builder
from tools.differential.recording import write_archive

LARGE = 2**62 + 1
TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
NEAREST_RULES = [
    (7, None, None),
    (9, None, None),
    (10, None, None),
    *itertools.product([11], ["tf_half_pixel_for_nn"], ROUNDINGS),
    *itertools.product([19], TRANSFORMS, ROUNDINGS),
]


def case_of(opset, build, *arguments):
    g = Builder(0, 0)
    g.opset, g.open_sizes = opset, False
    return g.case([*build(g, *arguments), *g.exposed])


def nearest(g, transform, rounding, lengths, sizes, scales):
    """The pixels that are picked from rows of each length, one row after the other."""
    rule = {"mode": "nearest", "coordinate_transformation_mode": transform, "nearest_mode": rounding}
    nothing = np.float32([]) if g.opset < 13 else None
    rows = []
    for length in lengths:
        x = g.given(np.arange(length, dtype=np.float32).reshape(1, 1, 1, -1))
        for scale in scales:
            each = np.float32([1, 1, 1, scale])
            if g.opset >= 10:
                rows += g.several("Resize", x, *[nothing] * (g.opset > 10), each, results=1, **rule)
            elif scale >= 1:
                rows.append(
                    g.moved("Upsample", x, 9, "scales", each if g.opset == 9 else each.tolist(), **rule)
                )
        for size in sizes if g.opset > 10 else ():
            rows += g.several("Resize", x, nothing, nothing, [1, 1, 1, size], results=1, **rule)
    return [g.op("Concat", *rows, axis=3)]


def large_integers(g):
    x = g.given(np.int64([LARGE, -LARGE, 2**53 + 1]))
    unsigned = g.given(np.uint64([2**64 - 1, 1]))
    return [
        g.op("Pad", x, [1, 2], np.int64(LARGE + 2)),
        g.op("Pad", unsigned, [1, 0], np.uint64(2**64 - 3)),
        g.op("Range", np.int64(LARGE), LARGE + 7, 2),
        g.op("Range", np.int64(-5), -4 * (2**53 + 1), -(2**53 + 1)),
        g.op("ConstantOfShape", [2], value=numpy_helper.from_array(np.int64([LARGE]))),
        g.op("Clip", x, -LARGE + 2, LARGE - 2),
        g.op("OneHot", g.given(np.int64([0, 2])), np.int64(3), np.int64([-LARGE, LARGE])),
        g.cast(x, "uint64"),
        g.op("Mod", x, 10, fmod=1),
        g.op("CumSum", x, np.int64(0), exclusive=1),
    ]


def overhanging_average(g):
    coding = np.float32(0.1), np.uint8(3)
    return [
        g.op(
            f"{MICROSOFT}:QLinearAveragePool",
            g.given(g.integers([1, 2, *[6] * axes], 0, 255, "uint8")),
            *coding,
            *coding,
            kernel_shape=[3] * axes,
            strides=[2] * axes,
            pads=[padding] * 2 * axes,
            ceil_mode=1,
            count_include_pad=counts,
        )
        for axes, padding, counts in itertools.product([1, 2, 3], [0, 1], [0, 1])
    ]


def clipped_infinity(g):
    x = g.given(np.float32([np.inf, -np.inf, np.nan, 1]))
    six, infinity = g.given(np.float32(6)), g.given(np.float32(np.inf))
    return [g.op("Clip", x, *bounds) for bounds in ([], [0], [None, six], [infinity])]


def clipped_and_empty_sequences(g):
    x = g.given(g.normal([3, 2, 4]))
    weights = g.normal([1, 8, 4]), g.normal([1, 8, 2])
    states = g.normal([1, 2, 2]), g.normal([1, 2, 2], 5)
    return [g.op("LSTM", x, *weights, None, np.int32([3, 0]), *states, hidden_size=2, clip=0.5, results=3)]


def nothing_to_do(g):
    image = g.given(g.normal([1, 1, 4, 4]))
    return [
        g.op("Resize", image, None, np.float32([1, 1, 1.2, 1.2]), mode="linear"),
        g.op("Hardmax", g.given(np.zeros([2, 0], np.float32))),
    ]


def main():
    corners = [
        large_integers,
        overhanging_average,
        clipped_infinity,
        clipped_and_empty_sequences,
        nothing_to_do,
    ]
    cases = {build.__name__: case_of(19, build) for build in corners}
    for opset, transform, rounding in NEAREST_RULES:
        name = "_".join(str(part) for part in ("nearest", opset, transform, rounding) if part)
        cases[name] = case_of(
            opset, nearest, transform, rounding, [3, 7, 20], [1, 6, 14], [0.6, 0.7, 1.1, 2.5]
        )
    files = {}
    for name, case in cases.items():
        measure_slack(case)
        files |= case.files(name)
    write_archive("corners", files)


if __name__ == "__main__":
    main()
