"""A graph under construction, and the case that is made of it."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from tools.differential.case import Array, Case, IllConditioned, Jitter
from tools.differential.onnx_graphs import oracle
from tools.differential.onnx_graphs.oracle import Unfit, need
from tools.differential.onnx_graphs.values import Values

MOST_ELEMENTS = 20_000
MICROSOFT = "com.microsoft"


@dataclass(eq=False)
class Tensor:
    name: str
    value: Array

    @property
    def shape(self) -> list[int]:
        return list(self.value.shape)

    @property
    def rank(self) -> int:
        return self.value.ndim

    @property
    def size(self) -> int:
        return self.value.size

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.value.dtype

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    def declared(self, open_sizes: bool = False) -> Any:
        shape = [None] * self.rank if open_sizes else self.shape
        return helper.make_tensor_value_info(self.name, element_type(self.dtype), shape)


@dataclass
class Node:
    proto: Any
    operands: list[Tensor]
    results: list[Tensor]
    session: Any
    """Of this node alone. It takes the operands by their places, so that each use is jittered anew."""

    def run(self, operands: list[Array]) -> list[Array]:
        oracle.check_defined(self.proto, operands)
        results = oracle.run(self.session, {f"operand{i}": x for i, x in enumerate(operands)})
        oracle.check_results(self.proto, operands, results)
        return results


# A number becomes a scalar of the first operand's dtype, and a list becomes int64.
Operand = Tensor | Array | float | list[int] | None
Step = Callable[["Builder", Tensor], Tensor]


def element_type(dtype: DTypeLike) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class Builder(Values):
    def __init__(self, seed: int, attempt: int) -> None:
        super().__init__(seed, attempt)
        self.opset = self.pick(self.between(7, 12), self.between(11, 24), 13, 17, 18, 19, 21, 23)
        self.open_sizes = self.chance(0.15)
        self.inputs: list[Tensor] = []
        self.constants: list[Tensor] = []
        self.nodes: list[Node] = []
        self.exposed: list[Tensor] = []
        """Inner values that are also outputs."""
        self.disturbing = False
        """Whether a node is now and then followed by something that a pattern does not expect."""
        self._stray_factor = 1.0

    def input(self, shape: Sequence[int], dtype: DTypeLike = "float32") -> Tensor:
        return self.given(self.array(shape, dtype))

    def given(self, value: Array) -> Tensor:
        self.inputs.append(Tensor(f"x{len(self.inputs)}", np.asarray(value)))
        return self.inputs[-1]

    def constant(self, value: Array) -> Tensor:
        self.constants.append(Tensor(f"c{len(self.constants)}", np.asarray(value)))
        return self.constants[-1]

    def either(self, value: Array, given: float = 0.3) -> Tensor:
        """A constant, or by that chance an input."""
        return self.given(value) if self.chance(given) else self.constant(value)

    def partner(self, x: Tensor, dtype: DTypeLike | None = None) -> Tensor:
        """A second operand for x: an earlier result, a constant or an input."""
        dtype = x.dtype if dtype is None else np.dtype(dtype)
        earlier = [y for node in self.nodes for y in node.results if (y.dtype, y.shape) == (dtype, x.shape)]
        if earlier and self.chance(0.3):
            return self.pick(*earlier)
        return self.either(self.array(self.broadcastable(x.shape), dtype))

    def axis(self, x: Tensor) -> int:
        need(x.rank > 0)
        return self.between(-x.rank if self.opset >= 11 else 0, x.rank - 1)

    def cast(self, x: Tensor, dtype: DTypeLike) -> Tensor:
        return self.op("Cast", x, to=element_type(dtype))

    def real(self, x: Tensor, dtype: DTypeLike | None = None) -> Tensor:
        """As floats of that dtype, or of any."""
        return x if x.is_float and dtype in (None, x.dtype) else self.cast(x, dtype or "float32")

    def ranked(self, x: Tensor, rank: int) -> Tensor:
        """With axes of size 1 added, or the first axes merged."""
        need(x.size > 0)
        shape = x.shape
        while len(shape) < rank:
            shape.insert(self.pick(0, self.between(0, len(shape))), 1)
        extra = len(shape) - rank + 1
        return x if x.rank == rank else self.op("Reshape", x, [math.prod(shape[:extra]), *shape[extra:]])

    def moved(self, kind: str, x: Tensor, since: int, name: str, values: Operand, **rest: Any) -> Tensor:
        """An operator whose attribute became an input in opset `since`."""
        if self.opset >= since:
            return self.op(kind, x, values, **rest)
        rest[name] = values
        return self.op(kind, x, **rest)

    def reduce(self, kind: str, x: Tensor, axes: list[int] | None, **rest: Any) -> Tensor:
        return self.moved(kind, x, 13 if kind == "ReduceSum" else 18, "axes", axes, **rest)

    def clip(self, x: Tensor, low: float | None, high: float | None) -> Tensor:
        if self.opset >= 11:
            return self.op("Clip", x, low, high)
        return self.op(
            "Clip", x, min=None if low is None else float(low), max=None if high is None else float(high)
        )

    def slice(self, x: Tensor, axis: int, start: int, end: int) -> Tensor:
        if self.opset >= 10:
            return self.op("Slice", x, [start], [end], [axis])
        return self.op("Slice", x, starts=[start], ends=[end], axes=[axis % x.rank])

    def op(self, kind: str, *operands: Operand, results: int = 1, **attributes: Any) -> Tensor:
        """Adds a node and gives its first result. Further results become outputs. None leaves a thing out."""
        first = self._add(kind, operands, results, attributes)
        self.exposed += first[1:]
        if self.chance(0.07 if self.disturbing else 0.04):
            self.exposed.append(first[0])
        return self._disturbed(first[0]) if self.disturbing and self.chance(0.06) else first[0]

    def several(self, kind: str, *operands: Operand, results: int, **attributes: Any) -> list[Tensor]:
        return self._add(kind, operands, results, attributes)

    def stray_factor(self, x: Tensor) -> Tensor:
        """Often one that cancels the last."""
        cancels = self._stray_factor != 1 and self.chance(0.7)
        factor = 1 / self._stray_factor if cancels else self.pick(2, 0.5, 4, -1, 1, 1.001)
        self._stray_factor *= factor
        return self.op("Mul", x, factor) if self.chance(0.7) else self.op("Div", x, 1 / factor)

    def _disturbed(self, x: Tensor) -> Tensor:
        if not x.is_float:
            return x
        match self.pick("factor", "factor", "clamp", "term", "view"):
            case "factor":
                return self.stray_factor(x)
            case "clamp":
                return self.clip(x, self.maybe(0, -1), self.maybe(1, 6))
            case "term":
                return self.op("Add", x, np.full([1] * self.between(0, x.rank), self.pick(0, 0.25), x.dtype))
        return self.op("Reshape", self.op("Reshape", x, [-1]), x.shape)

    def _add(
        self, kind: str, given: Sequence[Operand], count: int, attributes: dict[str, Any]
    ) -> list[Tensor]:
        slots: list[Tensor | None] = []
        for each in given:
            if each is None or isinstance(each, Tensor):
                slots.append(each)
            elif isinstance(each, np.ndarray | np.generic):
                slots.append(self.constant(each))
            else:
                dtype = "int64" if isinstance(each, list) else next(x.dtype for x in slots if x)
                with np.errstate(all="ignore"):
                    slots.append(self.constant(np.array(each).astype(dtype)))
        while slots and slots[-1] is None:
            slots.pop()
        operands = [x for x in slots if x]
        places = [Tensor(f"operand{i}", x.value) for i, x in enumerate(operands)]
        outputs = [f"t{len(self.nodes)}" + "_" * i for i in range(count)]
        domain, _, name = kind.rpartition(":")
        attributes = {key: value for key, value in attributes.items() if value is not None and value != []}

        def proto(tensors: list[Tensor]) -> Any:
            names = (x.name for x in tensors)
            inputs = [next(names) if slot else "" for slot in slots]
            return helper.make_node(name, inputs, outputs, domain=domain, **attributes)

        untyped = [helper.make_empty_tensor_value_info(output) for output in outputs]
        alone = self._model([proto(places)], [x.declared() for x in places], untyped, [])
        node = Node(proto(operands), operands, [], oracle.start(alone))
        node.results = [*map(Tensor, outputs, node.run([x.value for x in operands]))]
        need(all(x.size <= MOST_ELEMENTS and x.rank <= 6 for x in node.results))
        self.nodes.append(node)
        return node.results

    def _model(self, nodes: list[Any], inputs: list[Any], outputs: list[Any], constants: list[Tensor]) -> Any:
        initializers = [numpy_helper.from_array(x.value, x.name) for x in constants]
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(MICROSOFT, 1)]
        graph = helper.make_graph(nodes, "random", inputs, outputs, initializers)
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def sources_of(self, tensors: list[Tensor]) -> set[Tensor]:
        """Those, and all that they are computed from."""
        found = set(tensors)
        for node in reversed(self.nodes):
            if found.intersection(node.results):
                found.update(node.operands)
        return found

    def case(self, outputs: list[Tensor]) -> Case:
        outputs = [x for x in dict.fromkeys(outputs) if x not in self.inputs + self.constants]
        need(outputs)
        live = self.sources_of(outputs)
        nodes = [node for node in self.nodes if live.intersection(node.results)]
        inputs = [x for x in self.inputs if x in live]
        constants = [x for x in self.constants if x in live]
        model = self._model(
            [node.proto for node in nodes],
            [x.declared(self.open_sizes) for x in inputs],
            [x.declared(self.open_sizes) for x in outputs],
            constants,
        )
        expected = oracle.run(oracle.start(model), {x.name: x.value for x in inputs})

        def rerun(jitter: Jitter) -> list[Array]:
            values = {x: x.value for x in inputs + constants}
            for node in nodes:
                operands = oracle.jitter_operands(node.proto, [values[x] for x in node.operands], jitter)
                try:
                    results = node.run(operands)
                except Unfit as error:
                    raise IllConditioned from error
                for tensor, y in zip(node.results, results, strict=True):
                    values[tensor] = oracle.jitter_result(node.proto, y, tensor.value, jitter)
            return [values[x] for x in outputs]

        def parts() -> Iterator[Case]:
            for node in nodes:
                with suppress(Unfit):
                    yield self.case(node.results)

        text = "\n".join([f"opset {self.opset}", *(describe(node) for node in nodes)])
        return Case(
            ".onnx", model.SerializeToString(), [x.value for x in inputs], expected, text, rerun, parts
        )


def describe(node: Node) -> str:
    def shown(x: Tensor) -> str:
        values = f" {x.value.ravel().tolist()}" if x.size <= 8 and x.name[0] != "t" else ""
        return f"{x.name}: {x.dtype}{x.shape}{values}"

    settings = [f"{x.name}={helper.get_attribute_value(x)!s:.80}" for x in node.proto.attribute]
    arguments = ", ".join([*map(shown, node.operands), *settings])
    return f"{', '.join(map(shown, node.results))} = {node.proto.op_type}({arguments})"
