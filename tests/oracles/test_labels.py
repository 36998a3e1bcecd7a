"""--labels on a classifier with each kind of head, in every format, against PyTorch's probabilities."""

import numpy as np
import pytest
import torch
from torch.ao import quantization

from tests.command import report, sprat
from tools.export import export_pte

pytestmark = pytest.mark.filterwarnings("ignore")

CLASSES = 6
HEADS = {
    "none": (torch.nn.Identity(), lambda y: y.softmax(1)),
    "softmax": (torch.nn.Softmax(1), lambda y: y),
    "log_softmax": (torch.nn.LogSoftmax(1), torch.exp),
    "sigmoid": (torch.nn.Sigmoid(), lambda y: y),
}


def write_pte(precision):
    return lambda network, x, path: path.write_bytes(export_pte(network, (x,), precision))


def write_script(network, x, path):
    torch.jit.trace(network, x).save(path)


def write_quantized_script(network, x, path):
    """PyTorch has no log-softmax of codes."""
    body, head = network[:-1], network[-1]
    ends = [quantization.DeQuantStub(), head]
    whole = torch.nn.Sequential(
        quantization.QuantStub(), *body, *(ends[::-1] if isinstance(head, torch.nn.Sigmoid) else ends)
    ).eval()
    torch.backends.quantized.engine = "qnnpack"
    whole.qconfig = quantization.get_default_qconfig("qnnpack")
    prepared = quantization.prepare(whole)
    prepared(x)
    write_script(quantization.convert(prepared), x, path)


def write_onnx(network, x, path):
    torch.onnx.export(network, (x,), path, dynamo=False)


def write_quantized_onnx(*flags):
    def write(network, x, path):
        write_onnx(network, x, path.with_name("float.onnx"))
        np.save(path.with_name("samples.npy"), x.repeat(8, 1, 1, 1).numpy())
        samples = ("--calibration", path.with_name("samples.npy"), "--no-budget", "--threads", 1)
        sprat("quantize", path.with_name("float.onnx"), *samples, *flags, "-o", path)

    return write


def write_converted(network, x, path):
    write_pte("int8")(network, x, path.with_name("int8.pte"))
    sprat("convert", path.with_name("int8.pte"), "-o", path)


FORMS = {
    "fp32.pte": write_pte("fp32"),
    "int8.pte": write_pte("int8"),
    "fp32.pt": write_script,
    "int8.pt": write_quantized_script,
    "fp32.onnx": write_onnx,
    "int8.onnx": write_quantized_onnx(),
    "int8_io.onnx": write_quantized_onnx("--int8-io"),
    "converted.onnx": write_converted,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("activation", HEADS)
def test_probabilities(activation, form, tmp_path):
    torch.manual_seed(0)
    head, probabilities_of = HEADS[activation]
    layers = [torch.nn.Conv2d(3, 4, 3), torch.nn.ReLU(), torch.nn.Flatten(), torch.nn.Linear(144, CLASSES)]
    network, x = torch.nn.Sequential(*layers, head).eval(), 5 * torch.randn(1, 3, 8, 8)
    expected = probabilities_of(network(x))[0].detach().numpy()
    FORMS[form](network, x, tmp_path / form)
    np.save(tmp_path / "x.npy", x.numpy())
    (tmp_path / "labels.txt").write_text("\n".join("abcdef"))

    flags = ("-i", tmp_path / "x.npy", "--labels", tmp_path / "labels.txt", "--top", CLASSES)
    output = report("run", tmp_path / form, *flags)["outputs"][0]
    assert output["activation"] == activation
    for entry in output["top"]:
        assert entry["probability"] == pytest.approx(expected[entry["index"]], abs=0.02)
