""".tflite files on both emulated cores, call after call, against TFLite Micro's and LiteRT's outputs."""

import pytest

from tests.embed.boards import needs_boards, on_both_cores, run_stream
from tests.tflite.agreement import DATA, check_output, recorded

pytestmark = needs_boards

EXACT = ("int8_functions", "int16_layers", "int8_recurrence", "micro_recurrence", "audio_front_end")


@on_both_cores
@pytest.mark.parametrize(
    ("name", "rounding"),
    [*((name, "tflite-micro") for name in EXACT), ("variables", "litert"), ("float_recurrence", "litert")],
)
def test_outputs(name, rounding, core, tmp_path):
    calls = recorded(name, "input")
    _, results = run_stream(tmp_path, DATA / f"{name}.tflite", core, calls, "--rounding", rounding)
    for call, (outputs, wanted) in enumerate(zip(results, recorded(name, rounding), strict=True)):
        for i, (actual, expected) in enumerate(zip(outputs, wanted, strict=True)):
            check_output(actual, expected, True, rounding, f"call {call}, output {i}")
