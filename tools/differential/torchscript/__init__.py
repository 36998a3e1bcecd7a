"""Random TorchScript modules, scripted or traced, with PyTorch's outputs."""

import contextlib
import io
import itertools
import warnings
import zipfile
from collections.abc import Iterator

import torch

from tools.differential.case import Array, Case, IllConditioned, Jitter
from tools.differential.torchscript import operators
from tools.differential.torchscript.draft import Draft, Rejected
from tools.differential.torchscript.patterns import PATTERNS

OPERATORS = (
    *(operators.move, operators.select, operators.add_up) * 3,
    *(operators.approximate, operators.write_through_views) * 2,
)


def source_of(draft: Draft, outputs: list[str]) -> str:
    lines = [f"{name} = {expression}" for name, expression, _ in draft.statements]
    body = "".join(f"    {line}\n" for line in [*lines, f"return ({', '.join(outputs)},)"])
    return f"def forward(self, {', '.join(draft.inputs)}):\n{body}"


def compiled(draft: Draft, source: str, scripted: bool) -> torch.jit.ScriptModule:
    # A class of its own, since the compiler keeps a class's methods.
    module = type("Random", (torch.nn.Module,), {})()
    module._buffers, module._modules = draft.module._buffers, draft.module._modules
    if scripted and not draft.module._modules:
        script = torch.jit.script(module)
        # The compiler accepts less than Python does, and a trace takes the rest.
        with contextlib.suppress(RuntimeError):
            script.define(source)
            return script
    scope = {"torch": torch}
    exec(source, scope)
    type(module).forward = scope["forward"]
    return torch.jit.trace(module, tuple(x.clone() for x in draft.inputs.values()), check_trace=False)


def without_debug_records(saved: bytes) -> bytes:
    """They are large, and hold local paths."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(saved)) as source, zipfile.ZipFile(result, "w") as target:
        for entry in source.namelist():
            if not entry.endswith(("debug_pkl", "serialization_id")):
                target.writestr(zipfile.ZipInfo(entry), source.read(entry))
    return result.getvalue()


def case_of(draft: Draft, outputs: list[str], scripted: bool) -> Case:
    source = source_of(draft, outputs)
    try:
        with warnings.catch_warnings(), torch.jit.optimized_execution(False):
            warnings.simplefilter("ignore")
            saved = compiled(draft, source, scripted).save_to_buffer()
            expected = torch.jit.load(io.BytesIO(saved))(*(x.clone() for x in draft.inputs.values()))
    except RuntimeError as error:
        raise Rejected from error

    def rerun(jitter: Jitter) -> list[Array]:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                variables = draft.replay(jitter)
        except (RuntimeError, IndexError, ValueError) as error:
            raise IllConditioned from error
        return [variables[name].numpy() for name in outputs]

    def parts() -> Iterator[Case]:
        for name in draft.values:
            with contextlib.suppress(Rejected):
                yield case_of(draft, [name], scripted)

    inputs = [x.numpy() for x in draft.inputs.values()]
    model = without_debug_records(saved)
    return Case(".pt", model, inputs, [y.numpy() for y in expected], source, rerun, parts)


def attempt(seed: int) -> Case:
    draft = Draft(seed)
    share_of_patterns = draft.one_of(0, 0.2, 0.6)
    for _ in range(draft.rng.randint(3, 14 if share_of_patterns else 40)):
        with contextlib.suppress(Rejected):
            draft.rng.choice(PATTERNS if draft.chance(share_of_patterns) else OPERATORS)(draft)
    if not draft.values or not draft.inputs:
        raise Rejected
    # What nothing reads is an output, and so are some inner values, which a pass must then keep.
    read = {name for _, expression, _ in draft.statements for name in draft.operands_of(expression)}
    share_of_inner = draft.one_of(0, 0.1, 0.5)
    outputs = [name for name in draft.values if name not in read or draft.chance(share_of_inner)]
    return case_of(draft, outputs or draft.values[-1:], scripted=draft.chance(0.5))


def generate(seed: int) -> Case:
    torch.set_num_threads(1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for retry in itertools.count():
            with contextlib.suppress(Rejected):
                return attempt(seed + (retry << 40))
    raise AssertionError
