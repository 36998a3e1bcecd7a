"""Files that are damaged, unsupported or out to do harm. They are written here, field by field."""

import random
from pathlib import Path

import numpy as np
import pytest

from tests.command import refusal, report, sprat
from tools.handmade.onnx import FLOAT, STRING, field, fields, model, node

DATA = Path(__file__).parent / "data"


def written(folder, data):
    folder.mkdir(exist_ok=True)
    (folder / "model.bin").write_bytes(data)
    return folder / "model.bin"


def result_of(path, folder, *flags):
    sprat("run", path, "-i", "1,-2", "-o", folder, *flags)
    return np.load(folder / "output0.npy").tolist()


def adding_external(location, **entries):
    entries = [
        field(1, key) + field(2, str(value)) for key, value in {"location": location, **entries}.items()
    ]
    tensor = field(1, 2) + field(2, FLOAT) + field(8, "w") + fields(13, entries) + field(14, 1)
    return model(node("Add", ["x", "w"], ["y"]), initializers=[tensor])


WEIGHTS = np.float32([10, 20]).tobytes()


def test_external_data_at_any_offset_in_any_subfolder(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "w.data").write_bytes(b"odd" + WEIGHTS + b"rest")
    (tmp_path / "alias").symlink_to("parts")
    for location in ("parts/w.data", "./alias/w.data"):
        assert result_of(written(tmp_path, adding_external(location, offset=3, length=8)), tmp_path) == [
            11,
            18,
        ]


@pytest.mark.parametrize(
    "location", ["../secret", "parts/../../secret", "{}/secret", "link", "folder/secret", "sibling/secret"]
)
def test_external_data_never_leaves_the_folder(location, tmp_path):
    inside = tmp_path / "model"
    path = written(inside, adding_external(location.format(tmp_path)))
    (tmp_path / "model2").mkdir()
    for secret in (tmp_path / "secret", tmp_path / "model2" / "secret"):
        secret.write_bytes(WEIGHTS)
    (inside / "parts").mkdir()
    (inside / "link").symlink_to("../secret")
    (inside / "folder").symlink_to(tmp_path)
    (inside / "sibling").symlink_to(tmp_path / "model2")
    assert "out of the model's folder" in refusal("run", path, "-i", "1,-2")["message"]


def cached(cache, data):
    """A model as huggingface_hub stores it, whose data file is a link to `data`."""
    blobs, folder = cache / "models--a--b" / "blobs", cache / "models--a--b" / "snapshots" / "5afa" / "onnx"
    folder.mkdir(parents=True)
    blobs.mkdir(exist_ok=True)
    (blobs / "1f").write_bytes(adding_external("model.onnx_data"))
    (folder / "model.onnx").symlink_to("../../../blobs/1f")
    (folder / "model.onnx_data").symlink_to(data)
    return folder / "model.onnx", blobs


def test_external_data_in_the_hugging_face_cache(tmp_path):
    path, blobs = cached(tmp_path, "../../../blobs/2e")
    (blobs / "2e").write_bytes(WEIGHTS)
    assert result_of(path, tmp_path) == [11, 18]

    (tmp_path / "blobs" / "3d").mkdir(parents=True)
    (blobs / "2e").rename(tmp_path / "blobs" / "3d" / "3d4c")
    (blobs / "2e").symlink_to("../../blobs/3d/3d4c")
    assert "out of the model's folder" in refusal("run", path, "-i", "1,-2")["message"]
    (tmp_path / "blobs" / ".huggingface-shared-blobs").write_text("1\n")
    assert result_of(path, tmp_path) == [11, 18]


@pytest.mark.parametrize(
    "data", ["../../../../token", "../../../token", "../../../blobs/link", "../../../../other/blobs/token"]
)
def test_a_model_in_the_cache_reads_only_its_blobs(data, tmp_path):
    path, blobs = cached(tmp_path, data)
    (tmp_path / "other" / "blobs").mkdir(parents=True)
    for folder in (tmp_path, blobs.parent, tmp_path / "other" / "blobs"):
        (folder / "token").write_bytes(WEIGHTS)
    (blobs / "link").symlink_to(tmp_path / "token")
    assert "out of the model's folder" in refusal("run", path, "-i", "1,-2")["message"]


def test_a_folder_that_is_only_called_blobs_is_not_read(tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private" / "token").write_bytes(WEIGHTS)
    (tmp_path / "models--a--b").mkdir()
    (tmp_path / "models--a--b" / "blobs").symlink_to(tmp_path / "private")
    path, _ = cached(tmp_path, "../../../blobs/token")
    assert "out of the model's folder" in refusal("run", path, "-i", "1,-2")["message"]


@pytest.mark.parametrize(
    "entries", [{"offset": 4}, {"length": 4}, {"length": 2**63}, {"offset": -1}, {"offset": "0x"}]
)
def test_external_data_must_fit(entries, tmp_path):
    (tmp_path / "w.data").write_bytes(WEIGHTS)
    assert (
        refusal("run", written(tmp_path, adding_external("w.data", **entries)), "-i", "1,-2")["code"]
        == "invalid_model"
    )


def test_missing_external_data_is_named_and_can_be_given(tmp_path):
    path = written(tmp_path, adding_external("w.data"))
    assert report("inspect", path)["runnable"] is False
    error = refusal("run", path, "-i", "1,-2")
    assert error["code"] == "not_found"
    assert "w.data" in error["message"]
    (tmp_path / "renamed").write_bytes(WEIGHTS)
    assert result_of(path, tmp_path, "--data", tmp_path / "renamed") == [11, 18]


def test_a_pointer_in_place_of_external_data_is_not_read_as_weights(tmp_path):
    (tmp_path / "w.data").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\n")
    path = written(tmp_path, adding_external("w.data", length=8))
    for flags in ((), ("--data", tmp_path / "w.data")):
        assert "Git LFS" in refusal("run", path, "-i", "1,-2", *flags)["message"]


def test_everything_unsupported_is_listed_at_once(tmp_path):
    nodes = [
        node("Det", ["x"], ["a"]),
        node("Magic", ["a"], ["b"], field(7, "com.example")),
        node("Relu", ["b"], ["c"], field(5, field(1, "novelty") + field(3, 1))),
        node("Abs", ["c", "c"], ["y"]),
    ]
    error = refusal("run", written(tmp_path, model(*nodes, element_type=STRING)), "-i", "1,2")
    assert error["code"] == "unsupported"
    for words in ("Det", "com.example.Magic", "Relu with attribute 'novelty'", "Abs with 2 inputs", "string"):
        assert words in error["message"]


def test_a_newer_opset_and_unsorted_nodes_run(tmp_path):
    nodes = [node("Neg", ["a"], ["y"]), node("Relu", ["x"], ["a"])]
    assert result_of(written(tmp_path, model(*nodes, opset=99)), tmp_path) == [-1, 0]


def test_an_input_without_a_rank_takes_any_shape_of_its_type(tmp_path):
    def shapeless(name):
        return field(1, name) + field(2, field(1, field(1, FLOAT)))

    graph = field(1, node("Neg", ["x"], ["y"])) + field(11, shapeless("x")) + field(12, shapeless("y"))
    path = written(tmp_path, field(1, 8) + field(7, graph) + field(8, field(2, 17)))
    np.save(tmp_path / "x.npy", np.float32([[1], [2]]))
    sprat("run", path, "-i", tmp_path / "x.npy", "-o", tmp_path)
    assert np.load(tmp_path / "output0.npy").tolist() == [[-1], [-2]]
    np.save(tmp_path / "x.npy", np.int64([1]))
    assert "must be float32" in refusal("run", path, "-i", tmp_path / "x.npy")["message"]


HARMFUL = {
    "defined twice": model(node("Relu", ["x"], ["y"]), node("Abs", ["x"], ["y"])),
    "nothing defines": model(node("Relu", ["ghost"], ["y"])),
    "elements": model(
        node("Add", ["x", "w"], ["y"]),
        initializers=[fields(1, [2**40, 2**40]) + field(2, FLOAT) + field(8, "w")],
    ),
    "opset 6": model(node("Relu", ["x"], ["y"]), opset=6),
}


@pytest.mark.parametrize("cause", HARMFUL)
def test_harmful_files_are_refused(cause, tmp_path):
    assert (
        cause in report("run", written(tmp_path, HARMFUL[cause]), "-i", "1,-2", status=1)["error"]["message"]
    )


def test_a_file_that_is_cut_off_says_so(tmp_path):
    whole = (DATA / "int8_io.onnx").read_bytes()
    # What follows the first opset is optional.
    for size in range(3, whole.index(b"com.microsoft") - 4, 7):
        assert (
            "cut off" in report("inspect", written(tmp_path, whole[:size]), status=1)["error"]["message"]
        ), size


@pytest.mark.parametrize(
    "name", ["control", "images", "fusions", "network_qoperator_u8s8", "caffe2/small_model"]
)
def test_damaged_files_give_an_error_or_a_result(name, tmp_path):
    whole = (DATA / f"{name}.onnx").read_bytes()
    shapes = {"control": "3", "images": "1x4x6x6", "network_qoperator_u8s8": "1x3x8x8"}
    flags = ["--shape", shapes[name]] if name in shapes else []
    draw = random.Random(0)
    for _ in range(40):
        damaged = bytearray(whole)
        damaged[draw.randrange(min(len(whole), 2500))] ^= 1 << draw.randrange(8)
        result = sprat("inspect", written(tmp_path, damaged), *flags, "--json", status=None)
        assert result.returncode in (0, 1, 2), result.stderr
        assert '"internal"' not in result.stdout, result.stdout
