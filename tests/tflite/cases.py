"""Seeded models with many operators side by side, so that each output shows one operator alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.tflite.net import RELU, RELU1, RELU6, SAME, TANH, VALID, Net, litert_outputs, micro_outputs

i8, u8, i16, i32, i64, f32 = np.int8, np.uint8, np.int16, np.int32, np.int64, np.float32
ORACLES = {"litert": litert_outputs, "tflite-micro": micro_outputs}


@dataclass
class Case:
    build: Any
    oracles: tuple[str, ...]
    calls: int

    def make(self, seed):
        """The file, each call's inputs, and each oracle's outputs for them."""
        net = Net(seed)
        self.build(net)
        content = net.finished() if "litert" in self.oracles else net.packed()
        calls = net.calls(self.calls)
        return content, calls, {name: ORACLES[name](content, calls) for name in self.oracles}


CASES = {}


def case(*oracles, calls=1):
    def register(build):
        CASES[build.__name__] = Case(build, oracles or ("litert",), calls)
        return build

    return register


BOTH = ("litert", "tflite-micro")


def window(padding, down=1, across=1, activation=0, **more):
    return {
        "padding": padding,
        "strideH": down,
        "strideW": across,
        "fusedActivationFunction": activation,
        **more,
    }


def layers(net, x, weights, result):
    """x is [N, 7, 6, 8]. `weights(shape, axis)` gives weights and a bias, and `result()` a result's scale."""
    dilated = {"dilationHFactor": 2, "dilationWFactor": 1}
    for shape, options in [
        ((5, 3, 3, 8), window(SAME, 2, 2, RELU6)),
        ((20, 1, 1, 8), window(VALID, activation=RELU)),
        ((4, 2, 3, 8), window(SAME, **dilated)),
    ]:
        net.out("CONV_2D", x, *weights(shape, 0), quant=result(), options="Conv2D", **options)
    for shape, options in [
        ((1, 3, 3, 8), window(SAME, activation=RELU1, depthMultiplier=1)),
        ((1, 3, 2, 16), window(VALID, 1, 2, depthMultiplier=2, **dilated)),
    ]:
        net.out(
            "DEPTHWISE_CONV_2D", x, *weights(shape, 3), quant=result(), options="DepthwiseConv2D", **options
        )
    net.out("FULLY_CONNECTED", x, *weights((7, 48), 0), quant=result(), options="FullyConnected")
    kept = {"keepNumDims": True, "fusedActivationFunction": RELU}
    net.out("FULLY_CONNECTED", x, *weights((9, 8), None), quant=result(), options="FullyConnected", **kept)


def transposed_layers(net, x, weights, result):
    for size, shape, options in [
        ((14, 12), (3, 3, 3, 8), window(SAME, 2, 2)),
        ((13, 17), (3, 4, 2, 8), window(SAME, 2, 3)),
        ((16, 7), (2, 3, 2, 8), window(VALID, 2, 1, RELU)),
    ]:
        filters, bias = weights(shape, 0)
        like = net.graph.tensors[x].type
        y = net.out(
            "TRANSPOSE_CONV",
            [1, *size, shape[0]],
            filters,
            x,
            bias,
            to=f32,
            quant=result(),
            options="TransposeConv",
            **options,
        )
        net.graph.tensors[y].type = like


def float_weights(net):
    return lambda shape, axis: (net.floats(*shape), net.floats(shape[axis or 0]))


def coded_weights(net, x, bias_type=i32):
    def weights(shape, axis):
        scales = net.values(f32, 1 if axis is None else shape[axis], 0.002, 0.006)
        filters = net.constant(net.values(i8, shape, -127), (scales, 0), axis or 0)
        if bias_type is f32:
            return filters, net.floats(shape[axis or 0])
        bias = net.values(bias_type, shape[axis or 0], -3000, 3000)
        return filters, net.constant(bias, (scales * net.scales(x), 0))

    return weights


def nibbles(net, shape, quant, axis=0):
    codes = net.values(i8, shape, -7, 7).ravel().astype(u8) & 15
    return net.tensor("int4", shape, quant, axis, codes[::2] | codes[1::2] << 4)


def pools(net, x):
    for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D"):
        net.out(name, x, options="Pool2D", **window(SAME, 2, 2, filterHeight=3, filterWidth=2))
        net.out(name, x, options="Pool2D", **window(VALID, 1, 2, RELU6, filterHeight=2, filterWidth=2))


@case()
def float_layers(net):
    x = net.input((1, 7, 6, 8))
    layers(net, x, float_weights(net), lambda: None)
    transposed_layers(net, x, float_weights(net), lambda: None)
    pools(net, x)
    net.out("L2_POOL_2D", x, options="Pool2D", **window(SAME, 2, 1, filterHeight=2, filterWidth=3))
    net.out("CONV_2D", x, net.floats(6, 3, 3, 4), net.floats(6), options="Conv2D", **window(SAME))
    halves = net.op("DEQUANTIZE", net.values(np.float16, (3, 8)), to=f32)
    net.out("FULLY_CONNECTED", x, halves, None, options="FullyConnected")
    volume = net.op("RESHAPE", x, [1, 7, 3, 4, 4])
    net.out(
        "CONV_3D",
        volume,
        net.floats(3, 2, 2, 4, 3),
        net.floats(3),
        options="Conv3D",
        **window(SAME, 1, 2, RELU, strideD=2),
    )
    for turn_x, turn_y in [(False, False), (True, True)]:
        other = net.floats(7, 5, 6) if turn_y else net.floats(8, 5)
        net.out("BATCH_MATMUL", x, other, options="BatchMatMul", adjX=turn_x, adjY=turn_y)
    net.out("BATCH_MATMUL", x, x, options="BatchMatMul", adjY=True)
    net.out(
        "LOCAL_RESPONSE_NORMALIZATION",
        x,
        options="LocalResponseNormalization",
        radius=2,
        bias=1,
        alpha=0.3,
        beta=0.75,
    )


@case()
def sparse_weights(net):
    """Blocks of 1x4 in compressed rows."""
    dense = net.values(f32, (6, 3, 4))
    kept = net.values(bool, (6, 3))
    weights = net.tensor(f32, (6, 12), data=dense[kept])
    starts, places = np.cumsum([0, *kept.sum(1)]), np.nonzero(kept)[1]
    listed = schema.DimensionMetadataT(
        1, 0, 1, schema.Int32VectorT(starts.tolist()), 3, schema.Uint8VectorT(places.tolist())
    )
    levels = [schema.DimensionMetadataT(0, 6), listed, schema.DimensionMetadataT(0, 4)]
    net.graph.tensors[weights].sparsity = schema.SparsityParametersT([0, 1, 2], [1], levels)
    net.out(
        "FULLY_CONNECTED",
        net.input((2, 12)),
        net.op("DENSIFY", weights, shape=(6, 12)),
        None,
        options="FullyConnected",
    )


@case(*BOTH)
def int8_layers(net):
    x = net.input((1, 7, 6, 8), i8, net.quant(0.02))
    layers(net, x, coded_weights(net, x), lambda: net.quant(0.05))
    transposed_layers(net, x, coded_weights(net, x), lambda: net.quant(0.05))
    pools(net, x)
    other = net.input((1, 7, 5, 8), i8, net.quant(0.02))
    net.out("BATCH_MATMUL", x, other, quant=net.quant(0.1), options="BatchMatMul", adjY=True)
    bias = net.constant(net.values(i32, 6, -99, 99), (0.05 * net.scales(x), 0))
    net.out(
        "FULLY_CONNECTED",
        x,
        nibbles(net, (6, 8), (0.05, 0)),
        bias,
        quant=net.quant(0.03),
        options="FullyConnected",
    )
    # As in the dead channels of MLPerf Tiny's wake words.
    weights = net.constant(net.values(i8, (2, 1, 1, 8), -127), ([4e-8, 6e-8], 0))
    bias = net.constant(np.array([2**30 + 77, -(2**30)], i32), (net.scales(weights) * net.scales(x), 0))
    net.out("CONV_2D", x, weights, bias, quant=net.quant(0.03), options="Conv2D", **window(SAME))


@case(*BOTH)
def int16_layers(net):
    x = net.input((1, 7, 6, 8), i16, net.quant(1e-4, i16))
    layers(net, x, coded_weights(net, x, i64), lambda: net.quant(4e-4, i16))
    transposed_layers(net, x, coded_weights(net, x, i64), lambda: net.quant(4e-4, i16))
    pools(net, x)


@case()
def uint8_layers(net):
    x = net.input((1, 7, 6, 8), u8, net.quant(0.02, u8))

    def weights(shape, axis):
        filters = net.constant(net.values(u8, shape), net.quant(0.004, u8))
        return filters, net.constant(
            net.values(i32, shape[axis or 0], -3000, 3000), (net.scales(filters) * net.scales(x), 0)
        )

    layers(net, x, weights, lambda: net.quant(0.05, u8))
    pools(net, x)
    other = net.input((1, 7, 6, 8), u8, net.quant(0.03, u8))
    net.out("ADD", x, other, quant=net.quant(0.04, u8), options="Add")
    net.out("CONCATENATION", x, other, quant=net.quant(0.03, u8), options="Concatenation", axis=3)
    net.out("SOFTMAX", x, quant=(1 / 256, 0), options="Softmax", beta=1)
    net.out("QUANTIZE", x, to=i8, quant=(net.scales(x), net.graph.tensors[x].quantization.zeroPoint - 128))


@case()
def hybrid_layers(net):
    x = net.input((2, 7, 6, 8))
    layers(net, x, coded_weights(net, x, f32), lambda: None)
    rows = net.input((3, 64))
    net.out(
        "FULLY_CONNECTED",
        rows,
        nibbles(net, (6, 64), (net.values(f32, 6, 0.02, 0.05), 0)),
        net.floats(6),
        options="FullyConnected",
    )
    blocks = nibbles(net, (6, 64), None)
    scales = net.constant((2.0 ** net.values(i8, (6, 2), -6, -3)).astype(np.float16))
    details = schema.BlockwiseQuantizationT(scales, -1, 32)
    net.graph.tensors[blocks].quantization = schema.QuantizationParametersT(detailsType=2, details=details)
    net.out("FULLY_CONNECTED", rows, blocks, net.floats(6), options="FullyConnected")
    only_stored = net.op("DEQUANTIZE", coded_weights(net, x, f32)((5, 64), 0)[0], to=f32)
    net.out("FULLY_CONNECTED", rows, only_stored, None, options="FullyConnected")
    ids = net.input((5,), i32, low=0, high=8)
    for table in (
        net.floats(9, 4),
        coded_weights(net, x, f32)((9, 4), 0)[0],
        nibbles(net, (9, 4), (net.values(f32, 9, 0.1, 1), 0)),
    ):
        net.out("EMBEDDING_LOOKUP", ids, table, to=f32)


def coded_functions(net, dtype, step, probability):
    x, y = (net.input((2, 4, 4, 16), dtype, net.quant(3 * step, dtype)) for _ in range(2))
    row = net.constant(net.values(dtype, 16), net.quant(step, dtype))
    for name, options in [("ADD", "Add"), ("SUB", "Sub"), ("MUL", "Mul")]:
        more = {} if name == "MUL" else {"potScaleInt16": False}
        net.out(
            name,
            x,
            y,
            quant=net.quant(9 * step, dtype),
            options=options,
            fusedActivationFunction=RELU6,
            **more,
        )
        net.out(name, row, x, quant=net.quant(4 * step, dtype), options=options, **more)
    net.out("RELU", x, quant=net.quant(2 * step, dtype))
    net.out("LEAKY_RELU", x, quant=net.quant(2 * step, dtype), options="LeakyRelu", alpha=0.2)
    net.out("LOGISTIC", x, quant=probability)
    net.out("TANH", x, quant=(1 / (1 + np.iinfo(dtype).max), 0))
    net.out("MEAN", x, [1, 2], quant=net.quant(step, dtype), options="Reducer")
    net.out("MEAN", x, [0, -1], quant=net.quant(step, dtype), options="Reducer", keepDims=True)
    net.out("SUM", x, [1], quant=net.quant(9 * step, dtype), options="Reducer")
    net.out("PAD", x, [[0, 0], [1, 0], [0, 2], [0, 0]])
    net.out("MAXIMUM", x, net.op("TRANSPOSE", x, [0, 2, 1, 3]))
    for other in (i8, i16):
        net.out(
            "QUANTIZE",
            x,
            to=other,
            quant=net.quant(400 * step / np.iinfo(other).max * np.iinfo(dtype).max / 128, other),
        )
    net.out("DEQUANTIZE", x, to=f32)
    # Every other input is half a step from a code.
    halves = net.op(
        "MUL", net.op("ROUND", net.input((64,), low=-90, high=90)), np.float32(0.125), options="Mul"
    )
    net.out("QUANTIZE", halves, to=dtype, quant=(0.25, 0))
    return x, y


@case(*BOTH)
def int8_functions(net):
    x, y = coded_functions(net, i8, 0.02, (1 / 256, -128))
    net.out("RELU6", x)
    net.out("HARD_SWISH", x, quant=net.quant(0.04))
    net.out("PRELU", x, net.constant(net.values(i8, (1, 1, 16)), net.quant(0.004)), quant=net.quant(0.05))
    net.out("SQUARED_DIFFERENCE", x, y, quant=net.quant(0.9))
    net.out("SOFTMAX", x, quant=(1 / 256, -128), options="Softmax", beta=0.7)
    net.out("REDUCE_MAX", x, [3], options="Reducer")
    net.out("CONCATENATION", x, x, options="Concatenation", axis=-2)
    net.out("RESIZE_NEAREST_NEIGHBOR", x, [5, 7], options="ResizeNearestNeighbor")


@case(*BOTH)
def int16_functions(net):
    coded_functions(net, i16, 8e-5, (1 / 32768, 0))


@case()
def more_int8_functions(net):
    x = net.input((2, 4, 4, 16), i8, net.quant(0.03))
    positive = net.input((50,), i8, (0.02, -128), low=-100)
    net.out("RSQRT", positive, quant=(0.01, -128))
    for name in ("ABS", "EXP", "ELU"):
        net.out(name, x, quant=net.quant(0.05))
    net.out("GELU", x, quant=net.quant(0.03), options="Gelu")
    net.out("RESIZE_BILINEAR", x, [7, 5], options="ResizeBilinear", halfPixelCenters=True)
    net.out("L2_NORMALIZATION", x, quant=(1 / 128, 0), options="L2Norm")
    net.out("LOG_SOFTMAX", x, quant=(16 / 256, 127))
    net.out("ARG_MAX", x, [3], to=i32, options="ArgMax", outputType=2)


@case(calls=3)
def suppression(net):
    boxes, scores = net.input((20, 4)), net.input((20,))
    halves = np.array([[0, 0, 2, 1], [0, 0, 1, 1]], f32), np.array([2, 1], f32)
    for operands, most, overlap in [
        ((boxes, scores), 4, 0.3),
        ((boxes, scores), 25, 0.2),
        ((boxes, scores), 3, 0),
        (halves, 2, 0.5),
    ]:
        limits = np.int32(most), f32(overlap), f32(-0.2)
        net.out("NON_MAX_SUPPRESSION_V4", *operands, *limits, to=[i32, i32])
        net.out("NON_MAX_SUPPRESSION_V5", *operands, *limits, f32(0), to=[i32, f32, i32])


@case()
def layer_norms(net):
    """As litert-torch spells one, and then three that only look like it."""
    x = net.input((1, 6, 6))
    for axes, rows, start in [
        ([0, 2], [1, 6, 1], 0),
        ([0, 1], [1, 6, 1], 0),
        ([0, 2], [1, 1, 6], 0),
        ([0, 2], [1, 6, 1], 1),
    ]:
        mean = net.op("MEAN", x, axes, options="Reducer")
        squares = net.op("SQUARED_DIFFERENCE", x, net.op("RESHAPE", mean, rows))
        spread = net.op("ADD", net.op("MEAN", squares, axes, options="Reducer"), f32(0.01), options="Add")
        factor = net.op("RSQRT", spread)
        shift = net.op("SUB", f32(start), net.op("MUL", factor, mean, options="Mul"), to=f32, options="Sub")
        scaled = net.op("MUL", x, net.op("RESHAPE", factor, rows), options="Mul")
        net.out("ADD", scaled, net.op("RESHAPE", shift, rows), options="Add")


@case()
def float_functions(net):
    x, y, positive = net.input((2, 3, 5)), net.input((3, 5)), net.input((2, 3, 5), low=0.1)
    for name in [
        "ABS",
        "CEIL",
        "COS",
        "ELU",
        "EXP",
        "FLOOR",
        "HARD_SWISH",
        "LOGISTIC",
        "LOG_SOFTMAX",
        "NEG",
        "RELU",
        "RELU6",
        "RELU_0_TO_1",
        "RELU_N1_TO_1",
        "ROUND",
        "SIGN",
        "SIN",
        "SQUARE",
        "TANH",
        "ZEROS_LIKE",
    ]:
        net.out(name, x)
    for name in ("LOG", "RSQRT", "SQRT"):
        net.out(name, positive)
    for name in ("FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "POW", "PRELU", "SQUARED_DIFFERENCE"):
        net.out(name, positive if name == "POW" else x, y)
    for name in ("Add", "Sub", "Mul", "Div"):
        net.out(name.upper(), y, x, options=name, fusedActivationFunction=RELU1)
    masks = [
        net.out(name, x, y, to=bool)
        for name in ("LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "EQUAL", "NOT_EQUAL")
    ]
    net.out("LOGICAL_OR", net.out("LOGICAL_AND", masks[0], masks[5]), net.out("LOGICAL_NOT", masks[1]))
    net.out("SELECT_V2", masks[0], x, y, to=f32)
    net.out("SELECT", np.array([True, False]), x, positive, to=f32)
    net.out("ATAN2", x, positive)
    net.out("ADD_N", x, x, positive)
    net.out("GELU", x, options="Gelu")
    net.out("GELU", x, options="Gelu", approximate=True)
    net.out("LEAKY_RELU", x, options="LeakyRelu", alpha=0.3)
    net.out("SOFTMAX", x, options="Softmax", beta=0.5)
    net.out("L2_NORMALIZATION", x, options="L2Norm")
    net.out("FAKE_QUANT", x, options="FakeQuant", min=-1.1, max=0.9, numBits=5)
    net.out("BUCKETIZE", x, to=i32, options="Bucketize", boundaries=[-1, 0, 0.5])
    for name in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"):
        net.out(name, x, [0, -1, 2], options="Reducer", keepDims=name == "SUM")
    for name in ("REDUCE_ANY", "REDUCE_ALL"):
        net.out(name, masks[0], [1], options="Reducer")
    net.out("ARG_MAX", x, [1], to=i64, options="ArgMax", outputType=4)
    net.out("ARG_MIN", x, [-1], to=i32, options="ArgMin", outputType=2)
    net.out("TOPK_V2", x, np.int32(3), to=[f32, i32])
    for exclusive, reverse in [(False, False), (True, True), (True, False)]:
        net.out("CUMSUM", x, np.int32(1), options="Cumsum", exclusive=exclusive, reverse=reverse)
    whole = net.input((6,), i32, low=-99, high=99)
    for name in ("FLOOR_DIV", "FLOOR_MOD", "BITWISE_XOR", "RIGHT_SHIFT"):
        net.out(name, whole, [7])
    net.out("DIV", whole, [-7], options="Div")
    net.out("CAST", x, to=i32)
    net.out("CAST", whole, to=bool)
    net.out("BITCAST", net.out("BITCAST", whole, to=i16), to=np.uint32)


@case(calls=3)
def movement(net):
    """Two axes are open."""
    x = net.input((2, 4, 6, 8), open_axes=(0, 1))
    shape = net.out("SHAPE", x, to=i32, options="Shape", outType=2)
    rows = net.op("STRIDED_SLICE", shape, [1], [2], [1], options="StridedSlice", shrinkAxisMask=1)
    net.out("RESHAPE", x, net.op("PACK", np.int32(-1), rows, np.int32(12), options="Pack", valuesCount=3))
    net.out("RANGE", np.int32(9), rows, np.int32(-2))
    net.out("FILL", net.op("BROADCAST_ARGS", shape, [1, 1]), np.float32(1.5), to=f32)
    net.out("RANK", x, to=i32)
    net.out("TRANSPOSE", x, [3, 0, 2, 1])
    net.out("SQUEEZE", net.op("EXPAND_DIMS", x, [-2]), options="Squeeze", squeezeDims=[3])
    net.out("SLICE", x, [0, 1, 2, 3], [-1, 2, -1, 1])
    for begin, end, strides, masks in [
        ([0, -1, 1, 7], [9, 0, -1, 0], [1, -1, 2, -3], {}),
        ([1, 0, 2], [0, 0, 5], [1, 1, 1], {"ellipsisMask": 2, "shrinkAxisMask": 1}),
        ([0, 0, 2], [1, 0, 0], [1, 1, -1], {"newAxisMask": 2, "beginMask": 4, "endMask": 5}),
    ]:
        net.out("STRIDED_SLICE", x, begin, end, strides, options="StridedSlice", **masks)
    margins = [[0, 0], [2, 1], [0, 3], [1, 1]]
    net.out("PADV2", x, margins, np.float32(-3))
    for mode in (0, 1):
        net.out("MIRROR_PAD", x, margins, options="MirrorPad", mode=mode)
    net.out("SPLIT", np.int32(-1), x, to=[f32] * 2, options="Split", numSplits=2)
    net.out("SPLIT_V", x, [1, -1, 2], np.int32(2), results=3, options="SplitV", numSplits=3)
    small = net.op("SLICE", x, [0, 0, 0, 0], [-1, -1, 2, 1])
    net.out("UNPACK", small, results=2, options="Unpack", num=2, axis=2)
    net.out("TILE", small, [1, 2, 2, 1])
    sizes = net.op("SHAPE", small, to=i32, options="Shape", outType=2)
    net.out("BROADCAST_TO", small, net.op("MUL", sizes, [1, 1, 1, 3], options="Mul"))
    net.out("REVERSE_V2", x, [1, 2])
    net.out("DEPTH_TO_SPACE", x, options="DepthToSpace", blockSize=2)
    net.out("CONV_2D", x, net.floats(2, 3, 3, 8), net.floats(2), options="Conv2D", **window(SAME, 2, 2))
    for corners, centres in [(False, False), (True, False), (False, True)]:
        for name, options in [("BILINEAR", "Bilinear"), ("NEAREST_NEIGHBOR", "NearestNeighbor")]:
            net.out(
                f"RESIZE_{name}",
                small,
                [7, 3],
                options=f"Resize{options}",
                alignCorners=corners,
                halfPixelCenters=centres,
            )


@case(calls=2)
def indexing(net):
    x = net.input((2, 4, 6, 2))
    places = net.input((2, 3), i32, low=0, high=3)
    net.out("SPACE_TO_DEPTH", x, options="SpaceToDepth", blockSize=2)
    net.out(
        "BATCH_TO_SPACE_ND",
        net.out("SPACE_TO_BATCH_ND", x, [2, 3], [[1, 1], [0, 3]]),
        [2, 3],
        [[0, 1], [2, 0]],
    )
    net.out("GATHER", x, places, options="Gather", axis=1)
    net.out("GATHER", x, places, options="Gather", axis=2, batchDims=1)
    pairs = net.input((5, 2), i32, low=0, high=1)
    picked = net.out("GATHER_ND", x, pairs)
    net.out("SCATTER_ND", pairs, picked, [2, 3, 6, 2], to=f32)
    net.out(
        "SPARSE_TO_DENSE",
        [[0, 1], [2, 0]],
        [3, 2],
        net.input((2,)),
        np.float32(7),
        to=f32,
        options="SparseToDense",
    )
    net.out("ONE_HOT", places, np.int32(3), np.float32(2), np.float32(-1), to=f32, options="OneHot", axis=1)
    starts = net.input((4,), i32, low=-1, high=5)
    for shape in [(2, 1, 6, 2), (2, 3, 6, 1)]:
        net.out("DYNAMIC_UPDATE_SLICE", x, net.floats(*shape), starts)
    net.out("WHERE", net.op("GREATER", x, np.float32(1.5), to=bool), to=i64)
    net.out("REVERSE_SEQUENCE", x, [3, 1], options="ReverseSequence", seqDim=1)
    net.out("SEGMENT_SUM", picked, [0, 0, 1, 1, 2])
    net.out("UNSORTED_SEGMENT_SUM", picked, [1, -1, 0, 1, 2], np.int32(4))


@case()
def spectra(net):
    x = net.input((3, 2, 14))
    bins = net.op("RFFT2D", x, [4, 16], to=np.complex64)
    net.out("REAL", bins, to=f32)
    net.out("IMAG", net.op("RESHAPE", bins, [-1, 3]), to=f32)
    frames = net.op("RFFT2D", net.op("RESHAPE", x, [6, 1, 14]), [1, 8], to=np.complex64)
    net.out("COMPLEX_ABS", frames, to=f32)


def lstm_operands(net, batch, coupled=False, peepholes=False, width=None):
    """The 17 weights and biases of a layer with 5 inputs and 6 cells, and its two states."""

    def gates(*shape):
        return [None if coupled else net.floats(*shape), *(net.floats(*shape) for _ in range(3))]

    projection = net.floats(width, 6) if width else None
    states = [net.tensor(f32, (batch, size), variable=True) for size in (width or 6, 6)]
    return [
        *gates(6, 5),
        *gates(6, width or 6),
        *(gates(6)[:3] if peepholes else [None] * 3),
        *gates(6),
        projection,
        None,
    ], states


@case(calls=3)
def float_recurrence(net):
    x, step = net.input((2, 4, 5)), net.input((2, 5))
    options = {"options": "UnidirectionalSequenceLSTM", "fusedActivationFunction": TANH}
    for batch, variant, more in [
        (2, {}, {"cellClip": 0.4}),
        (4, {"coupled": True, "peepholes": True, "width": 3}, {"timeMajor": True}),
        (2, {"width": 3}, {"projClip": 0.1}),
    ]:
        weights, states = lstm_operands(net, batch, **variant)
        net.out("UNIDIRECTIONAL_SEQUENCE_LSTM", x, *weights, *states, *[None] * 4, **options, **more)
    weights, states = lstm_operands(net, 2)
    net.out(
        "LSTM",
        step,
        *weights,
        *states,
        *(net.floats(6) for _ in range(4)),
        options="LSTM",
        fusedActivationFunction=TANH,
    )
    # With merged outputs and the batch first, LiteRT misplaces the second sequence's state.
    (forwards, first), (backwards, second) = lstm_operands(net, 4), lstm_operands(net, 4)
    both = {"fusedActivationFunction": TANH, "mergeOutputs": True, "timeMajor": True}
    net.out(
        "BIDIRECTIONAL_SEQUENCE_LSTM",
        x,
        *forwards,
        *backwards,
        *first,
        *second,
        *[None] * 9,
        options="BidirectionalSequenceLSTM",
        **both,
    )
    for name, source, table in [("RNN", step, "RNN"), ("UNIDIRECTIONAL_SEQUENCE_RNN", x, "SequenceRNN")]:
        state = net.tensor(f32, (2, 3), variable=True)
        net.out(
            name,
            source,
            net.floats(3, 5),
            net.floats(3, 3),
            net.floats(3),
            state,
            options=table,
            fusedActivationFunction=RELU,
        )
    history = net.tensor(f32, (2, 24), variable=True)
    net.out(
        "SVDF",
        step,
        net.floats(6, 5),
        net.floats(6, 4),
        net.floats(3),
        history,
        options="SVDF",
        rank=2,
        fusedActivationFunction=RELU,
    )


def coded_lstm(net, dtype, bias_type, memory_scale):
    x = net.input((2, 3, 19), dtype, net.quant(2 / np.iinfo(dtype).max, dtype))
    hidden = (1 / np.iinfo(dtype).max, -2 if dtype is i8 else 0)
    weights = [
        net.constant(net.values(i8, (7, n), -127), (net.quant(0.004)[0], 0)) for n in [19] * 4 + [7] * 4
    ]
    biases = [
        net.constant(net.values(bias_type, 7, -9000, 9000), (net.scales(w) * net.scales(x), 0))
        for w in weights[:4]
    ]
    states = (
        net.tensor(dtype, (2, 7), hidden, variable=True),
        net.tensor(i16, (2, 7), (memory_scale, 0), variable=True),
    )
    operands = (*weights, *[None] * 3, *biases, None, None, *states, *[None] * 4)
    options = {"fusedActivationFunction": TANH, "cellClip": 1.5}
    net.out(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        x,
        *operands,
        quant=hidden,
        shape=(2, 3, 7),
        options="UnidirectionalSequenceLSTM",
        **options,
    )
    net.graph.operators[-1].intermediates = [
        *(net.tensor(f32, (0,)) for _ in range(4)),
        net.tensor(dtype, (0,), hidden),
    ]


def coded_svdf(net, dtype, zero_point=0):
    x = net.input((2, 21), i8, net.quant(0.02))
    step = 8 / np.iinfo(dtype).max
    features = net.constant(net.values(i8, (6, 21), -127), (0.003, 0))
    times = net.constant(
        net.values(dtype, (6, 3), *((-900, 900) if dtype is i16 else (-127, 127))),
        (0.001 if dtype is i16 else 0.007, 0),
    )
    bias = net.constant(net.values(i32, 3, -500, 500), (np.float32(step) * net.scales(times), 0))
    history = net.tensor(dtype, (2, 18), (step, zero_point), variable=True)
    net.out(
        "SVDF",
        x,
        features,
        times,
        bias,
        history,
        quant=(0.02, -128),
        shape=(2, 3),
        options="SVDF",
        rank=2,
        fusedActivationFunction=RELU,
    )


@case(*BOTH, calls=4)
def int8_recurrence(net):
    coded_lstm(net, i8, i32, 2**-12)
    coded_lstm(net, i8, i32, 2**-11)
    coded_svdf(net, i16)


@case("tflite-micro", calls=4)
def micro_recurrence(net):
    """Forms that LiteRT does not run."""
    coded_lstm(net, i16, i64, 2**-14)
    coded_svdf(net, i8, 11)
    x = net.input((3, 10), i8, net.quant(0.1))
    shares = net.out(
        "SOFTMAX", x, to=i16, quant=(1 / 65536, -32768), shape=(3, 10), options="Softmax", beta=1
    )
    net.out("QUANTIZE", shares, to=i32, quant=(1 / 32768, 0), shape=(3, 10))


@case("tflite-micro", calls=4)
def audio_front_end(net):
    """From 20 new samples a call to 6 int8 features."""
    u32 = np.uint32
    samples = net.input((20,), i16, low=-3000, high=3000)
    late = net.op("SignalDelay", samples, custom={"delay_length": 7}, shape=(20,))
    frame, valid = net.op(
        "SignalFramer",
        late,
        to=[i16, bool],
        custom={"frame_size": 60, "frame_step": 20, "prefill": True},
        shape=(1, 60),
    )
    net.graph.tensors[valid].shape = []
    weighted = net.op(
        "SignalWindow", frame, (np.hanning(60) * 4096).astype(i16), custom={"shift": 12}, shape=(1, 60)
    )
    scaled, bits = net.op(
        "SignalFftAutoScale",
        net.op("RESHAPE", weighted, [60], shape=(60,)),
        to=[i16, i32],
        custom={},
        shape=(60,),
    )
    net.graph.tensors[bits].shape = []
    net.out("SignalRfft", scaled, custom={"T": 7, "fft_length": 128}, shape=(130,))
    bins = net.out("SignalRfft", scaled, custom={"T": 7, "fft_length": 64}, shape=(66,))
    energies = net.op("SignalEnergy", bins, to=u32, custom={"start_index": 2, "end_index": 31}, shape=(33,))
    falling, starts = net.values(i16, 28, 0, 4096), np.arange(0, 28, 4, dtype=i16)
    bands = (falling, 4096 - falling, starts + 2, starts, np.full(7, 4, i16))
    sums = net.op("SignalFilterBank", energies, *bands, to=np.uint64, custom={"num_channels": 6}, shape=(6,))
    roots = net.op("SignalFilterBankSquareRoot", sums, bits, to=u32, custom={}, shape=(6,))
    rule = {
        "smoothing": 409,
        "one_minus_smoothing": 15975,
        "alternate_smoothing": 983,
        "alternate_one_minus_smoothing": 15401,
    }
    rule |= {
        "clamping": False,
        "min_signal_remaining": 819,
        "num_channels": 6,
        "smoothing_bits": 10,
        "spectral_subtraction_bits": 14,
    }
    clean, noise = net.op("SignalFilterBankSpectralSubtraction", roots, results=2, custom=rule, shape=(6,))
    gains = np.where(
        np.arange(125) % 4 == 2, net.values(i16, 125, 20, 90), net.values(i16, 125, -9, 9)
    ).astype(i16)
    normalized = net.op("SignalPCAN", clean, noise, gains, custom={"snr_shift": 3}, shape=(6,))
    logs = net.out(
        "SignalFilterBankLog",
        normalized,
        to=i16,
        custom={"input_correction_bits": 3, "output_scale": 64},
        shape=(6,),
    )
    y = net.op("CAST", logs, to=i32, shape=(6,))
    for name, number in [("MUL", 256), ("DIV", 666), ("ADD", -128), ("MINIMUM", 127)]:
        y = net.op(name, y, np.int32(number), shape=(6,), options=None if name == "MINIMUM" else name.title())
    net.out("CAST", y, to=i8, shape=(6,))


def body(net, *shapes):
    """A subgraph with a float input of each shape, or an int32 scalar for None."""
    inner = Net(parent=net)
    return inner, [inner.input((), i32) if shape is None else inner.input(shape) for shape in shapes]


@case(calls=4)
def control_flow(net):
    x, turns = net.input((2, 40)), net.input((), i32, low=0, high=4)
    shapes = (None, None, (2, 40), (40, 40))
    test, (turn, last, _, _) = body(net, *shapes)
    test.out("LESS", turn, last, to=bool)
    step, (turn, last, y, weights) = body(net, *shapes)
    step.out("ADD", turn, np.int32(1), options="Add")
    step.graph.outputs.append(last)
    step.out(
        "TANH",
        step.op("FULLY_CONNECTED", y, weights, None, options="FullyConnected", shape=(2, 40)),
        shape=(2, 40),
    )
    step.graph.outputs.append(weights)
    loop = {"condSubgraphIndex": test.index, "bodySubgraphIndex": step.index}
    results = net.op(
        "WHILE",
        np.int32(0),
        turns,
        x,
        net.floats(40, 40, size=0.2),
        to=[i32, i32, f32, f32],
        options="While",
        **loop,
    )
    net.graph.outputs += [results[0], results[2]]
    sides = [body(net, (2, 40)) for _ in range(3)]
    for (side, (y,)), name in zip(sides, ("SIN", "ABS", "EXP"), strict=True):
        side.out(name, y, shape=(2, 40))
    condition = net.op("GREATER", net.op("SUM", x, [0, 1], options="Reducer"), np.float32(0), to=bool)
    net.out(
        "IF",
        condition,
        x,
        to=f32,
        options="If",
        thenSubgraphIndex=sides[0][0].index,
        elseSubgraphIndex=sides[1][0].index,
    )
    call = {
        "name": "tests.exp",
        "decompositionSubgraphIndex": sides[2][0].index,
        "compositeAttributes": [0, 0, 1, 0, 0, 36, 1],
    }
    net.out("STABLEHLO_COMPOSITE", x, shape=(2, 40), options="StableHLOComposite", **call)


@case(calls=3)
def variables(net):
    """A streaming convolution, whose buffer a subgraph fills once."""
    handle = {"to": "resource", "options": "VarHandle", "container": "", "sharedName": "buffer"}
    start = Net(parent=net)
    start.op("ASSIGN_VARIABLE", start.op("VAR_HANDLE", **handle), start.floats(1, 3, 1, 4), results=0)
    net.op("CALL_ONCE", results=0, options="CallOnce", initSubgraphIndex=start.index)
    buffer = net.op("VAR_HANDLE", **handle)
    past = net.op("READ_VARIABLE", buffer, to=f32, shape=(1, 3, 1, 4))
    frames = net.op("CONCATENATION", past, net.input((1, 1, 1, 4)), options="Concatenation", axis=1)
    net.op("ASSIGN_VARIABLE", buffer, net.op("SLICE", frames, [0, 1, 0, 0], [1, 3, 1, 4]), results=0)
    net.out("CONV_2D", frames, net.floats(2, 4, 1, 4), net.floats(2), options="Conv2D", **window(VALID))
