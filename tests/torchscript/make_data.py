"""Writes the files in data/, each with PyTorch's inputs and outputs in an .npz beside it.

    python -m tests.torchscript.make_data

Those in data/caffe2/ come from PyTorch 1.10.2, and are not written here.
"""

import io
import warnings
import zipfile
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.ao import quantization
from torch.utils._pytree import tree_leaves

from tests.torchscript import cases, operators

DATA = Path(__file__).parent / "data"


def write(name, script):
    """Without its debug records, which are large and hold local paths."""
    is_lite = str(name).endswith(".ptl")
    saved = script._save_to_buffer_for_lite_interpreter() if is_lite else script.save_to_buffer()
    with zipfile.ZipFile(io.BytesIO(saved)) as source, zipfile.ZipFile(DATA / name, "w") as target:
        for entry in source.namelist():
            if not entry.endswith("debug_pkl"):
                target.writestr(zipfile.ZipInfo(entry), source.read(entry), zipfile.ZIP_DEFLATED)


def record(name, module, *inputs):
    arrays = {f"input{i}": np.asarray(value) for i, value in enumerate(inputs)}
    arrays |= {f"output{i}": value.numpy() for i, value in enumerate(tree_leaves(module(*inputs)))}
    np.savez_compressed(DATA / f"{name}.npz", **arrays)


def traced(module, *inputs):
    return torch.jit.trace(module, inputs, strict=False, check_trace=False)


def both_ways(name, module, *inputs):
    record(name, module, *inputs)
    write(f"{name}.traced.pt", traced(module, *inputs))
    write(f"{name}.scripted.pt", torch.jit.script(module))


def classifier():
    module, image = cases.with_statistics(cases.Classifier()), torch.randn(1, 3, 20, 20)
    both_ways("classifier", module, image)
    record("classifier_larger", module, torch.randn(2, 3, 33, 27))
    write("classifier.frozen.pt", torch.jit.freeze(traced(module, image)))
    write("classifier.lite.ptl", torch.jit.freeze(torch.jit.script(module)))
    torch.save(module.state_dict(), DATA / "checkpoint.pth")


def quantized():
    image = torch.randn(1, 4, 6, 6) * 2
    for engine in ("qnnpack", "fbgemm"):
        module = cases.quantized(cases.with_statistics(cases.QuantizedLayers()), image, engine)
        record(f"quantized_{engine}", module, image)
        write(f"quantized_{engine}.traced.pt", traced(module, image))
        write(f"quantized_{engine}.frozen.pt", torch.jit.freeze(traced(module, image)))
    layers = nn.Sequential(nn.Conv2d(4, 3, 3), quantization.DeQuantStub())
    both_ways("quantized_convolution", cases.quantized(layers, image, "fbgemm"), image)


def dynamic():
    torch.manual_seed(0)
    torch.backends.quantized.engine = "qnnpack"
    text = nn.Sequential(nn.Embedding(9, 16), nn.Linear(16, 8)).eval()
    # Rows of unlike sizes tell one range from one for each row. The last two are under the least scale.
    text[0].weight *= torch.logspace(0, -4, 9)[:, None]
    text[1].bias *= 1e-4
    choices = {
        "0": quantization.float_qparams_weight_only_qconfig,
        "1": quantization.per_channel_dynamic_qconfig,
    }
    module = quantization.quantize_dynamic(text, choices)
    both_ways("dynamic", module, torch.tensor([1, 8, 0]))
    record("dynamic_small", module, torch.tensor([7, 8]))
    torch.backends.quantized.engine = "fbgemm"
    halves = quantization.quantize_dynamic(nn.Sequential(nn.Linear(8, 4)), dtype=torch.float16)
    both_ways("halves", halves, torch.randn(3, 8))


def edges():
    pixels = torch.tensor([0, 5, 200, 255], dtype=torch.uint8)
    large = torch.tensor([2**53, 2**53 + 1, 2**53 + 2, -(2**63) + 1])
    inputs = pixels, large, torch.tensor([1.5, torch.nan, -2, 0.25])
    record("integers", cases.Integers(), *inputs)
    write("integers.scripted.pt", torch.jit.script(cases.Integers()))
    both_ways("nearest", cases.Nearest(), torch.arange(4 * 3 * 70.0).reshape(1, 4, 3, 70))
    both_ways("corners", cases.Corners(), (torch.arange(3000.0) * 37 % 11 - 4).reshape(1, 1, 1, -1))


def signals():
    torch.manual_seed(0)
    both_ways("spectra", operators.Spectra(), torch.randn(2, 45), torch.randn(2, 4, 5))


def detection():
    torch.manual_seed(0)
    corners = torch.rand(9, 2) * 20 - 3
    boxes = torch.cat([corners, corners + torch.rand(9, 2) * 16 - 1], 1)
    both_ways("vision", operators.Vision(), torch.randn(2, 8, 9, 11), boxes, torch.rand(9))
    both_ways("scatters", operators.Scatters(), torch.randn(2, 3, 5, 6), torch.randint(3, (4, 6)))
    module, items = operators.TakesLists(), [torch.randn(3), torch.randn(2, 3)]
    write("lists.scripted.pt", torch.jit.script(module))
    record("lists", lambda *inputs: module(list(inputs[:2]), inputs[2]), *items, torch.randn(3))


def quantized_recurrence():
    torch.manual_seed(0)
    x = torch.randn(5, 2, 6)
    for name, engine, dtype in (("codes", "qnnpack", torch.qint8), ("halves", "fbgemm", torch.float16)):
        torch.backends.quantized.engine = engine
        both_ways(
            f"recurrent_{name}", quantization.quantize_dynamic(operators.Recurrent().eval(), dtype=dtype), x
        )


def refused():
    x = torch.eye(2)
    write("unsupported.pt", traced(cases.Net(lambda _, x: x.inverse().lgamma()), x))
    write("counts_batches.pt", torch.jit.script(nn.BatchNorm1d(2)))
    write("training.pt", torch.jit.script(nn.Dropout()))

    def doubtful(_, x):
        turned = x.t().sin()
        return turned.reshape(-1).relu_(), turned

    write("doubtful.pt", traced(cases.Net(doubtful), x))


def main():
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    classifier()
    both_ways("layers", cases.with_statistics(cases.Layers()), torch.randn(2, 4, 5, 6))
    both_ways("arithmetic", cases.Arithmetic(), torch.randn(2, 3, 4), torch.randn(2, 3, 4))
    both_ways("shapes", cases.Shapes(), torch.randn(2, 3, 4), torch.tensor([1, 0]))
    both_ways("in_place", cases.InPlace(), torch.randn(2, 3, 4))
    ids, mask = torch.randint(11, (2, 5)), torch.tensor([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]])
    both_ways("sequences", cases.with_statistics(cases.Sequences()), ids, mask)
    write("language.scripted.pt", torch.jit.script(cases.Language()))
    record("language", cases.Language(), torch.randn(4, 13) + 1, 4, 1.5)
    record("language_other_branch", cases.Language(), torch.randn(2, 5) - 1, 0, 2.0)
    quantized()
    refused()
    dynamic()
    edges()
    signals()
    detection()
    quantized_recurrence()


if __name__ == "__main__":
    main()
