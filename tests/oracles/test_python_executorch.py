"""One script for `executorch.runtime` and for `sprat.executorch`, and torch tensors as inputs."""

import re

import executorch.runtime
import numpy as np
import pytest
import torch

from tests.command import CLI_DATA, ROOT

sprat = pytest.importorskip("sprat", reason="`make test` builds the Python package")

SMALL = CLI_DATA / "small_fp32.pte"
X = torch.from_numpy(np.load(f"{SMALL}.npz")["input0"])


def script(module):
    runtime = module.Runtime.get()
    program = runtime.load_program(SMALL, verification=module.Verification.Minimal)
    method = program.load_method("forward")
    meta = method.metadata
    tensors = [meta.input_tensor_meta(0), meta.output_tensor_meta(0)]
    facts = [program.method_names, meta.name(), meta.num_inputs(), meta.num_outputs()]
    facts += [(tuple(info.sizes()), info.dtype(), info.nbytes()) for info in tensors]
    return [*facts, runtime.backend_registry.is_available("XnnpackBackend")], method.execute([X])


def test_the_manuals_example(monkeypatch):
    monkeypatch.chdir(ROOT)
    [source] = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / "from-executorch.md").read_text(), re.DOTALL
    )
    ours, theirs = {}, {}
    exec(source, ours)
    exec(source.replace("sprat.executorch", "executorch.runtime"), theirs)
    torch.testing.assert_close(ours["outputs"], list(theirs["outputs"]))


def test_a_script_changes_one_import():
    import sprat.executorch

    (facts, outputs), (expected_facts, expected) = script(sprat.executorch), script(executorch.runtime)
    assert facts == expected_facts
    torch.testing.assert_close(outputs, list(expected), rtol=1e-4, atol=1e-5)


def test_torch_tensors_of_any_layout():
    model = sprat.load(SMALL)
    for tensor in (X.clone().requires_grad_(), X.to(memory_format=torch.channels_last), X.double()):
        np.testing.assert_array_equal(model(tensor), model(X.numpy()))
