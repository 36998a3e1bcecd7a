"""Arrays as NumPy writes them arrive unchanged, or are refused with the cause."""

import numpy as np
import pytest

from tests.command import CLI_DATA, refusal, sprat

ECHO = CLI_DATA / "echo.pte"
ARRAY = np.random.default_rng(0).integers(-1000, 1000, (1, 3, 28, 35)).astype(np.float32) / 8


def echoed(path, *arguments):
    sprat("run", ECHO, "-i", path, "-o", path.parent, *arguments)
    return np.load(path.parent / "output0.npy")


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", ">f8", "<f2", ">f2"])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_npy_form(tmp_path, dtype, order, version):
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, ARRAY.astype(dtype, order=order), version)
    np.testing.assert_array_equal(echoed(tmp_path / "x.npy"), ARRAY, strict=True)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_by_name_or_in_order(tmp_path, save):
    save(tmp_path / "named.npz", output0=np.zeros(3), names=["a", "b"], input0=ARRAY)
    save(tmp_path / "plain.npz", ARRAY)
    for name in ("named.npz", "plain.npz"):
        np.testing.assert_array_equal(echoed(tmp_path / name), ARRAY)


def test_an_npz_may_hold_any_form_of_array(tmp_path):
    np.savez_compressed(tmp_path / "x.npz", np.asfortranarray(ARRAY[0].astype(">f8")))
    np.testing.assert_array_equal(echoed(tmp_path / "x.npz"), ARRAY, strict=True)
    np.savez(tmp_path / "x.npz", input0=["text"])
    assert "not a plain number" in refusal("run", ECHO, "-i", tmp_path / "x.npz")["message"]


@pytest.mark.parametrize(
    ("shape", "order", "words"),
    [
        ("(1L, 3L, 28L, 35L)", "False", None),
        ("(1, 3, 28, -35)", "False", "list of at most 8"),
        ("(1, 3, 28, 35", "False", "list of at most 8"),
        ("(1,1,1,1,1,1,3,28,35)", "False", "list of at most 8"),
        (f"({2**64},)", "False", "list of at most 8"),
        (f"(0, {2**62}, {2**62})", "True", "no array has"),
        (f"({2**40},)", "False", "cut off"),
        ("(1, 3, 28, 35)", "1", "neither"),
    ],
)
def test_headers_written_by_hand(tmp_path, shape, order, words):
    header = f"{{'descr': '<f4', 'fortran_order': {order}, 'shape': {shape}}}\n".encode()
    path = tmp_path / "x.npy"
    path.write_bytes(b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header + ARRAY.tobytes())
    if words:
        assert words in refusal("run", ECHO, "-i", path)["message"]
    else:
        np.testing.assert_array_equal(echoed(path), ARRAY)


def test_a_missing_batch_dimension_is_added(tmp_path):
    np.save(tmp_path / "x.npy", ARRAY[0])
    np.testing.assert_array_equal(echoed(tmp_path / "x.npy"), ARRAY, strict=True)


def test_integers_are_narrowed_only_if_they_fit(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(6).reshape(2, 3))
    assert echoed(tmp_path / "x.npy", "--method", "integers").tolist() == [[0, 1, 2], [3, 4, 5]]
    np.save(tmp_path / "x.npy", np.full((2, 3), 2**40))
    assert "cannot hold" in refusal("run", ECHO, "--method", "integers", "-i", tmp_path / "x.npy")["message"]


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (ARRAY[..., :30], ["1x3x28x35", "1x3x28x30"]),
        (ARRAY.transpose(0, 2, 3, 1), ["NHWC", "transpose"]),
        (ARRAY[0].transpose(1, 2, 0), ["NHWC", "transpose"]),
        (ARRAY.astype(np.uint8), ["float32", "uint8"]),
        (ARRAY.astype(np.complex64), ["<c8"]),
        (np.array(["text"]), ["not a plain number"]),
    ],
)
def test_wrong_shapes_and_types_are_named(tmp_path, array, words):
    np.save(tmp_path / "x.npy", array)
    error = refusal("run", ECHO, "-i", tmp_path / "x.npy")
    assert error["code"] == "invalid_input"
    assert all(word in error["message"] for word in ["x.npy", *words]), error


@pytest.mark.parametrize(("save", "name"), [(np.save, "x.npy"), (np.savez_compressed, "x.npz")])
def test_damaged_arrays_never_crash(tmp_path, save, name):
    path = tmp_path / name
    save(path, ARRAY)
    whole = path.read_bytes()
    for length in (7, 11, 60, 200, len(whole) - 10):
        path.write_bytes(whole[:length])
        assert "cut off" in refusal("run", ECHO, "-i", path)["message"]
    random = np.random.default_rng(1)
    for _ in range(60):
        damaged = bytearray(whole)
        damaged[random.integers(-90, 90)] = random.integers(256)
        path.write_bytes(damaged)
        assert sprat("run", ECHO, "-i", path, status=None).returncode in (0, 1)


def test_several_arrays_go_in_order_only_if_they_have_no_names(tmp_path):
    tagger, path = CLI_DATA / "tagger.pte", tmp_path / "x.npz"
    case = np.load(f"{tagger}.npz")
    np.savez(path, case["input0"], case["input1"])
    said = sprat("run", tagger, "-i", path, "--expect", f"{tagger}.npz").stderr
    assert "'arr_1' is taken as input 'input1'" in said

    np.savez(path, mask=case["input1"], ids=case["input0"])
    for command in (["run", "-i"], ["bench", "-i"], ["quantize", "-o", tmp_path / "x.onnx", "--calibration"]):
        message = refusal(command[0], tagger, *command[1:], path)["message"]
        assert all(words in message for words in ("x.npz", "mask, ids", "input0")), message
    assert "mask, ids" in refusal("run", tagger, "--expect", path)["message"]
