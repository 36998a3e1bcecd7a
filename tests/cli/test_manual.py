"""Every `sprat` command that the manual shows is run, on small files of the names that it uses."""

import re
import shlex
import shutil

import numpy as np
import pytest

from tests.cli.graphs import write_identity
from tests.command import CLI_DATA, EXAMPLES, ROOT, sprat

PAGES = ["comparing", "int8-io", "firmware", "from-executorch"]
PAGES += ["cli", "benchmarking", "profiling", "quantize", "convert", "ethos-u"]
FLOAT, INT8 = CLI_DATA / "small_fp32.pte", CLI_DATA / "small_int8.pte"
TEXT_DATA = ROOT / "tests" / "text" / "data"
STAND_INS = {
    "model.pte": FLOAT,
    "fp32.pte": FLOAT,
    "models/model.pte": FLOAT,
    "int8.pte": INT8,
    "model_int8.pte": INT8,
    "kws.pte": ROOT / "tests" / "embed" / "models" / "keyword_spotter.pte",
    "llama.pte": TEXT_DATA / "custom_8da4w.pte",
    "tokenizer.json": TEXT_DATA / "smol.json",
}


def shown():
    """Each command, and if it is shown at a prompt, the lines that follow it."""
    for page in [ROOT / "README.md", *(ROOT / "docs" / f"{name}.md" for name in PAGES)]:
        for kind, block in re.findall(
            r"^```(sh|console)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE
        ):
            pattern = r"^\$ (sprat .*)\n((?:[^$\n].*\n)*)" if kind == "console" else r"^(sprat .*)()"
            for command, output in re.findall(pattern, block, re.MULTILINE):
                words = shlex.split(command, comments=True)[1:]
                yield pytest.param(words, output.splitlines(), id=f"{page.stem}: {' '.join(words)}")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    (folder / "models").mkdir()
    for name, source in STAND_INS.items():
        shutil.copy(source, folder / name)
    for name, target in {
        "examples": EXAMPLES,
        "photos": EXAMPLES / "images",
        "tests": ROOT / "tests",
    }.items():
        (folder / name).symlink_to(target)
    case = np.load(f"{FLOAT}.npz")
    np.save(folder / "x.npy", case["input0"])
    np.save(folder / "y.npy", case["output0"])
    np.save(folder / "samples.npy", case["input0"] * np.linspace(1, 2, 8)[:, None, None, None])
    for name, source in {"model.onnx": FLOAT, "bert.onnx": FLOAT}.items():
        sprat("convert", source, "-o", folder / name)
    sprat("convert", INT8, "-o", folder / "int8.onnx")
    write_identity(folder / "encoder.onnx", (1, -1), "int64")
    return folder


@pytest.mark.parametrize(("words", "lines"), list(shown()))
def test_it_runs_and_prints_what_is_shown(folder, monkeypatch, words, lines):
    monkeypatch.chdir(folder)
    briefly = ["--runs", 2, "--warmup", 0] if words[0] in ("bench", "compare", "profile") else []
    printed = sprat(*words, *briefly).stdout.splitlines()
    assert printed
    assert [line for line in lines if line != "..." and line not in printed] == []
