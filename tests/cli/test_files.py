"""Files as people have them: oddly named, saved on Windows, or not what was meant to be downloaded."""

import json
import shutil
import wave
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.command import BRIEFLY, CLI_DATA, ROOT, refusal, report, sprat

MODEL = CLI_DATA / "small_fp32.pte"
CASE = np.load(f"{MODEL}.npz")
TEXT_DATA = ROOT / "tests" / "text" / "data"
LABELS = ["tench", "Kätzchen", "b\x1b[2J", "sea lion, eared", "猫"]
STAND_INS = {
    "Git LFS": "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n",
    "web page": '\n\n<!DOCTYPE html>\n<html lang="en">\n</html>\n',
}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("kind", STAND_INS)
@pytest.mark.parametrize(
    "arguments",
    [
        ["run"],
        ["run", MODEL, "-i"],
        ["run", MODEL, "--labels"],
        ["run", MODEL, "--expect"],
        ["run", CLI_DATA / "external.pte", "--data"],
        ["quantize", MODEL, "-o", "out.onnx", "--calibration"],
        ["tokenize", "--tokenizer"],
    ],
    ids=lambda arguments: arguments[-1],
)
def test_what_stands_in_for_a_file_is_named(arguments, kind):
    """The page has as many lines as the model has classes."""
    Path("download").write_text(STAND_INS[kind])
    message = refusal(*arguments, "download")["message"]
    assert kind in message
    assert message.count("download:") == 1


def test_a_folder_of_pointers_is_named():
    Path("photos").mkdir()
    Path("photos/a.jpg").write_text(STAND_INS["Git LFS"])
    assert "Git LFS" in refusal("compare", MODEL, MODEL, "-i", "photos")["message"]
    assert "Git LFS" in refusal("quantize", MODEL, "--calibration", "photos", "-o", "out.onnx")["message"]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(LABELS),
        "\ufeff" + "\r\n".join(LABELS) + "\r\n\r\n",
        "\r".join(LABELS) + "\r",
        " \t\n".join(LABELS) + "\n \n",
    ],
    ids=["bare", "windows", "old mac", "spaces"],
)
def test_labels_in_any_dress_stay_text(text):
    Path("labels.txt").write_bytes(text.encode())
    arguments = ("run", MODEL, "-i", f"{MODEL}.npz", "--labels", "labels.txt")
    top = report(*arguments)["outputs"][0]["top"]
    assert [entry["label"] for entry in top] == [LABELS[i] for i in np.argsort(-CASE["output0"][0])]
    assert "b\\x1b[2J" in sprat(*arguments).stdout


def test_labels_in_utf_16_are_refused():
    Path("labels.txt").write_bytes("\r\n".join(LABELS).encode("utf-16"))
    assert "UTF-16" in refusal("run", MODEL, "--labels", "labels.txt")["message"]


def test_a_tokenizer_saved_on_windows():
    pretty = json.dumps(json.loads((TEXT_DATA / "smol.json").read_bytes()), indent=1, ensure_ascii=False)
    Path("tokenizer.json").write_bytes(("\ufeff" + pretty + "\n\n").replace("\n", "\r\n").encode())
    text = "Größe matters\n😀"
    expected = report("tokenize", "--tokenizer", TEXT_DATA / "smol.json", stdin=text)
    assert report("tokenize", "--tokenizer", "tokenizer.json", stdin=text) == expected


@pytest.mark.parametrize("name", ["my größe 猫's = 1", "latin \udce9"])
def test_odd_paths(name):
    folder = Path(name)
    folder.mkdir()
    model = shutil.copy(MODEL, folder / f"{name}.pte")
    np.save(folder / f"{name}.npy", CASE["input0"])
    sprat("run", model, "-i", f"input0={folder / name}.npy", "-o", folder / "out")
    np.testing.assert_allclose(np.load(folder / "out" / "output0.npy"), CASE["output0"], atol=1e-5)

    sprat("convert", model, "-o", folder / f"{name}.onnx")
    sprat("embed", model, "-o", folder / name)
    assert len(report("bench", folder, *BRIEFLY, "--minibench", folder / f"{name}.json")["models"]) == 2
    pair = (model, folder / f"{name}.onnx")
    result = report("compare", *pair, "-i", folder, *BRIEFLY, "--html", folder / f"{name}.html")
    assert result["accuracy"]["top1_agreement"] == 1


def test_a_number_that_is_also_a_folder():
    Path("2024").mkdir()
    assert "write ./2024" in sprat("run", MODEL, "-i", 2024).stderr
    assert "write ./2024" in sprat("compare", MODEL, MODEL, "-i", 2024, *BRIEFLY).stderr
    np.save("2024/x.npy", CASE["input0"])
    assert (
        report("quantize", MODEL, "--calibration", 2024, "--no-budget", "-o", "out.onnx")["int8_layers"] > 0
    )


def test_every_command_finds_a_folders_samples_by_their_content():
    Path("samples/deeper").mkdir(parents=True)
    for name in ("a", "b.NPY", "c.txt"):
        with Path("samples/deeper", name).open("wb") as file:
            np.save(file, CASE["input0"])
    for command in (["bench", MODEL], ["profile", MODEL], ["compare", MODEL, MODEL]):
        assert "3 samples" in sprat(*command, "-i", "samples", *BRIEFLY).stderr
    np.save("samples/own.npy", CASE["input0"])
    assert report("bench", MODEL, "-i", "samples", *BRIEFLY)["input_count"] == 1


@pytest.mark.parametrize("kind", ["WebP", "TIFF", "BMP", "GIF", "AVIF", "PPM", "PDF", "WAV"])
def test_other_files_are_named_for_what_they_are(kind):
    Path("photos").mkdir()
    path = f"photos/a.{kind.lower()}"
    if kind == "WAV":
        with wave.open(path, "wb") as sound:
            sound.setparams((1, 2, 16000, 0, "NONE", ""))
            sound.writeframes(bytes(320))
    else:
        Image.new("RGB", (16, 16)).save(path)
    shutil.copy(path, "renamed.jpg")
    places = [["run"], ["run", MODEL, "-i"], ["run", MODEL, "--expect"], ["run", MODEL, "--labels"]]
    quantize = ["quantize", MODEL, "-o", "out.onnx", "--calibration"]
    for arguments in (*places, quantize):
        assert kind in refusal(*arguments, "renamed.jpg")["message"]
    for arguments in [] if kind == "PDF" else [quantize, ["compare", MODEL, MODEL, "-i"]]:
        assert kind in refusal(*arguments, "photos")["message"]


def test_an_ort_file_is_named():
    """The identifier is that of ONNX Runtime's ort.fbs."""
    Path("model.onnx").write_bytes(b"\x14\0\0\0ORTM" + bytes(40))
    assert ".ort" in refusal("run", "model.onnx")["message"]
