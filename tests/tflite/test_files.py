"""What a .tflite file may hold besides operators, and what the commands do with it."""

import io
import struct
import zipfile

import numpy as np
import pytest
import sprat as package

from tests.command import BRIEFLY, EXAMPLES, PROGRAM, outside_model, refusal, report, sprat
from tests.tflite.agreement import DATA, recorded
from tools.damage import faults
from tools.handmade import tflite
from tools.handmade.tflite import ADD, CUSTOM, model, operator, subgraph, tensor

MEAN, TRANSPOSE_BIAS = 40, "Convolution2DTransposeBias"
PICTURE = EXAMPLES / "images" / "star1.png"
DOUBLING = subgraph([tensor(2)] * 2, [operator(ADD, [0, 0], [1])])


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "model.tflite").write_bytes(content)
        return tmp_path / "model.tflite"

    return save


def test_signatures_are_methods_and_name_the_tensors():
    tripling = subgraph([tensor(2)] * 3, [operator(ADD, [0, 0], [1]), operator(ADD, [0, 1], [2])])
    signatures = [
        {0: [{0: "x", 1: 0}], 1: [{0: "thrice", 1: 2}], 2: "triple", 4: 1},
        {0: [{0: "y", 1: 0}], 1: [{0: "twice", 1: 1}], 2: "double", 4: 0},
    ]
    loaded = package.load(model(DOUBLING, tripling, more={7: signatures}))
    assert (loaded.format, list(loaded.methods)) == ("tflite", ["double", "triple"])
    assert loaded(y=[1, 2]).tolist() == [2, 4]
    assert loaded.run({"x": [1, 2]}, "triple")[0].tolist() == [3, 6]
    assert loaded.methods["triple"].outputs[0].name == "thrice"


def test_weights_after_the_flatbuffer():
    def file(offset):
        # Each 64-bit number takes two of the writer's fields.
        buffers = [{}, {1: offset, 12: 0, 2: 8, 13: 0}]
        return model(
            subgraph([tensor(2), tensor(2, buffer=1), tensor(2)], [operator(ADD, [0, 1], [2])]),
            more={4: buffers},
        )

    content = file(len(file(0))) + struct.pack("2f", 10, 20)
    assert package.load(content)([1, 2]).tolist() == [11, 22]
    with pytest.raises(package.Error, match="cut off"):
        package.load(content[:-1])


def test_mediapipe_s_transposed_convolution():
    x, weights = np.arange(6, dtype=np.float32).reshape(1, 2, 3, 1), np.array([[1, 2], [3, 4]], np.float32)
    tensors = [tensor(1, 2, 3, 1), tensor(1, 2, 2, 1, buffer=1), tensor(1, buffer=2), tensor(1, 4, 6, 1)]
    layer = operator(CUSTOM, [0, 1, 2], [3]) | {5: tflite.integers(1, 2, 2)}
    content = model(
        subgraph(tensors, [layer]), buffers=[weights.tobytes(), struct.pack("f", 0.5)], custom=TRANSPOSE_BIAS
    )
    np.testing.assert_array_equal(package.load(content)(x)[0, ..., 0], np.kron(x[0, ..., 0], weights) + 0.5)


def test_all_that_is_unsupported_is_listed_at_once(saved):
    hashtable, unique = 136, 103
    operators = [operator(code, [0], [1]) for code in (CUSTOM, hashtable, unique)]
    path = saved(model(subgraph([tensor(2), tensor(2, element=tflite.STRING)], operators), custom="FlexErf"))
    error = refusal("run", path)
    assert error["code"] == "unsupported"
    assert "FlexErf, HASHTABLE, UNIQUE" in error["message"] and "string" in error["message"]
    assert "FlexErf" in sprat("inspect", path).stdout


def test_only_open_dimensions_may_change():
    loaded = package.load(DATA / "movement.tflite")
    assert loaded.inputs[0].shape == (-1, -1, 6, 8)
    with pytest.raises(package.Error, match=r"must have shape \?x\?x6x8"):
        loaded(np.zeros((2, 4, 5, 8), np.float32))


def described_classifier(labels="red\r\ngreen\r\nblue\r\n"):
    """It gives the mean of each channel."""
    normalization = {4: [{0: 1, 1: {0: [10.0, 20.0, 30.0], 1: [2.0]}}]}
    metadata = tflite.flatbuffer({3: [{2: [normalization], 3: [{6: [{0: "labels.txt", 2: 2}]}]}]}, b"M001")
    tensors = [tensor(1, 8, 8, 3), tensor(2, element=tflite.INT32, buffer=1), tensor(1, 3)]
    graph = subgraph(tensors, [operator(MEAN, [0, 1], [2])])
    file = io.BytesIO(
        model(graph, buffers=[tflite.integers(1, 2), metadata], more={6: [{0: "TFLITE_METADATA", 1: 2}]})
    )
    if labels:
        with zipfile.ZipFile(file, "a") as archive:
            archive.writestr("labels.txt", labels)
    return file.getvalue()


def test_run_uses_the_metadata_s_normalisation_and_labels(saved, tmp_path):
    path = saved(described_classifier())
    pixels = np.array(report("run", path, "-i", PICTURE, "--normalize", "none")["outputs"][0]["values"])
    expected = (pixels - [10, 20, 30]) / 2
    np.testing.assert_allclose(
        report("run", path, "-i", PICTURE)["outputs"][0]["values"], expected, atol=1e-3
    )
    result = sprat("run", path, "-i", PICTURE, "--top", 1)
    assert f"{('red', 'green', 'blue')[expected.argmax()]} ({expected.argmax()})" in result.stdout
    assert "metadata" in result.stderr
    (tmp_path / "own.txt").write_text("mine\n" * 3)
    assert "red" not in sprat("run", path, "-i", PICTURE, "--labels", tmp_path / "own.txt").stdout
    facts = report("inspect", path)
    assert (facts["inputs"][0]["pixel_mean"], facts["outputs"][0]["labels"]) == (
        [10, 20, 30],
        ["red", "green", "blue"],
    )


def test_a_model_runs_without_the_labels_that_it_names(saved):
    assert "metadata is ignored" in sprat("run", saved(described_classifier(None)), "-i", PICTURE).stderr


def test_scales_are_on_the_tensors():
    first = report("inspect", DATA / "int16_layers.tflite")["inputs"][0]
    assert (first["dtype"], first["zero_point"], first["quant_min"]) == ("int16", 0, -32768)
    assert 8e-5 < first["scale"] < 1.25e-4


def test_a_file_from_vela_is_inspected(tmp_path):
    path = outside_model("tflite/person_detect_vela.tflite")
    text = sprat("inspect", path).stdout
    assert all(words in text for words in ("Ethos-U55", "convolution", "260480 bytes", "74464 bytes"))
    assert "Vela" in refusal("run", path)["message"]
    assert report("embed", path, "--header-only", "-o", tmp_path)["inputs"][0]["zero_point"] == -1


def test_long_names_do_not_widen_tables(saved):
    named = tensor(2) | {3: "model/block/" * 30 + "Relu;model/Conv2D"}
    path = saved(
        model(
            subgraph([tensor(2), named, tensor(2)], [operator(ADD, [0, 0], [1]), operator(ADD, [1, 1], [2])])
        )
    )
    for command in (("profile", path), ("compare", path, path)):
        rows = [line for line in sprat(*command, *BRIEFLY).stdout.splitlines() if "model/" in line]
        assert max(map(len, rows), default=0) <= 100
        assert rows or command[0] == "compare"


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        ("net/dense_1/Relu;net/dense_1/BiasAdd1", "net/dense_1/Relu"),
        ("timm.models.Block_0/torch.nn.Linear_fc;torch.nn.ReLU_act;12", "Block_0/Linear_fc;12"),
    ],
)
def test_a_fused_layer_is_named_after_its_first_part(saved, stored, shown):
    path = saved(model(subgraph([tensor(2), tensor(2) | {3: stored}], [operator(ADD, [0, 0], [1])])))
    assert report("profile", path, *BRIEFLY)["steps"][0]["name"] == shown


def test_the_command_takes_the_rounding(tmp_path):
    np.savez(tmp_path / "x.npz", *recorded("int8_layers", "input")[0])
    np.savez(tmp_path / "y.npz", *recorded("int8_layers", "tflite-micro")[0])
    run = (
        "run",
        DATA / "int8_layers.tflite",
        "-i",
        tmp_path / "x.npz",
        "--expect",
        tmp_path / "y.npz",
        "--tolerance",
        0,
    )
    sprat(*run, "--rounding", "tflite-micro")
    sprat(*run, status=1)
    assert "litert or tflite-micro" in sprat(*run, "--rounding", "up", status=2).stderr


@pytest.mark.parametrize(
    "name", ["float_layers", "int8_layers", "uint8_layers", "indexing", "sparse_weights"]
)
def test_conversion_to_onnx(name, tmp_path):
    sprat("convert", DATA / f"{name}.tflite", "-o", tmp_path / "model.onnx")
    outputs = package.load(tmp_path / "model.onnx").run(recorded(name, "input")[0], raw=True)
    for actual, expected in zip(outputs, recorded(name, "litert")[0], strict=True):
        tolerance = (
            1 if expected.dtype in (np.int8, np.uint8) else 1e-4 * np.abs(expected.astype(float)).max()
        )
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", ["audio_front_end", "control_flow", "int8_recurrence", "sparse_weights"])
def test_damaged_copies_give_a_result_or_an_error(name):
    assert not list(faults(DATA / f"{name}.tflite", range(25), PROGRAM))
