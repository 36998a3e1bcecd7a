"""The layers of speech models, as PyTorch exports them: its results, on tuned kernels, at any length."""

import numpy as np
import pytest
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


def adaptive_norm(x, before, style, after):
    y = before(x)
    gain, shift = style(x.mean(2)).unsqueeze(2).chunk(2, 1)
    centred = y - y.mean(2, keepdim=True)
    y = (1 + gain) * (centred / torch.sqrt((centred * centred).mean(2, keepdim=True) + 1e-5)) + shift
    alpha = torch.linspace(0.5, 3, 24).reshape(1, 24, 1)
    return after(y + (1 / alpha) * torch.sin(alpha * y) ** 2)


def around(layer):
    return nn.Sequential(nn.Conv1d(16, 24, 3), layer, nn.Conv1d(24, 16, 7, dilation=3))


def interpolation(factor, mode):
    return Lambda(lambda x: nn.functional.interpolate(x, scale_factor=factor, mode=mode))


# The model, and a kernel that it must reach.
SEQUENCES = {
    "adaptive_norm": (
        lambda: Lambda(adaptive_norm, nn.Conv1d(16, 24, 3), nn.Linear(16, 48), nn.Conv1d(24, 16, 11)),
        "snake_f32",
    ),
    "instance_norm": (lambda: around(nn.InstanceNorm1d(24, affine=True)), "variance_f32"),
    "group_norm": (lambda: around(nn.GroupNorm(4, 24)), "variance_f32"),
    "transposed": (lambda: around(nn.ConvTranspose1d(24, 24, 16, 8, 4)), "winograd_1d_f32"),
    "transposed_unevenly": (lambda: around(nn.ConvTranspose1d(24, 24, 9, 3, 7, 2)), "winograd_1d_f32"),
    "source": (
        lambda: around(nn.Sequential(interpolation(6, "nearest"), interpolation(1 / 3, "linear"))),
        "rearrange",
    ),
}


@pytest.mark.parametrize("name", SEQUENCES)
def test_sequences(name, tmp_path):
    torch.manual_seed(0)
    make, kernel = SEQUENCES[name]
    model = make()
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.2)
    path = exported(model, torch.randn(2, 16, 50), tmp_path)
    kernels = kernels_if_right(path, model, torch.randn(2, 16, 333) + 0.5)
    assert kernel in kernels and "layer_norm_f32" not in kernels
    assert (
        report("bench", path, "--shape", "2x16x100..200", "--threads", 1, "--runs", 20)["overhead"]["plans"]
        == 0
    )


@pytest.mark.parametrize("groups", [1, 4, 16])
def test_a_group_norm_between_convolutions_needs_no_transposes(groups, tmp_path):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.GroupNorm(groups, 16), nn.SiLU(), nn.Conv2d(16, 8, 1))
    for parameter in model.parameters():
        nn.init.normal_(parameter)
    x = torch.randn(2, 3, 11, 14) + 3
    kernels = kernels_if_right(exported(model, x, tmp_path, ()), model, x)
    assert "channel_affine_f32" in kernels and "layer_norm_f32" not in kernels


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
