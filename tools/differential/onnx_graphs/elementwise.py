"""Steps that work element by element, and reductions."""

import numpy as np

from tools.differential.onnx_graphs.builder import MICROSOFT, Builder, Step, Tensor
from tools.differential.onnx_graphs.oracle import names, need

FUNCTIONS = names("""
    Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor HardSwish IsNaN Log Mish Reciprocal Round
    Sigmoid Sin Sinh Softplus Softsign Sqrt Tan Tanh Relu Relu Abs Neg Sign
""")
REDUCTIONS = names("L1 L2 LogSum LogSumExp Max Max Mean Mean Min Prod Sum Sum SumSquare")


def function(g: Builder, x: Tensor) -> Tensor:
    if x.dtype == bool:
        return g.op("Not", x)
    return g.op(g.pick(*FUNCTIONS) if x.is_float else g.pick("Abs", "Neg", "Sign", "Relu", "BitwiseNot"), x)


def activation(g: Builder, x: Tensor) -> Tensor:
    x = g.real(x)
    alpha = g.maybe(0.1, 0.5, 1.0, 2.0)
    match kind := g.pick(
        *names("LeakyRelu PRelu Elu Celu Selu ThresholdedRelu HardSigmoid Shrink Gelu IsInf fused")
    ):
        case "LeakyRelu":
            return g.op(kind, x, alpha=g.maybe(0.1, 0.0, -0.5, 1.0, 2.0))
        case "PRelu":
            return g.op(kind, x, g.either(g.normal(g.broadcastable(x.shape, False), 1, x.dtype)))
        case "HardSigmoid":
            return g.op(kind, x, alpha=g.maybe(1 / 6, 1 / 6, 0.1667, -0.3), beta=g.maybe(0.5, 0.4))
        case "Shrink":
            return g.op(kind, x, lambd=alpha, bias=g.maybe(0.5, 1.5))
        case "Gelu":
            return g.op(kind, x, approximate=g.maybe("tanh", "none"))
        case "IsInf":
            return g.op(kind, x, detect_negative=g.maybe(0, 1), detect_positive=g.maybe(0, 1))
        case "fused":
            return g.op(f"{MICROSOFT}:{g.pick('Gelu', 'FastGelu', 'QuickGelu')}", g.real(x, "float32"))
    return g.op(kind, x, alpha=alpha)


def arithmetic(g: Builder, x: Tensor) -> Tensor:
    if x.dtype == bool:
        return g.op(g.pick("And", "Or", "Xor"), x, g.partner(x))
    other = g.partner(x) if g.chance(0.7) else g.constant(np.array(g.pick(0, 1, 1, 2, 3), x.dtype))
    kind = g.pick(*names("Add Add Sub Mul Mul Div Min Max"), *(["Sum", "Mean"] if x.is_float else []))
    more = [g.partner(x)] if kind in ("Min", "Max", "Sum", "Mean") and g.chance(0.2) else []
    return g.op(kind, *g.pick((x, other), (x, other), (other, x)), *more)


def modulo(g: Builder, x: Tensor) -> Tensor:
    other = g.partner(x)
    fmod = 1 if x.is_float else g.pick(0, 1)
    return g.op("Mod", x, other, fmod=fmod)


def bits(g: Builder, x: Tensor) -> Tensor:
    need(x.dtype.kind in "iu")
    if x.dtype.kind == "u" and g.chance(0.4):
        counts = g.integers(g.broadcastable(x.shape), 0, 8 * x.dtype.itemsize - 1, x.dtype)
        return g.op("BitShift", x, counts, direction=g.pick("LEFT", "RIGHT"))
    return g.op(g.pick("BitwiseAnd", "BitwiseOr", "BitwiseXor"), x, g.partner(x))


def power(g: Builder, x: Tensor) -> Tensor:
    if x.is_float:
        exponent = g.pick(0, 1, 2, 2, 3, 4, 0.5, -0.5, -1, -2, 1.5)
        whole = exponent == int(exponent) and g.chance(0.2)
        return g.op("Pow", x, g.either(np.array(exponent, "int64" if whole else x.dtype), 0.1))
    return g.op("Pow", x, np.array(g.between(0, 4), g.pick(x.dtype, np.dtype("float32"))))


def comparison(g: Builder, x: Tensor) -> Tensor:
    other = g.partner(x)
    if x.size and g.chance(0.4):
        other = g.constant(x.value.flat[g.between(0, x.size - 1)])
        if x.dtype.kind in "iu":
            other.value = np.asarray(other.value ^ x.dtype.type(g.pick(0, 1)))
    mask = g.op(g.pick("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"), x, other)
    return g.op("Where", mask, *g.pick((x, g.partner(x)), (g.partner(x), x))) if g.chance(0.6) else mask


def where(g: Builder, x: Tensor) -> Tensor:
    return g.op("Where", g.partner(x, bool), x, g.partner(x))


def clip(g: Builder, x: Tensor) -> Tensor:
    if x.is_float and g.chance(0.7):
        return g.clip(x, g.maybe(0, 0, -1, 2), g.maybe(6, 1, 0.5))
    low, high = (g.either(g.array([], x.dtype)) for _ in range(2))
    need(not np.isnan([low.value, high.value]).any())
    return g.op("Clip", x, g.maybe(low), g.maybe(high))


def cast(g: Builder, x: Tensor) -> Tensor:
    y = g.cast(x, g.pick(g.any_dtype(), g.any_dtype(), "float16", "int32", "int64", "bool"))
    if g.chance(0.6):
        return y
    return g.op("CastLike", y, x) if g.opset >= 15 and g.chance(0.3) else g.cast(y, x.dtype)


def tell_zeros(g: Builder, x: Tensor) -> Tensor:
    """What makes much of the difference between zero and nearly zero."""
    need(x.is_float)
    match kind := g.pick("Greater", "Greater", "Equal", "Cast", "Sign", "Log", "Div", "Ceil"):
        case "Greater" | "Equal":
            return g.op(kind, x, 0)
        case "Cast":
            return g.cast(x, bool)
        case "Div":
            return g.op(kind, x, x)
    return g.op(kind, x)


def reduction(g: Builder, x: Tensor) -> Tensor:
    kind = g.pick(*REDUCTIONS)
    axes = g.random.sample(range(x.rank), g.between(0, x.rank)) if g.chance(0.5) else [g.axis(x)]
    keep_all = g.maybe(0, 1) if not axes and g.opset >= 18 else None
    return g.reduce(f"Reduce{kind}", x, axes or None, keepdims=g.maybe(0, 1), noop_with_empty_axes=keep_all)


def position(g: Builder, x: Tensor) -> Tensor:
    last = g.maybe(0, 1) if g.opset >= 12 else None
    return g.op(g.pick("ArgMax", "ArgMin"), x, axis=g.axis(x), keepdims=g.maybe(0, 1), select_last_index=last)


def top_k(g: Builder, x: Tensor) -> Tensor:
    axis = g.axis(x)
    need(x.size)
    count = g.between(1, x.shape[axis])
    if g.opset < 10:
        return g.op("TopK", x, results=2, axis=axis, k=count)
    return g.op("TopK", x, [count], results=2, axis=axis, largest=g.maybe(0, 1) if g.opset > 10 else None)


def cumulative_sum(g: Builder, x: Tensor) -> Tensor:
    return g.op("CumSum", x, np.array(g.axis(x)), exclusive=g.maybe(0, 1), reverse=g.maybe(0, 1))


def softmax(g: Builder, x: Tensor) -> Tensor:
    x = g.real(x)
    if g.chance(0.2):
        x = g.op("Mul", x, 30)
    y = g.op(
        g.pick("Softmax", "Softmax", "Softmax", "LogSoftmax", "Hardmax"),
        x,
        axis=g.pick(g.axis(x), x.rank - 1),
    )
    return g.op("Log", y) if g.chance(0.2) else y


STEPS: dict[Step, float] = {
    function: 6,
    activation: 3,
    arithmetic: 8,
    modulo: 1,
    bits: 2,
    power: 1.5,
    comparison: 3,
    where: 1,
    clip: 2,
    cast: 4,
    reduction: 5,
    position: 3,
    top_k: 1,
    cumulative_sum: 1,
    softmax: 2,
}
