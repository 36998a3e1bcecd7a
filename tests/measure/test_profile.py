import itertools
import json

from tests.command import EXAMPLE_FP32, EXAMPLE_INT8, report, sprat


def test_steps_cover_all_the_work():
    result = report("profile", EXAMPLE_INT8, "--runs", 5)
    assert result["total_ms"] > 0
    assert sum(step["macs"] for step in result["steps"]) == report("inspect", EXAMPLE_INT8)["macs"]
    text = sprat("profile", EXAMPLE_INT8, "--runs", 5).stdout
    for step in result["steps"]:
        assert step["kernel"] and step["ms"] > 0 and step["bytes"] > 0
        assert abs(sum(stage["ms"] for stage in step["stages"]) - step["ms"]) < 1e-9
        assert step["name"] in text


def test_the_trace_has_a_track_for_each_thread(tmp_path):
    result = report("profile", EXAMPLE_FP32, "--runs", 5, "--threads", 2, "--trace", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {event["tid"] for event in events if event["name"] == "thread_name"}
    slices = sorted((e["tid"], e["ts"], e["dur"], e["name"]) for e in events if e["ph"] == "X")
    assert len(tracks) == 2
    assert {track for track, *_ in slices} <= tracks
    assert {name for *_, name in slices} == {step["name"] for step in result["steps"]}
    for (track, start, duration, _), (next_track, next_start, *_) in itertools.pairwise(slices):
        assert track != next_track or start + duration <= next_start + 1e-6
