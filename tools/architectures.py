"""Small members of many families of networks, for `make test-oracles`.

Each keeps its family's operators, with seeded weights, few blocks and a small input, to export quickly.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import timm
import torch
import torchvision
from torch import nn
from torch.nn import functional
from torchvision.models import efficientnet, mobilenetv3, resnet

from tools.photos import photo_batch
from tools.zoo import settle_batch_norms


@dataclass
class Subject:
    module: nn.Module
    samples: list[tuple[torch.Tensor, ...]]
    """The first is exported with, and all are calibrated and checked with."""
    dynamic_shapes: Any = None


def on_batch(module: nn.Module, batch: torch.Tensor) -> Subject:
    # Some families start with a head of zeros, which would hide every fault before it.
    for weights in module.parameters():
        if weights.dim() > 1 and not weights.any():
            nn.init.normal_(weights, std=0.05)
    settle_batch_norms(module, batch)
    return Subject(module, [(sample,) for sample in batch[:2].split(1)])


def on_photos(module: nn.Module, size: int = 64) -> Subject:
    return on_batch(module, torch.from_numpy(photo_batch(size, 6)))


def mobilenet_v3() -> Subject:
    block = partial(mobilenetv3.InvertedResidualConfig, dilation=1, width_mult=1)
    blocks = [
        block(16, 3, 16, 16, False, "RE", 1),
        block(16, 5, 72, 40, True, "RE", 2),
        block(40, 3, 240, 80, False, "HS", 2),
        block(80, 5, 200, 80, True, "HS", 1),
    ]
    return on_photos(mobilenetv3.MobileNetV3(blocks, 128, 100))


def efficientnet_b0() -> Subject:
    stages = [efficientnet.MBConvConfig(1, 3, 1, 32, 16, 1), efficientnet.MBConvConfig(6, 5, 2, 16, 24, 2)]
    return on_photos(efficientnet.EfficientNet(stages, 0.2, num_classes=100))


def resnet50() -> Subject:
    module = resnet.ResNet(resnet.Bottleneck, [2, 1, 1, 1])
    module.layer3 = module.layer4 = nn.Identity()
    module.fc = nn.Linear(512, 100)
    return on_photos(module)


def unit(inputs: int, outputs: int, stride: int = 1, activation: type[nn.Module] = nn.ReLU) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.BatchNorm2d(outputs), activation())


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList([unit(3, 8), unit(8, 16)])
        self.bottom = unit(16, 32)
        self.up = nn.ModuleList([nn.ConvTranspose2d(32, 16, 2, 2), nn.ConvTranspose2d(16, 8, 3, 2, 1, 1)])
        self.merge = nn.ModuleList([unit(32, 16), nn.Conv2d(16, 3, 1)])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skipped = []
        for layer in self.down:
            skipped.append(layer(x))
            x = functional.max_pool2d(skipped[-1], 2)
        x = self.bottom(x)
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([up(x), skipped.pop()], 1))
        return x


class Detector(nn.Module):
    """Two levels of a feature pyramid, and boxes decoded as YOLO does."""

    def __init__(self) -> None:
        super().__init__()
        self.fine, self.coarse = unit(3, 16, 4, nn.SiLU), unit(16, 16, 2, nn.SiLU)
        self.heads = nn.ModuleList([nn.Conv2d(32, 18, 1), nn.Conv2d(16, 18, 3, padding=1)])

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        fine = self.fine(x)
        coarse = self.coarse(fine)
        levels = [torch.cat([functional.interpolate(coarse, scale_factor=2.0), fine], 1), coarse]
        cells = [
            head(level).permute(0, 2, 3, 1).reshape(1, -1, 9)
            for head, level in zip(self.heads, levels, strict=True)
        ]
        centres, sizes, scores = torch.cat(cells, 1).sigmoid().split([2, 2, 5], -1)
        return torch.cat([centres * 2 - 0.5, (sizes * 2) ** 2], -1), scores


def audio() -> Subject:
    front = [nn.Conv1d(1, 16, 80, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.MaxPool1d(4)]
    causal = [nn.ConstantPad1d((4, 0), 0.0), nn.Conv1d(16, 32, 3, dilation=2), nn.ReLU()]
    separable = [nn.Conv1d(32, 32, 9, padding=4, groups=32), nn.Conv1d(32, 32, 1), nn.ReLU()]
    head = [nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(32, 35)]
    return on_batch(nn.Sequential(*front, *causal, *separable, *head), torch.randn(4, 1, 2000))


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cells, self.head = nn.LSTM(12, 16, bidirectional=True, batch_first=True), nn.Linear(32, 10)

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        steps, (_, memory) = self.cells(x)
        return self.head(steps), memory


class MiniLm(nn.Module):
    def __init__(self) -> None:
        import transformers

        super().__init__()
        sizes = {"hidden_size": 384, "num_attention_heads": 12, "intermediate_size": 1536}
        config = transformers.BertConfig(vocab_size=500, num_hidden_layers=1, **sizes)
        self.encoder = transformers.BertModel(config, add_pooling_layer=False)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> Any:
        return self.encoder(input_ids=ids, attention_mask=mask)[0]


def minilm() -> Subject:
    samples = [(torch.randint(500, (1, n)), (torch.arange(n) < n - 2).long()[None]) for n in (12, 5, 32)]
    length = {1: torch.export.Dim("length", min=2, max=32)}
    return Subject(MiniLm().eval(), list(samples), (length, length))


def without_repeats(module: nn.Module) -> nn.Module:
    """Drops each block that has the same class and parameter shapes as the one before it."""
    for parent in list(module.modules()):
        if isinstance(parent, nn.Sequential):
            previous = None
            for name, child in list(parent.named_children()):
                outline = (type(child), [parameter.shape for parameter in child.parameters()])
                if outline == previous and outline[1]:
                    setattr(parent, name, nn.Identity())
                previous = outline
    return module


def from_timm(name: str, size: int = 64, **options: Any) -> Subject:
    return on_photos(without_repeats(timm.create_model(name, num_classes=100, **options)), size)


def from_torchvision(name: str, size: int = 64, **options: Any) -> Subject:
    return on_photos(without_repeats(torchvision.models.get_model(name, num_classes=100, **options)), size)


CORE: dict[str, Callable[[], Subject]] = {
    "mobilenet_v3": mobilenet_v3,
    "efficientnet_b0": efficientnet_b0,
    "resnet50": resnet50,
    "unet": lambda: on_photos(UNet(), 32),
    "detector": lambda: on_photos(Detector()),
    "audio": audio,
    "lstm": lambda: on_batch(Recurrent(), torch.randn(2, 3, 12)),
    "vit": partial(from_timm, "vit_tiny_patch16_224", img_size=64),
    "minilm": minilm,
}
"""Checked in fp32 and int8, with XNNPACK and without."""

MORE: dict[str, Callable[[], Subject]] = {
    "squeezenet": partial(from_torchvision, "squeezenet1_1"),
    "shufflenet": partial(from_torchvision, "shufflenet_v2_x0_5"),
    "regnet": partial(from_torchvision, "regnet_y_400mf"),
    "mnasnet": partial(from_torchvision, "mnasnet0_5"),
    "densenet": lambda: on_photos(torchvision.models.DenseNet(8, (2, 2), 16, num_classes=100)),
    "swin": lambda: on_photos(
        torchvision.models.SwinTransformer([4, 4], 24, [2, 1], [2, 4], [7, 7], num_classes=100)
    ),
    "r2plus1d": lambda: on_batch(
        torchvision.models.video.resnet.R2Plus1dStem(), torch.randn(2, 3, 4, 16, 16)
    ),
    "convnext": partial(from_timm, "convnext_atto"),
    "poolformer": partial(from_timm, "poolformer_s12"),
    "mixer": partial(from_timm, "mixer_s32_224", img_size=64),
    "nfnet": partial(from_timm, "test_nfnet"),
    "edgenext": partial(
        from_timm, "edgenext_xx_small", depths=(1, 1, 1, 1), global_block_counts=(0, 1, 0, 0)
    ),
}
"""Checked in fp32 with XNNPACK."""
