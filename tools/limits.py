"""Time how soon greedy files are refused under a memory cap, and how loading grows with the graph."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

from tools.damage import PROGRAM, capped
from tools.handmade import onnx, pte, tflite, torchscript
from tools.handmade.onnx import field, fields, integers, node, subgraph, value_info

MILLION = 1_000_000


def summed(*nodes: bytes, initializers: list[bytes]) -> bytes:
    """y is x plus the sum of whatever the nodes make of it as `big`."""
    ending = node("ReduceMax", ["big"], ["most"]), node("Add", ["x", "most"], ["y"])
    return onnx.model(*nodes, *ending, initializers=initializers)


def many_gigabytes(source: str) -> bytes:
    """A thousand tensors of 4 GiB, each within the limit, that are all needed at once."""
    names = [f"t{i}" for i in range(1000)]
    chain = [node("Sin", [a], [b]) for a, b in pairwise(names)]
    first = (
        node("Expand", ["x", "shape"], ["t0"])
        if source == "x"
        else node("ConstantOfShape", ["shape"], ["t0"])
    )
    return summed(
        first, *chain, node("Max", names[::-1], ["big"]), initializers=[integers("shape", 2**29, 2)]
    )


def nested_branches(depth: int) -> bytes:
    inner = b""
    for _ in range(depth):
        inner = subgraph("then_branch", field(1, node("If", [], [], inner)))
    return onnx.model(node("If", ["x"], ["y"], inner))


def onnx_loop(turns: int) -> bytes:
    body = field(1, node("Sin", ["a"], ["b"])) + fields(11, map(value_info, ["turn", "on", "a"]))
    loop = node(
        "Loop", ["turns", "", "x"], ["y"], subgraph("body", body + fields(12, map(value_info, ["on", "b"])))
    )
    return onnx.model(loop, initializers=[integers("turns", turns)])


def doubling_functions() -> bytes:
    calls = [
        onnx.function(f"f{i}", node(f"f{i + 1}", ["a"], ["c"]), node(f"f{i + 1}", ["c"], ["b"]))
        for i in range(40)
    ]
    return onnx.model(
        node("f0", ["x"], ["y"]), functions=[*calls, onnx.function("f40", node("Identity", ["a"], ["b"]))]
    )


def huge_pool() -> bytes:
    window = field(5, field(1, "kernel_shape") + fields(8, [4000, 4000]))
    image = node("Expand", ["x", "shape"], ["pairs"]), node("Reshape", ["pairs", "square"], ["image"])
    shapes = [integers("shape", 8000 * 4000, 2), integers("square", 1, 1, 8000, 8000)]
    return summed(*image, node("MaxPool", ["image"], ["big"], window), initializers=shapes)


def onnx_chain(count: int) -> bytes:
    names = ["x", *(f"v{i}" for i in range(count - 1)), "y"]
    return onnx.model(*(node("Add", [a, "x"], [b]) for a, b in pairwise(names)))


def pte_chain(count: int) -> bytes:
    calls = [pte.call(0, i, 0, i + 1) for i in range(count)]
    return pte.model([pte.tensor(2)] * (count + 1), ["mul"], calls)


def tflite_chain(count: int) -> bytes:
    sums = [tflite.operator(tflite.ADD, [i, 0], [i + 1]) for i in range(count)]
    return tflite.model(tflite.subgraph([tflite.tensor(2)] * (count + 1), sums))


def tflite_terabytes() -> bytes:
    tensors = [tflite.tensor(2), tflite.tensor(3, element=tflite.INT32, buffer=1), tflite.tensor()]
    grow = tflite.operator(tflite.BROADCAST_TO, [0, 1], [2])
    return tflite.model(tflite.subgraph(tensors, [grow]), buffers=[tflite.integers(MILLION, MILLION, 2)])


def tflite_endless_loop() -> bytes:
    """Its body has a variable tensor, so it is unrolled."""
    pair = [tflite.tensor(2)] * 2
    loop = tflite.subgraph(pair, [tflite.operator(tflite.WHILE, [0], [1], {0: 1, 1: 2})])
    test = tflite.subgraph([tflite.tensor(2), tflite.tensor(element=tflite.BOOL, buffer=1)], [])
    body = tflite.subgraph([pair[0], pair[0] | {5: 1}, pair[0]], [tflite.operator(tflite.ADD, [0, 1], [2])])
    return tflite.model(loop, test, body, buffers=[b"\1"])


def tflite_calls(depth: int | None) -> bytes:
    """Composites within composites around a sum. With no depth, one calls itself."""
    pair = [tflite.tensor(2)] * 2
    callees = [0] if depth is None else range(1, depth + 1)
    calls = [tflite.subgraph(pair, [tflite.operator(tflite.COMPOSITE, [0], [1], {1: i})]) for i in callees]
    return tflite.model(*calls, tflite.subgraph(pair, [tflite.operator(tflite.ADD, [0, 0], [1])]))


def tflite_shared_tables() -> bytes:
    """A hundred million operands, in lists that are all the same few bytes."""
    wide = tflite.operator(tflite.ADD, [0] * 10_000, [1])
    return tflite.model(tflite.subgraph([tflite.tensor(2)] * 2, [wide] * 10_000))


def torchscript_chain(count: int) -> bytes:
    return torchscript.model(
        "v0 = x\n" + "".join(f"v{i + 1} = torch.add(v{i}, x)\n" for i in range(count)) + f"return v{count}"
    )


# Each with words that its refusal must have.
GREEDY: dict[str, tuple[Callable[[], bytes], str]] = {
    "onnx terabytes": (
        lambda: summed(
            node("Expand", ["x", "s"], ["big"]), initializers=[integers("s", MILLION, MILLION, 2)]
        ),
        "elements",
    ),
    "onnx terabytes in all": (lambda: many_gigabytes("x"), "working memory"),
    "onnx terabytes of constants": (lambda: many_gigabytes("constant"), "at once"),
    "onnx endless loop": (lambda: onnx_loop(2**62), "operations"),
    "onnx a million nodes": (lambda: onnx.model(*[b""] * MILLION), "nodes"),
    "onnx 2^40 calls": (doubling_functions, "functions spelled out"),
    "onnx days of work": (huge_pool, "operations"),
    "onnx nesting": (lambda: nested_branches(5000), "nested"),
    "onnx recursion": (
        lambda: onnx.model(node("f", ["x"], ["y"]), functions=[onnx.function("f", node("f", ["a"], ["b"]))]),
        "nested",
    ),
    "onnx cycle": (lambda: onnx.model(node("Relu", ["y"], ["a"]), node("Relu", ["a"], ["y"])), "cycle"),
    "pte terabytes": (lambda: pte.model([pte.tensor(2), pte.tensor(MILLION, MILLION)], [], []), "elements"),
    "pte cycle": (
        lambda: pte.model(
            [pte.tensor(2), pte.slot("Bool"), pte.tensor(2)], ["sin"], [pte.call(0, 0, 2), pte.jump(1, 0)]
        ),
        "loop",
    ),
    "pte cycle on data": (
        lambda: pte.model([pte.tensor(2)] * 2, ["sub"], [pte.call(0, 0, 0, 1), pte.jump(1, 0)]),
        "depend on the data",
    ),
    "pte cycle over a long list": (
        lambda: pte.model(
            [pte.tensor(2), pte.slot("Bool"), pte.slot("IntList", slots=[1] * 20_000), pte.tensor(2)],
            [],
            [pte.move(2, 2), pte.jump(1, 0)],
        ),
        "loop",
    ),
    "pte nesting": (
        lambda: pte.model([pte.tensor(2), pte.slot("TensorList", slots=[1])], [], []),
        "holds a list",
    ),
    "tflite terabytes": (tflite_terabytes, "elements"),
    "tflite endless loop": (tflite_endless_loop, "nodes"),
    "tflite recursion": (lambda: tflite_calls(None), "nested"),
    "tflite shared tables": (tflite_shared_tables, "more than its bytes"),
    "torchscript terabytes": (
        lambda: torchscript.model("return torch.zeros([1000000, 1000000])"),
        "elements",
    ),
    "torchscript endless loop": (
        lambda: torchscript.model("while True:\n  x = torch.sin(x)\nreturn x"),
        "operations",
    ),
    "torchscript a million turns in place": (
        lambda: torchscript.model("for i in range(1000000):\n  x = torch.sin_(x)\nreturn x"),
        "nodes",
    ),
    "torchscript a million pieces": (
        lambda: torchscript.model("return torch.unbind(torch.expand(x, [1000000, 2]))[0]"),
        "nodes",
    ),
    "torchscript sizes from data": (
        lambda: torchscript.model(
            # The list keeps the loop from running as one.
            "a = [x]\nfor i in range(1000):\n"
            "  _0 = torch.append(a, torch.zeros([int(torch.select(x, 0, 0))]))\nreturn a[0]"
        ),
        "depend on the data",
    ),
    "torchscript nesting": (lambda: torchscript.model("return " + "(" * 100_000), "nests"),
    "torchscript recursion": (lambda: torchscript.model("return (self).forward(x, )"), "nests"),
    "torchscript cycle": (
        lambda: torchscript.model("a = [1]\n_0 = torch.append(a, a)\nreturn torch.zeros(a)"),
        "nest",
    ),
}
CHAINS = {"onnx": onnx_chain, "pte": pte_chain, "tflite": tflite_chain, "torchscript": torchscript_chain}


def run(model: bytes, *flags: str, program: Path = PROGRAM) -> tuple[Any, float]:
    """What `sprat run` reports for the input [1, -1] under the cap, and its processor time."""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(model)
        command = [
            str(program),
            "run",
            file.name,
            "--shape",
            "2",
            "-i",
            "1,-1",
            "--threads",
            "1",
            "--json",
            *flags,
        ]
        with subprocess.Popen(capped(command), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            output = process.stdout.read() if process.stdout else b""
            usage = os.wait4(process.pid, 0)[2]
    return json.loads(output), usage.ru_utime + usage.ru_stime


def main() -> None:
    print(f"{'File':32}{'Bytes':>9}{'Seconds':>9}  Error")
    for name, (write, _) in GREEDY.items():
        report, seconds = run(model := write())
        print(f"{name:32}{len(model):9}{seconds:9.2f}  {report['error']['code']}", flush=True)
    print("\nMilliseconds to load, plan and run a chain; the least of five, interleaved")
    for name, chain in CHAINS.items():
        models = [chain(count) for count in (1, 2000, 20_000)]
        rounds = [[run(model)[1] * 1000 for model in models] for _ in range(5)]
        start, short, long = map(min, zip(*rounds, strict=True))
        short, long = short - start, long - start
        print(f"{name:12} 2,000 nodes {short:5.1f}   20,000 nodes {long:6.1f}   ratio {long / short:.1f}")


if __name__ == "__main__":
    main()
