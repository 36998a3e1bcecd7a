"""Published .tflite files on emulated Cortex-M cores. `pytest -s` prints the figures of the manual."""

import re

import numpy as np
import pytest

from tests.command import outside_model
from tests.embed.boards import needs_boards, on_both_cores, run_stream
from tests.oracles.test_tflite import MLPERF_TINY, seeded_calls
from tests.tflite.cases import ORACLES
from tests.tflite.net import micro

pytestmark = needs_boards


def expect_outputs(folder, name, core, rounding):
    path = outside_model(f"tflite/{name}.tflite")
    calls = seeded_calls(path, 4)
    facts, results = run_stream(folder, path, core, calls, "--rounding", rounding)
    steps = np.abs(np.array(results, int) - ORACLES[rounding](path.read_bytes(), calls)).max()
    assert steps <= (1 if rounding == "litert" else 0)
    return path, facts


@on_both_cores
@pytest.mark.parametrize("rounding", ORACLES)
@pytest.mark.parametrize("name", MLPERF_TINY)
def test_mlperf_tiny(name, rounding, core, tmp_path, capfd):
    path, facts = expect_outputs(tmp_path, name, core, rounding)
    figures = capfd.readouterr().out
    micro(path.read_bytes()).print_allocations()
    theirs = int(re.search(r"total (\d+) bytes", "".join(capfd.readouterr()))[1])
    with capfd.disabled():
        print(f"{figures.rstrip()}; TFLite Micro's arena {theirs}")
    assert facts["arena_bytes"] <= 0.8 * theirs
    assert not any(
        "f32" in kernel for kernel in facts["kernels"] if "conv" in kernel or "depthwise" in kernel
    )


@on_both_cores
@pytest.mark.parametrize("name", ["micro_speech_quantized", "str_ww_ref_model", "trained_lstm_int8"])
def test_audio_and_recurrent_models(name, core, tmp_path):
    expect_outputs(tmp_path, name, core, "tflite-micro")
