"""One session takes several ways through each model of make_data.py, as does the ONNX that it converts to."""

import numpy as np
import pytest

from tests.command import refusal, report
from tests.control.calls import DATA, MODELS, WRITABLE, calls_of, convert
from tools.handmade import torchscript

sprat = pytest.importorskip("sprat", reason="configure with -DSPRAT_BUILD_PYTHON=ON, as `make test` does")


def check(model, calls):
    for call, (inputs, outputs) in enumerate(calls):
        for actual, expected in zip(model.run(inputs), outputs, strict=True):
            np.testing.assert_allclose(actual, expected, 1e-4, 1e-5, err_msg=f"call {call}", strict=True)


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_every_call_gives_the_oracles_outputs(path):
    model = sprat.load(path)
    for _ in range(2):
        check(model, calls_of(path))
        model.reset_state()


@pytest.mark.parametrize(
    "path",
    [path for path in MODELS if path.stem not in ("shares_memory", "streams")],
    ids=lambda path: path.stem,
)
def test_the_plan_has_a_sub_program_and_does_not_grow_with_the_turns(path, tmp_path):
    np.savez(tmp_path / "call.npz", **{f"input{i}": x for i, x in enumerate(calls_of(path)[0][0])})
    steps = report("profile", path, "-i", tmp_path / "call.npz", "--runs", 1, "--warmup", 0, "--threads", 1)[
        "steps"
    ]
    assert {"loop", "branch"} & {step["kernel"] for step in steps}
    assert len(steps) < 40


@pytest.mark.parametrize("path", WRITABLE, ids=lambda path: path.stem)
def test_the_converted_file_gives_them_too(path, tmp_path):
    check(sprat.load(convert(path, tmp_path)), calls_of(path, written=True))


def test_state_is_not_converted(tmp_path):
    error = refusal("convert", DATA / "streams.pt", "--shape", "2x3", "-o", tmp_path / "out.onnx")
    assert "keeps state" in error["message"]


@pytest.mark.parametrize(
    "turn", ["x = torch.abs(x)", "_0 = torch.abs_(x)", "_0 = torch.append(rows, torch.abs(x))"]
)
def test_a_loop_on_data_without_an_end_meets_a_limit(turn, tmp_path):
    body = f"rows = [x]\nx = torch.abs(x)\nwhile bool(torch.ge(x, 0)):\n  {turn}\nreturn torch.cat(rows)"
    (tmp_path / "endless.pt").write_bytes(torchscript.model(body))
    model = sprat.load(tmp_path / "endless.pt", max_operations=100_000)
    with pytest.raises(sprat.Error, match="operations, the limit"):
        model.run([np.ones(1, np.float32)])
