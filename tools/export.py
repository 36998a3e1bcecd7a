"""Export a torch module to .pte as ExecuTorch's users do, and run the result in ExecuTorch.

Scripts import this as `tools.export` and run from the repository's root: `python -m folder.script`.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import executorch.kernels.quantized  # noqa: F401  Registers the portable quantize and dequantize.
import numpy as np
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from executorch.exir import EdgeCompileConfig, ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.exir.passes.quantize_io_pass import QuantizeInputs, QuantizeOutputs
from executorch.runtime import Runtime
from numpy.typing import NDArray
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

Inputs = tuple[Any, ...]
Precision = Literal["fp32", "int8", "int8_per_tensor", "dynamic"]
"""`int8` has one weight scale per channel; `dynamic` quantizes activations at run time."""


def make_quantizer(precision: Precision) -> XNNPACKQuantizer:
    config = get_symmetric_quantization_config(
        is_per_channel=precision != "int8_per_tensor", is_dynamic=precision == "dynamic"
    )
    return XNNPACKQuantizer().set_global(config)


def quantize(
    module: torch.nn.Module,
    inputs: Inputs,
    quantizer: XNNPACKQuantizer,
    calibration: Iterable[Inputs] | None = None,
    dynamic_shapes: Any = None,
) -> torch.nn.Module:
    """PyTorch's quantized graph, calibrated on `calibration`, or else on `inputs`."""
    captured = torch.export.export(module, inputs, dynamic_shapes=dynamic_shapes).module()
    observed = prepare_pt2e(captured, quantizer)
    with torch.no_grad():
        for sample in calibration or [inputs]:
            observed(*sample)
    converted: torch.nn.Module = convert_pt2e(observed)
    return converted


def export_pte(
    module: torch.nn.Module,
    inputs: Inputs,
    precision: Precision = "fp32",
    *,
    delegate: bool = True,
    calibration: Iterable[Inputs] | None = None,
    dynamic_shapes: Any = None,
    int8_io: bool = False,
    constant_methods: dict[str, Any] | None = None,
    backend_config: ExecutorchBackendConfig | None = None,
    strict: bool = False,
) -> bytes:
    """The .pte of `module`, which must be in evaluation mode. `delegate` selects XNNPACK."""
    if precision != "fp32":
        module = quantize(module, inputs, make_quantizer(precision), calibration, dynamic_shapes)
    program = torch.export.export(module, inputs, dynamic_shapes=dynamic_shapes, strict=strict)
    edge = to_edge_transform_and_lower(
        program,
        partitioner=[XnnpackPartitioner()] if delegate and not int8_io else None,
        constant_methods=constant_methods,
        compile_config=EdgeCompileConfig(_check_ir_validity=False),
    )
    if int8_io:
        outputs = range(len(program.graph_signature.user_outputs))
        passes = [QuantizeInputs(edge, list(range(len(inputs)))), QuantizeOutputs(edge, list(outputs))]
        edge = edge.transform(passes)
        if delegate:
            edge = edge.to_backend(XnnpackPartitioner())
    return bytes(edge.to_executorch(backend_config).buffer)


def run_pte(pte: bytes, inputs: Sequence[Any], method: str = "forward") -> list[NDArray[Any]]:
    """ExecuTorch's outputs for one call of a freshly loaded method."""
    program = Runtime.get().load_program(pte)
    loaded = program.load_method(method)
    outputs = loaded.execute([torch.from_numpy(x) if isinstance(x, np.ndarray) else x for x in inputs])
    return [np.array(y.numpy() if isinstance(y, torch.Tensor) else y, order="C") for y in outputs]


def save_case(path: Path, pte: bytes, inputs: Sequence[Any]) -> None:
    """Write `path`, and beside it `path`.npz with `input0`... and ExecuTorch's `output0`..."""
    arrays: dict[str, Any] = {f"input{i}": np.array(np.asarray(x), order="C") for i, x in enumerate(inputs)}
    arrays |= {f"output{i}": y for i, y in enumerate(run_pte(pte, inputs))}
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(f"{path}.npz", **arrays)
    partial = path.with_name(path.name + ".partial")
    partial.write_bytes(pte)
    partial.replace(path)
