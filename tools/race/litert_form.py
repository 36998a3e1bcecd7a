"""A zoo network as a .tflite file, by LiteRT's own converter and quantizer, which are side packages.

python -m tools.race.litert_form NAME@SIZE OUT.tflite [FLOATS.tflite]    quantizes FLOATS if it is given
"""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tools.zoo import Network, build


def convert_module(module: Any, example: Any, path: str) -> None:
    """With a channels-last input, which spares LiteRT a transposition."""
    import litert_torch

    wrapped = litert_torch.to_channel_last_io(module, args=[0]).eval()
    litert_torch.convert(wrapped, (example.permute(0, 2, 3, 1).contiguous(),)).export(path)


def quantize_file(floats: str, photos: NDArray[Any], path: str) -> None:
    """The photos are channels-first."""
    from ai_edge_quantizer import quantizer, recipe

    turned = np.ascontiguousarray(photos.transpose(0, 2, 3, 1))
    tool = quantizer.Quantizer(floats)
    tool.load_quantization_recipe(recipe.static_wi8_ai8())
    ranges = tool.calibrate({"serving_default": [{"args_0": photo[None]} for photo in turned]})
    tool.quantize(ranges).export_model(path)


def convert(network: Network, path: str) -> None:
    module, batch = build(network)
    convert_module(module, batch[:1], path)


def quantize(network: Network, path: str, floats: str) -> None:
    from tools.photos import photo_batch

    quantize_file(floats, photo_batch(network.size), path)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        convert(Network.parse(sys.argv[1]), sys.argv[2])
    else:
        quantize(Network.parse(sys.argv[1]), sys.argv[2], sys.argv[3])
