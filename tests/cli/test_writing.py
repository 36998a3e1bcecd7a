"""A full disk or a kill leaves no partial output, and an existing file stays whole."""

import json
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.command import BRIEFLY, CLI_DATA, OUTSIDE, PROGRAM, ROOT, refusal, sprat

MODEL = CLI_DATA / "small_fp32.pte"
TWO_OUTPUTS = (ROOT / "tests" / "onnx" / "data" / "control.onnx", "-i", "3,-1", "-i", 3)
WRITERS = {
    "run": ["run", *TWO_OUTPUTS, "-o", "."],
    "inspect": ["inspect", MODEL, "--html", "a.html"],
    "bench": ["bench", MODEL, *BRIEFLY, "--html", "a.html", "--minibench", "a.json"],
    "profile": ["profile", MODEL, *BRIEFLY, "--html", "a.html", "--trace", "a.json"],
    "compare": ["compare", MODEL, MODEL, *BRIEFLY, "--html", "a.html"],
    "quantize": ["quantize", MODEL, "--dynamic", "-o", "a.onnx"],
    "convert": ["convert", MODEL, "-o", "a.onnx"],
    "embed": ["embed", MODEL, "-o", "."],
}
TEXT_DATA = ROOT / "tests" / "text" / "data"
LANGUAGE = (TEXT_DATA / "custom_8da4w.pte", "--tokenizer", TEXT_DATA / "smol.json", "--max-tokens", 2)
WRITERS["bench text"] = ["bench", *LANGUAGE, "--runs", 1, "--threads", 1, "--minibench", "a.json"]
PRINTERS = WRITERS | {"help": ["--help"], "generate": ["generate", *LANGUAGE, "--prompt", "Once"]}
OLD = b"// Written by sprat embed.\nan older file"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    library = tmp_path_factory.mktemp("faults") / "faults.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("faults.c")], check=True
    )
    return lambda **named: (
        os.environ
        | {"LD_PRELOAD": str(library)}
        | {f"FAULT_{k.upper()}": str(int(v)) for k, v in named.items()}
    )


@pytest.fixture(params=WRITERS)
def writer(request):
    """A command, in a folder where each file that it writes exists already."""
    sprat(*WRITERS[request.param])
    for path in Path().iterdir():
        path.write_bytes(OLD)
    return WRITERS[request.param]


def start(arguments, **options):
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.run([PROGRAM, *map(str, arguments)], timeout=600, **options)


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def small_files():
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))


def test_a_limit_on_file_sizes(writer):
    before = contents()
    result = start(writer, preexec_fn=small_files)
    assert (result.returncode, contents()) == (1, before)
    assert "cannot write it: File too large" in result.stderr

    for path in Path().iterdir():
        path.unlink()
    assert (start(writer, preexec_fn=small_files).returncode, contents()) == (1, {})


def test_a_disk_that_is_full_at_the_last_file(writer, faults):
    before = contents()
    result = start(writer, env=faults(at=len(before)))
    assert (result.returncode, contents()) == (1, before)
    assert "No space left" in result.stderr


def test_sigkill_at_the_last_file(writer, faults):
    try:
        os.close(os.open(".", os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        pytest.skip(f"{OUTSIDE}: a file system with unnamed files")
    before = contents()
    result = start(writer, env=faults(at=len(before), signal=signal.SIGKILL))
    assert (result.returncode, contents()) == (-signal.SIGKILL, before)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_other_signals_wait_for_whole_files(number, faults):
    sprat(*WRITERS["embed"])
    whole = contents()
    for path in Path().iterdir():
        path.write_bytes(OLD)
    result = start(
        WRITERS["embed"],
        env=faults(at=len(whole) + 2, signal=number, no_links=1),
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    assert (result.returncode, contents()) == (-number, whole)


def test_a_full_disk_without_hard_links(faults):
    files = len(json.loads(sprat(*WRITERS["embed"], "--json").stdout)["files"])
    before = contents()
    result = start(WRITERS["embed"], env=faults(at=2 * files, no_links=1))
    assert (result.returncode, contents()) == (1, before)


@pytest.mark.parametrize("arguments", PRINTERS.values(), ids=PRINTERS)
def test_standard_output_on_a_full_device(arguments):
    with Path("/dev/full").open("w") as full:
        result = start(arguments, stdout=full)
    assert result.returncode == 1
    assert "cannot write to standard output" in result.stderr


def test_a_full_device_as_the_destination():
    assert "No space left" in refusal("convert", MODEL, "-o", "/dev/full")["message"]
    assert Path("/dev/full").is_char_device()


def test_links_permissions_and_logs_are_kept():
    Path("real.onnx").touch(0o600)
    Path("link.onnx").symlink_to("real.onnx")
    sprat("convert", MODEL, "-o", "link.onnx")
    assert Path("link.onnx").is_symlink()
    assert Path("real.onnx").stat().st_size > 1000
    assert Path("real.onnx").stat().st_mode & 0o777 == 0o600

    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log:
        assert start(["inspect", MODEL, "--html", "/dev/stdout"], stdout=log).returncode == 0
    assert Path("log").read_text().startswith("earlier\n<!doctype html>")


def test_the_longest_name():
    sprat("convert", MODEL, "-o", "x" * 255)
    assert list(contents()) == ["x" * 255]


@pytest.mark.parametrize(
    ("path", "words"),
    [("model.pte", "reads that file"), (".", "is a folder"), ("absent/a", "does not exist")],
)
@pytest.mark.parametrize("command", [("convert", "-o"), ("bench", "--seconds", 1000, "--html")])
def test_a_wrong_destination_is_refused_before_the_work(command, path, words):
    shutil.copy(MODEL, "model.pte")
    assert words in refusal(*command, path, "model.pte")["message"]
    assert contents() == {"model.pte": MODEL.read_bytes()}
