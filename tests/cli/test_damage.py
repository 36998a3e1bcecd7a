"""No damaged file may crash sprat. `python -m tools.damage` is the longer run."""

import pytest

from tests.command import PROGRAM, ROOT
from tools.damage import faults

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
