"""Train a narrow MobileNetV2 to name drawn shapes, and export it in fp32 and int8.

Everything else in this folder comes from here, in a few minutes: `make examples`.
"""

import math
import random
from pathlib import Path

import numpy as np
import torch
import torchvision
from PIL import Image, ImageDraw

from tools.export import export_pte
from tools.photos import IMAGENET_MEAN, IMAGENET_STD

FOLDER = Path(__file__).parent
SIZE = 128
STEPS = 500
BATCH = 24
# Each outline is a number of corners, and the radius of every second corner.
SHAPES = {"circle": (48, 1.0), "triangle": (3, 1.0), "square": (4, 1.0), "star": (10, 0.45)}


def draw(shape: str) -> Image.Image:
    dark, light = (tuple(random.randint(low, low + 105) for _ in range(3)) for low in (0, 150))
    ground, ink = random.sample([dark, light], 2)
    radius = random.uniform(0.25, 0.42) * SIZE
    x, y = (random.uniform(radius, SIZE - radius) for _ in range(2))
    turn = random.uniform(0, math.tau)
    count, inner = SHAPES[shape]
    polar = [(radius * (inner if i % 2 else 1), turn + math.tau * i / count) for i in range(count)]
    image = Image.new("RGB", (SIZE, SIZE), ground)
    ImageDraw.Draw(image).polygon([(x + r * math.cos(a), y + r * math.sin(a)) for r, a in polar], ink)
    return image


def labelled_batch() -> tuple[torch.Tensor, torch.Tensor]:
    labels = [i % len(SHAPES) for i in range(BATCH)]
    pixels = np.stack([np.asarray(draw(list(SHAPES)[label]), np.float32) for label in labels])
    normalised = torch.from_numpy((pixels / 255 - IMAGENET_MEAN) / IMAGENET_STD)
    return normalised.permute(0, 3, 1, 2), torch.tensor(labels)


def train() -> torch.nn.Module:
    model = torchvision.models.mobilenet_v2(width_mult=0.35, num_classes=len(SHAPES))
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=4e-3, total_steps=STEPS)
    for step in range(STEPS):
        images, labels = labelled_batch()
        loss = torch.nn.functional.cross_entropy(model(images), labels, label_smoothing=0.02)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 50 == 49:
            print(f"step {step + 1} of {STEPS}: loss {loss.item():.3f}", flush=True)
    return model.to(memory_format=torch.contiguous_format).eval()


def main() -> None:
    random.seed(0)
    torch.manual_seed(0)
    model = train()
    calibration = [(image.contiguous(),) for _ in range(2) for image in labelled_batch()[0].split(1)]
    (FOLDER / "mobilenet_v2_fp32.pte").write_bytes(export_pte(model, calibration[0]))
    int8 = export_pte(model, calibration[0], "int8", calibration=calibration)
    (FOLDER / "mobilenet_v2_int8.pte").write_bytes(int8)
    (FOLDER / "labels.txt").write_text("".join(f"{shape}\n" for shape in SHAPES))
    (FOLDER / "images").mkdir(exist_ok=True)
    for shape in SHAPES:
        for number in (1, 2):
            draw(shape).save(FOLDER / "images" / f"{shape}{number}.png", optimize=True)


if __name__ == "__main__":
    main()
