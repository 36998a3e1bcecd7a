"""Writes models with branches and loops on data, and what their own runtimes give for several inputs."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch

DATA = Path(__file__).parent / "data"
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def record(path, run, calls):
    arrays = {}
    for call, inputs in enumerate(calls):
        arrays |= {f"{call}.input{i}": np.asarray(value) for i, value in enumerate(inputs)}
        arrays |= {f"{call}.output{i}": np.asarray(value) for i, value in enumerate(run(inputs))}
    np.savez_compressed(f"{path}.npz", **arrays)


def record_onnx(name, text, calls):
    path = DATA / f"{name}.onnx"
    onnx.save(onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]>' + text), path)
    session = onnxruntime.InferenceSession(path)
    names = [each.name for each in session.get_inputs()]
    record(
        path, lambda inputs: session.run(None, dict(zip(names, map(np.asarray, inputs), strict=True))), calls
    )


def record_script(name, module, calls):
    path = DATA / f"{name}.pt"
    torch.jit.script(module.eval()).save(path)

    def run(inputs):
        with torch.no_grad():
            return module(*(torch.tensor(x) if isinstance(x, np.ndarray) else int(x) for x in inputs))

    record(path, run, calls)


ONNX_MODELS = {
    "count_up": (
        """g (float limit) => (float last) <float zero = {0}, float one = {1}> {
          go = Less(zero, limit)
          last = Loop("", go, zero) <body = b (int64 i, bool k, float n) => (bool more, float next) {
            next = Add(n, one)
            more = Less(next, limit) }> }""",
        [[np.float32(limit)] for limit in (1000, 0, 1, 100000)],
    ),
    "gather_rows": (
        """g (float[N, 2] x, int64 turns) => (float[K, 2] rows, float[M, 2] grown)
          <bool yes = {1}, int64[1] one = {1}, int64[1] first = {0}, float[2, 2] w = {1, 2, -1, 0.5}> {
          grown, rows = Loop(turns, yes, x) <body = b (int64 i, bool k, float[A, 2] seen)
                                                   => (bool more, float[B, 2] longer, float[2] row) {
            start = Unsqueeze(i, first)
            end = Add(start, one)
            part = Slice(seen, start, end, first)
            product = MatMul(part, w)
            turned = Tanh(product)
            longer = Concat<axis = 0>(seen, turned)
            row = Squeeze(turned, first)
            more = Identity(k) }> }""",
        [[floats(rows, 2), np.int64(turns)] for rows, turns in ((3, 40), (1, 0), (5, 1), (2, 7))],
    ),
    "scan_backwards": (
        """g (float[3, T] x, float[3] start) => (float[3] last, float[3, T] sums) {
          last, sums = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                            scan_output_axes = [1], scan_output_directions = [1],
                            body = b (float[3] sum, float[3] column) => (float[3] next, float[3] row) {
            next = Add(sum, column)
            row = Neg(next) }>(start, x) }""",
        [[floats(3, length), floats(3)] for length in (30, 1, 2, 200)],
    ),
    "branch_in_loop": (
        """g (float[100] x) => (float[?] kept, float total)
          <int64 turns = {100}, float zero = {0}, int64[1] axes = {0}> {
          sum = ReduceSum<keepdims = 0>(x)
          positive = Greater(sum, zero)
          signed = If(positive) <then_branch = t () => (float[100] same) { same = Identity(x) },
                                 else_branch = e () => (float[100] flipped) { flipped = Neg(x) }>
          none = Constant<value = float[0] {}>()
          kept = Loop(turns, "", none) <body = b (int64 i, bool k, float[?] list)
                                                  => (bool more, float[?] next) {
            item = Gather(signed, i)
            wanted = Greater(item, zero)
            next = If(wanted) <
              then_branch = t2 () => (float[?] longer) {
                single = Unsqueeze(item, axes)
                longer = Concat<axis = 0>(list, single) },
              else_branch = e2 () => (float[?] unchanged) { unchanged = Identity(list) }>
            more = Identity(k) }>
          total = ReduceSum<keepdims = 0>(kept) }""",
        [[floats(100) + shift] for shift in (1, -1, 0)] + [[np.zeros(100, np.float32)]],
    ),
}


class Recurrence(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.cells = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Tanh())

    def forward(self, x):
        hidden = torch.zeros(3)
        rises = 0
        for step in range(x.size(0)):
            hidden = self.cells(hidden + x[step])
            if bool(x[step].sum() > 0):
                rises += 1
        return hidden, hidden * rises


class Halving(torch.nn.Module):
    def forward(self, x, most: int):
        turns = 0
        while bool(x.abs().max() > 1e-3):
            x = x * 0.99
            turns += 1
            if turns == most:
                break
        return x, torch.ones(1) * turns


class WritesInPlace(torch.nn.Module):
    def forward(self, x):
        total = torch.zeros(3)
        alias = total
        rows = []
        for step in range(x.size(0)):
            total.add_(x[step])
            rows.append(alias * 2)
        return alias, torch.stack(rows)


if __name__ == "__main__":
    torch.manual_seed(0)
    for name, (text, calls) in ONNX_MODELS.items():
        record_onnx(name, text, calls)
    record_script("recurrence", Recurrence(), [[floats(length, 3)] for length in (1000, 1, 5, 0)])
    record_script(
        "halving",
        Halving(),
        [[floats(4) * size, np.int64(most)] for size, most in ((1, 9999), (0, 5), (1, 300))],
    )
    record_script("writes_in_place", WritesInPlace(), [[floats(length, 3)] for length in (70, 2)])
