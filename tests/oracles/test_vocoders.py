"""The layers of speech models, as PyTorch exports them: its results, on tuned kernels, at any length."""

import numpy as np
import torch
from torch import nn

from tests.command import report, sprat


class Lambda(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def exported(model, x, folder, open_axes=(2,)):
    path = folder / "model.onnx"
    axes = {"x": {axis: f"n{axis}" for axis in open_axes}}
    torch.onnx.export(
        model.eval(), (x,), path, input_names=["x"], dynamic_axes=axes, dynamo=False, opset_version=17
    )
    return path


def kernels_if_right(path, model, x):
    example = path.with_suffix(".npz")
    with torch.no_grad():
        np.savez(example, input0=x.numpy(), output0=model(x).numpy())
    sprat("run", path, "-i", example, "--expect", example)
    steps = report("profile", path, "-i", example, "--runs", 1, "--threads", 1)["steps"]
    return [stage["kernel"] for step in steps for stage in step["stages"]]


def test_the_angle_of_exact_zeros_is_pytorchs(tmp_path):
    def phases(x):
        spectrum = torch.stft(x, 20, 5, window=torch.hann_window(20), center=False, return_complex=False)
        return torch.atan2(spectrum[..., 1], spectrum[..., 0])

    # The first and last bins are real, and silence is zero in both parts.
    x = torch.randn(2, 200, generator=torch.Generator().manual_seed(0))
    x[1] = 0
    model = Lambda(phases)
    path = exported(model, x, tmp_path, ())
    wanted = torch.stft(x, 20, 5, window=torch.hann_window(20), center=False, return_complex=True).angle()
    wanted[1] = 0  # Whatever signs PyTorch's zeros have.
    assert wanted[0, 0].max() > 3
    kernels_if_right(path, lambda _: wanted, x)


def test_exported_atan2_on_the_axes(tmp_path):
    model = Lambda(lambda x: torch.atan2(x[:, None], x))
    x = torch.tensor([0.0, 1, -1, 2.5, -0.3])
    kernels_if_right(exported(model, x, tmp_path, ()), model, x)
