"""Runs .pte and .tflite files in their own runtimes, on one thread. Each is imported on first use."""

import multiprocessing
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Runner = Callable[[Sequence[Array]], list[Array]]


def executorch(model: bytes, method: str = "forward") -> Runner:
    import torch
    from executorch.extension.pybindings.portable_lib import _unsafe_reset_threadpool
    from executorch.runtime import Runtime, Verification

    _unsafe_reset_threadpool(1)
    program = Runtime.get().load_program(model, verification=Verification.InternalConsistency)
    loaded = program.load_method(method)

    def run(inputs: Sequence[Array], keep_alive: Any = (model, program)) -> list[Array]:
        tensors = [torch.from_numpy(x.copy()) for x in inputs]
        return [np.array(y.numpy() if torch.is_tensor(y) else y) for y in loaded.execute(tensors)]

    return run


def litert(model: bytes) -> Runner:
    """With its default delegate, XNNPACK."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_content=model, num_threads=1)
    ports, results = interpreter.get_input_details(), interpreter.get_output_details()
    shapes = [tuple(port["shape"]) for port in ports]

    def run(inputs: Sequence[Array]) -> list[Array]:
        for i, x in enumerate(inputs):
            if x.shape != shapes[i]:
                interpreter.resize_tensor_input(ports[i]["index"], x.shape, strict=True)
                shapes[i] = x.shape
        interpreter.allocate_tensors()
        for port, x in zip(ports, inputs, strict=True):
            # NumPy has two int64 types, and LiteRT knows only the one that this name gives.
            interpreter.set_tensor(port["index"], x.view(x.dtype.name))
        interpreter.invoke()
        return [interpreter.get_tensor(port["index"]) for port in results]

    return run


def tflite_micro(model: bytes, outputs: int = 1) -> Runner:
    from tflite_micro.python.tflite_micro import runtime

    interpreter = runtime.Interpreter.from_bytes(model, arena_size=1 << 25)

    def run(inputs: Sequence[Array]) -> list[Array]:
        for i, x in enumerate(inputs):
            interpreter.set_input(np.ascontiguousarray(x), i)
        interpreter.invoke()
        return [np.array(interpreter.get_output(i)) for i in range(outputs)]

    return run


def apart(runtime: str, model: bytes, inputs: Sequence[Array]) -> list[Array]:
    """One call of "executorch" or "litert" in a child process, since a bad file may abort either."""
    # The children then need not import them again.
    __import__("executorch.runtime" if runtime == "executorch" else "ai_edge_litert.interpreter")

    def work(pipe: Connection) -> None:
        try:
            pipe.send((executorch if runtime == "executorch" else litert)(model)(inputs))
        except Exception as error:
            pipe.send(" ".join(str(error).split()))

    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=work, args=(theirs,))
    child.start()
    theirs.close()
    try:
        result: list[Array] | str = ours.recv()
    except EOFError:
        result = "it crashed"
    child.join()
    if isinstance(result, str):
        raise RuntimeError(result)
    return result
