"""The command's images against torchvision's transforms, at ImageNet's sizes."""

import numpy as np
import pytest
import skimage.data
import torch
from PIL import Image
from torchvision import transforms

from tests.command import sprat

STEPS = transforms.Compose(
    [
        transforms.Resize(256),
        transforms.CenterCrop(224),
        transforms.ToTensor(),
        transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
)
ONE_LEVEL = 1 / 255 / 0.224


@pytest.mark.parametrize("size", [(451, 300), (300, 451), (1601, 1200), (97, 130)])
@pytest.mark.parametrize(("name", "levels"), [("x.png", 0.01), ("x.jpg", 3.01)])
def test_the_default_is_imagenets(tmp_path, name, levels, size):
    """JPEG decoders differ a little, and nothing else does."""
    torch.jit.trace(torch.nn.Identity(), torch.zeros(1, 3, 224, 224)).save(tmp_path / "same.pt")
    Image.fromarray(skimage.data.astronaut()).resize(size).save(tmp_path / name)
    sprat("run", tmp_path / "same.pt", "--shape", "1x3x224x224", "-i", tmp_path / name, "-o", tmp_path)
    difference = np.load(tmp_path / "output0.npy")[0] - STEPS(Image.open(tmp_path / name)).numpy()
    assert np.abs(difference).max() < levels * ONE_LEVEL
    assert np.abs(difference).mean() < 0.1 * levels * ONE_LEVEL
