"""The models of make_data.py, with their calls."""

from pathlib import Path

import numpy as np

from tests.command import report

DATA = Path(__file__).parent / "data"
MODELS = sorted(path for path in DATA.iterdir() if path.suffix != ".npz")
# ONNX would only be copied. The others keep state or are unrolled.
WRITABLE = [
    path for path in MODELS if path.suffix != ".onnx" and not path.stem.startswith(("streams", "shares"))
]


def calls_of(path, written=False):
    """Inputs and outputs. A written file has one length for a chunk, and refuses a shorter last one."""
    arrays = np.load(f"{path}.npz")
    calls = [
        tuple([arrays[n] for n in arrays if n.startswith(f"{call}.{kind}")] for kind in ("input", "output"))
        for call in sorted({name.split(".")[0] for name in arrays})
    ]
    return calls[:2] if written and path.stem == "chunks" else calls


def convert(path, folder):
    """With the first call's shapes as the example."""
    shapes = ["x".join(map(str, x.shape)) for x in calls_of(path)[0][0] if x.ndim]
    flags = [word for shape in shapes for word in ("--shape", shape)]
    warnings = report("convert", path, *flags, "--keep-open", "-o", folder / "out.onnx")["warnings"]
    assert all("not a number" in warning for warning in warnings)
    return folder / "out.onnx"
