"""The files that fuzzing starts from. Small ones with one operator each find far more than whole models."""

import ast
import dataclasses
import io
import lzma
import pickletools
import warnings
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

TESTS = Path(__file__).resolve().parent.parent.parent / "tests"
LARGEST = 64 << 10

Seeds = Iterator[bytes]


def fixtures(*patterns: str) -> Seeds:
    for file in sorted(file for pattern in patterns for file in TESTS.rglob(pattern)):
        if "findings" not in file.parts:
            yield lzma.decompress(file.read_bytes()) if file.suffix == ".xz" else file.read_bytes()


def single_methods(bundle: bytes) -> Seeds:
    from executorch.devtools.bundled_program.serialize import deserialize_from_flatbuffer_to_bundled_program
    from executorch.exir import schema
    from executorch.exir._serialize._program import deserialize_pte_binary, serialize_pte_binary

    whole = deserialize_pte_binary(deserialize_from_flatbuffer_to_bundled_program(bundle).program)
    program = whole.program
    for plan in (plan for plan in program.execution_plan if plan.chains[0].instructions):
        constants = {
            value.val.data_buffer_idx for value in plan.values if isinstance(value.val, schema.Tensor)
        }
        payloads = {delegate.processed.index for delegate in plan.delegates}
        part = dataclasses.replace(
            program,
            execution_plan=[plan],
            constant_buffer=[
                each if i in constants else schema.Buffer(b"")
                for i, each in enumerate(program.constant_buffer)
            ],
            backend_delegate_data=[
                each if i in payloads else schema.BackendDelegateInlineData(b"")
                for i, each in enumerate(program.backend_delegate_data)
            ],
        )
        yield bytes(serialize_pte_binary(dataclasses.replace(whole, program=part), segment_alignment=16))


def pte() -> Seeds:
    yield from (data for data in fixtures("*.pte", "*.pte.xz", "*.bpte") if len(data) < 16 << 10)
    yield from fixtures("blocks_int8.bpte")
    for bundle in fixtures("*.bpte"):
        try:
            yield from single_methods(bundle)
        except (ValueError, KeyError, TypeError, IndexError, AssertionError):
            yield bundle  # Written by hand, so ExecuTorch's tools do not read it back.


def onnx_models() -> Seeds:
    from onnx import numpy_helper
    from onnx.backend.test.loader import load_model_tests

    yield from fixtures("*.onnx")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    for case in cases:
        # Weights and shapes are constants in real files.
        for info, value in list(zip(case.model.graph.input, case.data_sets[0][0], strict=False))[1:]:
            if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
                case.model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), info.name))
        if case.model.ByteSize() < 6000:
            yield case.model.SerializeToString()


def tflite_models() -> Seeds:
    """Each fixture, and for each of its outputs a model with only the operators that lead there."""
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    for whole in fixtures("*.tflite"):
        yield whole
        for output in schema.ModelT.InitFromPackedBuf(whole).subgraphs[0].outputs:
            model = schema.ModelT.InitFromPackedBuf(whole)
            graph, needed, kept = model.subgraphs[0], {output}, []
            for operator in reversed(graph.operators):
                if len(operator.outputs) == 0 or needed.intersection(operator.outputs):
                    needed.update(operator.inputs, operator.outputs)
                    kept.append(operator)
            graph.operators, graph.outputs = kept[::-1], [output]
            for index in set(range(len(graph.tensors))) - needed - set(graph.inputs):
                model.buffers[graph.tensors[index].buffer] = schema.BufferT()
                graph.tensors[index] = schema.TensorT()
            builder = flatbuffers.Builder()
            builder.Finish(model.Pack(builder), b"TFL3")
            yield bytes(builder.Output())


def archive_of(entries: dict[str, bytes], packing: int = zipfile.ZIP_STORED, zip64: bool = False) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", packing) as archive:
        for name, contents in entries.items():
            with archive.open(name, "w", force_zip64=zip64) as entry:
                entry.write(contents)
    return buffer.getvalue()


def unpacked_scripts() -> Iterator[tuple[dict[str, bytes], str]]:
    """Each model's entries and its class. That class's code comes first, and data.pkl is the first pickle."""
    for data in fixtures("*.pt", "*.ptl"):
        archive = zipfile.ZipFile(io.BytesIO(data))
        top = archive.namelist()[0].split("/")[0]
        operations = pickletools.genops(archive.read(f"{top}/data.pkl"))
        module, name = next(str(value) for kind, value, _ in operations if kind.name == "GLOBAL").split()
        first = [f"{top}/code/{module.replace('.', '/')}.py", f"{top}/data.pkl"]
        names = [*first, *(each for each in archive.namelist() if not each.endswith(("debug_pkl", "_id")))]
        yield {each: archive.read(each) for each in names}, name


def names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def single_results(source: str, class_name: str) -> Iterator[str]:
    """For a `forward` that returns a list, the code for each item alone."""
    found: Any = next(each for each in ast.parse(source).body if getattr(each, "name", "") == class_name)
    forward = next((each for each in found.body if getattr(each, "name", "") == "forward"), None)
    if forward is None:
        return
    *statements, last = forward.body
    results = last.value
    if isinstance(results, ast.Name) and statements and isinstance(statements[-1], ast.Assign):
        results = statements.pop().value
    lines = source.splitlines(keepends=True)
    for result in results.elts if isinstance(results, ast.List) else []:
        needed, body = names_in(result), f"    return [{ast.get_source_segment(source, result)}]\n"
        for statement in reversed(statements):
            written = statement.targets[0] if isinstance(statement, ast.Assign) else statement
            if names_in(written) & needed:
                needed |= names_in(statement) - {"torch", "ops"}
                body = "".join(lines[statement.lineno - 1 : statement.end_lineno]) + body
        yield "".join([*lines[: forward.body[0].lineno - 1], body, *lines[forward.end_lineno :]])


def pickles() -> Seeds:
    return (archive_of(entries) for entries, _ in unpacked_scripts())


def scripts() -> Seeds:
    for entries, class_name in unpacked_scripts():
        yield archive_of(entries)
        own = next(iter(entries))
        for source in single_results(entries[own].decode(), class_name):
            yield archive_of({**entries, own: source.encode()})


def zips() -> Seeds:
    yield from (data for data in fixtures("*.pt", "*.ptl") if len(data) < 5000)
    entries = min((entries for entries, _ in unpacked_scripts()), key=len)
    for packing in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        yield from (archive_of(entries, packing, zip64) for zip64 in (False, True))


def arrays() -> Seeds:
    for dtype in ("<f4", ">f8", "<f2", "|i1", "|u1", ">i2", "<u4", "<i8", "|b1"):
        for version, order in (((1, 0), np.asarray), ((2, 0), np.asfortranarray), ((3, 0), np.asarray)):
            array = order(np.arange(24).reshape(2, 3, 4).astype(dtype))
            buffer = io.BytesIO()
            np.lib.format.write_array(buffer, array, version)
            yield buffer.getvalue()
            yield archive_of({"x.npy": buffer.getvalue()}, zipfile.ZIP_DEFLATED)


def tokenizers() -> Seeds:
    files = fixtures("text/data/*.json", "text/data/*.model", "text/data/*.bin")
    return (data for data in files if len(data) > 4000)


TARGETS: dict[str, Callable[[], Seeds]] = {
    "pte": pte,
    "ptd": lambda: fixtures("*.ptd"),
    "onnx": onnx_models,
    "tflite": tflite_models,
    "zip": zips,
    "pickle": pickles,
    "script": scripts,
    "tokenizer": tokenizers,
    "template": lambda: fixtures("*.jinja"),
    "npy": arrays,
}


def write_seeds(target: str, folder: Path) -> None:
    seeds = [seed for seed in TARGETS[target]() if len(seed) <= LARGEST]
    folder.mkdir(parents=True)
    for number, seed in enumerate(seeds):
        (folder / str(number)).write_bytes(seed)
