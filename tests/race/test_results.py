from xml.etree import ElementTree

import pytest

from tools.race.chart import to_svg
from tools.race.results import Heat, Results, to_markdown
from tools.race.runners import RIVALS, mark_for

HASWELL = {"avx2"}
ZEN4 = {"avx2", "avx512f", "avx512_vnni"}
SAPPHIRE_RAPIDS = ZEN4 | {"avx_vnni", "amx_int8"}


@pytest.mark.parametrize(
    ("flags", "isa", "precision", "marks"),
    [
        (ZEN4, "avx512vnni", "int8", ["", "", ""]),
        (HASWELL, "avx2", "fp32", ["", "", ""]),
        (HASWELL, "avx2", "int8", ["", "saturates", "saturates"]),
        (ZEN4, "avx2", "fp32", ["wider", "wider", ""]),
        (ZEN4, "avx2", "int8", ["wider", "wider", "saturates"]),
        (SAPPHIRE_RAPIDS, "avx512vnni", "int8", ["amx", "amx", ""]),
    ],
)
def test_marks(flags, isa, precision, marks):
    assert [mark_for(rival, precision, isa, flags) for rival in RIVALS[:3]] == marks


def test_ratios_use_the_median_round_of_the_fastest_unmarked_rival():
    rounds = {"sprat": [3, 2, 1], "ExecuTorch": [4, 9, 3], "OpenVINO": [1, 1]}
    heats = [
        Heat("a<b", "int8", 1, 10**8, rounds, {"OpenVINO": "saturates"}),
        Heat("c", "int8", 1, 10**8, rounds | {"sprat": [0.125]}),
    ]
    results = Results("cpu", "avx2", {"int8": 1e11}, {"ExecuTorch": "1", "OpenVINO": "2"}, heats)
    text = to_markdown(results)
    row = next(line for line in text.splitlines() if "a<b" in line)
    assert [cell.strip() for cell in row.split("|")[2:7]] == ["2.00", "4.00", "1.00 (s)", "2.00x", "50%"]
    assert "geometric mean 4.00x, lowest 2.00x" in text
    assert "a<b" in ElementTree.fromstring(to_svg(results)).itertext()
