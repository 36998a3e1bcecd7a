"""What `run -o` does with the files that are there already."""

from pathlib import Path

import numpy as np
import pytest

from tests.cli.graphs import write_identity
from tests.cli.test_writing import WRITERS
from tests.command import refusal, sprat


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    (tmp_path / "out").mkdir()
    monkeypatch.chdir(tmp_path / "out")
    return write_identity(tmp_path / "m.onnx", (), "float32")


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def test_an_earlier_runs_outputs_go_and_the_users_files_stay(model):
    sprat(*WRITERS["run"])
    assert "output1.npy" in files()
    assert "removed" in sprat("run", model, "-i", 1, "-o", ".").stderr
    assert list(files()) == ["output0.npy"]
    assert np.load("output0.npy").shape == ()

    ours = files()["output0.npy"]
    for name in ("output2.npy", "output3.npy", "output4.npy", "output02.npy", "output2_old.npy", "mine.npy"):
        Path(name).write_bytes(ours)
    Path("output3.npy").chmod(0o444)
    np.save("output5.npy", np.float32(1))
    np.save("output6.npy", np.ones((2, 3)))
    Path("output7.npy").write_text("notes")
    Path("output8.npy").symlink_to("mine.npy")
    before = set(files())
    said = sprat("run", model, "-i", "output4.npy", "-o", ".").stderr
    assert before - set(files()) == {"output2.npy"}
    assert all(f"output{index}.npy is no output of this run" in said for index in range(3, 9))


def test_a_mismatch_does_not_replace_what_was_expected(model):
    np.save("output0.npy", np.float32(2))
    sprat("run", model, "-i", 1, "--expect", "output0.npy", "-o", ".", status=1)
    assert np.load("output0.npy") == 2


@pytest.mark.parametrize("command", WRITERS)
def test_a_read_only_file_is_not_replaced(command):
    sprat(*WRITERS[command])
    for path in Path().iterdir():
        path.write_bytes(path.read_bytes() + b"mine")
    before = files()
    Path(max(before)).chmod(0o444)
    assert "read-only" in refusal(*WRITERS[command])["message"]
    assert files() == before
