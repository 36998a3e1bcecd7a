"""What the passes look for, and its near misses.

While these steps run, the builder now and then adds a stray factor, clamp, term or view after a node, or
makes its result an output.
"""

import math

import numpy as np

from tools.differential.case import Array
from tools.differential.onnx_graphs import elementwise, layers, layout
from tools.differential.onnx_graphs.builder import Builder, Step, Tensor
from tools.differential.onnx_graphs.oracle import names, need


def near(g: Builder, x: Tensor, number: float) -> Array:
    """Mostly that number as a scalar. Else one that is a little off, differs along an axis, or adds axes."""
    match g.pick(*["same"] * 12, "off", "varies", "axes"):
        case "off":
            return np.array(number * g.pick(1.001, 0.99, -1), x.dtype)
        case "varies":
            return np.asarray(number * g.integers(x.shape[-1:], 1, 2), x.dtype)
        case "axes":
            return np.full([1] * g.between(1, x.rank + 1), number, x.dtype)
    return np.array(number, x.dtype)


def mostly(g: Builder, x: Tensor) -> Tensor:
    """x, or rarely another tensor in its place."""
    return g.input(x.shape, x.dtype) if g.chance(0.07) else x


def product(g: Builder, *factors: Tensor | Array) -> Tensor:
    """In any order."""
    first, *rest = (
        x if isinstance(x, Tensor) else g.constant(x) for x in g.random.sample(factors, len(factors))
    )
    for factor in rest:
        first = g.op("Mul", first, factor)
    return first


def spelled_activation(g: Builder, x: Tensor) -> Tensor:
    x = g.real(x)
    match g.pick(*names("silu hardswish hardswish hardsigmoid ramp gelu gelu_tanh")):
        case "silu":
            return product(g, mostly(g, x), g.op("Sigmoid", x))
        case "hardswish":
            gate = g.clip(g.op("Add", x, near(g, x, 3)), 0, g.pick(6, 6, 6, 5))
            if g.chance(0.5):
                return g.op("Div", product(g, mostly(g, x), gate), near(g, x, 6))
            return product(g, mostly(g, x), gate, near(g, x, 1 / 6))
        case "hardsigmoid":
            return g.op("Div", g.clip(g.op("Add", x, near(g, x, 3)), 0, 6), near(g, x, 6))
        case "ramp":
            gate = g.clip(g.op("Add", product(g, x, near(g, x, 1 / 6)), near(g, x, 0.5)), 0, 1)
            return product(g, mostly(g, x), gate) if g.chance(0.5) else gate
        case "gelu":
            curve = g.op("Erf", g.op("Div", x, near(g, x, math.sqrt(2))))
        case _:
            cubic = product(g, g.op("Pow", x, g.pick(3, 3, 3, 2)), near(g, x, 0.044715))
            curve = g.op("Tanh", product(g, g.op("Add", x, cubic), near(g, x, math.sqrt(2 / math.pi))))
    return product(g, mostly(g, x), g.op("Add", curve, near(g, x, 1)), near(g, x, 0.5))


def along_rows(g: Builder, kind: str, x: Tensor) -> Tensor:
    """A reduction of the last axis, or rarely of another, or one that drops the axis."""
    axes = g.pick(*[[x.rank - 1]] * 10, [g.axis(x)], [*range(x.rank)][-2:])
    return g.reduce(kind, x, axes, keepdims=0 if g.chance(0.05) else 1)


def spelled_norm(g: Builder, x: Tensor) -> Tensor:
    x = g.real(x)
    if g.chance(0.6):
        x = g.op("Sub", x, along_rows(g, "ReduceMean", mostly(g, x)))
    squares = g.op("Pow", x, 2) if g.chance(0.5) else g.op("Mul", x, mostly(g, x))
    root = g.op("Add", along_rows(g, "ReduceMean", squares), near(g, x, g.pick(1e-5, 1e-2, 0)))
    if g.chance(0.3):
        y = product(g, x, g.op("Pow", root, -0.5))
    else:
        y = g.op("Div", mostly(g, x), g.op("Sqrt", root))
    return affine(g, y)


def spelled_softmax(g: Builder, x: Tensor) -> Tensor:
    x = g.real(x)
    powers = g.op("Exp", g.op("Sub", x, along_rows(g, "ReduceMax", mostly(g, x))))
    return g.op("Div", powers, along_rows(g, "ReduceSum", powers))


def affine(g: Builder, x: Tensor) -> Tensor:
    """Factors, terms and clamps that may or may not be the same for every pixel."""
    for _ in range(g.between(0, 3)):
        kind = g.pick(*names("Mul Mul Add Add Sub Div norm Relu clip"))
        if kind == "norm":
            x = layers.batch_norm(g, x)
        elif kind in ("Relu", "clip"):
            x = g.op(kind, x) if kind == "Relu" else elementwise.clip(g, x)
        else:
            by_channel = [*x.shape[1:2], *[1] * (x.rank - 2)]
            shape = g.pick(by_channel, by_channel, x.shape[-1:], [], g.broadcastable(x.shape))
            other = g.array(shape, x.dtype) if g.chance(0.3) else g.normal(shape, 1, x.dtype)
            x = g.op(kind, x, other) if g.chance(0.75) else g.op(kind, other, x)
    return x


def folded_layer(g: Builder, x: Tensor) -> Tensor:
    x = layers.image(g, x)
    if g.chance(0.4):
        amounts = [g.between(0, 2) if axis >= 2 or g.chance(0.1) else 0 for axis in 2 * [*range(x.rank)]]
        value = g.pick(0.0, 0.0, 0.0, 1.0, -math.inf)
        x = g.op("Pad", x, amounts, value) if g.opset >= 11 else g.op("Pad", x, pads=amounts, value=value)
    return affine(g, g.pick(layers.conv, layers.conv, layers.matmul, layers.gemm, layers.pool)(g, x))


def winograd(g: Builder, x: Tensor) -> Tensor:
    """3x3 convolutions that are large enough for the planner to choose it."""
    channels = g.pick(16, 16, 24, 32)
    x = g.input([1, channels, g.between(6, 14), g.between(6, 14)])
    if g.chance(0.5):
        x = g.op("Mul", x, g.input([1, 1, *x.shape[2:]]) if g.chance(0.5) else g.cast(holed(g, x), x.dtype))
    for _ in range(g.pick(1, 1, 2)):
        shape = [g.pick(16, 32), x.shape[1], 3, 3]
        kernel = np.ones(shape, x.dtype) if g.chance(0.25) else layers.weights(g, shape, x)
        x = g.op("Conv", x, kernel, g.pick(None, g.normal(shape[:1])), pads=[g.pick(1, 1, 0)] * 4)
        x = affine(g, x) if g.chance(0.4) else x
    return elementwise.tell_zeros(g, x) if g.chance(0.4) else x


def holed(g: Builder, x: Tensor) -> Tensor:
    mask = np.ones(x.shape[2:], bool)
    mask[g.between(0, 3) : g.between(6, 9), g.between(0, 3) : g.between(6, 9)] = False
    return g.given(mask)


def between_transposes(g: Builder, x: Tensor) -> Tensor:
    """Work that transposes and views sink through."""
    need(x.rank >= 2)
    order = g.random.sample(range(x.rank), x.rank)
    y = g.op("Transpose", x, perm=order) if g.chance(0.7) else layers.conv(g, x)
    for _ in range(g.between(1, 3)):
        y = g.pick(*g.pick(elementwise.STEPS, layout.STEPS))(g, y)
    return g.op("Transpose", y, perm=np.argsort(order).tolist()) if y.rank == x.rank else y


def shared_heads(g: Builder, shape: list[int], group: int) -> Tensor:
    """Keys or values [batch, heads, positions, size], of which each head is there `group` times."""
    batch, heads, positions, size = shape
    if g.chance(0.5):
        x = g.op("Transpose", g.given(g.normal([batch, positions, heads, size])), perm=[0, 2, 1, 3])
    else:
        x = g.input(shape) if g.chance(0.2) else g.given(g.normal(shape))
    if heads == 1 and g.chance(0.5):
        return x
    if g.chance(0.1):
        return g.op("Tile", x, [1, group, 1, 1])
    x = g.op("Expand", g.op("Reshape", x, [batch, heads, 1, positions, size]), [1, 1, group, 1, 1])
    return g.op("Reshape", x, [batch, heads * group, positions, size])


def attention(g: Builder, x: Tensor) -> Tensor:
    batch, heads, group = g.pick(1, 1, 1, 2), g.pick(1, 2), g.pick(1, 2, 2, 3)
    rows, positions, size = g.pick(1, 2, 4, 5), g.pick(1, 4, 5, 17), g.pick(1, 4, 8, 16)
    q = g.given(g.normal([batch, heads * group, rows, size]))
    k, v = (shared_heads(g, [batch, heads, positions, size], group) for _ in range(2))

    def scaled(y: Tensor) -> Tensor:
        return g.stray_factor(y) if g.chance(0.3) else y

    scores = scaled(g.op("MatMul", q, scaled(g.op("Transpose", k, perm=[0, 1, 3, 2]))))
    shape = g.pick(
        *[[rows, positions]] * 3, [positions], [1, 1, rows, positions], g.broadcastable(scores.shape)
    )
    hidden = g.numbers.random(shape) < g.pick(0, 0.3, 0.6)
    mask = np.where(
        hidden, g.pick(-np.inf, -np.inf, -1e4, float(np.finfo("f").min)), g.pick(0, 1) * g.normal(shape)
    )
    if g.chance(0.9):
        scores = g.op("Add", *g.random.sample([scores, g.either(mask.astype(np.float32), 0.5)], 2))
    weights = g.op("Softmax", scaled(scores), axis=g.pick(*[3] * 12, 2))
    if g.opset >= 9 and g.chance(0.1):
        weights = g.op("Where", g.op("IsNaN", weights), np.zeros([], np.float32), weights)
    return g.op("MatMul", scaled(weights), v if g.chance(0.9) else scaled(v))


def rotary(g: Builder, x: Tensor) -> Tensor:
    half = g.pick(1, 2, 4, 8)
    x = g.input([g.pick(1, 2), g.pick(1, 3), g.pick(1, 3, 4), 2 * half])
    varies = g.pick([1, 1, x.shape[2]], [1, x.shape[1], 1], x.shape[:3], g.broadcastable(x.shape[:3], False))
    if g.chance(0.5):
        cos, sin = (g.either(g.normal([*varies, g.pick(*[2 * half] * 9, 1)])) for _ in range(2))
        middle = g.pick(*[half] * 9, 1)
        first, second = g.slice(x, 3, 0, middle), g.slice(mostly(g, x), 3, middle, 2 * half)
        turned = g.op("Concat", g.op("Neg", g.pick(*[second] * 9, first)), first, axis=3)
        return g.op("Add", g.op("Mul", x, cos), g.op("Mul", turned, sin))
    cos, sin = (g.either(g.normal([*varies, half, 1])) for _ in range(2))
    pairs = g.op("Reshape", x, [*x.shape[:3], half, 2])
    a, b = g.slice(pairs, 4, 0, 1), g.slice(mostly(g, pairs), 4, 1, 2)
    first = g.op("Sub", g.op("Mul", a, cos), g.op("Mul", b, sin))
    second = g.op("Add", g.op("Mul", a, sin), g.op("Mul", b, g.pick(*[cos] * 9, sin)))
    return g.op("Reshape", g.op("Concat", first, second, axis=4), x.shape)


def nearly_nothing(g: Builder, x: Tensor) -> Tensor:
    """Operators that look as if they could be dropped: along an axis of size 1, or with a neutral operand."""
    if g.chance(0.25):
        kind, neutral = g.pick(
            ("Add", 0), ("Sub", 0), ("Mul", 1), ("Div", 1), ("Mul", 0), ("Pow", 1), ("And", 1)
        )
        operands = [x, g.constant(np.full(g.broadcastable(x.shape), neutral, x.dtype))]
        return g.op(kind, *(operands if g.chance(0.7) else operands[::-1]))
    if g.chance(0.3):
        x = g.cast(x, g.any_dtype())
    axis = g.between(0, x.rank)
    x = g.moved("Unsqueeze", x, 13, "axes", [axis])
    match kind := g.pick(*names("Reduce Reduce ArgMax ArgMin Softmax LogSoftmax Hardmax CumSum Gather")):
        case "Reduce":
            return g.reduce(kind + g.pick(*elementwise.REDUCTIONS), x, [axis], keepdims=g.maybe(0, 1))
        case "CumSum":
            return g.op(kind, x, np.array(axis), exclusive=g.maybe(0, 1))
        case "Gather":
            return g.op(kind, x, np.zeros(g.pick([], [1], [2]), np.int64), axis=axis)
    return g.op(kind, x, axis=axis)


STEPS: dict[Step, float] = {
    spelled_activation: 4,
    spelled_norm: 2.5,
    spelled_softmax: 1,
    folded_layer: 5,
    winograd: 1.5,
    between_transposes: 6,
    attention: 5,
    rotary: 1.5,
    nearly_nothing: 5,
}
