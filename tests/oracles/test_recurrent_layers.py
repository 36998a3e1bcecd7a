"""Recurrent layers against ONNX Runtime and PyTorch: run, and written back as ONNX."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import helper, numpy_helper

from tests.command import report, sprat

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FUNCTIONS = ["Elu", "HardSigmoid", "LeakyRelu", "Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"]


def by_sprat(model, inputs, folder, *flags):
    np.savez(folder / "inputs.npz", **{f"input{i}": array for i, array in enumerate(inputs)})
    ran = report("run", model, "-i", folder / "inputs.npz", "-o", folder, "--threads", 1, *flags)
    return [np.load(folder / f"output{i}.npy") for i in range(len(ran["outputs"]))]


def by_onnx_runtime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    return session.run(None, {port.name: x for port, x in zip(session.get_inputs(), inputs, strict=True)})


def assert_close(outputs, expected, tolerance=1e-4):
    for output, wanted in zip(outputs, expected, strict=True):
        assert output.shape == wanted.shape
        np.testing.assert_allclose(output, wanted, rtol=0, atol=tolerance * max(np.abs(wanted).max(), 1))


def types_in(model):
    return [node.op_type for node in onnx.load(model).graph.node]


def save_layer(path, kind, inputs, constants, **attributes):
    """`inputs` has each one's dtype and shape. Operands are named as in the specification."""
    order = ["X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P"][: 8 if kind == "LSTM" else 6]
    results = ["Y", "Y_h", "Y_c"][: 3 if kind == "LSTM" else 2]
    node = helper.make_node(
        kind, [x if x in inputs | constants else "" for x in order], results, **attributes
    )
    graph = helper.make_graph(
        [node],
        "layer",
        [helper.make_tensor_value_info(name, *port) for name, port in inputs.items()],
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in results],
        [numpy_helper.from_array(array.astype(np.float32), name) for name, array in constants.items()],
    )
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)]), path)


@pytest.mark.parametrize("seed", range(24))
def test_onnx_layers_run_and_are_written_back(seed, tmp_path):
    random = np.random.default_rng(seed)
    kind = list(GATES)[seed % 3]
    direction = str(random.choice(["forward", "reverse", "bidirectional"]))
    ways, size, depth = 1 + (direction == "bidirectional"), int(random.choice([3, 8, 21])), 5
    sums = GATES[kind] * size
    shapes = {"W": (ways, sums, depth), "R": (ways, sums, size), "B": (ways, 2 * sums)}
    inputs = {"X": (onnx.TensorProto.FLOAT, ["steps", "batch", depth])}
    attributes = {"hidden_size": size, "direction": direction}
    if random.random() < 0.5:
        inputs["sequence_lens"] = (onnx.TensorProto.INT32, ["batch"])
    for name in ["initial_h", "initial_c"][: 1 + (kind == "LSTM")]:
        if random.random() < 0.6:
            inputs[name] = (onnx.TensorProto.FLOAT, [ways, "batch", size])
    if random.random() < 0.3:
        attributes["clip"] = 0.8
    if kind == "GRU":
        attributes["linear_before_reset"] = int(random.integers(2))
    if kind == "LSTM":
        attributes["input_forget"] = int(random.integers(2))
        shapes["P"] = (ways, 3 * size)
    if kind != "RNN" and random.random() < 0.5:
        names = [str(name) for name in random.choice(FUNCTIONS, ways * (GATES[kind] - 1))]
        attributes |= {"activations": names, "activation_alpha": [0.3] * 6, "activation_beta": [0.4] * 6}
    source, written = tmp_path / "source.onnx", tmp_path / "written.onnx"
    save_layer(source, kind, inputs, {k: random.normal(0, 0.1, v) for k, v in shapes.items()}, **attributes)
    for steps, batch in (1, 1), (6, 4):
        sizes = {"steps": steps, "batch": batch}
        arrays = [
            random.integers(1, steps + 1, batch, dtype=np.int32)
            if name == "sequence_lens"
            else random.normal(0, 0.5, [sizes.get(dim, dim) for dim in shape]).astype(np.float32)
            for name, (_, shape) in inputs.items()
        ]
        expected = by_onnx_runtime(source, arrays)
        assert_close(by_sprat(source, arrays, tmp_path), expected)
        assert_close(by_sprat(source, arrays, tmp_path, "--isa", "reference"), expected)
    # A standard file is only written anew for given shapes.
    flags = [word for array in arrays for word in ("--shape", "x".join(map(str, array.shape)))]
    sprat("convert", source, "-o", written, *flags)
    assert types_in(written).count(kind) == ways
    assert_close(by_onnx_runtime(written, arrays), expected)


class Layers(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = torch.nn.LSTM(6, 9, 2, batch_first=True, bidirectional=True)
        self.projected = torch.nn.LSTM(18, 7, bidirectional=True, proj_size=4)
        self.gru = torch.nn.GRU(8, 5, bias=False)
        self.rnn = torch.nn.RNN(5, 3, nonlinearity="relu")

    def forward(self, x):
        y = self.lstm(x)[0].transpose(0, 1)
        start = torch.stack([y[0, :, :7], y[0, :, 7:14]])
        y, (last, memory) = self.projected(y, (start[:, :, :4], start))
        return self.rnn(self.gru(y)[0])[0], y, last, memory


def test_torchscript_layers_are_written_with_open_steps_and_batch(tmp_path):
    torch.manual_seed(0)
    module = Layers().eval()
    source, written = tmp_path / "source.pt", tmp_path / "written.onnx"
    torch.jit.script(module).save(source)
    sprat("convert", source, "-o", written, "--shape", "3x5x6", "--keep-open")
    assert [types_in(written).count(kind) for kind in GATES] == [1, 1, 6]
    for shape in (3, 5, 6), (2, 40, 6):
        x = torch.randn(shape)
        expected = [y.detach().numpy() for y in module(x)]
        assert_close(by_sprat(source, [x.numpy()], tmp_path), expected)
        assert_close(by_onnx_runtime(written, [x.numpy()]), expected)
        assert_close(by_sprat(written, [x.numpy()], tmp_path), expected)


@pytest.mark.parametrize("flags", [(), ("--dynamic",)])
def test_a_quantized_gru_is_a_smaller_gru_of_open_length(flags, tmp_path):
    random = np.random.default_rng(0)
    source, written, samples = tmp_path / "source.onnx", tmp_path / "written.onnx", tmp_path / "samples.npy"
    shapes = {"W": (1, 192, 64), "R": (1, 192, 64), "B": (1, 384)}
    inputs = {"X": (onnx.TensorProto.FLOAT, ["steps", 1, 64])}
    save_layer(
        source, "GRU", inputs, {k: random.normal(0, 0.1, v) for k, v in shapes.items()}, hidden_size=64
    )
    np.save(samples, random.normal(0, 1, (16, 20, 1, 64)).astype(np.float32))
    sprat(
        "quantize",
        source,
        "-o",
        written,
        "--calibration",
        samples,
        "--shape",
        "20x1x64",
        "--keep-open",
        *flags,
    )
    assert types_in(written).count("GRU") == 1
    assert written.stat().st_size < source.stat().st_size
    x = [random.normal(0, 1, (57, 1, 64)).astype(np.float32)]
    assert_close(by_onnx_runtime(written, x), by_onnx_runtime(source, x), 0.2)
    assert_close(by_sprat(written, x, tmp_path), by_onnx_runtime(written, x), 1e-3)
