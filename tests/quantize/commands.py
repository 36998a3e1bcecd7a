"""The commands that these tests repeat. They work in the current folder."""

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
