"""Steps that move, pick or make elements."""

import math

import numpy as np
from onnx import numpy_helper

from tools.differential.onnx_graphs.builder import Builder, Step, Tensor, element_type
from tools.differential.onnx_graphs.oracle import need


def transpose(g: Builder, x: Tensor) -> Tensor:
    return g.op("Transpose", x, perm=g.random.sample(range(x.rank), x.rank) if g.chance(0.9) else None)


def reshape(g: Builder, x: Tensor) -> Tensor:
    match g.pick("Reshape", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"):
        case "Flatten":
            return g.op("Flatten", x, axis=g.between(0, x.rank))
        case "Squeeze":
            ones = [axis for axis, size in enumerate(x.shape) if size == 1 and g.chance(0.6)]
            return g.moved("Squeeze", x, 13, "axes", ones or None)
        case "Unsqueeze":
            return g.moved("Unsqueeze", x, 13, "axes", [g.between(0, x.rank)])
        case "Identity":
            return g.op(g.pick("Identity", "Dropout"), x)
    need(x.size)
    shape: list[int] = []
    for _ in range(g.between(0, 3)):
        left = x.size // math.prod(shape)
        shape.append(g.pick(*(size for size in range(1, 18) if left % size == 0)))
    shape.insert(g.between(0, len(shape)), -1)
    return g.op("Reshape", x, shape)


def cut(g: Builder, x: Tensor) -> Tensor:
    axis = g.axis(x)
    size = x.shape[axis]
    start, end = g.between(-size - 1, size // 2), g.pick(g.between(size // 2, size + 1), -1, 2**63 - 1)
    if g.opset < 10 or g.chance(0.5):
        return g.slice(x, axis, start, end)
    if g.chance(0.5):
        return g.op("Slice", x, [start], [end], [axis], [g.pick(2, 3, 2**62)])
    return g.op("Slice", x, [end], [g.pick(start, -(2**63))], [axis], [g.pick(-1, -2)])


def split(g: Builder, x: Tensor) -> Tensor:
    axis = g.axis(x)
    if g.chance(0.3):
        return g.op("Split", x, results=2, axis=axis, num_outputs=2 if g.opset >= 18 else None)
    first = g.between(0, x.shape[axis])
    return g.moved("Split", x, 13, "split", [x.shape[axis] - first, first], results=2, axis=axis)


def concat(g: Builder, x: Tensor) -> Tensor:
    axis = g.axis(x)
    parts = [x]
    for _ in range(g.between(0, 2)):
        shape = x.shape
        shape[axis] = g.between(0, 3)
        parts.insert(g.between(0, 1), x if g.chance(0.3) else g.either(g.array(shape, x.dtype)))
    y = g.op("Concat", *parts, axis=axis)
    return g.slice(y, axis, g.pick(0, 1, parts[0].shape[axis]), x.shape[axis] + 1) if g.chance(0.3) else y


def pad(g: Builder, x: Tensor) -> Tensor:
    need(x.rank and x.size)
    mode = g.pick("constant", "constant", "constant", "reflect", "edge", "wrap" if g.opset >= 19 else "edge")
    lowest = -1 if mode == "constant" and min(x.shape) > 2 else 0
    amounts = [
        g.pick(0, g.between(lowest, min(size - 1, 2) if mode == "reflect" else 2)) for size in 2 * x.shape
    ]
    if g.opset < 11:
        return g.op("Pad", x, pads=amounts, mode=mode, value=g.maybe(1.5, -math.inf))
    value = g.maybe(g.either(g.array([], x.dtype), 0.2))
    if g.opset >= 18 and g.chance(0.2):
        axis = g.axis(x)
        return g.op("Pad", x, amounts[axis % x.rank :: x.rank], value, [axis], mode=mode)
    return g.op("Pad", x, amounts, value, mode=mode)


def repeat(g: Builder, x: Tensor) -> Tensor:
    if g.chance(0.3):
        return g.op("Tile", x, [g.pick(1, 1, 2, 3) for _ in x.shape])
    shape = [g.pick(1, 2, 3) if size == 1 else g.pick(1, size) for size in [1] * g.between(0, 1) + x.shape]
    return g.op("Expand", x, shape)


def gather(g: Builder, x: Tensor) -> Tensor:
    axis = g.axis(x)
    need(x.size)
    size = x.shape[axis]
    lowest = -size if g.opset >= 11 else 0
    dtype = g.pick("int64", "int32")
    match g.pick("Gather", "Gather", "GatherElements", "GatherND", "Compress"):
        case "Gather":
            indices = g.integers(g.pick([], [1], [3], [1, 1], [2, 2]), lowest, size - 1, dtype)
            return g.op("Gather", x, g.either(indices), axis=axis)
        case "GatherElements":
            shape = [g.pick(each, g.between(1, each)) for each in x.shape]
            return g.op("GatherElements", x, g.either(g.integers(shape, lowest, size - 1, dtype)), axis=axis)
        case "Compress":
            return g.op("Compress", x, g.either(g.array([size], bool)), axis=axis)
    batch = g.between(0, min(x.rank - 1, 1)) if g.opset >= 12 else 0
    places = x.shape[batch : g.between(batch + 1, x.rank)]
    tuples = np.stack([g.integers([*x.shape[:batch], 2], -each, each - 1) for each in places], -1)
    return g.op("GatherND", x, g.either(tuples), batch_dims=batch or None)


def scatter(g: Builder, x: Tensor) -> Tensor:
    axis = g.axis(x)
    need(x.size)
    reduction = g.maybe("add") if g.opset >= 16 and x.dtype != bool else None
    if g.chance(0.5):
        rows = g.numbers.permutation(x.shape[0])[: g.between(1, 3)]
        updates = g.either(g.array([len(rows), *x.shape[1:]], x.dtype))
        return g.op("ScatterND", x, g.either(rows[:, None]), updates, reduction=reduction)
    order = np.argsort(g.numbers.random(x.shape), axis)
    indices = np.take(order, range(g.between(1, x.shape[axis])), axis)
    kind = "ScatterElements" if g.opset >= 11 else "Scatter"
    updates = g.either(g.array(indices.shape, x.dtype))
    return g.op(kind, x, g.either(indices), updates, axis=axis, reduction=reduction)


def rearrange(g: Builder, x: Tensor) -> Tensor:
    match kind := g.pick(
        "Trilu", "DepthToSpace", "SpaceToDepth", "ReverseSequence", "CenterCropPad", "NonZero"
    ):
        case "Trilu":
            return g.op(kind, x, g.maybe(np.array(g.pick(-1, 0, 1, 2, 2**40))), upper=g.maybe(0, 1))
        case "DepthToSpace":
            deep = g.op("Tile", g.ranked(x, 4), [1, 4, 1, 1])
            return g.op(kind, deep, blocksize=2, mode=g.maybe("DCR", "CRD") if g.opset >= 11 else None)
        case "SpaceToDepth":
            return g.op(kind, g.op("Tile", g.ranked(x, 4), [1, 1, 2, 2]), blocksize=2)
        case "ReverseSequence":
            need(x.rank >= 2 and x.size)
            time = g.pick(0, 1)
            lengths = g.either(g.integers([x.shape[1 - time]], 1, x.shape[time]))
            return g.op(kind, x, lengths, time_axis=time, batch_axis=1 - time)
        case "CenterCropPad":
            return g.op(kind, x, [g.between(1, 7)], axes=[g.axis(x)])
    need(x.rank)
    return g.op(kind, x)


def make(g: Builder, x: Tensor) -> Tensor:
    """A tensor from a few numbers, of x's dtype."""
    match kind := g.pick("ConstantOfShape", "Range", "Range", "OneHot", "EyeLike", "Shape"):
        case "ConstantOfShape":
            y = g.op(kind, g.op("Shape", x), value=numpy_helper.from_array(g.array([1], x.dtype)))
            return g.op("Where", g.partner(x, bool), x, y) if g.chance(0.5) else y
        case "OneHot":
            indices = g.either(g.integers(g.shape(g.between(1, 2)), -5 if g.opset >= 11 else 0, 5))
            return g.op(kind, indices, np.array(4), g.either(g.array([2], x.dtype)), axis=g.maybe(0, 1, -1))
        case "EyeLike":
            return g.op(kind, g.ranked(x, 2), k=g.maybe(-1, 1, 2), dtype=g.maybe(element_type(g.any_dtype())))
        case "Shape":
            if g.opset >= 15 and g.chance(0.5):
                return g.op(kind, x, start=g.maybe(-9, -1, 1), end=g.maybe(-1, 2, 9))
            return g.op(g.pick("Shape", "Size"), x)
    need(x.dtype.kind in "if")
    start = g.array([], x.dtype).item()
    step = g.pick(1, 2, -1, -3, *((0.25, 0.1) if x.is_float else (2**24 + 1, 2**53 + 1)))
    limit = start + g.between(0, 9) * step + g.pick(0, 1)
    need(abs(start) < 100 if x.is_float else max(abs(limit), step) < np.iinfo(x.dtype).max)
    return g.op(kind, *(g.either(np.array(number, x.dtype), 0.1) for number in (start, limit, step)))


STEPS: dict[Step, float] = {
    transpose: 5,
    reshape: 5,
    cut: 3,
    split: 1,
    concat: 2,
    pad: 3,
    repeat: 2,
    gather: 3,
    scatter: 1.5,
    rearrange: 2,
    make: 2.5,
}
