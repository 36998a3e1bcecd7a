"""Export full-size classifiers once and cache them.

    python -m tools.zoo                              the five models of the race
    python -m tools.zoo regnet_y_400mf@160           any torchvision model, at a size
    python -m tools.zoo timm/resnet34 --portable     any timm model, here with no delegate

Each model becomes NAME_fp32.pte and NAME_int8.pte, with an .npz beside each that holds `input0` and
ExecuTorch's `output0`. The folder is $SPRAT_ZOO, or build/zoo.
"""

import argparse
import functools
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import torch

RACE_MODELS = ("mobilenet_v2", "mobilenet_v3_large", "efficientnet_b0", "resnet18", "resnet50")
PRETRAINED = {"resnet18": "resnet18.a1_in1k", "resnet50": "resnet50.a1_in1k"}
DEFAULT_SIZE = 224

Precision = Literal["fp32", "int8"]
PRECISIONS: tuple[Precision, ...] = ("fp32", "int8")


def zoo_folder() -> Path:
    return Path(os.environ.get("SPRAT_ZOO") or Path(__file__).parent.parent / "build" / "zoo")


@dataclass(frozen=True)
class Network:
    """A torchvision or `timm/` model at one input size."""

    name: str
    size: int = DEFAULT_SIZE

    @classmethod
    def parse(cls, text: str) -> "Network":
        """Reads NAME or NAME@SIZE."""
        name, _, size = text.partition("@")
        return cls(name, int(size or DEFAULT_SIZE))

    @property
    def stem(self) -> str:
        return self.name.replace("/", "_") + ("" if self.size == DEFAULT_SIZE else f"_{self.size}px")

    def path(self, suffix: str) -> Path:
        return zoo_folder() / f"{self.stem}_{suffix}"


def settle_batch_norms(module: "torch.nn.Module", batch: "torch.Tensor") -> None:
    """Take statistics from real data. With the defaults, a seeded network's activations fade to nothing."""
    import torch

    module.eval()
    for layer in module.modules():
        if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
            layer.momentum = 1.0
            layer.train()
    with torch.no_grad():
        module(batch)
    module.eval()


@functools.lru_cache(maxsize=1)
def build(network: Network) -> "tuple[torch.nn.Module, torch.Tensor]":
    """The module, and a batch of photographs for it. Weights are seeded unless listed in PRETRAINED."""
    import timm
    import torch
    import torchvision

    from tools.photos import photo_batch

    batch = torch.from_numpy(photo_batch(network.size))
    if network.name in PRETRAINED:
        return timm.create_model(PRETRAINED[network.name], pretrained=True).eval(), batch
    torch.manual_seed(0)
    if network.name.startswith("timm/"):
        module = timm.create_model(network.name.removeprefix("timm/"))
    else:
        module = torchvision.models.get_model(network.name)
    settle_batch_norms(module, batch)
    return module, batch


def ensure_pte(network: Network, precision: Precision, delegate: bool = True) -> Path:
    """The cached .pte, exported now if it is missing."""
    path = network.path(f"{precision}.pte" if delegate else f"portable_{precision}.pte")
    if not path.exists():
        print(f"exporting {path.name}", file=sys.stderr, flush=True)
        from tools.export import export_pte, save_case

        module, batch = build(network)
        inputs = (batch[:1],)
        calibration = [(sample,) for sample in batch.split(1)]
        pte = export_pte(module, inputs, precision, delegate=delegate, calibration=calibration)
        save_case(path, pte, inputs)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", default=RACE_MODELS, metavar="NAME[@SIZE]")
    parser.add_argument("--precision", choices=PRECISIONS, help="default: both")
    parser.add_argument("--portable", action="store_true", help="export with no delegate")
    args = parser.parse_args()
    for network in map(Network.parse, args.models):
        for precision in [args.precision] if args.precision else PRECISIONS:
            print(ensure_pte(network, precision, delegate=not args.portable), flush=True)


if __name__ == "__main__":
    main()
