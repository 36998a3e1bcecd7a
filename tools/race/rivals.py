"""Each rival's fastest honest way to run a network, and a worker process that times it on request.

`python -m tools.race.rivals RIVAL THREADS` reads one JSON request a line, and answers each with one line.
"""

import importlib.metadata
import importlib.util
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tools.race.memory import PeakMemory

Array = NDArray[np.float32]
Run = Callable[[], Any]
Load = Callable[[Path, Array], Run]


def executorch(threads: int) -> Load:
    import torch
    from executorch.extension.pybindings import portable_lib
    from executorch.runtime import Runtime, Verification

    # Only after portable_lib: loaded before it, this library makes ExecuTorch's XNNPACK four times slower.
    importlib.import_module("executorch.kernels.quantized")
    torch.set_num_threads(1)
    portable_lib._unsafe_reset_threadpool(threads)
    runtime = Runtime.get()

    def load(path: Path, sample: Array) -> Run:
        program = runtime.load_program(path, verification=Verification.Minimal)
        method = program.load_method("forward")
        inputs = [torch.from_numpy(sample)]

        def run(keep_alive: object = program) -> Any:
            return method.execute(inputs)[0]

        return run

    return load


def onnxruntime_session(path: Path, threads: int) -> Any:
    import onnxruntime as ort

    ort.disable_telemetry_events()
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def onnxruntime(threads: int) -> Load:
    def load(path: Path, sample: Array) -> Run:
        session = onnxruntime_session(path, threads)
        feed = {session.get_inputs()[0].name: sample}
        return lambda: session.run(None, feed)[0]

    return load


def openvino(threads: int) -> Load:
    if importlib.util.find_spec("openvino_telemetry"):
        sys.exit("OpenVINO would report its use. First run: pip uninstall openvino-telemetry")
    import openvino as ov

    core = ov.Core()
    # Left alone, it computes in bfloat16 wherever the CPU can.
    config = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
    }

    def load(path: Path, sample: Array) -> Run:
        request = core.compile_model(path, "CPU", config).create_infer_request()
        return lambda: request.infer(sample, share_inputs=True, share_outputs=True)[0]

    return load


def ncnn(threads: int) -> Load:
    import ncnn as library

    def load(path: Path, sample: Array) -> Run:
        net = library.Net()
        net.opt.num_threads = threads
        for narrowing in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage", "vulkan_compute"):
            setattr(net.opt, f"use_{narrowing}", False)
        net.load_param(str(path))
        net.load_model(str(path.with_suffix(".bin")))
        pixels = library.Mat(sample[0]).clone()

        def run() -> Any:
            with net.create_extractor() as extractor:
                extractor.input("in0", pixels)
                return np.array(extractor.extract("out0")[1])

        return run

    return load


def litert(threads: int) -> Load:
    from ai_edge_litert.interpreter import Interpreter

    def load(path: Path, sample: Array) -> Run:
        interpreter = Interpreter(model_path=str(path), num_threads=threads)
        interpreter.allocate_tensors()
        source, result = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
        # Its files take channels-last pixels, and in int8 their codes. Making those is not timed.
        pixels = sample.transpose(0, 2, 3, 1)
        scale, zero_point = source["quantization"]
        if scale:
            pixels = np.clip(np.rint(pixels / scale) + zero_point, -128, 127)
        pixels = np.ascontiguousarray(pixels, source["dtype"])

        def run() -> Any:
            interpreter.set_tensor(source["index"], pixels)
            interpreter.invoke()
            return interpreter.get_tensor(result["index"])

        return run

    return load


STARTERS = {start.__name__: start for start in (executorch, onnxruntime, openvino, ncnn, litert)}
DISTRIBUTIONS = {"litert": "ai-edge-litert"}


def time_ms(run: Run) -> float:
    start = time.perf_counter()
    run()
    return 1000 * (time.perf_counter() - start)


class Worker:
    def __init__(self, rival: str, threads: int) -> None:
        self.rival = rival
        self.start = STARTERS[rival](threads)
        self.run: Run = lambda: None

    def version(self) -> str:
        return importlib.metadata.version(DISTRIBUTIONS.get(self.rival, self.rival))

    def load(self, model: str, case: str) -> dict[str, float]:
        """Measures as `sprat bench` does, and compares the first result with ExecuTorch's recorded one."""
        arrays = np.load(case)
        sample, expected = arrays["input0"], arrays["output0"]
        self.run = lambda: None
        memory = PeakMemory()
        begin = time.perf_counter()
        self.run = self.start(Path(model), sample)
        output = self.run()
        startup_ms = 1000 * (time.perf_counter() - begin)
        added = memory.added()
        error = np.abs(np.asarray(output).ravel() - expected.ravel()).max() / np.abs(expected).max()
        return {"startup_ms": startup_ms, "memory_bytes": added, "error": float(error)}

    def time(self, warmup: int, runs: int) -> float:
        return statistics.median([time_ms(self.run) for _ in range(warmup + runs)][warmup:])


def main() -> None:
    # Libraries print to standard output, so the answers take it over and the rest goes to standard error.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    worker = Worker(sys.argv[1], int(sys.argv[2]))
    for line in sys.stdin:
        request = json.loads(line)
        print(json.dumps(getattr(worker, request.pop("do"))(**request)), file=answers, flush=True)


if __name__ == "__main__":
    main()
