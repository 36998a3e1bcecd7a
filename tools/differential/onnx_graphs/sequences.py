"""Recurrent layers, attention, signals and loops."""

from typing import Any

import numpy as np
from onnx import helper

from tools.differential.onnx_graphs.builder import Builder, Step, Tensor
from tools.differential.onnx_graphs.oracle import need


def recurrent(g: Builder, x: Tensor) -> Tensor:
    x = g.ranked(g.real(x, "float32"), 3)
    steps, batch, depth = x.shape
    need(steps <= 8)
    kind, gates = g.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction = g.pick("forward", "reverse", "bidirectional")
    ways, size = 1 + (direction == "bidirectional"), g.pick(1, 3, 8)
    operands = [
        g.normal([ways, gates * size, depth], 0.4),
        g.normal([ways, gates * size, size], 0.4),
        g.maybe(g.normal([ways, 2 * gates * size], 0.4)),
        g.maybe(g.either(g.integers([batch], 0, steps, "int32"))),
        g.maybe(g.either(g.normal([ways, batch, size]))),
    ]
    if kind == "LSTM":
        operands += [g.maybe(g.normal([ways, batch, size])), g.maybe(g.normal([ways, 3 * size], 0.4))]
    functions = [g.pick("Sigmoid", "Tanh", "Relu", "Softsign") for _ in range(ways * max(gates - 1, 1))]
    return g.op(
        kind,
        x,
        *operands,
        activations=functions if g.chance(0.2) else None,
        results=g.between(1, 3 if kind == "LSTM" else 2),
        hidden_size=size,
        direction=direction,
        clip=g.pick(None, None, 0.8),
        linear_before_reset=g.maybe(0, 1) if kind == "GRU" else None,
        input_forget=g.maybe(0, 1) if kind == "LSTM" else None,
    )


def attention(g: Builder, x: Tensor) -> Tensor:
    need(g.opset >= 23)
    q = g.ranked(g.real(x, "float32"), 4)
    batch, heads, rows, size = q.shape
    if size % 2 == 0 and g.chance(0.4):
        cos, sin = (g.normal([9, size // 2]) for _ in range(2))
        places = g.either(g.integers([batch, rows], 0, 8))
        return g.op("RotaryEmbedding", q, cos, sin, places, interleaved=g.maybe(0, 1))
    key_heads, positions, past = g.pick(1, heads), g.pick(rows, 5), g.pick(0, 0, 3)
    k, v = (g.given(g.normal([batch, key_heads, positions, size])) for _ in range(2))
    cache = [g.given(g.normal([batch, key_heads, past, size])) for _ in range(2 if past else 0)]
    shape = [*g.pick([], [batch, 1], [1, heads]), rows, past + positions]
    mask = g.maybe(g.either(g.normal(shape)), g.either(g.array(shape, bool)))
    settings: dict[str, Any] = {"is_causal": g.maybe(0, 1), "scale": g.maybe(0.3), "softcap": g.maybe(2.0)}
    # With a cache, ONNX Runtime lets a single query see every key, where ONNX hides the later ones.
    need(not (settings["is_causal"] and past and rows == 1 < positions))
    return g.op("Attention", q, k, v, mask, *cache, results=3 if past else 1, **settings)


def signal(g: Builder, x: Tensor) -> Tensor:
    x = g.op("Reshape", g.ranked(g.real(x, "float32"), 2), [0, -1, 1])
    length = g.between(2, 9)
    if g.chance(0.5):
        onesided, inverse = g.pick((None, None), (1, 0), (0, 1))
        return g.op("DFT", x, g.maybe(np.array(length)), onesided=onesided, inverse=inverse)
    need(length <= x.shape[1])
    window = g.op(
        g.pick("HannWindow", "HammingWindow", "BlackmanWindow"), np.array(length), periodic=g.maybe(0, 1)
    )
    return g.op("STFT", x, np.array(g.between(1, 3)), window, onesided=g.maybe(0, 1))


def scan(g: Builder, x: Tensor) -> Tensor:
    """A running sum, maximum or difference of x's rows."""
    need(g.opset >= 9 and x.rank and x.size and x.shape[0] <= 8)
    old, row, new, seen = (
        Tensor(name, np.asarray(x.value[0])).declared() for name in ("old", "row", "new", "seen")
    )
    nodes = [
        helper.make_node(g.pick("Add", "Sub", "Max"), ["old", "row"], ["new"]),
        helper.make_node("Identity", [g.pick("old", "new")], ["seen"]),
    ]
    return g.op(
        "Scan",
        g.either(g.array(x.shape[1:], x.dtype)),
        x,
        results=2,
        body=helper.make_graph(nodes, "body", [old, row], [new, seen]),
        num_scan_inputs=1,
        scan_input_directions=g.maybe([0], [1]),
        scan_output_directions=g.maybe([0], [1]),
    )


def repeat_while(g: Builder, x: Tensor) -> Tensor:
    """A few turns that each double or negate x."""
    need(g.opset >= 11)
    old, new, seen = (Tensor(name, x.value).declared() for name in ("old", "new", "seen"))
    on, again = (Tensor(name, np.array(True)).declared() for name in ("on", "again"))
    nodes = [
        helper.make_node("Add", ["old", "old"], ["new"])
        if g.chance(0.5)
        else helper.make_node("Neg", ["old"], ["new"]),
        helper.make_node("Identity", [g.pick("old", "new")], ["seen"]),
        helper.make_node(g.pick("Identity", "Identity", "Not"), ["on"], ["again"]),
    ]
    body = helper.make_graph(
        nodes, "body", [Tensor("turn", np.array(0)).declared(), on, old], [again, new, seen]
    )
    return g.op("Loop", g.either(np.array(g.between(1, 3))), np.array(True), x, results=2, body=body)


STEPS: dict[Step, float] = {recurrent: 1.5, attention: 3, signal: 0.7, scan: 0.5, repeat_while: 0.5}
