"""Top-1 agreement with fp32 of `sprat quantize`, and of ONNX Runtime's and ExecuTorch's default quantizers.

    python -m tools.quantize_accuracy PHOTOS resnet18 resnet50 --count 500

PHOTOS is a folder of JPEG photographs. All three get the same 64, and are scored on the same others, each in
its own runtime. The rivals have no budget, so sprat is scored both without one and with its default. A name
with a tag, such as mobilenetv2_100.ra_in1k, is a pretrained timm model. The rivals' scores are kept in
$SPRAT_ZOO, or build/zoo.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch
from executorch.runtime import Runtime
from numpy.typing import NDArray
from onnxruntime import quantization
from PIL import Image
from torchvision import transforms

from tools.export import export_pte
from tools.photos import IMAGENET_MEAN, IMAGENET_STD
from tools.zoo import Network, build

SPRAT = os.environ.get("SPRAT", "build/release/sprat")
CALIBRATION_PHOTOS = 64
BATCH = 10

Floats = NDArray[np.float32]


def prepared(paths: list[Path]) -> Floats:
    steps = [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor()]
    prepare = transforms.Compose([*steps, transforms.Normalize(IMAGENET_MEAN, IMAGENET_STD)])
    return np.stack([prepare(Image.open(path).convert("RGB")).numpy() for path in paths])


class Reader(quantization.CalibrationDataReader):
    def __init__(self, photos: Floats) -> None:
        self.photos = iter(photos)

    def get_next(self) -> dict[str, Floats] | None:
        photo = next(self.photos, None)
        return None if photo is None else {"x": photo[None]}


def onnxruntime_scores(model: Path, photos: Floats) -> Floats:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # Without VNNI its 16-bit sums would otherwise saturate.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(model, options)
    return np.concatenate([session.run(None, {"x": photo[None]})[0] for photo in photos])


def rivals_scores(network: Network, source: Path, calibration: Floats, photos: Floats) -> dict[str, Floats]:
    """Also writes `source`. Both rivals get per-channel weights, which is their better setting."""
    module = (
        timm.create_model(network.name, pretrained=True).eval() if "." in network.name else build(network)[0]
    )
    samples = [(torch.from_numpy(photo[None]),) for photo in calibration]
    torch.onnx.export(module, samples[0], source, input_names=["x"], dynamic_axes={"x": [0]}, dynamo=False)
    theirs = source.with_suffix(".int8.onnx")
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        source, theirs, Reader(calibration), per_channel=True, activation_type=unsigned
    )
    program = Runtime.get().load_program(export_pte(module, samples[0], "int8", calibration=samples))
    method = program.load_method("forward")
    return {
        "fp32": onnxruntime_scores(source, photos),
        "ONNX Runtime": onnxruntime_scores(theirs, photos),
        "ExecuTorch": np.concatenate(
            [method.execute([torch.from_numpy(x[None])])[0].clone() for x in photos]
        ),
    }


def sprat_scores(source: Path, calibration: Floats, photos: Floats, budget: bool) -> Floats:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "calibration.npy", calibration)
        flags: list[str | Path] = ["--calibration", folder / "calibration.npy"]
        if not budget:
            # With samples to measure on, none of the others is held out.
            np.save(folder / "one.npy", calibration[:1])
            flags += ["--no-budget", "--validation", folder / "one.npy"]
        subprocess.run([SPRAT, "quantize", source, *flags, "-o", folder / "int8.onnx"], check=True)
        scores = []
        for first in range(0, len(photos), BATCH):
            np.save(folder / "batch.npy", photos[first : first + BATCH])
            command: list[str | Path] = [
                SPRAT,
                "run",
                folder / "int8.onnx",
                "-i",
                folder / "batch.npy",
                "-o",
                folder,
                "--threads=1",
            ]
            subprocess.run(command, check=True, capture_output=True)
            scores.append(np.load(folder / "output0.npy"))
    return np.concatenate(scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--count", type=int, default=500, help="photos to score on")
    arguments = parser.parse_args()
    paths = sorted(path for path in arguments.photos.iterdir() if path.suffix.lower() in (".jpg", ".jpeg"))
    chosen = [paths[i] for i in np.random.default_rng(0).permutation(len(paths))]
    calibration = prepared(chosen[:CALIBRATION_PHOTOS])
    photos = prepared(chosen[CALIBRATION_PHOTOS:][: arguments.count])
    for network in map(Network, arguments.models):
        source, kept = network.path("any_batch.onnx"), network.path(f"scores_{len(photos)}.npz")
        source.parent.mkdir(parents=True, exist_ok=True)
        if not kept.exists():
            np.savez(kept, allow_pickle=False, **rivals_scores(network, source, calibration, photos))
        scores = dict(np.load(kept))
        for name, budget in (("sprat --no-budget", False), ("sprat", True)):
            scores[name] = sprat_scores(source, calibration, photos, budget)
        exact = scores.pop("fp32")
        for name, found in scores.items():
            agreement = np.mean(found.argmax(1) == exact.argmax(1))
            error = np.sqrt(np.var(found - exact, axis=1).mean())
            print(
                f"{network.name} {name}: {agreement:.1%} of {len(photos)} agree; score error {error:.3f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
