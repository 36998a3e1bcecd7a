"""Quantized graphs in each spelling: QDQ, QOperator and dynamic."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tools.differential.case import Array
from tools.differential.onnx_graphs import elementwise, layers, layout
from tools.differential.onnx_graphs.builder import MICROSOFT, Builder, Step, Tensor
from tools.differential.onnx_graphs.oracle import names, need

QOPERATORS = names("Add AveragePool Concat Conv Gemm GlobalAveragePool LeakyRelu MatMul Mul Sigmoid Where")


@dataclass
class Coding:
    scale: Array
    zero_point: Array

    @property
    def pair(self) -> tuple[Array, Array]:
        return self.scale, self.zero_point


def coding_for(g: Builder, x: Tensor, dtype: Any = None) -> Coding:
    """One that roughly covers x."""
    dtype = dtype or g.pick("uint8", "int8", *["uint8", "int8"] * 5, "int16" if g.opset >= 21 else "int8")
    limits = np.iinfo(dtype)
    sizes = np.abs(x.value[np.isfinite(x.value)])
    reach = np.clip(np.quantile(sizes, 0.9) if sizes.size else 1, 0.01, 1e4)
    scale = reach * g.random.uniform(1, 5) / (limits.max - limits.min)
    if g.chance(0.15):
        scale = 2 ** np.round(np.log2(scale))
    middle = (limits.min + limits.max + 1) // 2
    zero_point = g.pick(middle, middle, limits.min, g.between(limits.min, limits.max))
    return Coding(np.array(scale, np.float32), np.array(zero_point, dtype))


def coded_weights(g: Builder, shape: list[int], axis: int, seven_bits: bool) -> tuple[Array, Coding]:
    """ONNX Runtime's integer sums saturate on a CPU without VNNI, unless signed weights have seven bits."""
    dtype = g.pick("int8", "int8", "uint8")
    each = [shape[axis]] if g.opset >= 13 and g.chance(0.5) else []
    scale = np.asarray(g.numbers.uniform(0.002, 0.01, each), np.float32)
    if dtype == "uint8":
        return g.integers(shape, 0, 255, dtype), Coding(scale, np.full(each, g.between(100, 150), dtype))
    most = 63 if seven_bits else 127
    return g.integers(shape, -most - 1, most, dtype), Coding(scale, np.zeros(each, dtype))


def round_trip(g: Builder, x: Tensor, coding: Coding) -> Tensor:
    return g.op("DequantizeLinear", g.op("QuantizeLinear", x, *coding.pair), *coding.pair)


def qdq_layer(g: Builder, x: Tensor, coding: Coding) -> Tensor:
    def dequantized(codes: Array, own: Coding, axis: int) -> Tensor:
        return g.op("DequantizeLinear", codes, *own.pair, axis=axis if own.scale.ndim else None)

    if x.rank < 3 or g.chance(0.25):
        need(x.rank)
        codes, own = coded_weights(g, [x.shape[-1], g.pick(1, 5, 16)], 1, False)
        return g.op("MatMul", x, dequantized(codes, own, 1))
    need(x.rank <= 5)
    shape, attributes = layers.conv_shape(g, x)
    if x.rank == 4 and x.shape[1] >= 16:
        shape, attributes = [16, x.shape[1], 3, 3], {"pads": [1, 1, 1, 1]}
    codes, own = coded_weights(g, shape, 0, False)
    # The bias is in whole steps of the sums, as quantizers write it. Any other would be rounded.
    steps = Coding(np.asarray(own.scale * coding.scale), np.zeros(own.scale.shape, np.int32))
    bias = g.maybe(dequantized(g.integers(shape[:1], -3000, 3000, "int32"), steps, 0))
    return g.op("Conv", x, dequantized(codes, own, 0), bias, **attributes)


def qdq(g: Builder, x: Tensor) -> Tensor:
    need(g.opset >= 10 and x.size)
    x = g.input([1, 16, g.between(6, 12), g.between(6, 12)]) if g.chance(0.08) else g.real(x, "float32")
    coding = coding_for(g, x)
    x = round_trip(g, x, coding)
    moves = (layout.transpose, layout.reshape, layout.cut, layout.pad, layout.concat, layout.gather)
    others = (elementwise.function, elementwise.activation, elementwise.reduction, layers.pool, layers.resize)
    for _ in range(g.between(1, 3)):
        match g.pick("layer", "layer", "layer", "pair", "pair", "move", "move", "other", "other", "other"):
            case "layer":
                x = qdq_layer(g, x, coding)
            case "pair":
                other = g.real(g.partner(x))
                other = round_trip(g, other, g.pick(coding, coding_for(g, other)))
                joins = other.shape == x.shape and x.rank and g.chance(0.3)
                x = (
                    g.op("Concat", x, other, axis=g.axis(x))
                    if joins
                    else g.op(g.pick("Add", "Sub", "Mul"), x, other)
                )
            case "move":
                x = g.pick(*moves)(g, x)
            case "other":
                x = g.pick(*others)(g, x)
        need(x.dtype == np.float32 and x.size)
        if g.chance(0.3):
            x = g.op("Relu", x) if g.chance(0.5) else g.clip(x, g.pick(0, -1, 0.3), g.pick(6, 1))
        if g.chance(0.1):
            break
        coding = coding if g.chance(0.3) else coding_for(g, x, g.maybe(coding.zero_point.dtype))
        x = round_trip(g, x, coding)
    return x


def by_axis(g: Builder, x: Tensor) -> Tensor:
    need(g.opset >= 13 and x.size)
    x = g.real(x, "float32")
    axis, block = g.axis(x), g.maybe(2, 3) if g.opset >= 21 else None
    shape = x.shape if block else [x.shape[axis]]
    if block:
        shape[axis] = -(-shape[axis] // block)
    scale = g.either(g.numbers.uniform(0.01, 0.05, shape).astype(np.float32), 0.2)
    zero_point = g.maybe(g.integers(shape, 0, 100, g.pick("int8", "uint8")))
    codes = g.op("QuantizeLinear", x, scale, zero_point, axis=axis, block_size=block)
    return g.op("DequantizeLinear", codes, scale, zero_point, axis=axis, block_size=block)


def qoperator(g: Builder, x: Tensor) -> Tensor:
    need(g.opset >= 10)
    x = layers.image(g, g.real(x, "float32"))
    coding = coding_for(g, x, g.pick("uint8", "uint8", "int8"))
    dtype = coding.zero_point.dtype
    result = coding if g.chance(0.2) else coding_for(g, x, dtype)
    first = (g.op("QuantizeLinear", x, *coding.pair), *coding.pair)
    other = (g.either(g.integers(x.shape, -128, 127, dtype)), *coding_for(g, x, dtype).pair)
    kind = g.pick(*QOPERATORS, "Conv", "AveragePool")
    contrib = f"{MICROSOFT}:QLinear{kind}"
    match kind:
        case "Conv":
            shape, attributes = layers.conv_shape(g, x)
            codes, own = coded_weights(g, shape, 0, True)
            bias = g.maybe(g.integers(shape[:1], -3000, 3000, "int32"))
            y = g.op("QLinearConv", *first, codes, *own.pair, *result.pair, bias, **attributes)
        case "MatMul":
            codes, own = coded_weights(g, [x.shape[-1], g.pick(1, 5, 16)], 1, True)
            y = g.op("QLinearMatMul", *first, codes, *own.pair, *result.pair)
        case "Add" | "Mul":
            y = g.op(contrib, *first, *other, *result.pair)
        case "Gemm":
            turned = g.pick(0, 1)
            codes, own = coded_weights(g, [x.shape[-1], 5][:: -1 if turned else 1], 1 - turned, True)
            operands = (
                g.ranked(first[0], 2),
                *coding.pair,
                codes,
                *own.pair,
                g.maybe(g.integers([5], -3000, 3000, "int32")),
            )
            y = g.op(f"{MICROSOFT}:QGemm", *operands, *result.pair, transB=turned, alpha=g.maybe(1.0, 0.5))
        case "Where":
            y = g.op(contrib, g.partner(x, bool), *first, *other, *result.pair)
        case "Concat":
            y = g.op(contrib, *result.pair, *first, *other, axis=g.axis(x))
        case "AveragePool":
            last = g.pick(0, 0, 1)
            attributes = layers.window(g, x.shape[1:-1] if last else x.shape[2:], False)
            attributes |= {
                "ceil_mode": g.maybe(0, 1) if "pads" in attributes else None,
                "channels_last": last,
            }
            y = g.op(contrib, *first, *result.pair, count_include_pad=g.maybe(0, 1), **attributes)
        case _:
            y = g.op(contrib, *first, *result.pair, alpha=0.2 if kind == "LeakyRelu" else None)
    return g.op("DequantizeLinear", y, *result.pair) if g.chance(0.6) else y


def dynamic(g: Builder, x: Tensor) -> Tensor:
    need(g.opset >= 11 and x.rank and x.size)
    x = g.real(x, "float32")
    codes, scale, zero_point = g.several("DynamicQuantizeLinear", x, results=3)
    if x.rank in (3, 4) and g.chance(0.4):
        shape, attributes = layers.conv_shape(g, x)
        weights, own = coded_weights(g, shape, 0, True)
        own = Coding(np.asarray(own.scale.flat[0]), np.asarray(own.zero_point.flat[0]))
        sums = g.op("ConvInteger", codes, weights, zero_point, own.zero_point, **attributes)
    else:
        weights, own = coded_weights(g, [x.shape[-1], g.pick(1, 5, 16)], 1, True)
        if g.chance(0.2):
            return g.op(f"{MICROSOFT}:DynamicQuantizeMatMul", x, weights, *own.pair)
        sums = g.op("MatMulInteger", codes, weights, g.pick(zero_point, zero_point, None), own.zero_point)
    y = g.op("Mul", g.cast(sums, "float32"), g.op("Mul", scale, own.scale))
    return g.op("Add", y, g.normal(y.shape[-1:])) if g.chance(0.5) else y


def four_bits(g: Builder, x: Tensor) -> Tensor:
    need(x.rank and x.size)
    depth, outputs = x.shape[-1], g.pick(1, 4, 17)
    blocks = -(-depth // 16)
    codes = g.integers([outputs, blocks, 8], 0, 255, "uint8")
    zero_points = g.maybe(g.integers([outputs * -(-blocks // 2)], 0, 255, "uint8"))
    operands = (g.real(x, "float32"), codes, g.normal([outputs * blocks], 0.1), zero_points)
    return g.op(f"{MICROSOFT}:MatMulNBits", *operands, K=depth, N=outputs, bits=4, block_size=16)


STEPS: dict[Step, float] = {qdq: 10, by_axis: 1, qoperator: 4, dynamic: 2, four_bits: 0.5}
