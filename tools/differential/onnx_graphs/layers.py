"""Convolutions, products, pools, norms and resizing."""

import math
from typing import Any

import numpy as np

from tools.differential.case import Array
from tools.differential.onnx_graphs.builder import MICROSOFT, Builder, Step, Tensor
from tools.differential.onnx_graphs.oracle import names, need


def image(g: Builder, x: Tensor) -> Tensor:
    return g.ranked(g.real(x), x.rank if 3 <= x.rank <= 5 else 4)


def weights(g: Builder, shape: list[int], like: Tensor) -> Array:
    return g.normal(shape, max(math.prod(shape[1:]), 1) ** -0.5, like.dtype)


def window(g: Builder, sizes: list[int], dilates: bool = True) -> dict[str, Any]:
    """The attributes of one that fits."""
    kernel = [g.pick(1, 2, 3, 3, 5 if len(sizes) < 3 else 1) for _ in sizes]
    strides = [g.pick(1, 1, 2, 3) for _ in sizes]
    if g.chance(0.15):
        # A stride beyond the kernel would ask for negative padding.
        strides = [*map(min, strides, kernel)]
        return {"kernel_shape": kernel, "strides": strides, "auto_pad": g.pick("SAME_UPPER", "SAME_LOWER")}
    if g.chance(0.05):
        return {"kernel_shape": [*map(min, kernel, sizes)], "strides": strides, "auto_pad": "VALID"}
    pads = [g.pick(0, size // 2, g.between(0, size - 1)) for size in 2 * kernel]
    room = [size + pads[i] + pads[i + len(sizes)] for i, size in enumerate(sizes)]
    kernel = [*map(min, kernel, room)]
    fits = [2 * each - 1 <= size for each, size in zip(kernel, sizes, strict=True)]
    dilations = [g.pick(1, 1, 2) if fit else 1 for fit in fits] if dilates else None
    return {"kernel_shape": kernel, "strides": strides, "pads": pads, "dilations": dilations}


def conv_shape(g: Builder, x: Tensor) -> tuple[list[int], dict[str, Any]]:
    """The shape of the weights, and the attributes."""
    channels = x.shape[1]
    groups = g.pick(1, 1, channels, 2 - channels % 2)
    outputs = groups * (g.pick(1, 1, 2) if groups > 2 else g.pick(1, 3, 4, 8, 17))
    attributes = window(g, x.shape[2:])
    return [outputs, channels // groups, *attributes["kernel_shape"]], attributes | {"group": groups}


def conv(g: Builder, x: Tensor) -> Tensor:
    x = image(g, x)
    shape, attributes = conv_shape(g, x)
    bias = g.maybe(g.either(g.normal(shape[:1], 1, x.dtype), 0.05))
    return g.op("Conv", x, g.either(weights(g, shape, x), 0.05), bias, **attributes)


def conv_transpose(g: Builder, x: Tensor) -> Tensor:
    x = image(g, x)
    need(x.rank < 5)
    attributes = window(g, x.shape[2:])
    if "pads" in attributes:
        attributes["output_padding"] = g.maybe([g.between(0, stride - 1) for stride in attributes["strides"]])
    if "pads" in attributes and g.chance(0.2):
        steps = zip(x.shape[2:], attributes["strides"], attributes["kernel_shape"], strict=True)
        sizes = [max((size - 1) * stride + each - g.between(0, 3), 1) for size, stride, each in steps]
        attributes |= {"pads": None, "dilations": None, "output_padding": None, "output_shape": sizes}
    groups, outputs = g.pick(1, 1, x.shape[1]), g.pick(1, 2, 5)
    kernel = weights(g, [x.shape[1], outputs, *attributes["kernel_shape"]], x)
    bias = g.maybe(g.normal([groups * outputs], 1, x.dtype))
    y = g.op("ConvTranspose", x, kernel, bias, group=groups, **attributes)
    need(y.size)
    return y


def matmul(g: Builder, x: Tensor) -> Tensor:
    need(x.rank)
    batch = g.broadcastable(x.shape[:-2]) if g.chance(0.4) else []
    shape = [*batch, x.shape[-1], g.pick(1, 3, 8, 17)] if g.chance(0.9) else x.shape[-1:]
    other = g.either(g.normal(shape, 0.5, x.dtype) if x.is_float else g.array(shape, x.dtype))
    if other.rank > 1 and g.chance(0.2):
        order = [*range(other.rank - 2), other.rank - 1, other.rank - 2]
        other = g.op(
            "Transpose", g.either(np.ascontiguousarray(other.value.transpose(order)), 0.7), perm=order
        )
    return g.op("MatMul", x, other)


def gemm(g: Builder, x: Tensor) -> Tensor:
    x = g.ranked(g.real(x), 2)
    turn_a, turn_b, outputs = g.pick(0, 0, 1), g.pick(0, 1), g.pick(1, 4, 9)
    rows, depth = x.shape[:: -1 if turn_a else 1]
    b = g.either(g.normal([outputs, depth] if turn_b else [depth, outputs], 0.5, x.dtype))
    c = g.either(g.normal(g.broadcastable([rows, outputs], False), 1, x.dtype))
    factors: dict[str, Any] = {"alpha": g.maybe(1.0, 0.5, -2.0), "beta": g.maybe(1.0, 0.0, 0.5)}
    return g.op("Gemm", x, b, g.maybe(c) if g.opset >= 11 else c, transA=turn_a, transB=turn_b, **factors)


def einsum(g: Builder, x: Tensor) -> Tensor:
    need(0 < x.rank < 5 and x.size and x.is_float)
    sizes = dict(zip("abcd", x.shape, strict=False)) | {"z": 3}
    other = g.random.sample(list(sizes), g.between(1, 2))
    letters = sorted({*"abcd"[: x.rank], *other})
    result = g.random.sample(letters, g.between(0, len(letters)))
    equation = f"{'abcd'[: x.rank]},{''.join(other)}->{''.join(result)}"
    return g.op(
        "Einsum", x, g.either(g.normal([sizes[each] for each in other], 1, x.dtype)), equation=equation
    )


def pool(g: Builder, x: Tensor) -> Tensor:
    x = g.ranked(x, 4) if x.dtype.itemsize == 1 and x.dtype != bool else image(g, x)
    kind = g.pick("MaxPool", "MaxPool", "AveragePool", "AveragePool", "LpPool", "Global")
    if kind == "Global":
        return g.op(g.pick("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"), x)
    attributes = window(g, x.shape[2:], g.opset >= (10 if kind == "MaxPool" else 19))
    if g.chance(0.1):
        attributes = {"kernel_shape": x.shape[2:]}
    if g.opset >= (18 if kind == "LpPool" else 10) and "pads" in attributes:
        attributes["ceil_mode"] = g.maybe(0, 1)
    if kind == "AveragePool":
        attributes["count_include_pad"] = g.maybe(0, 1)
    with_indices = kind == "MaxPool" and g.opset >= 8 and x.rank < 5 and g.chance(0.2)
    return g.op(kind, x, results=2 if with_indices else 1, **attributes)


def batch_norm(g: Builder, x: Tensor) -> Tensor:
    x = g.real(x)
    need(x.rank >= 2 and x.size)
    scale, shift, mean, deviation = (g.normal(x.shape[1:2], 1, x.dtype) for _ in range(4))
    if g.chance(0.2):
        scale[0] = 0
    return g.op("BatchNormalization", x, scale, shift, mean, np.abs(deviation), epsilon=g.maybe(1e-3, 0.1))


def norm(g: Builder, x: Tensor) -> Tensor:
    x = g.real(x)
    need(x.rank >= 2 and x.size)
    axis = g.pick(-1, -1, g.axis(x))
    epsilon = g.maybe(1e-3, 1e-6, 0.1)
    gain, shift = (g.either(g.normal(x.shape[axis:], 1, x.dtype), 0.1) for _ in range(2))
    by_channel = [g.normal(x.shape[1:2], 1, x.dtype) for _ in range(2)]
    match g.pick(*names("layer layer rms instance group lp local skip variance")):
        case "layer":
            results = g.pick(1, 1, 1, 3)
            return g.op(
                "LayerNormalization", x, gain, g.maybe(shift), axis=axis, epsilon=epsilon, results=results
            )
        case "rms":
            kind = "RMSNormalization" if g.opset >= 23 else "SimplifiedLayerNormalization"
            return g.op(kind, x, gain, axis=axis, epsilon=epsilon)
        case "instance":
            return g.op("InstanceNormalization", x, *by_channel, epsilon=epsilon)
        case "group":
            need(g.opset >= 21 and x.dtype != np.float64)
            return g.op("GroupNormalization", x, *by_channel, num_groups=2 - x.shape[1] % 2, epsilon=epsilon)
        case "lp":
            return g.op("LpNormalization", x, axis=axis, p=g.maybe(1, 2))
        case "variance":
            return g.op("MeanVarianceNormalization", g.ranked(x, 4), axes=g.maybe([2, 3], [1, 2, 3]))
        case "local":
            return g.op(
                "LRN", g.ranked(x, 4), size=g.pick(1, 3, 5), alpha=g.maybe(0.5), beta=g.maybe(0.5, 1.0)
            )
    need(axis == -1)
    return g.op(
        f"{MICROSOFT}:SkipLayerNormalization", x, g.input(x.shape, x.dtype), gain, shift, epsilon=epsilon
    )


def resize(g: Builder, x: Tensor) -> Tensor:
    mode = g.pick("nearest", "nearest", "nearest", "linear", "linear", "cubic" if g.opset >= 11 else "linear")
    x = g.ranked(x, g.pick(4, 4, 4, 3, 2, 1 if mode == "nearest" else 5))
    if mode != "nearest":
        # ONNX Runtime truncates a blend of integers, where ONNX's reference rounds it.
        x = g.real(x, "float32")
    axes = g.pick([1, 2], [2, 3], [2, 3], [2, 3]) if x.rank == 4 else [*range(x.rank)][-g.between(1, 2) :]
    scales = np.ones(x.rank, np.float32)
    for axis in axes:
        any_size = g.between(1, 24) / x.shape[axis]
        scales[axis] = g.pick(
            1, 2, 2, 3, 0.5, 1.5, 0.6, 0.7, 1.1, 1 / 3, 2.5, any_size, g.random.uniform(0.3, 3)
        )
    if g.opset < 10:
        scales = np.maximum(scales, 1)
        if g.opset < 9:
            return g.op("Upsample", x, scales=scales.tolist(), mode=mode)
        return g.op("Upsample", x, scales, mode=mode)
    if g.opset == 10:
        return g.op("Resize", x, scales, mode=mode)

    transforms = names("half_pixel half_pixel pytorch_half_pixel align_corners asymmetric tf_crop_and_resize")
    transforms += ["tf_half_pixel_for_nn"] * (g.opset < 13) + ["half_pixel_symmetric"] * (g.opset >= 19)
    transform = g.pick(*transforms)
    attributes: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": transform}
    if mode == "nearest":
        attributes["nearest_mode"] = g.maybe("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    if mode == "cubic":
        attributes |= {"cubic_coeff_a": g.maybe(-0.5), "exclude_outside": g.maybe(0, 1)}
    if mode != "nearest" and g.opset >= 18 and g.chance(0.3):
        attributes["antialias"] = 1
    region = np.repeat(np.array([[0], [1]], np.float32), x.rank, 1)
    if transform == "tf_crop_and_resize":
        region[:, axes] = [[g.pick(0, 0.2, -0.25) for _ in axes], [g.pick(1, 0.7, 1.25) for _ in axes]]
        attributes["extrapolation_value"] = g.maybe(7.0)
    sizes = np.maximum(np.round(scales * x.shape), 1).astype(np.int64)
    by_sizes = g.chance(0.4)
    if g.opset >= 18 and g.chance(0.4):
        scales, sizes, region = scales[axes], sizes[axes], region[:, axes]
        policy = g.maybe("not_larger", "not_smaller") if by_sizes else None
        attributes |= {"axes": axes, "keep_aspect_ratio_policy": policy}
    roi = region.ravel() if transform == "tf_crop_and_resize" or g.opset < 13 else None
    given = (scales[:0] if g.opset < 13 else None, sizes) if by_sizes else (scales,)
    y = g.op("Resize", x, roi, *given, **attributes)
    crops, filters = (
        transform == "tf_crop_and_resize",
        "antialias" in attributes or (mode, axes) == ("cubic", [1, 2]),
    )
    # In a filtered image that is channels-last, ONNX Runtime misplaces the extrapolated values.
    need(not (crops and filters and axes == [1, 2]))
    if crops or filters:
        # Here ONNX Runtime copies an axis whose size stays, where ONNX crops or scales it.
        need(y.rank == x.rank and all(y.shape[axis] != x.shape[axis] for axis in axes))
    return y


def grid_sample(g: Builder, x: Tensor) -> Tensor:
    x = g.ranked(g.real(x, "float32"), 4)
    modes = ("linear", "nearest", "cubic") if g.opset >= 20 else ("bilinear", "nearest", "bicubic")
    grid = g.either(g.normal([x.shape[0], 3, 4, 2], 0.7))
    if g.opset >= 20 and g.chance(0.3):
        size = [x.shape[0], 1, g.between(2, 4), 5]
        grid = g.op("AffineGrid", g.either(g.normal([x.shape[0], 2, 3])), size, align_corners=g.maybe(0, 1))
    outside = g.maybe("zeros", "border", "reflection")
    return g.op(
        "GridSample", x, grid, mode=g.maybe(*modes), padding_mode=outside, align_corners=g.maybe(0, 1)
    )


def suppress(g: Builder, x: Tensor) -> Tensor:
    """With x as the scores."""
    scores = g.ranked(g.real(x, "float32"), 3)
    boxes = g.either(np.abs(g.normal([scores.shape[0], scores.shape[2], 4])))
    overlap, threshold = np.array(g.pick(0, 0.1, 0.5), np.float32), g.maybe(np.zeros([], np.float32))
    return g.op(
        "NonMaxSuppression",
        boxes,
        scores,
        [g.pick(1, 3, 2**62)],
        overlap,
        threshold,
        center_point_box=g.maybe(0, 1),
    )


STEPS: dict[Step, float] = {
    suppress: 0.4,
    conv: 6,
    conv_transpose: 2,
    matmul: 3,
    gemm: 2,
    einsum: 1,
    pool: 4,
    batch_norm: 1,
    norm: 3,
    resize: 6,
    grid_sample: 0.7,
}
