"""Open dimensions and sizes from data in written files. ONNX Runtime runs both them and their sources."""

import numpy as np
import onnx
import pytest
import torch

from tests.command import report, sprat
from tests.oracles.test_written_onnx import opened_everywhere, run

HEADER = '<ir_version: 10, opset_import: ["": 20]>'


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


def save(text, folder, **constants):
    source = onnx.parser.parse_model(f"{HEADER} {text}")
    source.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in constants.items())
    onnx.save(source, folder / "in.onnx")
    return source


def rewritten(folder, *shapes):
    """Standard ONNX would be copied, so the source gets an operator of another domain."""
    model = onnx.load(folder / "in.onnx")
    model.opset_import.add(domain="com.microsoft", version=1)
    model.graph.node.add(domain="com.microsoft", op_type="Gelu", input=["x"], output=["unused"])
    onnx.save(model, folder / "in.onnx")
    flags = [word for shape in shapes for word in ("--shape", shape)] + ["--keep-open"] * bool(shapes)
    result = report("convert", folder / "in.onnx", *flags, "-o", folder / "out.onnx")
    return opened_everywhere(folder / "out.onnx"), result["warnings"]


def assert_alike(found, wanted, tolerance=1e-5):
    for ours, theirs in zip(found, wanted, strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, atol=tolerance)


def names_of(port):
    return [dim.dim_param or dim.dim_value for dim in port.type.tensor_type.shape.dim]


COUNT = "c = Cast<to = 7>(m)  s = ReduceSum(c)  k = Reshape(s, one)  f = Reshape(x, back)"
LISTS = "<int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] back = {-1}, "
LISTS += (
    "int64[1] far = {1000000000000000000}, int64[1] front = {-1000000000000000000}, int64[1] most = {200}>"
)


@pytest.mark.parametrize(
    "body",
    [
        "y = Slice(x, one, far, one)",
        "y = Slice(x, zero, far, one, two)",
        "y = Slice(x, back, front, one, back)",
        "y = Slice(x, back, far, one)",
        "t = Transpose<perm = [1, 0, 2]>(x)  y = Concat<axis = 0>(t, t)",
        "n = Shape<start = 1, end = 2>(x)  f = Cast<to = 1>(n)  r = Sqrt(f)  y = Div(x, r)",
        "t = Transpose<perm = [0, 2, 1]>(x)  s = MatMul(x, t)  u = Trilu(s)  y = Softmax(u)",
        "y = ReduceMean(x, one)",
    ],
)
def test_every_size_is_right(body, tmp_path):
    source = save(f"g (float[batch, length, 4] x) => (float[?, ?, ?] y) {LISTS} {{ {body} }}", tmp_path)
    model, warnings = rewritten(tmp_path)
    assert (names_of(model.graph.input[0]), warnings) == (["batch", "length", 4], [])
    for batch, length in ((1, 1), (1, 2), (3, 1), (4, 4), (2, 7), (1, 1500)):
        x = normal(batch, length, 4)
        assert_alike(run(model, x), run(source, x))


@pytest.mark.parametrize(
    ("body", "good", "bad"),
    [
        ("y = Slice(x, zero, most, one)", (1, 64, 200), (201, 5000)),
        (
            "n = Shape<start = 1, end = 2>(x)  c = Equal(n, most)  m = Neg(x)  y = Where(c, m, x)",
            (1, 199, 201),
            (200,),
        ),
        (
            """n = Shape<start = 1, end = 2>(x)  c = Greater(n, one)  y = If(c) <
            then_branch = a () => (float[?, ?] p) { p = Neg(x) },
            else_branch = b () => (float[?, ?] q) { q = Abs(x) }>""",
            (2, 300),
            (1,),
        ),
    ],
)
def test_a_size_for_which_the_model_does_other_work_is_right_or_refused(body, good, bad, tmp_path):
    source = save(f"g (float[2, length] x) => (float[2, ?] y) {LISTS} {{ {body} }}", tmp_path)
    model, warnings = rewritten(tmp_path)
    for length in (*good, *bad):
        x = normal(2, length)
        try:
            found = run(model, x)
        except Exception as error:
            assert length in bad and "not written for these sizes" in str(error)
            assert "refuses some sizes of axis 1 of 'x'" in warnings[0]
        else:
            assert_alike(found, run(source, x))


class Branching(torch.nn.Module):
    def forward(self, x):
        return x * 2 if x.size(0) == 1 else x * 3


def test_a_branch_on_the_examples_size_of_one_fixes_it(tmp_path):
    torch.jit.script(Branching()).save(tmp_path / "in.pt")
    result = report(
        "convert", tmp_path / "in.pt", "--shape", "1x5", "--keep-open", "-o", tmp_path / "out.onnx"
    )
    assert result["inputs"][0]["shape"] == [1, -1]
    assert "axis 0 of 'x' is fixed at 1" in result["warnings"][0]
    assert_alike(run(onnx.load(tmp_path / "out.onnx"), normal(1, 9)), [normal(1, 9) * 2])


class Resizing(torch.nn.Module):
    def __init__(self, how):
        super().__init__()
        self.how = how

    def forward(self, x):
        if "scale_factor" in self.how or "size" in self.how:
            return torch.nn.functional.interpolate(x, **self.how)
        return torch.nn.functional.interpolate(x[:, :, ::3, ::2], size=x.shape[2:], **self.how)


@pytest.mark.parametrize(
    "how",
    [
        {"scale_factor": 2},
        {"scale_factor": 3},
        {"scale_factor": 0.5},
        {"scale_factor": 4, "mode": "nearest-exact"},
        {"scale_factor": 2, "mode": "bilinear"},
        {"scale_factor": 0.5, "mode": "bilinear"},
        {"scale_factor": 3, "mode": "bilinear", "align_corners": True},
        {"size": 15, "mode": "bilinear"},
        {"mode": "nearest"},
        {"mode": "bilinear"},
    ],
    ids=str,
)
def test_a_resize_leaves_height_and_width_open(how, tmp_path):
    source = Resizing(how)
    torch.jit.trace(source, torch.zeros(1, 2, 24, 24)).save(tmp_path / "in.pt")
    result = report("convert", tmp_path / "in.pt", "-o", tmp_path / "out.onnx")
    assert (result["inputs"][0]["shape"][2:], result["warnings"]) == ([-1, -1], [])
    model = onnx.load(tmp_path / "out.onnx")
    for i, sizes in enumerate(((2, 3), (15, 15), (41, 50), (15, 77))):
        x = normal(1, 2, *sizes)
        wanted = source(torch.from_numpy(x)).numpy()
        assert_alike(run(model, x), [wanted], 1e-4)
        np.savez(tmp_path / f"case{i}.npz", input0=x, output0=wanted)
    for path in (tmp_path / "in.pt", tmp_path / "out.onnx"):
        sprat("run", path, "-i", tmp_path / "case2.npz", "--expect", tmp_path / "case2.npz")


@pytest.mark.parametrize("operands", ['x, "", scales', 'x, "", "", sizes'])
@pytest.mark.parametrize(
    ("mode", "transform", "rounding"),
    [
        ("nearest", "asymmetric", "floor"),
        ("nearest", "half_pixel", "round_prefer_floor"),
        ("linear", "asymmetric", "floor"),
        ("linear", "half_pixel", "floor"),
        ("linear", "align_corners", "floor"),
    ],
)
def test_onnx_resize_stays_open(mode, transform, rounding, operands, tmp_path):
    text = f"""g (float[1, 2, h, w] x) => (float[1, 2, ?, ?] y)
        <float[4] scales = {{1, 1, 2, 4}}, int64[4] times = {{1, 1, 4, 1}}> {{
        s = Shape(x)  sizes = Mul(s, times)
        y = Resize<mode = "{mode}", coordinate_transformation_mode = "{transform}",
                   nearest_mode = "{rounding}">({operands}) }}"""
    source = save(text, tmp_path)
    model, warnings = rewritten(tmp_path)
    assert (names_of(model.graph.input[0]), warnings) == ([1, 2, "h", "w"], [])
    for x in (normal(1, 2, 1, 1), normal(1, 2, 7, 30)):
        assert_alike(run(model, x), run(source, x), 1e-4)


def test_a_cache_of_any_length(tmp_path):
    text = """g (float[b, new, 8] x, float[b, past, 8] cache, float[b, total] mask)
        => (float[b, new, 8] y, float[b, present, 8] keys) <int64[1] one = {1}> {
        keys = Concat<axis = 1>(cache, x)  t = Transpose<perm = [0, 2, 1]>(keys)  s = MatMul(x, t)
        m = Unsqueeze(mask, one)  a = Add(s, m)  p = Softmax(a)  y = MatMul(p, keys) }"""
    source = save(text, tmp_path)
    model, _ = rewritten(tmp_path, "1x1x8", "1x4x8", "1x5")
    assert names_of(model.graph.output[1]) == ["b", "present", 8]
    for batch, new, past in ((1, 1, 4), (1, 1, 0), (2, 5, 0), (3, 2, 1), (1, 1, 70)):
        inputs = normal(batch, new, 8), normal(batch, past, 8), normal(batch, past + new)
        assert_alike(run(model, *inputs), run(source, *inputs))


@pytest.mark.parametrize(
    ("outputs", "body"),
    [
        ("int64[2, ?] y", "y = NonZero(m)"),
        ("float[?] y", f"{COUNT}  y = Slice(f, zero, k)"),
        ("int64[2, ?] y", "p = NonZero(m)  y = Slice(p, zero, most, one)"),
        (
            "float[?] y, int64[?] i",
            "f = Reshape(m, back)  v = Compress(x, f)  n = Shape(v)  k = Min(n, most)  y, i = TopK(v, k)",
        ),
        ("float[?] y", "f = Reshape(m, back)  y = Compress(x, f)"),
        ("float[?] y", "p = NonZero(m)  t = Transpose(p)  v = GatherND(x, t)  y = Exp(v)"),
        (
            "float[?] y, int64[?] i",
            f"{COUNT}  y, i = TopK(f, k)",
        ),
    ],
)
def test_counts_from_data(outputs, body, tmp_path):
    text = f"g (float[10, 30] x, float limit) => ({outputs}) {LISTS} {{ m = Greater(x, limit)  {body} }}"
    source = save(text, tmp_path)
    model, warnings = rewritten(tmp_path)
    assert all("such as 301" in warning for warning in warnings)
    x = normal(10, 30)
    for limit in (*np.sort(x.ravel())[[-1, -2, -3, -24, -250]], np.float32(-9)):
        assert_alike(run(model, x, np.array(limit)), run(source, x, np.array(limit)))


DETECTOR = """g (float[1, 3, 16, 16] x, float[1] limit) => (float[?, 4] found, int64[?, 3] kept)
    <int64[3] rows = {1, 7, 256}, int64[2] parts = {4, 3}, int64[1] most = {40}, float[1] overlap = {0.3},
     int64 two = {2}, int64[2] list = {256, 4}> {
    a = Conv<pads = [1, 1, 1, 1]>(x, w)  r = Relu(a)  h = Conv<pads = [1, 1, 1, 1]>(r, v)
    f = Reshape(h, rows)  corners, logits = Split<axis = 1>(f, parts)
    boxes = Transpose<perm = [0, 2, 1]>(corners)
    scores = Sigmoid(logits)  kept = NonMaxSuppression(boxes, scores, most, overlap, limit)
    numbers = Gather<axis = 1>(kept, two)  all = Reshape(boxes, list)  found = Gather(all, numbers) }"""


def detector(folder):
    return save(DETECTOR, folder, w=normal(32, 3, 3, 3) / 5, v=normal(7, 32, 3, 3) / 12)


def test_a_converted_detector(tmp_path):
    source = detector(tmp_path)
    model, _ = rewritten(tmp_path)
    x, counts = normal(1, 3, 16, 16), set()
    for limit in (0, 0.5, *np.linspace(0.85, 1, 100)):
        wanted = run(source, x, np.float32([limit]))
        assert_alike(run(model, x, np.float32([limit])), wanted)
        counts.add(len(wanted[0]))
    assert {0, 1} < counts


def test_suppression_of_the_boxes_that_pass_a_threshold(tmp_path):
    text = """g (float[300, 4] x, float[300] scores, float limit) => (float[?, 4] y)
        <int64[1] zero = {0}, int64[2] front = {0, 1}, int64[1] most = {200}, int64[1] top = {30},
         float[1] overlap = {0.6}, int64 two = {2}> {
        m = Greater(scores, limit)  b = Compress<axis = 0>(x, m)  s = Compress<axis = 0>(scores, m)
        boxes = Unsqueeze(b, zero)  rows = Unsqueeze(s, front)
        kept = NonMaxSuppression(boxes, rows, most, overlap)  numbers = Gather<axis = 1>(kept, two)
        best = Slice(numbers, zero, top)  y = Gather(b, best) }"""
    source = save(text, tmp_path)
    model, _ = rewritten(tmp_path)
    for limit in np.sort(normal(300))[[-1, -2, -3, -24, -100, 0]]:
        inputs = normal(300, 4), normal(300), np.array(limit)
        assert_alike(run(model, *inputs), run(source, *inputs))


def test_a_quantized_detector(tmp_path):
    source = detector(tmp_path)
    (tmp_path / "samples").mkdir()
    images = normal(12, 1, 3, 16, 16)
    for i, image in enumerate(images):
        np.savez(tmp_path / "samples" / f"{i}.npz", input0=image, input1=np.float32([1 - i / 50]))
    flags = ("--calibration", tmp_path / "samples", "-o", tmp_path / "out.onnx")
    assert report("quantize", tmp_path / "in.onnx", *flags)["int8_layers"] == 2
    model = opened_everywhere(tmp_path / "out.onnx")
    assert "NonMaxSuppression" in [node.op_type for node in model.graph.node]
    assert run(model, images[0], np.float32([1]))[0].shape == (0, 4)
    found, wanted = (run(each, images[0], np.float32([0.7]))[1].tolist() for each in (model, source))
    assert sum(row in found for row in wanted) > 0.8 * len(wanted) > 8
