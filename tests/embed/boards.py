"""Builds what `sprat embed` wrote for a Cortex-M, and runs it under QEMU."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from tests.command import EXAMPLES, report

HERE = Path(__file__).parent
MODELS = HERE / "models"
FIRMWARE = EXAMPLES / "firmware"
# QEMU's board, and the instructions in one SysTick tick when each takes a nanosecond.
BOARDS = {"cortex-m55": ("mps3-an547", 31.25), "cortex-m4": ("mps2-an386", 40)}
WARNINGS = ("-Wall", "-Wextra", "-Werror")

needs_boards = pytest.mark.skipif(
    not (shutil.which("arm-none-eabi-g++") and shutil.which("qemu-system-arm")),
    reason="needs the Arm toolchain and QEMU: tools/setup.sh firmware",
)
on_both_cores = pytest.mark.parametrize("core", BOARDS)


def call(*command, cwd=None):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, f"{command[0]} gave {result.returncode}\n{result.stdout}{result.stderr}"
    return result.stdout


def core_flags(core):
    return (f"-mcpu={core}", "-mthumb", "-mfloat-abi=hard")


def compile_model(folder, name, core, flags=("-O2",)):
    """With no include path and none of the CMake file's flags, as in a build that only lists the file."""
    source = folder / f"sprat_{name}.cpp"
    options = ("-std=gnu++20", "-fno-exceptions", "-ffunction-sections", *WARNINGS, *flags)
    call("arm-none-eabi-g++", *core_flags(core), *options, "-c", source, "-o", source.with_suffix(".o"))
    return source.with_suffix(".o")


def link_and_run(folder, core, *arguments):
    """Linked as C, so nothing comes from the C++ library."""
    linking = ("--specs=rdimon.specs", "-nostartfiles", "-Wl,--gc-sections", f"-L{FIRMWARE}", f"-T{core}.ld")
    sources = (FIRMWARE / "startup.c", *arguments, "-lm")
    call(
        "arm-none-eabi-gcc",
        *core_flags(core),
        "-O1",
        *WARNINGS,
        *linking,
        *sources,
        "-o",
        "a.elf",
        cwd=folder,
    )
    return emulate(folder, core)


def emulate(folder, core):
    devices = ("-display", "none", "-serial", "none", "-monitor", "none", "-nic", "none", "-semihosting")
    return call(
        "qemu-system-arm",
        "-M",
        BOARDS[core][0],
        *devices,
        "-icount",
        "shift=0",
        "-kernel",
        "a.elf",
        cwd=folder,
    )


@dataclass
class Run:
    arena: bytes
    instructions: int | None  # None beyond SysTick's 24 bits.
    stack_bytes: int
    code_bytes: int  # The object file without its constants: runtime, kernels and the tables of steps.
    imports: set[str]
    outputs: tuple = ()


def run_arena(folder, name, core, flags=("-O2",), constant_bytes=0):
    """Runs the model in `folder` on the arena in its before.bin."""
    model = compile_model(folder, name, core, flags)
    printed = link_and_run(
        folder, core, f"-DMODEL={name}", "-include", f"sprat_{name}.h", HERE / "runner.c", model
    )
    ticks, stack = map(int, printed.split())
    text, data, bss = map(int, call("arm-none-eabi-size", model).splitlines()[1].split()[:3])
    assert data == bss == 0, "the model has RAM outside its arena"
    imports = set(call("arm-none-eabi-nm", "-u", "-j", model).split())
    instructions = None if ticks < 0 else round(ticks * BOARDS[core][1])
    return Run((folder / "after.bin").read_bytes(), instructions, stack, text - constant_bytes, imports)


def write_arena(folder, before, facts, inputs):
    arena = bytearray(before)
    for tensor, values in zip(facts["inputs"], inputs, strict=True):
        if tensor["dtype"] != values.dtype:
            steps = np.rint(values * (np.float32(1) / np.float32(tensor["scale"])))
            values = np.clip(steps + tensor["zero_point"], tensor["quant_min"], tensor["quant_max"])
        data = values.astype(tensor["dtype"]).tobytes()
        arena[tensor["offset"] : tensor["offset"] + len(data)] = data
    (folder / "before.bin").write_bytes(arena)


def outputs_in(arena, facts):
    return tuple(
        np.frombuffer(arena, each["dtype"], np.prod(each["shape"], dtype=int), each["offset"]).reshape(
            each["shape"]
        )
        for each in facts["outputs"]
    )


def run_model(folder, model, core, inputs, *options, flags=("-O2",)):
    """What `embed` reported, and the run. Float arrays are quantized for int8 inputs."""
    facts = report("embed", model, "--target", core, "-o", folder, *options)
    write_arena(folder, b"\xfe" * facts["arena_bytes"], facts, inputs)
    run = run_arena(folder, facts["name"], core, flags, facts["constant_bytes"])
    run.outputs = outputs_in(run.arena, facts)
    print(
        f"\n{Path(model).name} {core} {' '.join(map(str, options))}: {run.instructions} instructions, "
        f"arena {facts['arena_bytes']}, stack {run.stack_bytes}, code {run.code_bytes}, "
        f"constants {facts['constant_bytes']}"
    )
    return facts, run


def run_stream(folder, model, core, calls, *options):
    """What `embed` reported, and each call's outputs. The state is reset only before the first."""
    (folder / "reset").touch()
    facts, first = run_model(folder, model, core, calls[0], *options)
    (folder / "reset").unlink()
    arenas = [first.arena]
    for inputs in calls[1:]:
        write_arena(folder, arenas[-1], facts, inputs)
        emulate(folder, core)
        arenas.append((folder / "after.bin").read_bytes())
    return facts, [outputs_in(arena, facts) for arena in arenas]


def on_host(folder, model, inputs):
    """The first output of `sprat run`, as stored."""
    arguments = []
    for i, values in enumerate(inputs):
        np.save(folder / f"input{i}.npy", values)
        arguments += ["-i", folder / f"input{i}.npy"]
    report("run", model, *arguments, "--raw", "--threads", 1, "-o", folder)
    return np.load(folder / "output0.npy")


def expect_hosts_bits(folder, model, core, inputs, *options, flags=("-O2",)):
    facts, run = run_model(folder, model, core, inputs, *options, flags=flags)
    expected = on_host(folder, model, inputs)
    output, tensor = run.outputs[0], facts["outputs"][0]
    if output.dtype != expected.dtype:
        output = (output.astype(np.float32) - np.float32(tensor["zero_point"])) * np.float32(tensor["scale"])
    assert expected.size == 1 or expected.std() > 0
    np.testing.assert_array_equal(output, expected, strict=True)
    assert run.stack_bytes < 1024
    return facts, run
