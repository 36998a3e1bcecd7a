"""ONNX Runtime on one node: where its result is defined, and where another runtime may round differently."""

from typing import Any

import numpy as np
import onnxruntime
from onnx import helper

from tools.differential.case import Array, Jitter
from tools.differential.compare import lower_quartile

onnxruntime.set_default_logger_severity(4)


class Unfit(Exception):
    """A step does not apply here, ONNX Runtime refuses it, or the format leaves its result open."""


def need(condition: object) -> None:
    if not condition:
        raise Unfit


def names(text: str) -> list[str]:
    return text.split()


# Every runtime gives the same bits.
EXACT = names("""
    Abs ArgMax ArgMin Cast CastLike Ceil CenterCropPad Compress Concat ConstantOfShape DepthToSpace
    DequantizeLinear Dropout Equal Expand EyeLike Flatten Floor Gather GatherElements GatherND Greater
    GreaterOrEqual Hardmax Identity IsInf IsNaN Less LessOrEqual MaxUnpool Neg NonZero OneHot Pad
    QuantizeLinear Reshape ReverseSequence Shape Size Slice SpaceToDepth Split Squeeze Tile TopK Transpose
    Trilu Unsqueeze Where
""")
# The same, but for the sign of a zero.
CHOOSING = names("Clip GlobalMaxPool Max MaxPool Min Mod ReduceMax ReduceMin Relu Round Sign ThresholdedRelu")
# The later operands are settings.
ONE_OPERAND = names("NonMaxSuppression Pow Resize Upsample")
# These are approximated with an absolute error, or subtract numbers near 1.
ABSOLUTE = names("""
    BiasGelu Celu Elu FastGelu Gelu GRU LogSoftmax LSTM Mish QuickGelu ReduceLogSumExp RNN Selu Sigmoid
    Softplus BlackmanWindow HammingWindow HannWindow Swish
""")
# These add many terms, in any order.
SUMMING = names(
    "AveragePool Conv ConvTranspose CumSum Einsum Gemm GlobalAveragePool MatMul ReduceMean ReduceSum"
)
# ONNX does not say what these make of NaN, and ONNX Runtime's answer depends on its place in a vector.
NO_NAN = names("""
    ArgMax ArgMin GlobalMaxPool Hardmax MaxPool NonMaxSuppression QuantizeLinear ReduceMax ReduceMin TopK
""")
# Nor what these make of an infinity: it depends on whether a term with a weight of zero is left out.
ONLY_FINITE = names("""
    Attention DFT DynamicQuantizeLinear DynamicQuantizeMatMul GridSample GRU LSTM RNN STFT
""")


def has_setting(node: Any, text: bytes) -> bool:
    return any(attribute.s == text for attribute in node.attribute)


def is_exact(node: Any) -> bool:
    return node.op_type in EXACT or (node.op_type in ("Resize", "Upsample") and has_setting(node, b"nearest"))


def check_defined(node: Any, operands: list[Array]) -> None:
    kind = node.op_type
    reals = [x for x in operands if x.dtype.kind == "f"]
    if kind in NO_NAN:
        need(not any(np.isnan(x).any() for x in reals))
    if kind in ONLY_FINITE or (kind in ("Resize", "Upsample") and not is_exact(node)):
        need(all(np.isfinite(x).all() for x in reals[:3]))
    if kind in ("Div", "Mod") and not reals:
        need(operands[1].all() and not (operands[0].min(initial=0) <= -(2**31) and (operands[1] == -1).any()))
    if kind.startswith("Reduce") and kind not in CHOOSING and not reals:
        # ONNX Runtime adds and multiplies integers in a double and saturates, where ONNX has them exact.
        sizes = np.abs(operands[0].astype(np.float64))
        with np.errstate(over="ignore"):
            need((np.maximum(sizes, 1).prod() if kind == "ReduceProd" else (sizes**2).sum()) < 2**31)
    if kind.startswith("ReduceLog"):
        need(reals)
    if kind == "Pow" and operands[0].dtype.kind != "f":
        # ONNX Runtime takes powers of integers in a double.
        need((np.abs(operands[0].astype(np.float64)) < 100).all())
    if kind in SUMMING:
        # Whether a partial sum overflows depends on the order.
        need(not any((np.isfinite(x) & (np.abs(x) > np.float32(1e34))).any() for x in reals))
    if kind == "Sign" and operands[0].dtype == np.float16:
        # ONNX Runtime's sign of NaN is NaN, but 0 in this type.
        need(not np.isnan(reals[0]).any())
    if kind == "ReduceProd" and reals:
        # Whether a partial product overflows depends on the order.
        sizes = np.abs(reals[0][np.isfinite(reals[0]) & (reals[0] != 0)].astype(np.float64))
        need(np.abs(np.log(sizes)).sum() < np.log(np.finfo(reals[0].dtype).max))
    if kind == "ReduceMean":
        need(operands[0].size)
    if kind == "LogSoftmax":
        need(not np.isposinf(reals[0]).any())
    if kind in ("InstanceNormalization", "MeanVarianceNormalization"):
        # ONNX Runtime subtracts the mean only after scaling or squaring, so a huge one swallows the rest.
        need((np.abs(reals[0]) < 1000).all())
    if kind == "LRN":
        # ONNX Runtime slides its sum by subtracting, so one huge element spoils the channels after it.
        need((np.abs(reals[0]) < 10).all())
    if kind in ("Cast", "CastLike") and operands[0].dtype.kind == "f":
        target = helper.tensor_dtype_to_np_dtype(node.attribute[0].i) if kind == "Cast" else operands[1].dtype
        if target.kind in "iu":
            wide = reals[0].astype(np.float64)
            need(((wide >= np.iinfo(target).min) & (wide < np.iinfo(target).max)).all())


def check_results(node: Any, operands: list[Array], results: list[Array]) -> None:
    """Rules out where ONNX Runtime contradicts ONNX."""
    x, y = operands[0], results[0]
    if node.op_type.endswith("MaxPool") and y.dtype.kind == "f":
        # Its maximum of minus infinities is the lowest finite number.
        need((y > np.finfo(y.dtype).min).all())
    if node.op_type == "Softmax" and y.size:
        # Its exp gives 0 from -88.4 down, though a float32 holds exp(-103).
        axis = node.attribute[0].i % x.ndim
        for axes in (axis, tuple(range(axis, x.ndim))):
            with np.errstate(all="ignore"):
                gaps = x.max(axes, keepdims=True) - x
            need(not ((y == 0) & (gaps > 88) & (gaps < 105)).any())
    if node.op_type == "MeanVarianceNormalization":
        # It leaves out the 1e-9 that keeps a constant input from giving NaN.
        need(np.isfinite(y).all())
    if node.op_type == "LayerNormalization" and len(results) > 1:
        # Its running mean of an infinity is NaN.
        need(np.isfinite(x).all())


def start(model: Any) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception as error:
        raise Unfit(error) from error


def run(session: Any, feed: dict[str, Array]) -> list[Array]:
    try:
        return [np.asarray(x) for x in session.run(None, feed)]
    except Exception as error:
        raise Unfit(error) from error


def jitter_operands(node: Any, operands: list[Array], jitter: Jitter) -> list[Array]:
    if is_exact(node) or node.op_type in (*CHOOSING, "Range"):
        return operands
    if node.op_type == "QLinearAveragePool":
        # ONNX Runtime adds the zero point before it rounds, and the float32 sum would swallow less noise.
        return [jitter(x, 8 * x) if x.dtype.kind == "f" else x for x in operands]
    count = 1 if node.op_type in ONE_OPERAND else len(operands)
    return [*map(jitter, operands[:count]), *operands[count:]]


def jitter_result(node: Any, y: Array, unjittered: Array, jitter: Jitter) -> Array:
    if is_exact(node) or y.dtype.kind != "f":
        return y
    if node.op_type in CHOOSING:
        return jitter.or_zero(jitter(y, 0), unjittered)
    sizes = np.abs(y.astype(np.float64))
    if node.op_type in ABSOLUTE:
        sizes += 0.1
    if node.op_type in ("DFT", "STFT"):
        sizes += sizes.max(initial=0)
    if node.op_type in ("GridSample", "Resize", "Upsample"):
        # A weight has the absolute error of its position, which is a float32 and grows along the axis.
        sizes += (0.1 + max(y.shape) / 64) * sizes.max(initial=0)
    if node.op_type == "Conv":
        # Winograd mixes neighbours, but must leave zeros as they are, and keep outliers to themselves.
        sizes += lower_quartile(sizes) * (sizes > 0)
    return jitter.or_zero(jitter(y, sizes), unjittered)
