"""Random operators. ONNX fixes no generator, so these check what `seed` promises, and the distributions."""

import struct

import numpy as np
import pytest

from tests.command import sprat
from tools.handmade import onnx

COUNT = 4000


def draws(operator, seeds, folder):
    """A new session's numbers: a row from a node for each seed, which may be None."""
    nodes = []
    for index, seed in enumerate(seeds):
        settings = [onnx.field(1, "shape") + onnx.fields(8, [1, COUNT])]
        if seed is not None:
            settings.append(onnx.field(1, "seed") + b"\x15" + struct.pack("<f", seed))
        nodes.append(onnx.node(operator, [], [f"row{index}"], onnx.fields(5, settings)))
    first_axis = onnx.field(5, onnx.field(1, "axis") + onnx.field(3, 0))
    nodes.append(onnx.node("Concat", [f"row{index}" for index in range(len(seeds))], ["y"], first_axis))
    (folder / "random.onnx").write_bytes(onnx.model(*nodes))
    sprat("run", folder / "random.onnx", "-o", folder)
    return np.load(folder / "output0.npy")


@pytest.mark.parametrize("operator", ["RandomUniform", "RandomNormal"])
def test_only_a_seed_repeats_the_numbers(operator, tmp_path):
    seeds = [None, None, 0, 1, 1.5]
    first, second = draws(operator, seeds, tmp_path), draws(operator, seeds, tmp_path)
    assert [np.array_equal(a, b) for a, b in zip(first, second, strict=True)] == [
        False,
        False,
        True,
        True,
        True,
    ]
    assert len({row.tobytes() for row in first}) == len(seeds)
    np.testing.assert_array_equal(draws(operator, [1], tmp_path)[0], first[3])


@pytest.mark.parametrize(
    ("operator", "mean", "deviation"), [("RandomUniform", 0.5, 12**-0.5), ("RandomNormal", 0, 1)]
)
def test_distribution(operator, mean, deviation, tmp_path):
    numbers = draws(operator, [7], tmp_path)
    assert (numbers.mean(), numbers.std()) == pytest.approx((mean, deviation), abs=0.06 * deviation)
