"""Small ONNX models from x to y, of any type and shape."""

import numpy as np

from tools.handmade.onnx import field, fields, node

TYPE_NAMES = "- float32 uint8 int8 uint16 int16 int32 int64 - bool float16 float64 uint32 uint64"


def type_number(dtype):
    return TYPE_NAMES.split().index(np.dtype(dtype).name)


def step(operator, *operands, **attributes):
    """An operand is an array, or the name of an earlier value: x, or v0 for the first step's, and so on.

    Where none is a name, the value before comes first.
    """
    return operator, operands, attributes


def quantized(scale, zero_point):
    return step("QuantizeLinear", np.float32(scale), zero_point)


def dequantized(scale, zero_point):
    return step("DequantizeLinear", np.float32(scale), zero_point)


def through_codes(scale, zero_point):
    return [quantized(scale, zero_point), dequantized(scale, zero_point)]


def described(name, dtype, shape):
    dims = fields(1, [field(1, dim) if dim >= 0 else field(2, "open") for dim in shape])
    return field(1, name) + field(2, field(1, field(1, type_number(dtype)) + field(2, dims)))


def write_model(path, steps, shape, dtype="float32", result=None, result_shape=None):
    nodes, constants, last = [], [], "x"
    for index, (operator, operands, attributes) in enumerate(steps):
        names = [] if any(isinstance(each, str) for each in operands) else [last]
        for operand in operands:
            names.append(operand if isinstance(operand, str) else f"c{len(constants)}")
            if not isinstance(operand, str):
                header = fields(1, operand.shape) + field(2, type_number(operand.dtype))
                constants.append(header + field(8, names[-1]) + field(9, operand.tobytes()))
        last = "y" if index == len(steps) - 1 else f"v{index}"
        extra = [field(1, key) + field(3, value) + field(20, 2) for key, value in attributes.items()]
        nodes.append(node(operator, names, [last], fields(5, extra)))
    graph = fields(1, nodes) + fields(5, constants) + field(11, described("x", dtype, shape))
    graph += field(12, described("y", result or dtype, result_shape or shape))
    path.write_bytes(field(1, 8) + field(7, graph) + field(8, field(2, 17)))
    return path


def write_identity(path, shape, dtype):
    return write_model(path, [step("Identity")], shape, dtype)
