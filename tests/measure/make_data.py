"""Export a model that provokes each finding, and the same after its fix: python -m tests.measure.make_data

A fix is applied by running its lines at one stage of an ordinary export script. They are saved in fixes.json,
and the tests check that they are the very lines that sprat prints.
"""

import json
import lzma
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from executorch.exir import EdgeCompileConfig, to_edge
from executorch.exir.passes.quantize_io_pass import QuantizeInputs, QuantizeOutputs
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from tools.export import export_pte, make_quantizer
from tools.photos import photo_batch

DATA = Path(__file__).parent / "data"
PER_CHANNEL = (
    "quantizer = XNNPACKQuantizer().set_global(get_symmetric_quantization_config(is_per_channel=True))"
)
DYNAMIC = """quantizer = XNNPACKQuantizer().set_global(
    get_symmetric_quantization_config(is_per_channel=True, is_dynamic=True))"""
IMPORTS = [torch, XNNPACKQuantizer, get_symmetric_quantization_config, QuantizeInputs, QuantizeOutputs]


@dataclass
class Case:
    model: nn.Module
    samples: torch.Tensor
    stage: str  # Where the fix goes: "model", "inputs", "quantizer", "calibration" or "edge".
    fix: str
    quantizer: XNNPACKQuantizer | None = field(default_factory=lambda: make_quantizer("int8"))
    noise: float | None = None  # Calibrate on noise of this size, and not on the samples.
    fixed_model: nn.Module | None = None
    twin: bool = False  # Also export the model in float, and save a sample.


def export(case, fixed):
    samples = [(sample,) for sample in case.samples.split(1)]
    script = {each.__name__: each for each in IMPORTS}
    script |= {"example_inputs": samples[0], "real_samples": samples, "quantizer": case.quantizer}

    def apply_fix(stage):
        if fixed and stage == case.stage:
            exec(case.fix, script)
        return fixed and stage == case.stage

    model = (case.fixed_model if fixed and case.stage == "model" else case.model).eval()
    apply_fix("inputs")
    apply_fix("quantizer")
    inputs = script["example_inputs"]
    if script["quantizer"]:
        prepared = prepare_pt2e(torch.export.export(model, inputs).module(), script["quantizer"])
        script["prepared"] = prepared
        if not apply_fix("calibration"):
            for (sample,) in samples:
                prepared(case.noise * torch.randn_like(sample) if case.noise else sample)
        model = convert_pt2e(prepared)
    config = EdgeCompileConfig(_check_ir_validity=False)
    script["edge"] = to_edge(torch.export.export(model, inputs), compile_config=config)
    apply_fix("edge")
    return script["edge"].to_backend(XnnpackPartitioner()).to_executorch().buffer


class Doubling(nn.Module):
    def forward(self, x):
        return x + x


class PreActivation(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(2, 16)

    def forward(self, x):
        y = self.layer(x)
        return torch.relu(y), y[:, :1]


class PostActivation(PreActivation):
    def forward(self, x):
        y = torch.relu(self.layer(x))
        return y, y[:, :1]


class SplitHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.boxes, self.scores = nn.Conv2d(3, 4, 3), nn.Conv2d(3, 2, 3)
        self.boxes.weight.data *= 300

    def forward(self, x):
        boxes, scores = self.boxes(x), self.scores(x).sigmoid()
        return boxes, scores


class JoinedHead(SplitHead):
    def forward(self, x):
        return torch.cat(super().forward(x), 1)


def convolutions(*widths):
    layers = [(nn.Conv2d(a, b, 3, padding=1), nn.ReLU()) for a, b in pairwise(widths)]
    model = nn.Sequential(*(layer for pair in layers for layer in pair))
    for convolution in model[::2]:
        nn.init.kaiming_normal_(convolution.weight)
    return model


def uneven_depthwise():
    """As after folding a batch norm: the channels span three decades, which the other layers undo."""
    ranges = torch.logspace(-3, 0, 16)
    model = nn.Sequential(
        nn.Conv2d(3, 16, 3), nn.Conv2d(16, 16, 3, groups=16, bias=False), nn.Conv2d(16, 8, 1)
    )
    model[0].weight.data /= ranges.view(-1, 1, 1, 1) ** 0.5
    model[1].weight.data *= ranges.view(-1, 1, 1, 1)
    model[2].weight.data /= ranges.view(1, -1, 1, 1) ** 0.5
    return model


def large_linear():
    """16 MiB of weights that repeat, so that the file compresses to almost nothing."""
    layer = nn.Linear(2048, 2048, bias=False)
    layer.weight.data = torch.randn(16).repeat(2048, 128)
    return layer


def cases():
    photos = torch.from_numpy(photo_batch(24))
    ends_only = make_quantizer("int8").set_filter_function(lambda node: not node.name.endswith("_1"))
    normalised = [layer for _ in range(3) for layer in (nn.Linear(16, 16), nn.LayerNorm(16))]
    return {
        "float_layer": Case(convolutions(3, 16, 32, 8), photos, "quantizer", PER_CHANNEL, ends_only),
        "float_operator": Case(nn.Sequential(*normalised), torch.randn(2, 512, 16), "quantizer", DYNAMIC),
        "io_conversion": Case(
            Doubling(),
            torch.randn(2, 8192, 16),
            "edge",
            "edge = edge.transform([QuantizeInputs(edge, [0]), QuantizeOutputs(edge, [0])])",
        ),
        "fusion_declined": Case(
            PreActivation(),
            torch.randn(1, 16384, 2),
            "model",
            "y = torch.relu(self.layer(x))",
            quantizer=None,
            fixed_model=PostActivation(),
        ),
        "memory_bound": Case(
            large_linear(),
            torch.randn(1, 2048),
            "inputs",
            "example_inputs = tuple(torch.cat([x] * 8) for x in example_inputs)",
            quantizer=None,
        ),
        "depthwise_scale": Case(
            uneven_depthwise(), photos, "quantizer", PER_CHANNEL, make_quantizer("int8_per_tensor"), twin=True
        ),
        "clipping": Case(
            convolutions(3, 8, 8, 8),
            photos,
            "calibration",
            "for sample in real_samples:\n    prepared(*sample)",
            noise=0.1,
            twin=True,
        ),
        "shared_output_scale": Case(
            JoinedHead(), photos, "model", "return boxes, scores", fixed_model=SplitHead()
        ),
    }


def main():
    torch.manual_seed(0)
    fixes = {}
    for name, case in cases().items():
        files = {"": export(case, fixed=False), "_fixed": export(case, fixed=True)}
        if case.twin:
            files["_twin"] = export_pte(case.model, (case.samples[:1],))
            np.save(DATA / "photo.npy", case.samples[:1].numpy())
        for suffix, pte in files.items():
            (DATA / f"{name}{suffix}.pte.xz").write_bytes(lzma.compress(pte))
        fixes[name] = case.fix
    (DATA / "fixes.json").write_text(json.dumps(fixes, indent=1) + "\n")


if __name__ == "__main__":
    main()
