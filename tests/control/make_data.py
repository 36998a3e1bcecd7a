"""Writes models with branches, loops and state, and what their own runtimes give for several calls in turn.

python -m tests.control.make_data [NAME...]
"""

import sys
import zlib
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan
from torch.utils._pytree import tree_leaves

from tests.control import scripts
from tests.torchscript.make_data import write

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


def runner_for(module):
    def run(inputs):
        with torch.no_grad():
            results = module(*(torch.tensor(x) if isinstance(x, np.ndarray) else int(x) for x in inputs))
        return [each.clone() for each in tree_leaves(results)]

    return run


def record_script(name, make_module, calls):
    module = torch.jit.script(make_module().eval())
    write(DATA / f"{name}.pt", module)
    record(DATA / f"{name}.pt", runner_for(module), calls)


def record_program(name, make_module, calls):
    """The first axis of the first input is open, up to its size in the first call."""
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge

    module, example = make_module().eval(), torch.tensor(calls[0][0])
    shapes = ({0: torch.export.Dim("rows", min=1, max=len(example))},)
    with torch.no_grad():
        program = torch.export.export(module, (example,), dynamic_shapes=shapes)
    lowered = to_edge(program).to_backend(XnnpackPartitioner())
    (DATA / f"{name}.pte").write_bytes(lowered.to_executorch().buffer)
    record(DATA / f"{name}.pte", runner_for(module), calls)


ONNX_MODELS = {
    "append_to_sequences": (
        """g (float[N, 3] x) => (float[3, N] stacked, float[K] positive)
          <float zero = {0}, int64 first = {0}> {
          shape = Shape(x)  turns = Gather(shape, first)
          empty = SequenceEmpty()  start = SequenceEmpty()
          rows, parts = Loop(turns, "", empty, start) <
            body = b (int64 i, bool k, seq(float[3]) r, seq(float[?]) p)
                     => (bool more, seq(float[3]) r2, seq(float[?]) p2) {
              row = Gather(x, i)  turned = Tanh(row)  r2 = SequenceInsert(r, turned)
              mask = Greater(row, zero)  kept = Compress(row, mask)  p2 = SequenceInsert(p, kept)
              more = Identity(k) }>
          stacked = ConcatFromSequence<axis = -1, new_axis = 1>(rows)
          positive = ConcatFromSequence<axis = 0>(parts) }""",
        [[np.random.default_rng(n).normal(size=(n, 3)).astype(np.float32)] for n in (40, 1, 400)],
    ),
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


class ScanAndCond(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(3, 3) for _ in range(3))

    def forward(self, x):
        def step(total, row):
            return torch.tanh(total * 0.5 + row), total - row

        last, rows = scan(step, torch.ones(3), self.layers[0](x))
        return last, torch.cond(last.sum() > 0, self.layers[1], lambda y: self.layers[2](y).relu(), (rows,))


class CondInMap(torch.nn.Module):
    def forward(self, x):
        def each(row, mean):
            return torch.cond(row.sum() > 0, lambda a, b: a * b, lambda a, b: a.sin() - b, (row, mean))

        return map_rows(each, x, x.mean(0)) + 1


def rows(*lengths):
    return [[floats(length, 3)] for length in lengths]


SCRIPTS = {
    "recurrence": (scripts.Recurrence, rows(1000, 1, 5, 0)),
    "halving": (
        scripts.Halving,
        [[floats(4) * size, np.int64(most)] for size, most in ((1, 9999), (0, 5), (1, 300))],
    ),
    "writes_in_place": (scripts.WritesInPlace, rows(70, 2)),
    "fills_rows": (scripts.FillsRows, rows(300, 1, 7)),
    "appends_some": (scripts.AppendsSome, rows(300, 4, 9)),
    "chooses": (scripts.Chooses, [[floats(n, 3) + shift] for n, shift in ((4, 2), (4, -2), (6, 0), (1, 3))]),
    "returns_early": (scripts.ReturnsEarly, [[floats(90, 3) * size] for size in (1, 0.1, 5)]),
    "chunks": (scripts.Chunks, [[floats(length)] for length in (400, 4, 403, 10)]),
    "shares_memory": (scripts.SharesMemory, rows(70, 3)),
    "streams": (scripts.Streams, rows(2, 2, 1, 5, 3, 3, 40, 2)),
    "streams_in_loop": (scripts.StreamsInLoop, rows(70, 2, 100)),
    "decodes": (scripts.Decodes, rows(40, 2, 3, 7, 2)),
}
PROGRAMS = {
    "scan_and_cond": (
        ScanAndCond,
        [[floats(n, 3) + shift] for n, shift in ((500, 0), (2, 3), (2, -3), (30, 1))],
    ),
    "cond_in_map": (CondInMap, rows(100, 100)),  # The exporter fixes the length of a map.
}


if __name__ == "__main__":
    torch.set_num_threads(1)
    for recorder, models in (
        (record_onnx, ONNX_MODELS),
        (record_script, SCRIPTS),
        (record_program, PROGRAMS),
    ):
        for name, (source, calls) in models.items():
            if name in sys.argv[1:] or not sys.argv[1:]:
                torch.manual_seed(zlib.crc32(name.encode()))
                recorder(name, source, calls)
