import signal
from argparse import Namespace
from types import SimpleNamespace

import pytest

from tools.race.__main__ import Entry, run_heat
from tools.race.results import Results, to_markdown
from tools.race.runners import RIVALS, RivalProcess
from tools.zoo import Network

# Stands in for the rivals' worker. As OpenVINO it dies on one model, at the request that the test names.
WORKER = """
import json, os, sys
for line in sys.stdin:
    request = json.loads(line)
    if request["do"] == "load":
        doomed = sys.argv[1] == "openvino" and "resnet18" in request["model"]
    if doomed and request["do"] == os.environ["DIE_AT"]:
        os.kill(os.getpid(), 15)
    print(json.dumps({"error": 0} if request["do"] == "load" else 4), flush=True)
"""


@pytest.mark.parametrize("request_name", ["load", "time"])
def test_a_rival_that_dies_misses_one_heat_only(request_name, tmp_path, monkeypatch):
    package = tmp_path / "tools" / "race"
    package.mkdir(parents=True)
    (package.parent / "__init__.py").touch()
    (package / "rivals.py").write_text(WORKER)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DIE_AT", request_name)
    sprat = SimpleNamespace(report=lambda *_: {"latency_ms": {"median": 2}, "macs": 1})
    results = Results("cpu", "avx512vnni", {"fp32": 1e9})
    with RivalProcess(RIVALS[0], 1, "") as first, RivalProcess(RIVALS[2], 1, "") as second:
        for name in ("resnet18", "resnet50"):
            entry = Entry(Network.parse(name), "fp32")
            heat = run_heat(entry, 1, sprat, [first, second], Namespace(rounds=2, runs=1), results)
            results.heats.append(heat)

    survivors = {"sprat": [2, 2], "ExecuTorch": [4, 4]}
    assert [heat.rounds_ms for heat in results.heats] == [survivors, survivors | {"OpenVINO": [4, 4]}]
    cause = signal.strsignal(signal.SIGTERM)
    assert f"NOT TIMED: resnet18 fp32, 1 thread: OpenVINO failed: {cause}" in to_markdown(results)
