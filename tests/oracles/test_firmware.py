"""The full MobileNetV2 on emulated Cortex-M cores. `pytest -s` prints the figures of the manual."""

import numpy as np
import pytest

from tests.embed.boards import expect_hosts_bits, needs_boards, on_both_cores
from tools.zoo import Network, ensure_pte


@needs_boards
@on_both_cores
@pytest.mark.parametrize(("size", "limit"), [(96, None), (96, 128 << 10), (224, None), (224, 512 << 10)])
def test_mobilenet_v2(core, size, limit, tmp_path):
    model = ensure_pte(Network("mobilenet_v2", size), "int8")
    options = ("--int8-io", "--max-ram", limit) if limit else ("--int8-io",)
    facts, _ = expect_hosts_bits(tmp_path, model, core, [np.load(f"{model}.npz")["input0"]], *options)
    assert limit is None or facts["arena_bytes"] <= limit
