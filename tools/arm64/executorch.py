"""ExecuTorch's own arm64 build, from its wheel, as a program that runs a .pte under QEMU."""

import importlib.metadata
import re
import struct
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

CROSS_ROOT = Path("/usr/aarch64-linux-gnu")
LIBRARIES = ("", "_threadpool", "_backend_xnnpack", "_kernels_optimized", "_kernels_quantized")

OPERATORS = "executorch/extension/llm/custom_ops/libcustom_ops_aot_lib.so"
DT_INIT_ARRAYSZ = 27


def output_of(tool: str, *arguments: object, stdin: str | None = None) -> str:
    command = [f"aarch64-linux-gnu-{tool}", *map(str, arguments)]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


def unpack_wheel(folder: Path) -> None:
    pin = f"executorch=={importlib.metadata.version('executorch')}"
    options = ["--quiet", "--no-deps", "--only-binary=:all:", "--platform=manylinux_2_28_aarch64"]
    subprocess.run([sys.executable, "-m", "pip", "download", *options, f"--dest={folder}", pin], check=True)
    with zipfile.ZipFile(next(folder.glob("executorch-*.whl"))) as wheel:
        wanted = ("executorch/include/", "executorch/lib/", OPERATORS)
        wheel.extractall(folder, [name for name in wheel.namelist() if name.startswith(wanted)])


def free_from_pytorch(library: Path, stand_ins: Path) -> list[str]:
    """Lets the operators' library load without PyTorch. Returns the flags that the runner needs for it."""
    dynamic = output_of("readelf", "--dynamic", library)
    start = re.findall(r"\(INIT_ARRAY\)\s+(\w+)", dynamic)[0]
    size = int(re.findall(r"\(INIT_ARRAYSZ\)\s+(\d+)", dynamic)[0])
    entries = [struct.pack("<qq", DT_INIT_ARRAYSZ, value) for value in (size, 0)]
    head, _, tail = library.read_bytes().rpartition(entries[0])
    library.write_bytes(head + entries[1] + tail)

    missing = re.findall(r" U (_Z[^@\s]+)$", output_of("nm", "--dynamic", library), re.MULTILINE)
    names = [name for name in missing if not re.match(r"_ZNK?10executorch", name)]
    source = "".join(f".globl {name}\n{name}: b leave_initializer\n" for name in names)
    for needed in re.findall(r"Shared library: \[(libtorch.*|libc10.*|_C\..*)\]", dynamic):
        output_of("gcc", "-shared", "-xassembler", "-", "-o", stand_ins / needed, stdin=source)
    return [f'-DOPERATORS="{library}"', f"-DINITIALIZERS={start}", f"-DINITIALIZER_COUNT={size // 8}"]


def build_runner(folder: Path) -> Path:
    runner, source = folder / "executorch_runner", Path(__file__).with_name("executorch_runner.cc")
    if runner.exists() and runner.stat().st_mtime > source.stat().st_mtime:
        return runner
    unpack_wheel(folder)
    include, lib = folder / "executorch" / "include", folder / "executorch" / "lib"
    flags = [
        *free_from_pytorch(folder / OPERATORS, lib),
        f"-I{include}",
        f"-I{include}/executorch/runtime/core/portable_type/c10",
        "-DC10_USING_CUSTOM_GENERATED_MACROS",
        "-DET_EVENT_TRACER_ENABLED",
        f"-L{lib}",
        f"-Wl,-rpath,{lib},--no-as-needed,--export-dynamic-symbol=leave_initializer",
        *(f"-lexecutorch{name}" for name in LIBRARIES),
    ]
    output_of("g++", "-std=c++17", "-O1", "-w", source, "-o", runner, *flags)
    return runner


def write_input(path: Path, array: NDArray[Any]) -> Path:
    """As the runner reads it."""
    path.write_bytes(np.array([array.ndim, *array.shape], np.int32).tobytes() + array.tobytes())
    return path


def system_root(folder: Path, part: int, features: str) -> Path:
    """A root for QEMU's -L. XNNPACK picks its kernels by /proc/cpuinfo, which must not be the host's."""
    root = folder / f"root_{part:x}"
    (root / "proc").mkdir(parents=True, exist_ok=True)
    if not (root / "lib").exists():
        (root / "lib").symlink_to(CROSS_ROOT / "lib")
    fields = {
        "Features": f"fp asimd {features}",
        "CPU implementer": "0x41",
        "CPU architecture": "8",
        "CPU variant": "0x0",
        "CPU part": hex(part),
        "CPU revision": "0",
    }
    core = "".join(f"{key}\t: {value}\n" for key, value in fields.items())
    cores = len(list(Path("/sys/devices/system/cpu").glob("cpu[0-9]*")))
    (root / "proc" / "cpuinfo").write_text("".join(f"processor\t: {n}\n{core}\n" for n in range(cores)))
    return root
