"""Many kinds of network against ExecuTorch. Exports and ExecuTorch's outputs are kept in the zoo's folder."""

import functools

import numpy as np
import pytest
import torch

from tests.command import sprat
from tools.architectures import CORE, MORE
from tools.export import export_pte, run_pte
from tools.zoo import zoo_folder


@functools.lru_cache(maxsize=1)
def subject(name):
    torch.manual_seed(0)
    return (CORE | MORE)[name]()


def exported(name, precision, delegate):
    """The file, and for each sample its inputs and ExecuTorch's outputs."""
    path = zoo_folder() / "architectures" / f"{name}_{precision}{'' if delegate else '_portable'}.pte"
    if not path.exists():
        model = subject(name)
        options = {"calibration": model.samples, "dynamic_shapes": model.dynamic_shapes}
        pte = export_pte(model.module, model.samples[0], precision, delegate=delegate, **options)
        path.parent.mkdir(parents=True, exist_ok=True)
        for index, sample in enumerate(model.samples):
            arrays = {f"input{i}": x.numpy() for i, x in enumerate(sample)}
            arrays |= {f"output{i}": y for i, y in enumerate(run_pte(pte, sample))}
            np.savez(f"{path}.{index}.npz", **arrays)
        path.write_bytes(pte)
    return path, sorted(path.parent.glob(f"{path.name}.*.npz"))


def outputs_in(sample):
    return [array for key, array in np.load(sample).items() if key.startswith("output")]


def compared(path, sample, folder):
    """Pairs of our output and ExecuTorch's."""
    sprat("run", path, "-i", sample, "-o", folder)
    pairs = [(np.load(folder / f"output{i}.npy"), expected) for i, expected in enumerate(outputs_in(sample))]
    assert all(ours.shape == expected.shape and np.ptp(expected) > 0 for ours, expected in pairs)
    return pairs


def check_fp32(name, delegate, folder):
    path, samples = exported(name, "fp32", delegate)
    for sample in samples:
        for ours, expected in compared(path, sample, folder):
            assert np.abs(ours - expected).max() <= 1e-4 * np.abs(expected).max()


@pytest.mark.parametrize("delegate", [True, False], ids=["xnnpack", "portable"])
@pytest.mark.parametrize("name", CORE)
def test_fp32(name, delegate, tmp_path):
    check_fp32(name, delegate, tmp_path)


@pytest.mark.parametrize("name", MORE)
def test_more_in_fp32(name, tmp_path):
    check_fp32(name, True, tmp_path)


@pytest.mark.parametrize("name", CORE)
def test_int8(name, tmp_path):
    """Within one step, or twice the gap between ExecuTorch's own two exports."""
    twins = [exported(name, "int8", delegate) for delegate in (True, False)]
    by_twin = [[outputs_in(sample) for sample in samples] for _, samples in twins]
    allowed = []
    for index in range(len(by_twin[0][0])):
        a, b = (np.concatenate([outputs[index].ravel() for outputs in twin]) for twin in by_twin)
        # An output that is not quantized has no step, and is then held to fp32's bound.
        step = max(np.diff(np.unique(a)).min(), 1e-4 * np.abs(a).max())
        allowed.append(1.01 * max(step, 2 * np.abs(a - b).max()))
    for path, samples in twins:
        for sample in samples:
            for (ours, expected), bound in zip(compared(path, sample, tmp_path), allowed, strict=True):
                assert np.abs(ours - expected).max() <= bound, path.name
