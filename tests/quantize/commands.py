"""The commands that these tests repeat. They work in the current folder."""

from pathlib import Path

import numpy as np

from tests.command import report, sprat


def quantize(model, samples, *flags, status=0):
    """Writes out.onnx."""
    np.save("samples.npy", samples)
    flags = ("--calibration", "samples.npy", "-o", "out.onnx", "--threads", 1, *flags)
    return report("quantize", model, *flags, status=status)


def outputs(model, batch, index=0):
    np.save("batch.npy", batch)
    sprat("run", model, "-i", "batch.npy", "-o", "outputs")
    return np.load(f"outputs/output{index}.npy")


def folder_of(samples, name="samples"):
    """Each sample is an array, or a dictionary of them."""
    Path(name).mkdir(parents=True)
    for index, sample in enumerate(samples):
        np.savez(f"{name}/{index:03}.npz", **(sample if isinstance(sample, dict) else {"x": sample}))
    return name


def quantize_folder(model, folder, *flags, status=0):
    """Writes out.onnx."""
    return report(
        "quantize", model, "--calibration", folder, "-o", "out.onnx", "--threads", 1, *flags, status=status
    )
