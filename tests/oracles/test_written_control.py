"""Branches and loops in written files. ONNX Runtime runs them, and PyTorch or ONNX Runtime their sources."""

import shutil

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from tests.command import refusal, report
from tests.control.calls import DATA, MODELS, WRITABLE, calls_of, convert
from tests.oracles.test_written_onnx import exact_session, run
from tests.oracles.test_written_sizes import assert_alike, normal, rewritten, save
from tools.published import packaged_models


def checked(path):
    onnx.checker.check_model(path, full_check=True)
    exact_session(path)
    return onnx.load(path)


def bodies_of(graph):
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield attribute.g
                yield from bodies_of(attribute.g)


def count_in(graph, op_type):
    return sum(node.op_type == op_type for node in graph.node)


def snr_db(found, wanted):
    return 10 * np.log10((wanted**2).sum() / ((found - wanted) ** 2).sum())


def with_other_domain(path, folder):
    """Standard ONNX would be copied."""
    model = onnx.load(path)
    model.opset_import.add(domain="com.microsoft", version=1)
    model.graph.node.add(
        domain="com.microsoft", op_type="Gelu", input=[model.graph.input[0].name], output=["unused"]
    )
    onnx.save(model, folder / "in.onnx")
    return folder / "in.onnx"


@pytest.mark.parametrize(
    "path", WRITABLE + [path for path in MODELS if path.suffix == ".onnx"], ids=lambda path: path.stem
)
def test_a_converted_file_takes_every_way(path, tmp_path):
    if path.suffix == ".onnx":
        # Its body needs more rows than the turn that is traced.
        flags = ["--shape", "30x2", "--keep-open"] if path.stem == "gather_rows" else []
        report("convert", with_other_domain(path, tmp_path), *flags, "-o", tmp_path / "out.onnx")
    else:
        convert(path, tmp_path)
    model = checked(tmp_path / "out.onnx")
    assert list(bodies_of(model.graph))
    for inputs, outputs in calls_of(path, written=True):
        assert_alike(run(model, *inputs), outputs, 1e-4)


def test_the_file_fails_where_the_model_raises_an_error(tmp_path):
    model = checked(convert(DATA / "chooses.pt", tmp_path))
    with pytest.raises(Exception, match="fails in the model"):
        run(model, np.full((4, 3), np.nan, np.float32))


def test_a_last_chunk_that_is_shorter_fails(tmp_path):
    with pytest.raises(Exception, match="out of data bounds"):
        run(checked(convert(DATA / "chunks.pt", tmp_path)), normal(10))


def test_sides_of_different_ranks_are_refused(tmp_path):
    text = """g (float[2, 2] x, bool c) => (float y) { z = If(c) <
        then_branch = a () => (float[2, 2] p) { p = Neg(x) },
        else_branch = b () => (float q) { q = ReduceSum<keepdims = 0>(x) }>
        y = ReduceMax<keepdims = 0>(z) }"""
    save(text, tmp_path)
    error = refusal("convert", tmp_path / "in.onnx", "--shape", "x=2x2", "-o", tmp_path / "out.onnx")
    assert "one dtype and rank" in error["message"]


def test_a_side_that_does_other_work_at_some_sizes_is_right_or_refused(tmp_path):
    text = """g (float[2, length] x, bool c) => (float[2, ?] y)
        <int64[1] zero = {0}, int64[1] one = {1}, int64[1] most = {200}> { y = If(c) <
        then_branch = a () => (float[2, ?] p) { s = Slice(x, zero, most, one)  p = Neg(s) },
        else_branch = b () => (float[2, ?] q) { q = Abs(x) }> }"""
    source = save(text, tmp_path)
    model, _ = rewritten(tmp_path)
    for length in (1, 64, 200, 201, 900):
        for inputs in ((normal(2, length), np.array(flag)) for flag in (True, False)):
            try:
                found = run(model, *inputs)
            except Exception as error:
                assert length > 200 and "not written for these sizes" in str(error)
            else:
                assert_alike(found, run(source, *inputs))


class Tracker(nn.Module):
    """Its layers lie before a loop, in it, in a branch in it, and in a side that no sample takes."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 16, 3)
        self.frame = nn.Sequential(nn.Conv2d(16, 32, 3), nn.ReLU(), nn.Conv2d(32, 32, 3), nn.ReLU())
        self.one, self.other, self.never = nn.Linear(32, 64), nn.Linear(32, 64), nn.Linear(64, 64)

    def forward(self, video):
        features = self.stem(video).relu()
        state, states = torch.zeros(1, 64), []
        for step in range(video.size(0)):
            pooled = self.frame(features[step].unsqueeze(0)).mean((2, 3))
            state = state * 0.5 + (self.one(pooled) if bool(video[step, 0, 0, 0] > 0) else self.other(pooled))
            states.append(state)
        if bool(video.mean() > 100):
            state = self.never(state)
        return torch.cat(states), state


@pytest.mark.parametrize("flags", [[], ["--dynamic"], ["--min-snr", 45]], ids=str)
def test_layers_within_bodies_are_quantized(flags, tmp_path):
    torch.manual_seed(0)
    source = Tracker().eval()
    torch.jit.script(source).save(tmp_path / "in.pt")
    (tmp_path / "samples").mkdir()
    for i, video in enumerate(normal(16, 4, 3, 12, 12)):
        np.save(tmp_path / "samples" / f"{i}.npy", video)
    arguments = ("--calibration", tmp_path / "samples", "--threads", 1, "-o", tmp_path / "out.onnx")
    result = report("quantize", tmp_path / "in.pt", *flags, *arguments)
    model = checked(tmp_path / "out.onnx")
    marker = "MatMulInteger" if "--dynamic" in flags else "QuantizeLinear"
    if "--min-snr" not in flags:
        assert [count_in(body, marker) > 0 for body in bodies_of(model.graph)].count(True) == 3
    reasons = {layer["name"]: layer["reason"] for layer in result["float_layers"]}
    assert "--dynamic" in flags or reasons["never"] == "no calibration sample reaches it"
    for video in (normal(1, 3, 12, 12), normal(30, 3, 14, 10)):
        for ours, theirs in zip(run(model, video), source(torch.tensor(video)), strict=True):
            assert snr_db(ours, theirs.detach().numpy()) > 30


@pytest.mark.parametrize("flags", [[], ["--dynamic"]], ids=str)
def test_silero_vad_keeps_both_sample_rates(flags, tmp_path):
    source = onnx.load(shutil.copy(packaged_models("silero-vad") / "silero_vad.onnx", tmp_path / "in.onnx"))
    time = np.arange(24 * 576)
    sound = (np.sin(time * 0.06 * (1 + 0.3 * np.sin(time / 900))) * np.sin(time / 700) * 0.4).astype(
        np.float32
    )
    (tmp_path / "samples").mkdir()
    state = np.zeros((2, 1, 128), np.float32)
    for i, chunk in enumerate(sound.reshape(-1, 1, 576)):
        rate = np.int64(8000 if i % 3 == 0 else 16000)
        np.savez(tmp_path / "samples" / f"{i}.npz", input=chunk, state=state, sr=rate)
        state = run(source, chunk, state, np.array(rate))[1]
    arguments = ("--calibration", tmp_path / "samples", "--threads", 1, "-o", tmp_path / "out.onnx")
    assert report("quantize", tmp_path / "in.onnx", *flags, *arguments)["int8_layers"] > 1
    model = checked(tmp_path / "out.onnx")
    assert count_in(model.graph, "If") == 1
    for rate, length in ((16000, 576), (8000, 288)):
        inputs = sound[1000 : 1000 + 2 * length].reshape(2, -1), state.repeat(2, 1), np.array(rate)
        ours, theirs = run(model, *inputs), run(source, *inputs)
        np.testing.assert_allclose(ours[0], theirs[0], atol=0.1)
        assert snr_db(ours[1], theirs[1]) > 15


def test_a_branch_on_whether_any_box_is_left(tmp_path):
    """As torchvision's `batched_nms` is exported. Its second side has no maximum to take of no boxes."""
    text = """g (float[30, 4] x, float[30] scores, float limit) => (float[?, 4] y)
        <int64[1] zero = {0}, int64[2] front = {0, 1}, int64[1] most = {200}, float[1] overlap = {0.6},
         int64 two = {2}, int64 none = {0}> {
        m = Greater(scores, limit)  b = Compress<axis = 0>(x, m)  s = Compress<axis = 0>(scores, m)
        n = Size(b)  is_empty = Equal(n, none)
        keep = If(is_empty) <
          then_branch = t () => (int64[0] nothing) { nothing = Constant<value = int64[0] {}>() },
          else_branch = e () => (int64[?] numbers) {
            top = ReduceMax<keepdims = 0>(b)  moved = Add(b, top)
            boxes = Unsqueeze(moved, zero)  rows = Unsqueeze(s, front)
            kept = NonMaxSuppression(boxes, rows, most, overlap)  numbers = Gather<axis = 1>(kept, two) }>
        y = Gather(b, keep) }"""
    source = save(text, tmp_path)
    model, _ = rewritten(tmp_path)
    for limit in np.sort(normal(30))[[-1, -2, -3, -24, 0]]:
        inputs = normal(30, 4), normal(30), np.array(limit)
        assert_alike(run(model, *inputs), run(source, *inputs))


def test_grouped_attention_takes_a_prompt_and_then_tokens(tmp_path):
    """With the lengths made from the mask, as ONNX Runtime's model builder makes them."""
    text = """<ir_version: 10, opset_import: ["": 20, "com.microsoft": 1]>
        g (float[batch, new, 32] x, float[batch, 1, past, 8] keys, float[batch, 1, past, 8] values,
           int64[batch, total] mask)
        => (float[batch, new, 16] y, float[batch, 1, total, 8] k, float[batch, 1, total, 8] v)
        <int64[1] axes = {1}, int64 one = {1}> {
        sums = ReduceSum<keepdims = 0>(mask, axes)  lasts = Sub(sums, one)  lengths = Cast<to = 6>(lasts)
        shape = Shape(mask)  wide = Gather(shape, one)  whole = Cast<to = 6>(wide)
        y, k, v = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(
            x, "", "", keys, values, lengths, whole) }"""
    source = onnx.parser.parse_model(text)
    onnx.save(source, tmp_path / "in.onnx")
    shapes = [word for shape in ("1x3x32", "1x1x5x8", "1x1x5x8", "1x8") for word in ("--shape", shape)]
    report("convert", tmp_path / "in.onnx", *shapes, "--keep-open", "-o", tmp_path / "out.onnx")
    model = checked(tmp_path / "out.onnx")
    cache = [normal(1, 1, 0, 8)] * 2
    for count in (4, 1, 1, 3):
        inputs = normal(1, count, 32), *cache, np.ones((1, cache[0].shape[2] + count), np.int64)
        wanted = run(source, *inputs)
        assert_alike(run(model, *inputs), wanted)
        cache = wanted[1:]
