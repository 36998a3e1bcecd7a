"""Export the small models of the firmware tests again: `python -m tests.embed.export_models`."""

from pathlib import Path

import torch
from torch import nn

from tools.export import Precision, export_pte, run_pte, save_case
from tools.zoo import settle_batch_norms

FOLDER = Path(__file__).parent / "models"


def keyword_spotter() -> nn.Module:
    """DS-CNN as in MLPerf Tiny, with seeded weights: 49 frames of 10 features give 12 scores."""

    def layer(conv: nn.Conv2d) -> list[nn.Module]:
        return [conv, nn.BatchNorm2d(64), nn.ReLU()]

    layers = layer(nn.Conv2d(1, 64, (10, 4), stride=2, padding=(5, 1)))
    for _ in range(4):
        layers += layer(nn.Conv2d(64, 64, 3, padding=1, groups=64)) + layer(nn.Conv2d(64, 64, 1))
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 12))


class ChannelsLastConv(nn.Module):
    """One 3x3 convolution whose input and output lie in memory as CMSIS-NN's do."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(16, 32, 3, padding=1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        result: torch.Tensor = self.conv(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return result


def float_classifier() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(3, 8, 3, padding=1), nn.Hardswish(), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 8, 3, groups=8), nn.ReLU(), nn.Conv2d(8, 6, 1), nn.AvgPool2d(2), nn.Flatten()),
        *(nn.Linear(54, 20), nn.LayerNorm(20), nn.GELU(), nn.Linear(20, 5), nn.Softmax(-1)),
    )


def export(name: str, module: nn.Module, shape: tuple[int, ...], precision: Precision) -> None:
    batch = torch.randn(8, *shape)
    settle_batch_norms(module, batch)
    inputs = (batch[:1],)
    pte = export_pte(module, inputs, precision, calibration=[(x,) for x in batch.split(1)])
    assert run_pte(pte, inputs)[0].std() > 0, "a constant output would prove nothing"
    save_case(FOLDER / f"{name}.pte", pte, inputs)


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    export("keyword_spotter", keyword_spotter(), (1, 49, 10), "int8")
    export("conv3x3", ChannelsLastConv(), (16, 16, 16), "int8")
    export("float_classifier", float_classifier(), (3, 16, 16), "fp32")


if __name__ == "__main__":
    main()
