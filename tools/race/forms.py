"""A zoo network in each rival's own format, converted once and cached beside the .pte files."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Literal

from tools.race.side import environment_with
from tools.zoo import Network, Precision, build, ensure_pte

Format = Literal["pte", "onnx", "ncnn", "tflite"]


def form_path(network: Network, precision: Precision, form: Format) -> Path:
    """For ncnn this is the .param file; its weights are the .bin beside it."""
    return network.path(f"{precision}.{'ncnn.param' if form == 'ncnn' else form}")


def write_onnx(network: Network, path: Path) -> None:
    import torch

    module, batch = build(network)
    torch.onnx.export(module, (batch[:1],), path, input_names=["input0"], external_data=False, verbose=False)


def write_qdq_onnx(network: Network, path: Path) -> None:
    """uint8 activations and per-channel weights: the fast form on x86 for ONNX Runtime and OpenVINO."""
    from onnxruntime import quantization

    from tools.photos import photo_batch

    samples = iter(photo_batch(network.size))

    class Photos(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, Any] | None:
            sample = next(samples, None)
            return None if sample is None else {"input0": sample[None]}

    prepared = path.with_name("prepared.onnx")
    quantization.quant_pre_process(ensure_form(network, "fp32", "onnx"), prepared, skip_symbolic_shape=True)
    quantization.quantize_static(
        prepared,
        path,
        Photos(),
        quant_format=quantization.QuantFormat.QDQ,
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
    )


def write_ncnn(network: Network, path: Path, weights: Path) -> None:
    import pnnx
    import torch

    module, batch = build(network)
    traced = path.with_name("traced.pt")
    torch.jit.trace(module, batch[:1], check_trace=False).save(traced)
    shape = f"inputshape=[1,3,{network.size},{network.size}]"
    command = [pnnx.EXEC_PATH, traced, shape, "fp16=0", f"ncnnparam={path}", f"ncnnbin={weights}"]
    subprocess.run(command, cwd=path.parent, check=True, capture_output=True)


def write_tflite(network: Network, precision: Precision, path: Path) -> None:
    floats = [ensure_form(network, "fp32", "tflite")] if precision == "int8" else []
    command = [
        sys.executable,
        "-m",
        "tools.race.litert_form",
        f"{network.name}@{network.size}",
        path,
        *floats,
    ]
    subprocess.run([str(word) for word in command], env=environment_with("litert-converter"), check=True)


def ensure_form(network: Network, precision: Precision, form: Format) -> Path:
    if form == "pte":
        return ensure_pte(network, precision)
    path = form_path(network, precision, form)
    if not path.exists():
        print(f"converting {path.name}", file=sys.stderr, flush=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            partial = Path(folder).resolve() / path.name
            if form == "ncnn":
                write_ncnn(network, partial, path.resolve().with_suffix(".bin"))
            elif form == "tflite":
                write_tflite(network, precision, partial)
            elif precision == "int8":
                write_qdq_onnx(network, partial)
            else:
                write_onnx(network, partial)
            partial.replace(path)
    return path


def main() -> None:
    """The race converts in a process of its own, so that PyTorch's threads are gone before any timing."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wanted", nargs="+", metavar="NAME@SIZE:PRECISION:FORMAT")
    for wanted in parser.parse_args().wanted:
        name, precision, form = wanted.split(":")
        ensure_form(Network.parse(name), precision, form)


if __name__ == "__main__":
    main()
