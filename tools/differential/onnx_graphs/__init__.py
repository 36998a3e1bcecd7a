"""Random ONNX graphs, with ONNX Runtime's outputs.

A graph grows by steps. Each takes a tensor, adds an operator or a pattern, and returns the result. Every node
is run as it is added, so a step sees real shapes and values, and one that does not apply is dropped.
"""

import itertools
from contextlib import suppress

from tools.differential.case import Case
from tools.differential.onnx_graphs import elementwise, layers, layout, patterns, quantized, sequences
from tools.differential.onnx_graphs.builder import Builder, Step, Tensor
from tools.differential.onnx_graphs.oracle import Unfit

STEPS: dict[Step, float] = (
    elementwise.STEPS | layout.STEPS | layers.STEPS | sequences.STEPS | quantized.STEPS | patterns.STEPS
)


def grow(g: Builder) -> list[Tensor]:
    """The tensors at the ends of the graph."""
    tensors = [g.input(g.shape(), g.any_dtype())]
    ends = []
    wanted = g.pick(1, 2, 3, 4, 6)
    for _ in range(5 * wanted):
        x = g.pick(*tensors) if g.chance(0.15) else tensors[-1]
        [step] = g.random.choices(list(STEPS), list(STEPS.values()))
        g.disturbing = step in patterns.STEPS
        exposed = len(g.exposed)
        try:
            y = step(g, x)
        except Unfit:
            del g.exposed[exposed:]
            continue
        if len(tensors) > 1 and tensors[-1] not in g.sources_of([y]):
            ends.append(tensors[-1])
        tensors.append(y)
        if len(tensors) > wanted:
            break
    g.disturbing = False
    if g.chance(0.25):
        with suppress(Unfit):
            ends.append(elementwise.tell_zeros(g, tensors.pop() if g.chance(0.5) else tensors[-1]))
    return [*ends, *tensors[-1:]]


def generate(seed: int) -> Case:
    for attempt in itertools.count():
        g = Builder(seed, attempt)
        with suppress(Unfit):
            return g.case([*grow(g), *g.exposed])
    raise AssertionError
