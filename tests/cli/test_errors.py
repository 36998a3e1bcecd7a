import re
import shlex

import pytest

from tests.command import CLI_DATA, EXAMPLE_INT8, EXAMPLES, refusal, sprat

MODEL = CLI_DATA / "small_fp32.pte"
COMMANDS = [["run"], ["inspect"], ["bench"], ["profile"], ["compare", MODEL]]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
class TestBadModel:
    def test_missing(self, command, tmp_path):
        error = refusal(*command, tmp_path / "absent.pte")
        assert error["code"] == "not_found"
        assert "absent.pte" in error["message"]

    @pytest.mark.parametrize("kept", [0.001, 0.5, 0.999])
    def test_cut_off(self, command, kept, tmp_path):
        whole = EXAMPLE_INT8.read_bytes()
        (tmp_path / "cut.pte").write_bytes(whole[: int(kept * len(whole))])
        error = refusal(*command, tmp_path / "cut.pte")
        assert error["code"] == "invalid_model"
        assert "cut.pte" in error["message"]
        assert "cut off" in error["message"]

    def test_of_another_kind(self, command):
        error = refusal(*command, EXAMPLES / "images" / "star1.png")
        assert error["code"] == "unknown_format"
        assert "star1.png" in error["message"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["bnech", MODEL], "Did you mean bench?"),
        (["bench", MODEL, "--thread", 2], "Did you mean --threads?"),
        (["quantize", MODEL, "--calib", "photos", "-o", "x.onnx"], "Did you mean --calibration?"),
        (["convert", MODEL, "--ouput=x.onnx"], "Did you mean --output?"),
        (["bench", "-threads", 2, MODEL], "Did you mean --threads?"),
        (["--threads", 2, "bench", MODEL], "goes after the command"),
        (["bench", MODEL, "--colour"], "See sprat bench --help"),
        (["run", MODEL, "--max-bytes", "1GB"], "512K"),
        (["run", MODEL, "--max-operations", "-1"], "--max-operations"),
        (["run"], "MODEL is required"),
        (["compare", MODEL], "B is required"),
        (["run", MODEL, "-i", "a.npy", "b.npy"], "its own -i"),
        (["run", MODEL, "--threads", 0], "--threads"),
        (["run", MODEL, "--isa", "sse"], "avx2"),
        (["run", MODEL, "--shape", "1,3"], "1x3x224x224"),
        (["run", MODEL, "--std", 0], "--std"),
        (["run", MODEL, "--mean", 0.1, "--mean", 0.2], "once"),
        (["bench", MODEL, "--seconds", "1e300"], "--seconds"),
        (["bench", MODEL, "--seconds", "soon"], "--seconds"),
        (["inspect", MODEL, "--encode", "1.0"], "NAME=REAL"),
    ],
)
def test_wrong_usage_exits_with_2(arguments, words):
    assert words in refusal(*arguments, status=2)["message"]


def every_command():
    listing = sprat("--help").stdout.partition("Subcommands:")[2].partition("Examples:")[0]
    return re.findall(r"^  (\w+)", listing, re.MULTILINE)


def test_the_help_of_every_command_has_examples_that_parse(tmp_path, monkeypatch):
    """In an empty folder each example gets as far as its first file."""
    monkeypatch.chdir(tmp_path)
    assert "compare" in sprat(status=2).stderr
    assert len(every_command()) == 10
    for command in every_command():
        examples = sprat(command, "--help").stdout.partition("Examples:")[2].strip().splitlines()
        assert examples
        for example in examples:
            words = shlex.split(example.rpartition("| ")[2])
            assert words[:2] == ["sprat", command]
            assert refusal(*words[1:])["code"] == "not_found", example


def test_every_flag_mistyped_gets_its_suggestion():
    for command in every_command():
        for flag in set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", sprat(command, "--help").stdout, re.MULTILINE)):
            assert f"Did you mean {flag}?" in sprat(command, flag + flag[-1], status=2).stderr


@pytest.mark.parametrize("limit", [("--max-nodes", 3), ("--max-bytes", "1K")])
@pytest.mark.parametrize("command", ["run", "bench", "profile", "compare", "convert", "quantize", "embed"])
def test_limits_reach_every_command(command, limit, tmp_path):
    rest = {
        "compare": [MODEL],
        "convert": ["-o", tmp_path / "x.onnx"],
        "quantize": ["-o", tmp_path / "x.onnx", "--dynamic"],
        "embed": ["-o", tmp_path],
    }
    assert refusal(command, MODEL, *rest.get(command, []), *limit)["code"] == "limit_exceeded"


def test_the_work_of_a_run_is_limited():
    assert refusal("run", MODEL, "--max-operations", "1e3")["code"] == "limit_exceeded"
    sprat("run", MODEL, "--max-operations", "1e6", "--max-nodes", 100, "--max-bytes", "1MiB")


def test_a_missing_input_is_named(tmp_path):
    error = refusal("run", MODEL, "-i", tmp_path / "absent.npy")
    assert error["code"] == "not_found"
    assert "absent.npy" in error["message"]
