"""The current PyTorch's exports: eager-quantized models as QDQ ONNX and TorchScript, and float families."""

import numpy as np
import pytest
import torch
import torchvision
from torch import nn
from torch.ao.nn.quantized import FloatFunctional
from torch.utils._pytree import tree_leaves

from tests.command import sprat
from tests.torchscript.cases import Net, fused, quantized

pytestmark = pytest.mark.filterwarnings("ignore")


def block():
    return fused(nn.Conv2d(3, 3, 1, bias=False), nn.BatchNorm2d(3), nn.ReLU())


ONLY_MOVING = {
    "relu": nn.ReLU,
    "upsample": lambda: nn.Upsample(size=[20, 20]),
    "reshape": lambda: Net(lambda _, x: x.reshape(1, 3, 1, 100)),
    "slice": lambda: Net(lambda _, x: x[:, 1:2]),
    "max_pool2d": lambda: nn.MaxPool2d(2, 1),
}
COMPUTING = {
    "add": lambda: Net(lambda m, x: m[0].add(x, m[1](x)), FloatFunctional(), nn.Sigmoid()),
    "linear": lambda: nn.Linear(10, 5),
    "conv": lambda: nn.Conv2d(3, 5, 2),
    "avg_pool2d": lambda: nn.AvgPool2d(2, 1),
    "cat": lambda: Net(lambda m, x: m[0].cat([x, x.relu()], 1), FloatFunctional()),
    "sigmoid": nn.Sigmoid,
    "small_model": lambda: nn.Sequential(
        Net(lambda m, x: m[0].add(x, x), FloatFunctional()),
        nn.Conv2d(3, 2, 5, bias=False),
        nn.Sigmoid(),
        nn.Conv2d(2, 2, 1, bias=False),
    ),
    "sequential": lambda: nn.Sequential(
        nn.Conv2d(3, 3, 1),
        nn.ReLU(),
        block(),
        block(),
        Net(lambda _, x: x.reshape(-1, 300)),
        nn.Linear(300, 40),
        nn.ReLU(),
    ),
}


@pytest.mark.parametrize("name", ONLY_MOVING | COMPUTING)
def test_eager_quantized(name, tmp_path):
    torch.manual_seed(0)
    x = torch.randn(1, 3, 10, 10)
    in_codes = quantized((ONLY_MOVING | COMPUTING)[name](), x, "qnnpack")
    model = nn.Sequential(in_codes, torch.ao.nn.quantized.DeQuantize()).eval()
    # PyTorch cannot export a slice of codes to ONNX, so there it comes after the dequantize.
    exported = nn.Sequential(in_codes[0], model[1], in_codes[1]).eval() if name == "slice" else model
    torch.onnx.export(exported, (x,), tmp_path / "model.onnx", dynamo=False)
    torch.jit.trace(model, x).save(tmp_path / "model.pt")
    np.save(tmp_path / "x.npy", x)
    allowed = 0 if name in ONLY_MOVING else 1.01 * in_codes(x).q_scale()
    for file in ("model.onnx", "model.pt"):
        sprat("run", tmp_path / file, "-i", tmp_path / "x.npy", "-o", tmp_path)
        np.testing.assert_allclose(
            np.load(tmp_path / "output0.npy"), model(x).numpy(), rtol=0, atol=allowed, err_msg=file
        )


def detect(_, x):
    corners = x[0, 0, :, :2].abs() * 9
    return torchvision.ops.nms(torch.cat([corners, corners + 5], 1), x[0, 1, :, 0], 0.3)


def spectrum(_, x):
    return torch.stft(x.reshape(2, -1), 64, 16, window=torch.hann_window(64), return_complex=False)


FAMILIES = {
    "vit": lambda: torchvision.models.VisionTransformer(32, 8, 2, 2, 16, 32).encoder.layers,
    "swin": lambda: torchvision.models.SwinTransformer([4, 4], 16, [2, 2], [2, 2], [7, 7]),
    "lstm": lambda: Net(lambda m, x: m[0](x[0]), nn.LSTM(32, 8, 2, bidirectional=True, batch_first=True)),
    "gru": lambda: Net(lambda m, x: m[0](x[0]), nn.GRU(32, 8, 2)),
    "decoder": lambda: nn.Sequential(
        nn.ReflectionPad2d(2),
        nn.ConvTranspose2d(3, 8, 3, 2, 1, 1),
        nn.InstanceNorm2d(8),
        nn.PReLU(8),
        nn.PixelShuffle(2),
        nn.GroupNorm(2, 2),
        nn.Upsample(scale_factor=1.5, mode="bicubic"),
        nn.Upsample(size=50, mode="bilinear", align_corners=True),
    ),
    "suppression": lambda: Net(detect),
    "spectrum": lambda: Net(spectrum),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_float_families(name, tmp_path):
    torch.manual_seed(0)
    model, x = FAMILIES[name]().eval(), torch.randn((1, 5, 16) if name == "vit" else (1, 3, 32, 32))
    torch.onnx.export(model, (x,), tmp_path / "model.onnx", dynamo=False)
    expected = {f"output{i}": y.detach().numpy() for i, y in enumerate(tree_leaves(model(x)))}
    np.savez(tmp_path / "case.npz", input0=x, **expected)
    sprat("run", tmp_path / "model.onnx", "-i", tmp_path / "case.npz", "--expect", tmp_path / "case.npz")
