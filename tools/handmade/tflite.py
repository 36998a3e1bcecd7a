""".tflite files. A table is a dict whose keys are the numbers of the schema's fields."""

import struct
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

FLOAT32, INT32, STRING, BOOL = 0, 2, 5, 6
ADD, CUSTOM, WHILE, BROADCAST_TO, COMPOSITE = 0, 32, 119, 130, 206

Table = dict[int, Any]


def integers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


def flatbuffer(root: Table, identifier: bytes = b"TFL3") -> bytes:
    """A field is an int of four bytes, a table, text, bytes, or a list of ints, floats or tables.

    Parts are written breadth first, so that offsets point forwards. A part that is still to be written when
    it comes up again is shared.
    """
    out = bytearray(integers(0) + identifier)
    waiting: dict[int, list[int]] = {id(root): [0]}
    queue: deque[Any] = deque([root])

    def add_word(value: Any) -> None:
        if isinstance(value, int | float):
            return out.extend(struct.pack("<i" if isinstance(value, int) else "<f", value))
        if id(value) not in waiting:
            queue.append(value)
        waiting.setdefault(id(value), []).append(len(out))
        return out.extend(integers(0))

    while queue:
        part = queue.popleft()
        start = len(out)
        if isinstance(part, dict):
            order = list(part)
            places = [4 + 4 * order.index(field) if field in part else 0 for field in range(14)]
            out += struct.pack("<16H", 32, 4 + 4 * len(part), *places)
            start, words = len(out), [32, *part.values()]
        elif isinstance(part, list):
            words = [len(part), *part]
        else:
            data = part.encode() if isinstance(part, str) else part
            out += integers(len(data)) + data + bytes(4 - len(data) % 4)
            words = []
        for pointer in waiting.pop(id(part)):
            out[pointer : pointer + 4] = integers(start - pointer)
        for word in words:
            add_word(word)
    return bytes(out)


def tensor(*shape: int, element: int = FLOAT32, buffer: int = 0) -> Table:
    return {0: list(shape), 1: element, 2: buffer}


def operator(code: int, inputs: Iterable[int], outputs: Iterable[int], options: Table | None = None) -> Table:
    return {0: code, 1: list(inputs), 2: list(outputs)} | ({3: 1, 4: options} if options else {})


def subgraph(tensors: Sequence[Table], operators: Sequence[Table]) -> Table:
    """From the first tensor to the last. Each gets a table of its own."""
    return {0: [dict(each) for each in tensors], 1: [0], 2: [len(tensors) - 1], 3: list(operators)}


def model(
    *subgraphs: Table, buffers: Iterable[bytes] = (), custom: str = "", more: Table | None = None
) -> bytes:
    """Buffers count from 1. The file lists every builtin, so that a code is its own index."""
    codes: list[Table] = [
        {1: custom, 3: code} if code == CUSTOM else {3: code} for code in range(COMPOSITE + 1)
    ]
    return flatbuffer(
        {0: 3, 1: codes, 2: list(subgraphs), 4: [{}, *({0: data} for data in buffers)]} | (more or {})
    )
