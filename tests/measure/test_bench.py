import json
import os
import pty
import re
import shutil
import signal
import subprocess
import time

import pytest

from tests.command import BRIEFLY, CLI_DATA, EXAMPLE_FP32, EXAMPLE_INT8, PROGRAM, report, sprat

SMALL = CLI_DATA / "small_fp32.pte"


def test_the_contract():
    result = report("bench", EXAMPLE_INT8, "--runs", 12, "--warmup", 3, "--threads", 2, "--isa", "scalar")
    expected = {"precision": "int8", "isa": "scalar", "threads": 2, "runs": 12, "warmup_runs": 3}
    assert result.items() >= expected.items()
    latency = result["latency_ms"]
    assert 0 < latency["min"] <= latency["median"] <= latency["p90"] <= latency["p99"]
    assert latency["min"] <= latency["mean"] <= latency["max"]
    assert result["load_ms"] > 0 and result["first_ms"] > 0
    assert result["peak_rss_bytes"] > result["memory_added_bytes"] > EXAMPLE_INT8.stat().st_size / 2


def test_seeded_ids_are_valid_and_varied(tmp_path):
    tagger = CLI_DATA / "tagger.pte"
    assert report("bench", tagger, *BRIEFLY)["input_shapes"] == [[1, 12], [1, 12]]
    rows = []
    for _ in range(2):
        sprat("run", tagger, "-o", tmp_path)
        rows.append((tmp_path / "output0.npy").read_bytes()[-12 * 16 :])
    assert rows[0] == rows[1]
    assert len({rows[0][at : at + 16] for at in range(0, 12 * 16, 16)}) > 6


def test_pace_waits_between_runs():
    start = time.monotonic()
    assert report("bench", SMALL, "--runs", 5, "--pace", 50)["runs"] == 5
    assert time.monotonic() - start >= 0.2
    assert "longer than the pace" in sprat("bench", EXAMPLE_FP32, *BRIEFLY, "--pace", 0.001).stderr


@pytest.mark.parametrize("command", [["bench"], ["compare", SMALL]])
def test_a_terminal_gets_a_bar_and_ctrl_c_gets_a_result(command):
    screen, terminal = pty.openpty()
    arguments = [PROGRAM, *command, SMALL, "--seconds", "30", "--json"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        while not re.search(rb"\] +\d+% (measuring|comparing)", shown):
            shown += os.read(screen, 1000)
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate(timeout=60)[0])
    os.close(screen)
    result = result.get("a", result)
    assert process.returncode == 0
    assert result["interrupted"] and result["runs"] > 0


@pytest.fixture(scope="module")
def folder_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for stem in (
        "mobilenet_v2_xnnpack_q8",
        "mobilenet_v2_int8",
        "llama_xnnpack+custom_8da4w",
        "llama-3.2_xnnpack_q8",
    ):
        shutil.copy(CLI_DATA / "small_int8.pte", folder / f"{stem}.pte")
    (folder / "cut.pte").write_bytes(SMALL.read_bytes()[:1000])
    shutil.copy(CLI_DATA / "add_int8_io_ethos_u55.pte", folder / "add_npu.pte")
    (folder / "notes.txt").write_text("not a model")
    results = report("bench", folder, *BRIEFLY, "--minibench", folder / "results.json", status=1)
    return results["models"], json.loads((folder / "results.json").read_text())


def test_a_bad_file_does_not_stop_the_folder(folder_run):
    models, _ = folder_run
    assert [model.get("error", {}).get("code") for model in models] == ["unsupported", "invalid_model"] + [
        None
    ] * 4


def test_minibench_results(folder_run):
    _, entries = folder_run
    metrics = {}
    for entry in entries:
        assert entry["targetValue"] == 0.0 and isinstance(entry["actualValue"], float)
        assert set(entry["deviceInfo"]) == {"device", "arch", "os", "totalMem", "availMem"}
        model = tuple(entry["benchmarkModel"][part] for part in ("name", "backend", "quantization"))
        metrics.setdefault(model, {})[entry["metric"]] = entry["actualValue"]

    for name, status in (("add_npu", 32), ("cut", 35)):
        failed = metrics.pop((name, "", ""))
        assert (list(failed), failed["load_status"]) == (["model_load_time(ms)", "load_status"], status)
    assert set(metrics) == {
        ("mobilenet_v2", "xnnpack", "q8"),
        ("mobilenet", "v2", "int8"),
        ("llama", "xnnpack+custom", "8da4w"),
        ("llama-3.2_xnnpack_q8", "", ""),
    }
    for values in metrics.values():
        assert values["load_status"] == 0
        assert list(values) == [
            "avg_inference_latency(ms)",
            "trimmean_inference_latency(ms)",
            "model_load_time(ms)",
            "load_status",
            "ram_pss_usage(mb)",
        ]


@pytest.mark.parametrize(("arguments", "status"), [(["absent.pte"], 34), ([SMALL, "--method", "absent"], 18)])
def test_minibench_is_written_on_failure(tmp_path, arguments, status):
    sprat("bench", *arguments, "--minibench", tmp_path / "results.json", status=1)
    assert json.loads((tmp_path / "results.json").read_text())[1]["actualValue"] == status
