"""ONNX messages. The numbers are those of onnx.proto's fields."""

from collections.abc import Iterable

FLOAT, INT64, STRING = 1, 7, 8


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def fields(number: int, values: Iterable[int | str | bytes]) -> bytes:
    return b"".join(field(number, value) for value in values)


def node(operator: str, inputs: Iterable[str], outputs: Iterable[str], extra: bytes = b"") -> bytes:
    return fields(1, inputs) + fields(2, outputs) + field(4, operator) + extra


def integers(name: str, *values: int) -> bytes:
    return field(1, len(values)) + field(2, INT64) + fields(7, values) + field(8, name)


def value_info(name: str, element_type: int = FLOAT) -> bytes:
    return field(1, name) + field(2, field(1, field(1, element_type) + field(2, field(1, field(1, 2)))))


def function(name: str, *nodes: bytes) -> bytes:
    """From a to b."""
    return field(1, name) + field(4, "a") + field(5, "b") + fields(7, nodes)


def subgraph(name: str, graph: bytes) -> bytes:
    """As an attribute of a node."""
    return field(5, field(1, name) + field(6, graph))


def model(
    *nodes: bytes,
    initializers: Iterable[bytes] = (),
    opset: int = 17,
    functions: Iterable[bytes] = (),
    element_type: int = FLOAT,
) -> bytes:
    """From float[2] x to float[2] y."""
    graph = fields(1, nodes) + fields(5, initializers)
    graph += field(11, value_info("x", element_type)) + field(12, value_info("y", element_type))
    return field(1, 8) + field(7, graph) + field(8, field(2, opset)) + fields(25, functions)
