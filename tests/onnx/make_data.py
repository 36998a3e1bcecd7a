"""Writes data/NAME.onnx, and beside each an .npz of inputs and ONNX Runtime's outputs for a few calls.

    build/env/oracle/bin/python -m tests.onnx.make_data

data/caffe2/ cannot be made again by a current PyTorch. It was exported by torch 1.10.2, and each .npz there
holds PyTorch's `output0` and Caffe2's `caffe2_output0`.
"""

import logging
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper, parser
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.transformers import float16

DATA = Path(__file__).parent / "data"
random = np.random.default_rng(0)


def normal(*shape, size=1.0):
    return (size * random.standard_normal(shape)).astype(np.float32)


def weights(*shape):
    return normal(*shape, size=np.prod(shape[1:]) ** -0.5)


def codes(dtype, *shape):
    """Signed ones keep to 7 bits, since ONNX Runtime's sums saturate on a CPU without VNNI."""
    return random.integers(*((0, 256) if dtype == np.uint8 else (-64, 64)), shape).astype(dtype)


def build(text, opset=17, **initializers):
    opsets = f'["": {opset}, "com.microsoft": 1, "local": 1]'
    model = parser.parse_model(f"<ir_version: 10, opset_import: {opsets}>" + text)
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(x), n) for n, x in initializers.items())
    for node in model.graph.node:
        node.name = node.output[0] + "_node"
    return model


def save(name, model, *calls):
    onnx.save(model, DATA / f"{name}.onnx")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    steps = [numpy_helper.to_array(x) for x in model.graph.initializer if x.name == "scores_scale"]
    arrays = {"step": steps[0]} if steps else {}
    for call, inputs in enumerate(calls):
        feed = {info.name: np.asarray(x) for info, x in zip(session.get_inputs(), inputs, strict=True)}
        arrays |= {f"{call}/input{i}": x for i, x in enumerate(feed.values())}
        arrays |= {f"{call}/output{i}": y for i, y in enumerate(session.run(None, feed))}
    np.savez_compressed(DATA / f"{name}.npz", **arrays)


def network():
    text = """network (float[N, 3, H, W] image) => (float[N, 10] scores) {
      a = Conv <pads = [0, 0, 1, 1], strides = [2, 2]> (image, w1, b1)
      b = Relu (a)
      c = Conv <group = 16, auto_pad = "SAME_UPPER"> (b, w2, b2)
      d = LeakyRelu <alpha = 0.1> (c)
      e = Conv (d, w3)
      f = Add (e, b)
      g = Sigmoid (f)
      h = Mul (f, g)
      i = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (h)
      j = Conv <pads = [1, 1, 1, 1]> (i, w4)
      k = Concat <axis = 1> (i, j)
      l = GlobalAveragePool (k)
      m = Flatten (l)
      n = Gemm <transB = 1> (m, w5, b5)
      scores = MatMul (n, w6)
    }"""
    shapes = [(16, 3, 3, 3), (16, 1, 3, 3), (16, 16, 1, 1), (8, 16, 3, 3), (12, 24), (12, 10)]
    layers = {f"w{i + 1}": weights(*shape) for i, shape in enumerate(shapes)}
    return build(text, **layers, b1=normal(16, size=0.3), b2=normal(16, size=0.3), b5=normal(12, size=0.1))


def encoder():
    text = """encoder (int64[N, T] tokens, int64[N, T] mask) => (float[N, T, 32] y)
        <int64[1] first = {0}, int64[1] second = {1}, int64[1] third = {2}, int64[2] heads = {4, -1},
         int64[2] middle = {1, 2}, float one = {1.0}, float half = {0.5}, float root = {1.4142135},
         float never = {-10000.0}> {
      shape = Shape (tokens)
      length = Slice (shape, second, third)
      places = Slice (positions, first, length)
      words = Gather (table, tokens)
      summed = Add (words, places)
      x = LayerNormalization (summed, gain, shift)
      split = Concat <axis = 0> (shape, heads)
      q0 = MatMul (x, wq)  q1 = Reshape (q0, split)  q = Transpose <perm = [0, 2, 1, 3]> (q1)
      k0 = MatMul (x, wk)  k1 = Reshape (k0, split)  k = Transpose <perm = [0, 2, 3, 1]> (k1)
      v0 = MatMul (x, wv)  v1 = Reshape (v0, split)  v = Transpose <perm = [0, 2, 1, 3]> (v1)
      m0 = Cast <to = 1> (mask)  m1 = Sub (one, m0)  m2 = Mul (m1, never)  m = Unsqueeze (m2, middle)
      s0 = MatMul (q, k)  s1 = Add (s0, m)  s = Softmax (s1)
      joined = Shape (x)
      c0 = MatMul (s, v)  c1 = Transpose <perm = [0, 2, 1, 3]> (c0)  c = Reshape (c1, joined)
      f0 = MatMul (c, wo)  f = Add (bias, f0)
      g0 = Div (f, root)  g1 = Erf (g0)  g2 = Add (g1, one)  g3 = Mul (f, g2)  g = Mul (g3, half)
      y = Add (g, x)
    }"""
    layers = {name: weights(32, 32) for name in ("wq", "wk", "wv", "wo")}
    vectors = {name: normal(32) for name in ("gain", "shift", "bias")}
    return build(text, table=normal(20, 32), positions=normal(12, 32), **layers, **vectors)


def recurrent():
    text = """recurrent (float[T, N, 6] x, int32[N] lengths)
        => (float[T, 2, N, 8] y, float[2, N, 8] h, float[2, N, 8] c,
            float[T, 1, N, 8] z, float[1, N, 8] last) {
      y, h, c = LSTM <hidden_size = 8, direction = "bidirectional"> (x, w, r, b, lengths)
      z, last = GRU <hidden_size = 8, direction = "reverse", linear_before_reset = 1, clip = 1.5,
                     activations = ["HardSigmoid", "Tanh"], activation_alpha = [0.3], activation_beta = [0.4]>
                    (x, gw, gr, gb, lengths)
    }"""
    shapes = {
        "w": (2, 32, 6),
        "r": (2, 32, 8),
        "b": (2, 64),
        "gw": (1, 24, 6),
        "gr": (1, 24, 8),
        "gb": (1, 48),
    }
    return build(text, **{name: normal(*shape, size=0.4) for name, shape in shapes.items()})


def control():
    text = """control (float[N] x, int64 turns) => (float[?] y, float[?, N] history) <float zero = {0.0}> {
      total = ReduceSum <keepdims = 0> (x)
      positive = Greater (total, zero)
      y = If (positive) <
        then_branch = twice () => (float[?] both) { both = Concat <axis = 0> (x, x) },
        else_branch = once () => (float[?] leaky) { leaky = local.Outer <slope = 0.25> (x) }>
      last, history = Loop (turns, "", x) <
        body = step (int64 turn, bool on, float[N] old) => (bool again, float[N] new, float[N] seen) {
          again = Identity (on)
          shrunk = local.Inner (old)
          new = Add (shrunk, x)
          seen = Identity (new)
        }>
    }
    <domain: "local", opset_import: ["": 17, "local": 1]>
    Outer <slope> (a) => (b) { b = local.Inner <leak: float = @slope> (a) }
    <domain: "local", opset_import: ["": 17]>
    Inner <leak: float = 0.5> (a) => (b) { b = LeakyRelu <alpha: float = @leak> (a) }"""
    return build(text)


def images():
    text = """images (float[1, 4, H, W] x) => (float[1, 4, ?, ?] a, float[1, 4, ?, ?] b, float[1, 4, ?, ?] c,
                                           float[1, 6, ?, ?] d, float[1, 4, ?, ?] e, float[1, 4, ?, ?] f)
        <float[4] scales = {1.0, 1.0, 2.0, 1.5}, int64[4] sizes = {1, 4, 9, 4},
         int64[8] pads = {0, 0, 2, 1, 0, 0, 1, 3}> {
      a = Resize <coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"> (x, , scales)
      b = Resize <mode = "linear", coordinate_transformation_mode = "pytorch_half_pixel"> (x, , , sizes)
      c = Resize (x, , , sizes)
      d = ConvTranspose <strides = [2, 3], auto_pad = "SAME_LOWER", group = 2> (x, w)
      padded = Pad <mode = "reflect"> (x, pads)
      e = AveragePool <kernel_shape = [3, 2], strides = [2, 2], pads = [1, 0, 1, 1], ceil_mode = 1> (padded)
      f = LRN <size = 3, alpha = 0.5> (x)
    }"""
    return build(text, w=weights(4, 3, 3, 4))


def fusions():
    text = """fusions (float[1, 5, 48] x) => (float[1, 5, 8] a, float[1, 5, 8] b, float[1, 5, 48] c,
                                           float[1, 5, 48] d, float[1, 5, 8] e) {
      a = com.microsoft.MatMulNBits <K = 48, N = 8, bits = 4, block_size = 16> (x, nibbles, steps, zeros)
      b = com.microsoft.DynamicQuantizeMatMul (x, bytes, scales, , bias)
      smooth = com.microsoft.BiasGelu (x, shift)
      fast = com.microsoft.FastGelu (x)
      c = com.microsoft.SkipLayerNormalization (smooth, fast, gain, shift)
      quick = com.microsoft.QuickGelu (x)
      d = com.microsoft.SkipSimplifiedLayerNormalization (quick, x, gain)
      q, scale, zero = DynamicQuantizeLinear (x)
      e = com.microsoft.MatMulIntegerToFloat (q, bytes, scale, scales, zero)
    }"""
    packed = {
        "nibbles": codes(np.uint8, 8, 3, 8),
        "steps": normal(24, size=0.1),
        "zeros": codes(np.uint8, 16),
    }
    plain = {"bytes": codes(np.int8, 48, 8), "scales": abs(normal(8, size=0.01)), "bias": normal(8)}
    return build(text, **packed, **plain, gain=normal(48), shift=normal(48))


def int8_io():
    text = """int8_io (int8[2, 3] x) => (uint8[3, 2] y)
        <float x_scale = {0.5}, int8 x_zero = {-3}, float y_scale = {0.25}, uint8 y_zero = {7}> {
      real = DequantizeLinear (x, x_scale, x_zero)
      positive = Abs (real)
      coded = QuantizeLinear (positive, y_scale, y_zero)
      y = Transpose (coded)
    }"""
    return build(text)


class Samples(quantization.CalibrationDataReader):
    def __init__(self, images):
        self.left = [{"image": image} for image in images]

    def get_next(self):
        return self.left.pop() if self.left else None


def quantized(quantize, model, weight_type, **options):
    with tempfile.TemporaryDirectory() as folder:
        before, after = Path(folder) / "before.onnx", Path(folder) / "after.onnx"
        onnx.save(model, before)
        signed = weight_type == QuantType.QInt8
        quantize(before, after, weight_type=weight_type, reduce_range=signed, **options)
        return onnx.load(after)


def main():
    logging.disable(logging.WARNING)
    types = {"s8": QuantType.QInt8, "u8": QuantType.QUInt8}
    model, calls = network(), [[normal(1, 3, 16, 16)], [normal(2, 3, 12, 20)]]
    save("network", model, *calls)
    save("network_fp16", float16.convert_float_to_float16(network(), keep_io_types=True), *calls)
    for form, name in [(QuantFormat.QDQ, "qdq"), (QuantFormat.QOperator, "qoperator")]:
        for activations, weight in [("s8", "s8"), ("u8", "s8"), ("u8", "u8")]:
            options = {
                "quant_format": form,
                "activation_type": types[activations],
                "per_channel": activations == "s8",
            }
            options["calibration_data_reader"] = Samples(call[0] for call in calls)
            save(
                f"network_{name}_{activations}{weight}",
                quantized(quantization.quantize_static, model, types[weight], **options),
                *calls,
            )
    for weight, weight_type in types.items():
        save(
            f"network_dynamic_u8{weight}",
            quantized(quantization.quantize_dynamic, model, weight_type),
            *calls,
        )

    model = encoder()
    calls = [
        [random.integers(0, 20, shape), (np.indices(shape)[1] < 6).astype(np.int64)]
        for shape in [(1, 5), (2, 9)]
    ]
    save("encoder", model, *calls)
    save(
        "encoder_dynamic",
        quantized(quantization.quantize_dynamic, model, types["s8"], per_channel=True),
        *calls,
    )

    model, calls = recurrent(), [[normal(5, 3, 6), np.int32([5, 2, 4])], [normal(1, 1, 6), np.int32([1])]]
    save("recurrent", model, *calls)
    save("recurrent_dynamic", quantized(quantization.quantize_dynamic, model, types["s8"]), calls[1])
    save("control", control(), [np.float32([3, -1]), np.int64(3)], [np.float32([-3, 1, -2]), np.int64(1)])
    save("images", images(), [normal(1, 4, 6, 6)], [normal(1, 4, 5, 7)])
    save("fusions", fusions(), [normal(1, 5, 48)])
    save("int8_io", int8_io(), [codes(np.int8, 2, 3)])


if __name__ == "__main__":
    main()
