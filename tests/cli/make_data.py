"""Export the small models that the command's tests run: python -m tests.cli.make_data

The add_int8_io_*.pte files beside them compute `a + b` after QuantizeInputs and QuantizeOutputs, and were
exported by ExecuTorch 1.6.0. The Ethos-U one needs Arm's compiler, so they are not made here.
"""

from pathlib import Path

import torch
from executorch.devtools import BundledProgram
from executorch.devtools.bundled_program.config import MethodTestCase, MethodTestSuite
from executorch.devtools.bundled_program.serialize import serialize_from_bundled_program_to_flatbuffer
from executorch.exir import ExecutorchBackendConfig, to_edge

from tools.export import export_pte, save_case

DATA = Path(__file__).parent / "data"


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


class Tagger(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(50, 4)

    def forward(self, ids, mask):
        return self.table(ids) * mask.unsqueeze(-1)


def program(function, *inputs):
    return torch.export.export(Function(function), inputs)


def write_echoes():
    """Each method returns its input, so that a test sees what the command made of a file."""
    inputs = {
        "forward": torch.zeros(1, 3, 28, 35),
        "grey": torch.zeros(1, 1, 28, 28),
        "pixels": torch.zeros(1, 28, 35, 3, dtype=torch.uint8),
        "integers": torch.zeros(2, 3, dtype=torch.int32),
        "</script><b>": torch.zeros(2, 3),
    }
    programs = {name: program(lambda x: x + x - x, x) for name, x in inputs.items()}
    (DATA / "echo.pte").write_bytes(to_edge(programs).to_executorch().buffer)


def write_bundles():
    samples = [(torch.randn(2, 3), torch.randn(2, 3)) for _ in range(2)]
    exported = to_edge(program(torch.sub, *samples[0])).to_executorch()
    for name, offset in (("bundled", 0), ("bundled_wrong", 0.5)):
        cases = [MethodTestCase((a, b), (a - b + index * offset,)) for index, (a, b) in enumerate(samples)]
        bundle = BundledProgram(exported, [MethodTestSuite("forward", cases)])
        (DATA / f"{name}.bpte").write_bytes(serialize_from_bundled_program_to_flatbuffer(bundle))


def write_external_weights():
    layer = torch.nn.Linear(2, 2)
    layer.weight.data, layer.bias.data = torch.tensor([[1.0, 2.0], [3.0, 4.0]]), torch.tensor([0.5, -0.5])
    edge = to_edge(torch.export.export(layer, (torch.ones(1, 2),)))
    exported = edge.to_executorch(ExecutorchBackendConfig(external_constants=True))
    (DATA / "external.pte").write_bytes(exported.buffer)
    exported.write_tensor_data_to_file(str(DATA))
    (DATA / "_default_external_constant.ptd").rename(DATA / "external.ptd")


def main():
    torch.manual_seed(0)
    write_echoes()
    write_bundles()
    write_external_weights()

    length = {1: torch.export.Dim("length", max=12)}
    inputs = (torch.randint(50, (1, 5)), torch.ones(1, 5, dtype=torch.int64))
    save_case(DATA / "tagger.pte", export_pte(Tagger(), inputs, dynamic_shapes=(length, length)), inputs)

    layers = [torch.nn.Conv2d(3, 8, 3, 2), torch.nn.ReLU(), torch.nn.Flatten(), torch.nn.Linear(8 * 7 * 7, 5)]
    inputs = (torch.randn(1, 3, 16, 16),)
    for precision in ("fp32", "int8"):
        pte = export_pte(torch.nn.Sequential(*layers).eval(), inputs, precision)
        save_case(DATA / f"small_{precision}.pte", pte, inputs)


if __name__ == "__main__":
    main()
