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
        (["run"], "MODEL is required"),
        (["compare", MODEL], "B is required"),
        (["run", MODEL, "-i", "a.npy", "b.npy"], "its own -i"),
        (["run", MODEL, "--threads", 0], "--threads"),
        (["run", MODEL, "--isa", "sse"], "avx2"),
        (["run", MODEL, "--shape", "1,3"], "1x3x224x224"),
        (["run", MODEL, "--std", 0], "--std"),
        (["bench", MODEL, "--seconds", "soon"], "--seconds"),
        (["inspect", MODEL, "--encode", "1.0"], "NAME=REAL"),
    ],
)
def test_wrong_usage_exits_with_2(arguments, words):
    assert words in refusal(*arguments, status=2)["message"]


def test_help():
    assert "compare" in sprat(status=2).stderr
    for command, *_ in COMMANDS:
        assert f"sprat {command} " in sprat(command, "--help").stdout.partition("Examples")[2]


def test_a_missing_input_is_named(tmp_path):
    error = refusal("run", MODEL, "-i", tmp_path / "absent.npy")
    assert error["code"] == "not_found"
    assert "absent.npy" in error["message"]


def test_a_failed_write_leaves_nothing_behind(tmp_path):
    (tmp_path / "taken").mkdir()
    assert "taken" in refusal("inspect", MODEL, "--html", tmp_path / "taken")["message"]
    assert [path.name for path in tmp_path.iterdir()] == ["taken"]
