"""Files that are not what they should be, and spellings that today's PyTorch no longer writes."""

import pickle
import random
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests.command import refusal, report, sprat
from tools.handmade import torchscript

DATA = Path(__file__).parent / "data"
SMALL = DATA / "caffe2" / "conv.pt"


def archive(folder, *arguments, **options):
    path = folder / "model.pt"
    path.write_bytes(torchscript.model(*arguments, **options))
    return path


def pickled(value):
    """Bytes stand for themselves, and lists for tuples."""
    if isinstance(value, list):
        return b"(" + b"".join(map(pickled, value)) + b"t"
    return value if isinstance(value, bytes) else pickle.dumps(value, 2)[2:-1]


def tensor(key, elements, offset, shape, strides):
    storage = pickled(["storage", b"ctorch\nFloatStorage\n", key, "cpu", elements]) + b"Q"
    return b"ctorch._utils\n_rebuild_tensor_v2\n" + pickled([storage, offset, shape, strides]) + b"R"


def values(model, numbers="1", shape="1"):
    return report("run", model, "--shape", shape, "-i", numbers)["outputs"][0]["values"]


def test_offsets_and_strides_are_honoured(tmp_path):
    constants = pickled([tensor("0", 8, 1, [2, 2], [1, 4])]) + b"."
    model = archive(tmp_path, "return torch.mul(x, CONSTANTS.c0)", constants=constants, storages=[range(8)])
    assert values(model) == [1, 5, 2, 6]


def test_layers_packed_by_optimize_for_mobile(tmp_path):
    def packed(name, state):
        return b"c__torch__.torch.classes.xnnpack\n" + name + b"\n)\x81" + pickled(state) + b"b"

    weights = tensor("0", 2, 0, [2, 1, 1, 1], [1, 1, 1, 1])
    convolution = packed(b"Conv2dOpContext", [weights, None, [1, 2], [0, 0], [1, 1], 1, 0, 6])
    linear = packed(b"LinearOpContext", [tensor("0", 2, 0, [1, 2], [2, 1]), None, None, None])
    body = "y = ops.prepacked.conv2d_clamp_run(x, CONSTANTS.c0)\n"
    body += "return ops.prepacked.linear_clamp_run(y, CONSTANTS.c1)"
    model = archive(tmp_path, body, constants=pickled([convolution, linear]) + b".", storages=[[2, -1]])
    # The convolution gives [2, 6] and [0, 0].
    assert values(model, "1,9,4", "1x1x1x3") == [-2, 0]


@pytest.mark.parametrize(("version", "quotient"), [(3, 3), (4, 3.5)])
def test_old_files_divide_integers_as_they_did(tmp_path, version, quotient):
    assert values(archive(tmp_path, "return torch.div(torch.to(x, 4), 2)", version=version), "7") == [
        quotient
    ]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("checkpoint.pth", ["torch.save checkpoint", "torch.jit.trace"]),
        ("classifier.npz", ["NumPy archive"]),
        ("unsupported.pt", ["aten::linalg_inv", "aten::lgamma"]),
        ("counts_batches.pt", ["model.eval()"]),
        ("doubtful.pt", [".clone()"]),
    ],
)
def test_refusals_name_the_cause(name, words):
    message = refusal("run", DATA / name, "--shape", "2x2")["message"]
    assert all(word in message for word in words), message


@pytest.mark.parametrize("shared", ["torch.meshgrid([x, x])[0]", 'torch.einsum("i->i", [x])'])
def test_a_result_that_may_share_memory_is_not_read_after_a_write(shared, tmp_path):
    model = archive(tmp_path, f"return ({shared}, torch.neg_(x))[0]")
    assert "may or may not share" in refusal("run", model, "--shape", 2, "-i", 1)["message"]


@pytest.mark.parametrize(
    "overlapping", ["torch.meshgrid([x, x])[0]", "torch.reshape(torch.expand(x, [3, 2]), [3, 2, 1])"]
)
def test_a_write_to_elements_that_may_be_one_is_refused(overlapping, tmp_path):
    model = archive(tmp_path, f"y = {overlapping}\n_0 = torch.neg_(torch.select(y, 0, 0))\nreturn y")
    assert "with each other" in refusal("run", model, "--shape", 2, "-i", 1)["message"]


def drawn(model, folder, shape):
    report("run", model, "--shape", shape, "-i", 1, "-o", folder / "out")
    return np.load(folder / "out" / "output0.npy")


def test_dropout_that_was_left_on_drops_as_in_pytorch_with_a_warning(tmp_path):
    first, second = (drawn(DATA / "training.pt", tmp_path, "1000") for _ in range(2))
    assert set(first) == {0, 2}
    assert 0.8 < first.mean() < 1.2
    assert (first != second).any()
    assert "model.eval()" in sprat("run", DATA / "training.pt", "--shape", 4).stderr
    assert report("inspect", DATA / "classifier.scripted.pt", "--shape", "1x3x20x20")["warnings"] == []


def test_feature_dropout_drops_whole_channels(tmp_path):
    result = drawn(archive(tmp_path, "return torch.feature_dropout(x, 0.75, True)"), tmp_path, "2x200x3")
    assert set(result.ravel()) == {0, 4}
    assert (result == result[..., :1]).all()


def test_alpha_dropout_gives_pytorchs_two_values(tmp_path):
    result = drawn(archive(tmp_path, "return torch.alpha_dropout(x, 0.25, True)"), tmp_path, "1000")
    assert np.unique(result) == pytest.approx([-1.1435441970825195, 1.2484393119812012])


def test_random_numbers_are_new_for_each_element(tmp_path):
    drawn = values(archive(tmp_path, "return torch.mul(x, torch.rand([8]))"))
    assert len(set(drawn)) == 8
    assert all(0 <= number < 1 for number in drawn)


def test_a_pickle_runs_nothing(tmp_path):
    marker = tmp_path / "made"
    data = b"\x80\x02cos\nmkdir\n" + pickled([str(marker)]) + b"R."
    assert "'os.mkdir'" in refusal("inspect", archive(tmp_path, "return x", data))["message"]
    assert not marker.exists()


def test_a_storage_must_have_its_size(tmp_path):
    constants = pickled([tensor("0", 9, 0, [9], [1])]) + b"."
    model = archive(tmp_path, "return x", constants=constants, storages=[range(8)])
    assert "should have 36 bytes" in refusal("inspect", model)["message"]


@pytest.mark.parametrize(
    "entry", [b"conv/data/2", b"conv/data.pkl", b"conv/code/__torch__/torch/nn/quantized/modules/conv.py"]
)
@pytest.mark.parametrize("fields", [[20], [24], [20, 24]], ids=["packed", "unpacked", "both"])
@pytest.mark.parametrize("change", [-1, 1, 2**31])
def test_a_zip_that_lies_about_a_size(tmp_path, entry, fields, change):
    contents = bytearray(SMALL.read_bytes())
    record = contents.rindex(entry) - 46
    for field in fields:
        struct.pack_into(
            "<I", contents, record + field, struct.unpack_from("<I", contents, record + field)[0] + change
        )
    (tmp_path / "liar.pt").write_bytes(contents)
    error = refusal("inspect", tmp_path / "liar.pt")
    assert error["code"] == "invalid_model"
    assert "zip archive" in error["message"]


def test_a_damaged_weight_and_a_cut_off_file(tmp_path):
    contents = bytearray(SMALL.read_bytes())
    (tmp_path / "cut.pt").write_bytes(contents[:-100])
    assert "cut off" in refusal("inspect", tmp_path / "cut.pt")["message"]
    contents[contents.index(zipfile.ZipFile(SMALL).read("conv/data/2"))] ^= 1
    (tmp_path / "damaged.pt").write_bytes(contents)
    assert "checksum" in refusal("inspect", tmp_path / "damaged.pt")["message"]


@pytest.mark.parametrize(
    "body",
    [
        "while True:\n  pass\nreturn x",
        "return x" + ".a" * 100_000,
        "a = [1]\nwhile True:\n  a = torch.add(a, a)\nreturn x",
        'a = "a"\nwhile True:\n  a = torch.add(a, a)\nreturn x',
    ],
    ids=["loop", "attributes", "lists", "strings"],
)
def test_code_without_an_end_meets_a_limit(tmp_path, body):
    assert report("run", archive(tmp_path, body), "--shape", 1, status=1)["error"]["code"] == "limit_exceeded"


@pytest.mark.parametrize("name", ["caffe2/conv", "in_place.scripted"])
def test_damage_behind_a_sound_zip_never_crashes(tmp_path, name):
    chance = random.Random(0)
    with zipfile.ZipFile(DATA / f"{name}.pt") as file:
        entries = {entry: file.read(entry) for entry in file.namelist()}
    targets = [entry for entry, contents in entries.items() if len(contents) > 200]
    for _ in range(60):
        target = chance.choice(targets)
        contents = bytearray(entries[target])
        contents[chance.randrange(len(contents))] = chance.choice(contents)
        with zipfile.ZipFile(tmp_path / "model.pt", "w") as file:
            for entry, original in entries.items():
                file.writestr(entry, contents if entry == target else original)
        case = DATA / f"{name.split('.')[0]}.npz"
        result = sprat("run", tmp_path / "model.pt", "-i", case, "--threads", 1, status=None)
        assert result.returncode in (0, 1), result.stderr
