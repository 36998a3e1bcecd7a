"""Small files that ask for too much. `make bench-limits` times the same refusals."""

import pytest

from tests.command import PROGRAM
from tools.handmade import onnx, torchscript
from tools.limits import CHAINS, GREEDY, run, tflite_calls


@pytest.mark.parametrize("name", GREEDY)
def test_greedy_files_are_refused_under_a_memory_cap(name):
    write, words = GREEDY[name]
    error = run(write(), program=PROGRAM)[0]["error"]
    assert error["code"] in ("limit_exceeded", "invalid_model", "invalid_input"), error
    assert words in error["message"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("onnx", [20_001, -20_001]),
        ("pte", [1, -1]),
        ("tflite", [20_001, -20_001]),
        ("torchscript", [20_001, -20_001]),
    ],
)
def test_a_long_chain_runs_unless_the_limit_is_lowered(name, expected):
    model = CHAINS[name](20_000)
    assert run(model, program=PROGRAM)[0]["outputs"][0]["values"] == expected
    for flag in ("--max-nodes", "--max-operations"):
        assert run(model, flag, "10000", program=PROGRAM)[0]["error"]["code"] == "limit_exceeded"


def calls_within_calls(depth):
    functions = [onnx.function(f"f{i}", onnx.node(f"f{i + 1}", ["a"], ["b"])) for i in range(depth)]
    last = onnx.function(f"f{depth}", onnx.node("Neg", ["a"], ["b"]))
    return onnx.model(onnx.node("f0", ["x"], ["y"]), functions=[*functions, last])


@pytest.mark.parametrize(
    "model",
    [calls_within_calls(150), torchscript.model("return " + "torch.neg(" * 201 + "x" + ")" * 201)],
    ids=["onnx", "torchscript"],
)
def test_the_limit_on_nesting_can_be_raised(model):
    assert run(model, program=PROGRAM)[0]["error"]["code"] == "limit_exceeded"
    assert run(model, "--max-nesting", "200", program=PROGRAM)[0]["outputs"][0]["values"] == [-1, 1]


def test_the_limit_on_nesting_holds_for_subgraphs():
    assert run(tflite_calls(150), program=PROGRAM)[0]["error"]["code"] == "limit_exceeded"
    assert run(tflite_calls(150), "--max-nesting", "200", program=PROGRAM)[0]["outputs"][0]["values"] == [
        2,
        -2,
    ]


def test_memory_that_the_system_refuses_is_an_error():
    model = torchscript.model("return torch.sin(torch.expand(x, [500000000, 2]))")
    assert run(model, program=PROGRAM)[0]["error"]["code"] == "out_of_memory"


def test_the_readers_of_a_chain_of_constants_do_not_each_compute_it_from_its_start():
    # From its start, 1,000 readers of 5,000 elements would take five billion operations.
    body = "c = torch.ones([5000])\nfor i in range(1000):\n  c = torch.add(c, 1)\n"
    model = torchscript.model(body + "  x = torch.add_(x, torch.slice(c, 0, 0, 2))\nreturn x")
    total = sum(range(2, 1002))
    assert run(model, "--max-operations", "5e8", program=PROGRAM)[0]["outputs"][0]["values"] == [
        total + 1,
        total - 1,
    ]


def test_a_size_from_data_costs_one_plan_however_often_it_is_used():
    body = "n = int(torch.select(x, 0, 0))\nfor i in range(300):\n"
    body += "  x = torch.add_(x, torch.sum(torch.ones([torch.add(n, i)])))\n"
    total = sum(range(1, 301))
    report = run(torchscript.model(body + "return x"), program=PROGRAM)[0]
    assert report["outputs"][0]["values"] == [total + 1, total - 1]


def test_the_plans_for_branches_on_data_count_against_the_limit_on_nodes():
    # Sides that give a tensor and None make no sub-program.
    body = "for i in range(60):\n  y = None\n  if bool(torch.select(x, 0, 0)):\n    y = torch.neg(x)\n"
    model = torchscript.model(body + "  if torch.__isnot__(y, None):\n    x = y\nreturn x")
    assert run(model, program=PROGRAM)[0]["outputs"][0]["values"] == [1, -1]
    assert "depend on the data" in run(model, "--max-nodes", "1500", program=PROGRAM)[0]["error"]["message"]
