"""Builds small .tflite files with LiteRT's own schema classes, and runs them in its two runtimes."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from flatbuffers import flexbuffers

SAME, VALID = 0, 1
RELU, RELU1, RELU6, TANH = 1, 2, 3, 4


def element_type(dtype):
    return getattr(schema.TensorType, (dtype if isinstance(dtype, str) else np.dtype(dtype).name).upper())


class Net:
    """One subgraph. A tensor is its index, and an array among an operator's inputs becomes a constant."""

    def __init__(self, seed=0, parent=None):
        self.random = parent.random if parent else np.random.default_rng(seed)
        self.model = parent.model if parent else schema.ModelT(3, [], [], "sprat's tests", [schema.BufferT()])
        self.graph = schema.SubGraphT([], [], [], [])
        self.index = len(self.model.subgraphs)
        self.model.subgraphs.append(self.graph)
        self.makers = []

    def tensor(self, dtype, shape=(), quant=None, axis=0, data=None, variable=False):
        tensor = schema.TensorT(list(shape), element_type(dtype), 0, f"t{len(self.graph.tensors)}")
        tensor.isVariable = variable
        if quant is not None:
            scales = np.atleast_1d(quant[0]).astype(np.float32)
            zeros = np.broadcast_to(quant[1], scales.shape).astype(np.int64)
            tensor.quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=zeros, quantizedDimension=axis
            )
        if data is not None:
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(schema.BufferT(np.frombuffer(data.tobytes(), np.uint8)))
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def values(self, dtype, shape, low=None, high=None):
        if np.dtype(dtype).kind == "f":
            return self.random.uniform(-2 if low is None else low, high or 2, shape).astype(dtype)
        if dtype is bool:
            return self.random.random(shape) < 0.5
        limits = np.iinfo(dtype)
        return self.random.integers(
            limits.min if low is None else low, high or limits.max, shape, dtype, True
        )

    def input(self, shape, dtype=np.float32, quant=None, low=None, high=None, open_axes=()):
        """Open axes grow by one from call to call."""
        index = self.tensor(dtype, shape, quant)
        if open_axes:
            self.graph.tensors[index].shapeSignature = [
                -1 if i in open_axes else n for i, n in enumerate(shape)
            ]
        self.graph.inputs.append(index)
        self.makers.append(
            lambda call: self.values(
                dtype, [n + call * (i in open_axes) for i, n in enumerate(shape)], low, high
            )
        )
        return index

    def constant(self, array, quant=None, axis=0):
        array = np.asarray(array)
        return self.tensor(array.dtype, array.shape, quant, axis, array)

    def floats(self, *shape, size=0.5):
        return self.constant(self.values(np.float32, shape, -size, size))

    def quant(self, scale, dtype=np.int8):
        """Near this scale, with any zero point that the type allows."""
        zero = {np.int8: (-40, 40), np.uint8: (90, 160), np.int16: (0, 1)}[dtype]
        return np.float32(scale * self.random.uniform(0.8, 1.25)), int(self.random.integers(*zero))

    def scales(self, tensor):
        return self.graph.tensors[tensor].quantization.scale

    def operand(self, x):
        if x is None:
            return -1
        if isinstance(x, list | tuple):
            x = np.array(x, np.int32)
        return x if isinstance(x, int) else self.constant(x)

    def op(
        self, name, /, *inputs, to=None, quant=None, results=1, options=None, custom=None, shape=(), **fields
    ):
        """Results are like the first input unless `to` gives their types. `options` names a table."""
        operator = schema.OperatorT(len(self.model.operatorCodes), [*map(self.operand, inputs)], [])
        code = schema.BuiltinOperator.CUSTOM if custom is not None else getattr(schema.BuiltinOperator, name)
        version = 2 if name == "BROADCAST_TO" else 1
        self.model.operatorCodes.append(
            schema.OperatorCodeT(min(code, 127), None if custom is None else name, version, code)
        )
        if custom is not None:
            operator.customOptions = list(flexbuffers.Dumps(custom) if isinstance(custom, dict) else custom)
        if options:
            kinds, suffix = (
                (schema.BuiltinOptions2, "2") if "Stable" in options else (schema.BuiltinOptions, "")
            )
            setattr(operator, f"builtinOptions{suffix}Type", getattr(kinds, f"{options}Options"))
            setattr(operator, f"builtinOptions{suffix}", getattr(schema, f"{options}OptionsT")(**fields))
        for dtype in to if isinstance(to, list) else [to] * results:
            operator.outputs.append(self.tensor(dtype or np.float32, shape, quant))
            if dtype is None:
                first, result = self.graph.tensors[operator.inputs[0]], self.graph.tensors[-1]
                result.type = first.type
                result.quantization = result.quantization or first.quantization
        self.graph.operators.append(operator)
        return operator.outputs[0] if len(operator.outputs) == 1 else operator.outputs

    def out(self, *arguments, **keywords):
        """An operator whose results are outputs."""
        results = self.op(*arguments, **keywords)
        self.graph.outputs += results if isinstance(results, list) else [results]
        return results

    def packed(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def finished(self):
        """With the shapes that LiteRT finds, which TFLite Micro needs the file to state."""
        interpreter = litert(self.packed(), OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
        run_litert(interpreter, self.calls(1)[0])
        is_open = any(self.graph.tensors[i].shapeSignature for i in self.graph.inputs)
        for details in interpreter.get_tensor_details():
            if details["index"] < len(self.graph.tensors):
                tensor = self.graph.tensors[details["index"]]
                if tensor.buffer == 0 and details["index"] not in self.graph.inputs:
                    tensor.shape = details["shape"].tolist()
                    tensor.shapeSignature = [-1] * len(tensor.shape) if is_open and tensor.shape else None
        return self.packed()

    def calls(self, count):
        return [[make(call) for make in self.makers] for call in range(count)]


def litert(content, kernels=OpResolverType.AUTO):
    interpreter = Interpreter(model_content=content, num_threads=1, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    return interpreter


def run_litert(interpreter, inputs):
    for details, x in zip(interpreter.get_input_details(), inputs, strict=True):
        if tuple(details["shape"]) != x.shape:
            interpreter.resize_tensor_input(details["index"], x.shape)
    interpreter.allocate_tensors()
    for details, x in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], x)
    interpreter.invoke()
    return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]


def litert_outputs(content, calls):
    interpreter = litert(content)
    return [run_litert(interpreter, inputs) for inputs in calls]


def micro(content):
    from tflite_micro.python.tflite_micro import runtime

    return runtime.Interpreter.from_bytes(content, arena_size=16 << 20)


def micro_outputs(content, calls):
    interpreter, count = micro(content), schema.Model.GetRootAs(content).Subgraphs(0).OutputsLength()
    results = []
    for inputs in calls:
        for i, x in enumerate(inputs):
            interpreter.set_input(x, i)
        interpreter.invoke()
        results.append([interpreter.get_output(i) for i in range(count)])
    return results
