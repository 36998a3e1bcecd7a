"""Real photographs for calibration and tests, from scikit-image's own data folder."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from skimage import data

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)


def photos() -> list[Image.Image]:
    """Colour photographs; the first is a cat."""
    loaders = [data.chelsea, data.coffee, data.astronaut, data.rocket, data.immunohistochemistry]
    arrays = [load() for load in loaders] + [data.stereo_motorcycle()[0]]
    return [Image.fromarray(array) for array in arrays]


def photo_batch(size: int, count: int = 16) -> NDArray[np.float32]:
    """Seeded square crops as [count, 3, size, size], normalised as ImageNet models expect."""
    random = np.random.default_rng(0)
    sources = photos()
    crops = []
    for index in range(count):
        photo = sources[index % len(sources)]
        side = min(photo.size) * random.uniform(0.6, 1.0)
        left, top = random.uniform(0, photo.width - side), random.uniform(0, photo.height - side)
        crop = photo.resize((size, size), Image.Resampling.BILINEAR, (left, top, left + side, top + side))
        crops.append((np.asarray(crop, np.float32) / 255 - IMAGENET_MEAN) / IMAGENET_STD)
    return np.ascontiguousarray(np.stack(crops).transpose(0, 3, 1, 2), np.float32)
