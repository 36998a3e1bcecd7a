"""Top-1 accuracy and time of the .pte and .tflite files that `sprat quantize` writes, in their own runtimes.

    python -m tools.written_accuracy PHOTOS mobilenetv2_100.ra_in1k resnet18.a1_in1k

PHOTOS has one JPEG photograph for each ImageNet class, and they sort in the classes' order. The models are
pretrained timm models. Each file is set beside the one that the runtime's own quantizer makes from the same
64 photos, and both are scored on 400 others. Times are processor times on one thread, in turns. Each layer is
also run alone in sprat and in the runtime. `--form vela` compiles an --int8-io .tflite for an Ethos-U55.
What does not depend on sprat is kept in $SPRAT_ZOO, or build/zoo.
"""

import argparse
import copy
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tools import runtimes
from tools.race.side import environment_with
from tools.runtimes import Array, Runner

SPRAT = os.environ.get("SPRAT", "build/release/sprat")
CALIBRATION_PHOTOS = 64
TEST_PHOTOS = 400
RUNTIMES = {"pte": runtimes.executorch, "tflite": runtimes.litert}


def sprat(*arguments: str | Path) -> dict[str, Any]:
    result = subprocess.run([SPRAT, *arguments, "--json"], capture_output=True, text=True)
    if result.returncode != 0:
        raise RuntimeError(result.stdout + result.stderr)
    report: dict[str, Any] = json.loads(result.stdout)
    return report


def prepare_photos(photos: Path, kept: Path) -> None:
    from tools.quantize_accuracy import prepared

    paths = sorted(path for path in photos.iterdir() if path.suffix.lower() in (".jpg", ".jpeg"))
    order = np.random.default_rng(0).permutation(len(paths))
    tested = order[CALIBRATION_PHOTOS:][:TEST_PHOTOS]
    np.save(kept / "calibration.npy", prepared([paths[i] for i in order[:CALIBRATION_PHOTOS]]))
    np.save(kept / "test.npy", prepared([paths[i] for i in tested]))
    np.save(kept / "test_labels.npy", tested)


def make(path: Path) -> None:
    """One of the kept files of a model, by its name. It runs in a process of its own."""
    import timm
    import torch

    name, kind = re.sub(r"\.(onnx|fp32\.npy|rival\.\w+)$", r" \1", path.name).split()
    module = timm.create_model(name, pretrained=True).eval()
    samples = [(torch.from_numpy(photo[None]),) for photo in np.load(path.parent / "calibration.npy")]
    if kind == "onnx":
        torch.onnx.export(module, samples[0], path, input_names=["x"], dynamo=False)
    elif kind == "fp32.npy":
        with torch.no_grad():
            np.save(
                path,
                np.concatenate(
                    [module(torch.from_numpy(x[None])) for x in np.load(path.parent / "test.npy")]
                ),
            )
    elif kind == "rival.pte":
        from tools.export import export_pte

        path.write_bytes(export_pte(module, samples[0], "int8", calibration=samples))
    else:
        from tools.race.litert_form import convert_module, quantize_file

        with tempfile.TemporaryDirectory() as folder:
            convert_module(module, samples[0][0], f"{folder}/floats.tflite")
            quantize_file(f"{folder}/floats.tflite", np.load(path.parent / "calibration.npy"), str(path))


def kept_file(path: Path) -> Path:
    if not path.exists():
        code = "import sys, pathlib, tools.written_accuracy as t; t.make(pathlib.Path(sys.argv[1]))"
        environment = environment_with("litert-converter") if path.suffix == ".tflite" else None
        subprocess.run([sys.executable, "-c", code, path], env=environment, check=True, stdout=sys.stderr)
    return path


def as_input(photo: Array, model: Path) -> Array:
    """In the file's layout, and as its codes if it takes those."""
    port = sprat("inspect", model)["inputs"][0]
    x = photo if port["shape"][1] == 3 else photo.transpose(0, 2, 3, 1)
    if port["dtype"] == "int8":
        x = np.clip(np.rint(x / port["scale"]) + port["zero_point"], -128, 127).astype(np.int8)
    return np.ascontiguousarray(x)


def in_turns(runners: Sequence[Runner], photos: Sequence[Array]) -> tuple[list[Array], list[float]]:
    """Each runner's top classes, and its median time in milliseconds."""
    classes: list[list[int]] = [[] for _ in runners]
    times: list[list[float]] = [[] for _ in runners]
    for i in range(len(photos[0])):
        for which, run in enumerate(runners):
            start = time.process_time()
            scores = run([photos[which][i : i + 1]])[0]
            times[which].append(time.process_time() - start)
            classes[which].append(int(scores.argmax()))
    return [np.array(each) for each in classes], [1e3 * float(np.median(each)) for each in times]


def cut_into_layers(tflite: bytes, inputs: Sequence[Array]) -> tuple[bytes, list[Array]]:
    """A file where each operator that gives codes has its own inputs, and what those were in one run."""
    import flatbuffers
    from ai_edge_litert.schema_py_generated import ModelT

    def packed(model: Any) -> bytes:
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    model = ModelT.InitFromPackedBuf(tflite)
    graph, model.signatureDefs = model.subgraphs[0], None
    graph.outputs = [operator.outputs[0] for operator in graph.operators]
    found = dict(
        zip([*graph.inputs, *graph.outputs], [*inputs, *runtimes.litert(packed(model))(inputs)], strict=True)
    )
    graph.operators = [each for each in graph.operators if found[each.outputs[0]].dtype.kind == "i"]
    graph.outputs = [operator.outputs[0] for operator in graph.operators]
    given = {}
    for operator in graph.operators:
        for index in [each for each in operator.inputs if each in found and each not in given]:
            given[index] = len(graph.tensors)
            graph.tensors.append(copy.copy(graph.tensors[index]))
            graph.tensors[-1].name = b"given %d" % index
        operator.inputs = [given.get(index, index) for index in operator.inputs]
    graph.inputs = list(given.values())
    return packed(model), [found[index] for index in given]


def most_steps_in_a_layer(model: Path, inputs: Sequence[Array], folder: Path) -> int:
    """Between sprat and the file's runtime. A .pte is cut by way of a .tflite, and written again."""
    whole = model
    if model.suffix == ".pte":
        whole = folder / "whole.tflite"
        ports = sprat("convert", model, "-o", whole)["inputs"]
        inputs = [
            x.transpose(0, 2, 3, 1).copy() if "layout" in port else x
            for x, port in zip(inputs, ports, strict=True)
        ]
    layers, given = cut_into_layers(whole.read_bytes(), inputs)
    cut = folder / "cut.tflite"
    cut.write_bytes(layers)
    if model.suffix == ".pte":
        sprat("convert", cut, "-o", cut := folder / "cut.pte")
    arrays: dict[str, Any] = {f"input{i}": x for i, x in enumerate(given)}
    np.savez(folder / "given.npz", **arrays)
    sprat("run", cut, "-i", folder / "given.npz", "--raw", "--threads", "1", "-o", folder / "ours")
    theirs = RUNTIMES[model.suffix[1:]](cut.read_bytes())(given)
    return max(
        int(np.abs(np.load(folder / "ours" / f"output{i}.npy").astype(int) - y).max())
        for i, y in enumerate(theirs)
    )


def vela_placement(model: Path, folder: Path) -> tuple[int, int]:
    """How many operators Vela puts on an Ethos-U55, and how many it leaves to the CPU."""
    command = [sys.executable, "-m", "ethosu.vela", str(model), "--accelerator-config", "ethos-u55-128"]
    text = subprocess.run(
        [*command, "--output-dir", str(folder)],
        env=environment_with("vela"),
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    counts = dict(re.findall(r"(CPU|NPU) operators = (\d+)", text))
    return int(counts["NPU"]), int(counts["CPU"])


def measure(name: str, kept: Path, form: str, folder: Path) -> str:
    """`form` is "pte", "tflite", or "vela" for a .tflite with --int8-io."""
    suffix = "pte" if form == "pte" else "tflite"
    ours, photos, labels = (
        folder / f"ours.{suffix}",
        np.load(kept / "test.npy"),
        np.load(kept / "test_labels.npy"),
    )
    flags = ["--threads", "1", *(["--int8-io"] if form == "vela" else [])]
    sprat(
        "quantize",
        kept_file(kept / f"{name}.onnx"),
        "--calibration",
        kept / "calibration.npy",
        *flags,
        "-o",
        ours,
    )
    files = [ours] if form == "vela" else [ours, kept_file(kept / f"{name}.rival.{suffix}")]
    inputs = [as_input(photos, file) for file in files]
    classes, times = in_turns([RUNTIMES[suffix](file.read_bytes()) for file in files], inputs)
    exact = np.load(kept_file(kept / f"{name}.fp32.npy")).argmax(1)
    top1, agreement = ([f"{np.mean(each == truth):.2%}" for each in classes] for truth in (labels, exact))
    line = f"{name} {form}: top-1 {top1[0]} (float {np.mean(exact == labels):.2%}), agreement {agreement[0]}"
    if form == "vela":
        return line + "; {} operators on the NPU and {} on the CPU".format(*vela_placement(ours, folder))
    steps = most_steps_in_a_layer(ours, [inputs[0][:1]], folder)
    theirs = f"own quantizer {top1[1]}, {agreement[1]}, {times[1]:.2f} ms"
    return f"{line}, {times[0]:.2f} ms; {theirs}; {times[0] / times[1]:.2f}x its time; steps off: {steps}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument(
        "--form", action="append", choices=["pte", "tflite", "vela"], help="by default the first two"
    )
    parser.add_argument("--kept", type=Path, default=Path(os.environ.get("SPRAT_ZOO", "build/zoo")) / "timm")
    arguments = parser.parse_args()
    arguments.kept.mkdir(parents=True, exist_ok=True)
    if not (arguments.kept / "test_labels.npy").exists():
        prepare_photos(arguments.photos, arguments.kept)
    for name in arguments.models:
        for form in arguments.form or RUNTIMES:
            with tempfile.TemporaryDirectory() as folder:
                print(measure(name, arguments.kept, form, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
