"""Models with their own runtimes' recorded outputs, and files written from them."""

import numpy as np
import pytest

from tests.command import ROOT, report
from tests.quantize.models import write_model

ONNX, TFLITE, SCRIPTS = (ROOT / "tests" / name / "data" for name in ("onnx", "tflite", "torchscript"))
FORMATS = (".pte", ".tflite")

# Each model, and how far an output may be off, as a share of its largest value. Codes may move by a step in
# each layer, and a dynamic layer rounds each row by itself.
SOURCES = {
    ONNX / "network.onnx": 1e-4,
    ONNX / "network_fp16.onnx": 1e-2,
    ONNX / "network_qdq_s8s8.onnx": 0.02,
    ONNX / "network_qdq_u8s8.onnx": 0.02,
    ONNX / "network_qdq_u8u8.onnx": 0.02,
    ONNX / "network_qoperator_u8s8.onnx": 0.02,
    ONNX / "network_dynamic_u8s8.onnx": 0.03,
    ONNX / "int8_io.onnx": 0.02,
    ONNX / "encoder.onnx": 1e-4,
    ONNX / "encoder_dynamic.onnx": 0.05,
    ONNX / "fusions.onnx": 0.02,
    ONNX / "images.onnx": 1e-4,
    ONNX / "recurrent.onnx": 1e-4,
    SCRIPTS / "sequences.traced.pt": 1e-4,
    SCRIPTS / "quantized_qnnpack.traced.pt": 0.02,
    TFLITE / "float_layers.tflite": 1e-4,
    TFLITE / "hybrid_layers.tflite": 0.01,
    TFLITE / "int8_functions.tflite": 0.02,
    TFLITE / "int8_layers.tflite": 0.02,
    TFLITE / "int16_functions.tflite": 1e-3,
    TFLITE / "int16_layers.tflite": 1e-3,
    TFLITE / "more_int8_functions.tflite": 0.02,
    TFLITE / "movement.tflite": 1e-4,
}


def recorded(model):
    """The inputs and the outputs of one call."""
    arrays = np.load(model.with_name(model.name.split(".")[0] + ".npz"))
    sides = {".tflite": ("input 0", "litert 0"), ".onnx": ("0/input", "0/output"), ".pt": ("input", "output")}
    return [[arrays[key] for key in arrays if key.startswith(side)] for side in sides[model.suffix]]


def shapes_of(inputs):
    return [f"--shape=input{i}={'x'.join(map(str, x.shape))}" for i, x in enumerate(inputs) if x.ndim]


def in_sprat(path):
    def run(inputs):
        folder = path.parent / "run"
        np.savez(path.parent / "given.npz", **{f"input{i}": x for i, x in enumerate(inputs)})
        result = report(
            "run", path, "-i", path.parent / "given.npz", "--raw", "--threads", 1, "-o", folder, status=None
        )
        if "error" in result:
            raise RuntimeError(result["error"]["message"])
        return [np.load(folder / f"output{i}.npy") for i in range(len(result["outputs"]))]

    return run


class Written:
    """Takes and gives arrays in the source's layout."""

    def __init__(self, command, source, path, *flags, load=in_sprat):
        self.report = report(command, source, *flags, "-o", path)
        self.run = load(path)

    def __call__(self, *inputs):
        pairs = zip(inputs, self.report["inputs"], strict=True)
        outputs = self.run([x.transpose(0, 2, 3, 1).copy() if "layout" in port else x for x, port in pairs])
        pairs = zip(outputs, self.report["outputs"], strict=True)
        return [y.transpose(0, 3, 1, 2) if "layout" in port else y for y, port in pairs]

    def on_reals(self, x):
        given, result = self.report["inputs"][0], self.report["outputs"][0]
        if "scale" in given:
            x = np.clip(np.rint(x / given["scale"]) + given["zero_point"], -128, 127).astype(np.int8)
        return (self(x)[0].astype(float) - result.get("zero_point", 0)) * result.get("scale", 1)


def check_outputs(outputs, expected, share):
    for i, (found, wanted) in enumerate(zip(outputs, expected, strict=True)):
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), i
        allowed = share * np.abs(wanted[np.isfinite(wanted)].astype(float)).max(initial=0)
        if wanted.dtype.kind in "iu" and share > 1e-4:
            allowed = max(allowed, 3 if wanted.itemsize == 2 else 1)
        np.testing.assert_allclose(found.astype(float), wanted.astype(float), 0, allowed, err_msg=str(i))


def check_source(source, path, load=in_sprat):
    inputs, expected = recorded(source)
    written = Written("convert", source, path, *shapes_of(inputs), load=load)
    check_outputs(written(*inputs), expected, SOURCES[source])


def check_open_sizes(path, load=in_sprat):
    small, large = (np.load(SCRIPTS / f"{name}.npz") for name in ("classifier", "classifier_larger"))
    largest = np.maximum(small["input0"].shape, large["input0"].shape)
    flags = (*shapes_of([np.empty(largest)]), "--keep-open")
    written = Written("convert", SCRIPTS / "classifier.traced.pt", path, *flags, load=load)
    for case in (large, small, large):
        check_outputs(written(case["input0"]), [case["output0"]], 1e-4)
    return written.report, largest.tolist()


def check_refused_sizes(path, load=in_sprat):
    lines = [
        "if torch.gt(torch.size(x, 1), 8):",
        "  y = torch.tanh(x)",
        "else:",
        "  y = torch.neg(x)",
        "return y",
    ]
    source = write_model(path.parent / "model.pt", lines, [])
    written = Written("convert", source, path, "--shape", "1x20", "--keep-open", load=load)
    x = np.linspace(-1, 1, 12, dtype=np.float32)[None]
    np.testing.assert_allclose(written(x)[0], np.tanh(x), atol=1e-6)
    with pytest.raises(RuntimeError):
        written(x[:, :5].copy())
