"""No damaged file may crash sprat. `python -m tools.damage` is the longer run."""

import pytest

from tests.command import CLI_DATA, PROGRAM, ROOT, sprat
from tools.damage import damaged, faults

MODELS = [
    "cli/data/small_int8.pte",
    "cli/data/tagger.pte",
    "cli/data/bundled.bpte",
    "onnx/data/network_qdq_u8s8.onnx",
    "torchscript/data/caffe2/small_model.pt",
]


@pytest.mark.parametrize("name", MODELS)
def test_damaged_copies_give_a_result_or_an_error(name):
    assert list(faults(ROOT / "tests" / name, range(100), PROGRAM)) == []


@pytest.mark.parametrize("name", ["small_fp32.pte", "small_int8.pte"])
def test_the_tools_take_damaged_copies_too(name, tmp_path):
    original, copy = CLI_DATA / name, tmp_path / name
    uses = [
        ("inspect", "--html", tmp_path / "a.html"),
        ("convert", "-o", tmp_path / "a.onnx"),
        ("embed", "--int8-io", "-o", tmp_path),
        ("quantize", "--calibration", f"{original}.npz", "-o", tmp_path / "a.onnx"),
        ("compare", original, "-i", f"{original}.npz", "--runs", 1, "--warmup", 0, "--isa", "reference"),
    ]
    for seed in range(25):
        copy.write_bytes(damaged(original.read_bytes(), seed))
        for use in uses:
            result = sprat(*use, copy, "--max-bytes", "64M", "--max-operations", "1e9", status=None)
            assert result.returncode == 0 or (result.returncode == 1 and "error:" in result.stderr), (
                seed,
                use,
            )
