"""Full-size classifiers, exported by the current ExecuTorch and checked against it and against PyTorch."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms

from tests.command import available_isas, report, sprat
from tools.export import run_pte
from tools.photos import IMAGENET_MEAN, IMAGENET_STD, photos
from tools.zoo import RACE_MODELS, Network, build, ensure_pte


def output_of(model, sample, folder, *flags):
    np.save(folder / "input.npy", sample)
    sprat("run", model, "-i", folder / "input.npy", "-o", folder, *flags)
    return np.load(folder / "output0.npy")


def settings():
    return [("--isa", isa, "--threads", n) for isa in available_isas() if isa != "reference" for n in (1, 2)]


@pytest.mark.parametrize("name", RACE_MODELS)
def test_fp32(name, tmp_path):
    model = ensure_pte(Network(name), "fp32")
    sample = np.load(f"{model}.npz")["input0"]
    [expected] = run_pte(model.read_bytes(), [sample])
    for flags in settings():
        error = np.abs(output_of(model, sample, tmp_path, *flags) - expected).max()
        assert error <= 1e-4 * np.abs(expected).max(), flags


def steps_apart(a, b):
    return np.abs(a - b).max() / np.diff(np.unique(np.concatenate([a, b]))).min()


@pytest.mark.parametrize("name", RACE_MODELS)
@pytest.mark.parametrize("size", [1, 1000], ids=["photo", "saturated"])
def test_int8(name, size, tmp_path):
    model = ensure_pte(Network(name), "int8")
    sample = size * np.load(f"{model}.npz")["input0"]
    outputs = [output_of(model, sample, tmp_path, *flags) for flags in settings()]
    assert len({output.tobytes() for output in outputs}) == 1

    [expected] = run_pte(model.read_bytes(), [sample])
    allowed = 1
    # Float activations differ in their last bit, and a step that this causes spreads through later layers.
    if name in ("mobilenet_v3_large", "efficientnet_b0") and steps_apart(outputs[0], expected) > 1.01:
        [portable] = run_pte(ensure_pte(Network(name), "int8", delegate=False).read_bytes(), [sample])
        allowed = max(1, 2 * steps_apart(portable, expected))
    assert steps_apart(outputs[0], expected) <= 1.01 * allowed


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_resnet18_names_the_class_that_pytorch_does(suffix, tmp_path):
    network = Network("resnet18")
    module, _ = build(network)
    normalise = transforms.Normalize(IMAGENET_MEAN.tolist(), IMAGENET_STD.tolist())
    prepare = transforms.Compose(
        [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor(), normalise]
    )
    for index, photo in enumerate(photos()):
        path = tmp_path / f"{index}.{suffix}"
        photo.save(path)
        with torch.no_grad():
            expected = module(prepare(Image.open(path))[None]).argmax().item()
        assert report("run", ensure_pte(network, "fp32"), "-i", path)["outputs"][0]["argmax"] == expected
