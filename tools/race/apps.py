"""The models of the whole jobs, downloaded or exported as their users would. Detectors have seeded weights.

`python -m tools.race.apps FOLDER FILE` makes one file, and those that come with it.
"""

import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tools.race.side import environment_with
from tools.zoo import settle_batch_norms

MINILM = "minilm/onnx/model.onnx"
MINILM_INT8 = "minilm/onnx/model_quantized.onnx"
WHISPER = ("whisper/encoder_model.onnx", "whisper/decoder_model_merged.onnx")
WHISPER_INT8 = ("whisper/encoder_model_q.onnx", "whisper/decoder_model_merged_q.onnx")
SMOLLM2 = "smollm2/model_q4.onnx"
SMOLLM2_FP32 = "smollm2/model.onnx"
PIPER = "piper/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
KOKORO = "kokoro/onnx/model.onnx"
YOLO = "yolo11n_nms.onnx"
SSDLITE = "ssdlite.onnx"
FASTER_RCNN = "faster_rcnn.onnx"
LSTM = "lstm.onnx"
ENCODER_PTE = "encoder.pte"
ENCODER_SCRIPT = "encoder.pt"


def download(repository: str, path: str) -> None:
    from huggingface_hub import hf_hub_download

    folder, _, name = path.partition("/")
    hf_hub_download(repository, name, local_dir=folder)


def export_with_optimum(repository: str, folder: str, task: str) -> None:
    import torch

    # The older transformers fails on the oracles' versions of these. optimum needs the older exporter.
    sys.modules.update(dict.fromkeys(["kernels", "timm", "torchao"]))  # type: ignore[arg-type]
    torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)
    from optimum.exporters.onnx import main_export

    main_export(repository, folder, task=task, do_validation=False)


def whisper() -> None:
    from onnxruntime import quantization

    export_with_optimum("openai/whisper-tiny", "whisper", "automatic-speech-recognition-with-past")
    for floats, codes in zip(WHISPER, WHISPER_INT8, strict=True):
        quantization.quantize_dynamic(
            floats,
            codes,
            op_types_to_quantize=["MatMul"],
            weight_type=quantization.QuantType.QInt8,
            extra_options={"EnableSubgraph": True},
        )


def smollm2() -> None:
    import onnx
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    export_with_optimum("HuggingFaceTB/SmolLM2-135M-Instruct", "smollm2", "text-generation-with-past")
    floats = onnx.load(SMOLLM2_FP32)
    quantizer = MatMulNBitsQuantizer(floats, block_size=32, is_symmetric=True, accuracy_level=4)
    quantizer.process()
    onnx.save(quantizer.model.model, SMOLLM2)


def blurred_pictures(count: int, seed: int) -> Any:
    import torch

    dots = torch.rand(count, 3, 12, 12, generator=torch.Generator().manual_seed(seed))
    return torch.nn.functional.interpolate(dots, 320, mode="bicubic").clamp(0, 1)


def yolo() -> None:
    import torch

    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(Path.cwd()))
    import ultralytics

    torch.manual_seed(0)
    detector = ultralytics.YOLO("yolo11n.yaml")
    settle_batch_norms(detector.model, blurred_pictures(4, seed=1))
    # The threshold lets some of the seeded scores pass.
    Path(detector.export(format="onnx", nms=True, conf=0.002, simplify=False)).rename(YOLO)


def torchvision_detector(name: str, path: str, **threshold: float) -> None:
    import torch
    import torchvision

    torch.manual_seed(0)
    detector = torchvision.models.get_model(name, weights=None, weights_backbone=None, **threshold)
    settle_batch_norms(detector, blurred_pictures(4, seed=1))
    torch.onnx.export(
        detector,
        (list(blurred_pictures(1, seed=0)),),
        path,
        input_names=["images"],
        dynamic_axes={"images": {1: "height", 2: "width"}},
        opset_version=17,
        dynamo=False,
    )


def lstm() -> None:
    import torch

    torch.manual_seed(0)
    layers = torch.nn.LSTM(128, 128, num_layers=2, bidirectional=True, batch_first=True).eval()
    example = (torch.zeros(1, 16, 128),)
    torch.onnx.export(
        layers, example, LSTM, input_names=["x"], dynamic_axes={"x": {1: "steps"}}, dynamo=False
    )


def encoder() -> None:
    import torch

    from tools.export import export_pte

    torch.manual_seed(0)
    torch.backends.mha.set_fastpath_enabled(False)
    layer = torch.nn.TransformerEncoderLayer(384, 12, 1536, activation="gelu", batch_first=True)
    layers = torch.nn.TransformerEncoder(layer, 3, enable_nested_tensor=False).eval()
    example = (torch.zeros(1, 16, 384),)
    torch.jit.trace(layers, example).save(ENCODER_SCRIPT)
    length = torch.export.Dim("length", min=2, max=256)
    Path(ENCODER_PTE).write_bytes(export_pte(layers, example, dynamic_shapes=({1: length},)))


@dataclass(frozen=True)
class Recipe:
    make: Callable[[], None]
    side_packages: str = ""


RECIPES = {
    path: Recipe(functools.partial(download, repository, path))
    for path, repository in [
        (MINILM, "Xenova/all-MiniLM-L6-v2"),
        (MINILM_INT8, "Xenova/all-MiniLM-L6-v2"),
        (PIPER, "rhasspy/piper-voices"),
        (KOKORO, "onnx-community/Kokoro-82M-v1.0-ONNX"),
    ]
} | {
    **dict.fromkeys([*WHISPER, *WHISPER_INT8], Recipe(whisper, "optimum")),
    **dict.fromkeys([SMOLLM2, SMOLLM2_FP32], Recipe(smollm2, "optimum")),
    YOLO: Recipe(yolo, "ultralytics"),
    SSDLITE: Recipe(lambda: torchvision_detector("ssdlite320_mobilenet_v3_large", SSDLITE, score_thresh=0.3)),
    FASTER_RCNN: Recipe(
        lambda: torchvision_detector(
            "fasterrcnn_mobilenet_v3_large_320_fpn", FASTER_RCNN, box_score_thresh=0.013
        )
    ),
    LSTM: Recipe(lstm),
    **dict.fromkeys([ENCODER_PTE, ENCODER_SCRIPT], Recipe(encoder)),
}


def ensure_files(folder: Path, files: Iterable[str]) -> None:
    """Each missing one is made in a process of its own, which leaves no threads or patches behind."""
    for file in files:
        if not (folder / file).exists():
            print(f"making {folder / file}", file=sys.stderr, flush=True)
            packages = RECIPES[file].side_packages
            environment = environment_with(packages) if packages else None
            command = [sys.executable, "-m", "tools.race.apps", str(folder), file]
            subprocess.run(command, env=environment, check=True, stdout=sys.stderr)


def main() -> None:
    folder = Path(sys.argv[1]).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    # An export that is interrupted must leave nothing that looks finished.
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        os.chdir(scratch)
        RECIPES[sys.argv[2]].make()
        for file in RECIPES:
            if Path(file).exists():
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                Path(file).replace(folder / file)
        os.chdir(folder)


if __name__ == "__main__":
    main()
