"""Writes data/operators/NAME.onnx and NAME.npz, as make_data.py does: the operators of detectors, and those
that ONNX Runtime's optimizers, quantizers and model builder write.

    build/env/oracle/bin/python -m tests.onnx.make_operator_data
"""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from tests.onnx.make_data import DATA, build, codes, normal, random, save, weights


def case(name, nodes, *calls, **constants):
    """Each call names its inputs. Every result whose name starts with `y` is an output."""
    model = build(f"{name} () => () {{ {nodes} }}".replace("ms.", "com.microsoft."), opset=21)
    graph = model.graph
    for key, value in constants.items():
        graph.initializer.append(
            value if isinstance(value, TensorProto) else numpy_helper.from_array(np.asarray(value), key)
        )
    for key, value in calls[0].items():
        kind = helper.np_dtype_to_tensor_dtype(np.asarray(value).dtype)
        graph.input.append(helper.make_tensor_value_info(key, kind, [None] * np.ndim(value)))
    graph.output.extend(
        onnx.ValueInfoProto(name=y) for node in graph.node for y in node.output if y[:1] == "y"
    )
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, calls[0])
    for output, y in zip(graph.output, results, strict=True):
        kind = helper.np_dtype_to_tensor_dtype(y.dtype)
        output.CopyFrom(helper.make_tensor_value_info(output.name, kind, [None] * y.ndim))
    save(f"operators/{name}", model, *(call.values() for call in calls))


def boxes(count, size):
    corners = random.uniform(-2, size, (count, 2))
    return np.float32(np.hstack([corners, corners + random.uniform(0, size / 2, (count, 2))]))


def detectors():
    case(
        "roi_align",
        """y1 = RoiAlign <output_height = 3, output_width = 2, spatial_scale = 0.5> (x, boxes, images)
        y2 = RoiAlign <output_height = 2, output_width = 2, sampling_ratio = 2,
                       coordinate_transformation_mode = "output_half_pixel"> (x, boxes, images)
        y3 = RoiAlign <mode = "max", output_height = 2, sampling_ratio = 3> (x, boxes, images)""",
        *(
            {"x": normal(2, 9, h, w), "boxes": boxes(n, 12), "images": random.integers(0, 2, n)}
            for h, w, n in [(6, 7, 7), (1, 5, 2), (3, 3, 0)]
        ),
    )
    case(
        "deform_conv",
        """y1 = DeformConv <group = 2, offset_group = 3, pads = [1, 0, 0, 1], strides = [2, 1],
                            dilations = [1, 2]> (x, w, offsets, b, mask)""",
        *(
            {"x": normal(n, 6, h, w), "offsets": normal(n, 36, *out, size=2), "mask": normal(n, 18, *out)}
            for n, h, w, out in [(2, 6, 5, (3, 4)), (1, 3, 3, (1, 2))]
        ),
        w=weights(4, 3, 3, 2),
        b=normal(4),
    )
    case(
        "col2im",
        "y1 = Col2Im <pads = [1, 0, 2, 1], strides = [2, 1], dilations = [1, 2]> (x, image, block)",
        {"x": normal(2, 18, 16), "image": np.int64([6, 5])},
        {"x": normal(1, 6, 6), "image": np.int64([2, 4])},
        block=np.int64([3, 2]),
    )
    case(
        "unique",
        """y1, y2, y3, y4 = Unique (x)
        y5, y6, y7, y8 = Unique <sorted = 0, axis = 0> (x)
        y9, y10, y11, y12 = Unique <axis = -1> (x)""",
        *({"x": np.float32(random.integers(-1, 2, shape))} for shape in [(12, 2), (2, 9), (1, 1)]),
    )
    case(
        "scatters",
        " ".join(
            f"""y_{kind} = ScatterElements <axis = 1, reduction = "{kind}"> (x, places, updates)
            y_rows_{kind} = ScatterND <reduction = "{kind}"> (x, rows, updates)"""
            for kind in ("add", "mul", "min", "max")
        ),
        {"x": normal(3, 4), "places": random.integers(-4, 4, (3, 4)), "updates": normal(3, 4)},
        rows=np.int64([[2], [0], [-1]]),
    )
    case(
        "suppression",
        """y1 = NonMaxSuppression (boxes, scores, few, overlap, least)
        y2 = NonMaxSuppression <center_point_box = 1> (boxes, scores, all, overlap)
        y3 = NonMaxSuppression (boxes, scores, all, overlap, least)""",
        *(
            {"boxes": boxes(2 * n, 9).reshape(2, n, 4) + 2, "scores": normal(2, 3, n, size=size)}
            for n, size in [(40, 1), (5, 0.01), (1, 9)]
        ),
        few=np.int64([4]),
        all=np.int64([2**63 - 1]),
        overlap=np.float32([0.1]),
        least=np.float32([0.5]),
    )


def whole_detector():
    """As torchvision's and YOLO's: it scales and pads a picture, and may find nothing or too much."""
    case(
        "detector",
        """sides = Shape <start = 2> (x)  shortest = ReduceMin (sides)  real_sides = Cast <to = 1> (sides)
        real_shortest = Cast <to = 1> (shortest)  factor = Div (six, real_shortest)
        scaled = Mul (real_sides, factor)  floored = Floor (scaled)  wanted = Cast <to = 7> (floored)
        sizes = Concat <axis = 0> (front, wanted)  picture = Resize <mode = "linear"> (x, , , sizes)
        real_wanted = Cast <to = 1> (wanted)  quarters = Div (real_wanted, four)  whole = Ceil (quarters)
        grown = Mul (whole, four)  multiples = Cast <to = 7> (grown)  missing = Sub (multiples, wanted)
        pads = Concat <axis = 0> (nothing, nothing, nothing, missing)  padded = Pad (picture, pads)
        y1 = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (padded, w)
        turned = Transpose <perm = [0, 2, 3, 1]> (y1)  rows = Reshape (turned, by_five)
        boxes, column = Split <axis = 1> (rows, widths)  scores = Squeeze (column, one)
        good = Greater (scores, least)
        good_boxes = Compress <axis = 0> (boxes, good)  good_scores = Compress (scores, good)
        count = Size (good_boxes)  empty = Equal (count, zero)
        kept = If (empty) <
          then_branch = g () => (int64[0] none) { none = Constant <value = int64[0] {}> () },
          else_branch = h () => (int64[?] numbers) {
            top = ReduceMax (good_boxes)  moved = Add (good_boxes, top)
            b = Unsqueeze (moved, first)  s = Unsqueeze (good_scores, two_axes)
            found = NonMaxSuppression (b, s, many, overlap)  numbers = Gather <axis = 1> (found, two) }>
        best = Slice (kept, first, most)  y2 = Gather (good_scores, best)
        length = Shape (y2)  spare = Sub (most, length)  ends = Concat <axis = 0> (first, spare)
        y3 = Pad (y2, ends)""",
        *(
            {"x": normal(1, 2, h, w, size=size)}
            for h, w, size in [
                (9, 9, 2),
                (5, 11, 0.01),
                (13, 7, 9),
                (6, 6, 1),
                (4, 6, 0.6),
                (12, 16, 3),
                (6, 8, 0),
            ]
        ),
        w=weights(5, 2, 3, 3),
        **{name: np.float32(x) for name, x in {"six": 6, "four": 4, "least": 0.5, "overlap": [0.3]}.items()},
        **{
            name: np.int64(x)
            for name, x in {"zero": 0, "two": 2, "first": [0], "one": [1], "most": [3]}.items()
        },
        **{name: np.int64(x) for name, x in {"front": [1, 2], "nothing": [0, 0], "two_axes": [0, 1]}.items()},
        **{name: np.int64(x) for name, x in {"by_five": [-1, 5], "widths": [4, 1], "many": [99]}.items()},
    )


def fusions():
    case(
        "fused_layers",
        """y1 = ms.FusedConv <activation = "Relu", pads = [1, 1, 1, 1]> (x, w, b, x)
        y2 = ms.FusedConv <activation = "Clip", activation_params = [-0.2, 0.4]> (x, w)
        y3 = ms.FusedConv <activation = "HardSigmoid", activation_params = [0.4, 0.3]> (x, w, b)
        y4 = ms.FusedConv <activation = "LeakyRelu", activation_params = [0.3]> (x, w, b)
        flat = Flatten <axis = 3> (x)
        y5 = ms.FusedGemm <activation = "Selu", activation_alpha = 0.5, activation_gamma = 2.0, transB = 1,
                           alpha = 0.5> (flat, m, b)
        y6 = ms.FusedGemm <activation = "Tanh", transB = 1> (flat, m, b)
        y7 = ms.FusedMatMul <transA = 1, alpha = 0.3> (x, x)
        y8 = ms.FusedMatMul <transBatchA = 1, transBatchB = 1, transB = 1> (x, x)
        y9 = ms.FusedMatMul <transBatchA = 1, transBatchB = 1, transA = 1> (x, x)
        y10 = ms.TransposeMatMul <transB = 1> (x, m)
        bytes = Cast <to = 3> (x)
        y11 = ms.NhwcMaxPool <kernel_shape = [2, 3], strides = [1, 2], pads = [0, 1, 1, 0]> (bytes)""",
        {"x": normal(2, 3, 4, 5, size=2)},
        w=weights(3, 3, 3, 3),
        b=normal(3),
        m=weights(3, 5),
    )
    tables = {"word": (9, 8), "position": (7, 8), "segment": (2, 8), "gain": (8,), "shift": (8,)}
    case(
        "embeddings",
        """y1, y2, y3 = ms.EmbedLayerNormalization (
            words, segments, word, position, segment, gain, shift, mask)
        y4 = ms.EmbedLayerNormalization <mask_index_type = 0> (
            words, , word, position, , gain, shift, , segments)
        y5, y6 = ms.QEmbedLayerNormalization (words, segments, q_word, q_position, q_segment, q_gain, q_shift,
                                              mask, s1, s2, s1, s2, s1, z1, z2, z2, z1, z2)""",
        *(
            {
                "words": np.int32(random.integers(0, 9, shape)),
                "segments": np.int32(random.integers(0, 2, shape)),
                "mask": np.int32(np.arange(shape[1]) <= 2 * np.arange(shape[0])[:, None]),
            }
            for shape in [(2, 5), (1, 1)]
        ),
        **{name: normal(*shape) for name, shape in tables.items()},
        **{f"q_{name}": codes(np.uint8, *shape) for name, shape in tables.items()},
        s1=np.float32(0.01),
        s2=np.float32(0.02),
        z1=np.uint8(100),
        z2=np.uint8(140),
    )


def attention():
    def call(batch, length, past):
        flags = random.integers(0, 2, (batch, length, past + length), np.int32)
        flags[..., 0] = 1
        ends = random.integers(1, length + 1, batch, np.int32)
        return {
            "x": normal(batch, length, 8),
            "past": normal(2, batch, 2, past, 4),
            "flags": flags[:, 0].copy(),
            "square": flags,
            "ends": ends,
            "spans": np.concatenate([ends, ends // 2]),
            "bias": normal(1, 2, length, length),
        }

    calls = [call(2, 5, 3), call(1, 1, 4), call(3, 2, 0)]
    case(
        "attention",
        """y1 = ms.Attention <num_heads = 2> (x, w, b, ends, , bias)
        y2 = ms.Attention <num_heads = 2, scale = 0.3, qkv_hidden_sizes = [6, 6, 12]> (x, w, b, spans)
        y3, y4 = ms.Attention <num_heads = 2, unidirectional = 1> (x, w, b, flags, past)
        y5, y6 = ms.Attention <num_heads = 2, mask_filter_value = -1.0> (x, w, b, square, past)
        q, scale, zero = DynamicQuantizeLinear (x)
        y7 = ms.QAttention <num_heads = 2> (q, bytes, b, scale, steps, ends, zero)
        y8, y9 = ms.QAttention <num_heads = 2, unidirectional = 1> (
            q, bytes, b, scale, steps, flags, zero, , past)""",
        *calls,
        w=weights(8, 24),
        b=normal(24),
        bytes=codes(np.int8, 8, 24),
        steps=abs(normal(24, size=0.01)),
    )
    case(
        "multi_head_attention",
        """k = Sin (x)  v = Cos (x)
        past_k = Gather (past, zero)  past_v = Gather (past, one)
        y1 = ms.MultiHeadAttention <num_heads = 2> (x, k, v, b, ends, bias)
        y2, y3, y4 = ms.MultiHeadAttention <num_heads = 2, unidirectional = 1> (
            x, k, v, b, flags, , past_k, past_v)
        y5, y6, y7 = ms.MultiHeadAttention <num_heads = 2, scale = 1.0> (x, k, v, , square, , past_k, past_v)
        y8 = ms.MultiHeadAttention <num_heads = 2> (x, y3, y4, b)""",
        *calls,
        b=normal(24),
        zero=np.int64(0),
        one=np.int64(1),
    )


def group_query_attention():
    def call(length, past, total, ends):
        batch = len(ends)
        return {
            "x": normal(batch, length, 96),
            "past_k": normal(batch, 1, past, 32),
            "past_v": normal(batch, 1, past, 32),
            "last": np.int32(ends) - 1,
            "total": np.int32([total]),
            "bias": normal(1, 1, length, total),
            "positions": random.integers(0, 9, (batch, length)),
        }

    cache = "past_k, past_v, last, total"
    heads = "num_heads = 2, kv_num_heads = 1"
    angles = normal(9, 16, size=3)
    case(
        "group_query_attention",
        f"""q, k = Split <axis = 2> (x, widths)  v = Sin (k)  packed = Concat <axis = 2> (x, v)
        y1, y2, y3 = ms.GroupQueryAttention <{heads}, do_rotary = 1> (q, k, v, {cache}, cos, sin)
        y4, k1, v1 = ms.GroupQueryAttention <{heads}, do_rotary = 1, rotary_interleaved = 1, softcap = 1.5,
                                             local_window_size = 2> (packed, , , {cache}, half_cos, half_sin)
        y5, k2, v2 = ms.GroupQueryAttention <{heads}, scale = 0.1> (q, k, v, {cache}, , , , bias, sinks)
        y6, k3, v3 = ms.GroupQueryAttention <{heads}, smooth_softmax = 1> (q, k, v, {cache})
        y7, k4, v4 = ms.GroupQueryAttention <{heads}, causal = 0> (q, k, v, {cache})
        y8 = ms.RotaryEmbedding (q, positions, cos, sin)
        y9 = ms.RotaryEmbedding <interleaved = 1, num_heads = 2, rotary_embedding_dim = 16> (
            q, start, half_cos, half_sin)
        heads_first = Unsqueeze (k, start)
        y10 = ms.RotaryEmbedding <interleaved = 1> (heads_first, positions, cos, sin)""",
        call(3, 0, 3, [3, 3]),  # A prompt.
        call(1, 3, 4, [4]),  # A token.
        call(2, 2, 4, [4]),  # More of a prompt.
        call(1, 3, 4, [2, 4]),  # Sequences of two lengths.
        call(1, 5, 3, [3]),  # A cache with room to spare.
        call(2, 5, 2, [2]),  # A prompt into that.
        call(3, 0, 3, [2, 3]),  # A padded prompt.
        widths=np.int64([64, 32]),
        start=np.int64([1]),
        sinks=normal(2),
        cos=np.cos(angles),
        sin=np.sin(angles),
        half_cos=np.cos(angles[:, :8]),
        half_sin=np.sin(angles[:, :8]),
    )


def block_weights():
    nodes, constants = [], {"scales": normal(5, 3, size=0.1), "b": normal(5), "reals": normal(5, 3) + 2}
    for bits in (2, 4, 8):
        constants |= {
            f"w{bits}": codes(np.uint8, 5, 3, 2 * bits),
            f"z{bits}": codes(np.uint8, 5, -(-3 * bits // 8)),
        }
        layer = f"ms.MatMulNBits <K = 40, N = 5, bits = {bits}, block_size = 16> (x, w{bits}, scales"
        nodes += [f"y{bits} = {layer})", f"y{bits}_zeros = {layer}, z{bits}, , b)"]
        if bits == 4:
            nodes += [f"y_reals = {layer}, reals)"]
    # With groups, ONNX Runtime 1.32 overlooks packed zero points.
    nodes += ["whole = Concat <axis = 2> (x, x)  cut = Gather <axis = 2> (whole, order)"]
    nodes += [
        "y_groups = ms.MatMulNBits <K = 48, N = 5, bits = 4, block_size = 16> (cut, w4, scales, , groups)"
    ]
    constants |= {"order": np.arange(48), "groups": np.int32(random.permutation(48) // 16)}
    nodes += [
        f"y_bnb{kind} = ms.MatMulBnb4 <K = 40, N = 5, block_size = 16, quant_type = {kind}> (x, flat, peaks)"
        for kind in (0, 1)
    ]
    constants |= {"flat": codes(np.uint8, 100), "peaks": normal(13)}
    case("block_products", " ".join(nodes), {"x": normal(2, 3, 40)}, {"x": normal(1, 1, 40)}, **constants)

    def nibbles(name, kind, *shape):
        return {name: helper.make_tensor(name, kind, shape, random.bytes(-(-np.prod(shape) // 2)), raw=True)}

    gather = "ms.GatherBlockQuantized <block_size = 16"
    nodes, constants = [], {"scales": normal(6, 3), "tall": normal(2, 5)}
    for bits in (2, 4, 8):
        constants |= {
            f"w{bits}": codes(np.uint8, 6, 6 * bits),
            f"z{bits}": codes(np.uint8, 6, -(-3 * bits // 8)),
        }
        nodes += [
            f"y{bits} = {gather}, bits = {bits}> (w{bits}, ids, scales)",
            f"y{bits}_zeros = {gather}, bits = {bits}> (w{bits}, ids, scales, z{bits})",
        ]
    for name, kind in (("signed", TensorProto.INT4), ("unsigned", TensorProto.UINT4)):
        constants |= (
            nibbles(name, kind, 6, 40) | nibbles(f"{name}_z", kind, 6, 3) | nibbles(f"{name}_t", kind, 20, 5)
        )
        nodes += [
            f"y_{name} = {gather}> ({name}, ids, scales)",
            f"y_{name}_zeros = {gather}> ({name}, ids, scales, {name}_z)",
            f"y_{name}_columns = {gather}, gather_axis = 1> ({name}, ids, scales, {name}_z)",
            f"y_{name}_tall = {gather}, quantize_axis = 0> ({name}_t, ids, tall)",
        ]
    case("block_tables", " ".join(nodes), {"ids": np.int64([[5, 0, -2], [1, 17, 90]])}, **constants)


def blocked_channels():
    """ONNX Runtime's highest level of optimization. The blocks are as wide as this CPU's vectors."""
    text = """blocked (float[1, 3, H, W] x) => (float[1, 20, ?, ?] y, float[1, 32, 1, 1] z) {
      a = Conv <pads = [1, 1, 1, 1]> (x, w1, b)
      c = Relu (a)
      d = Conv <pads = [1, 1, 1, 1], group = 32> (c, w2)
      e = Conv (d, w3, b)
      f = Add (e, c)
      g = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (f)
      h = Resize <coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"> (g, , scales)
      i = Conv <group = 2> (h, w4)
      j = AveragePool <kernel_shape = [2, 2]> (i)
      z = GlobalAveragePool (j)
      k = Mul (j, z)
      l = Concat <axis = 1> (k, j)
      y = Conv (l, w5)
    }"""
    shapes = [(32, 3, 3, 3), (32, 1, 3, 3), (32, 32, 1, 1), (32, 16, 1, 2), (20, 64, 1, 1)]
    layers = {f"w{i + 1}": weights(*shape) for i, shape in enumerate(shapes)}
    model = build(text, **layers, b=normal(32), scales=np.float32([1, 1, 2, 2]))
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath = str(Path(folder) / "optimized.onnx")
        onnxruntime.InferenceSession(model.SerializeToString(), options)
        save("operators/blocked_channels", onnx.load(options.optimized_model_filepath), [normal(1, 3, 6, 8)])


if __name__ == "__main__":
    (DATA / "operators").mkdir(exist_ok=True)
    for family in (
        detectors,
        fusions,
        attention,
        group_query_attention,
        block_weights,
        blocked_channels,
        whole_detector,
    ):
        family()
