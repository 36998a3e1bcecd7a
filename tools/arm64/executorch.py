"""ExecuTorch's own arm64 build, from its wheel, as a program that runs a .pte under QEMU."""

import importlib.metadata
import subprocess
import sys
import zipfile
from pathlib import Path

CROSS_ROOT = Path("/usr/aarch64-linux-gnu")
LIBRARIES = ("", "_threadpool", "_backend_xnnpack", "_kernels_optimized", "_kernels_quantized")

# runner MODEL RUNS SIZE. No header of the wheel declares the thread pool.
RUNNER = """
#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>

namespace executorch::extension::threadpool {
struct ThreadPool { bool _unsafe_reset_threadpool(uint32_t threads); };
ThreadPool* get_threadpool();
}

int main(int, char** arguments) {
  using namespace executorch::extension;
  threadpool::get_threadpool()->_unsafe_reset_threadpool(1);
  Module module(arguments[1]);
  const int size = atoi(arguments[3]);
  std::vector<float> pixels(3 * size * size, 0.5F);
  const auto input = from_blob(pixels.data(), {1, 3, size, size});
  for (int run = atoi(arguments[2]); run != 0; --run) {
    if (!module.forward(input).ok()) return 1;
  }
}
"""


def build_runner(folder: Path) -> Path:
    runner = folder / "executorch_runner"
    if runner.exists():
        return runner
    pin = f"executorch=={importlib.metadata.version('executorch')}"
    platform = ["--only-binary=:all:", "--platform", "manylinux_2_28_aarch64"]
    download = [
        sys.executable,
        "-m",
        "pip",
        "download",
        "--quiet",
        "--no-deps",
        *platform,
        "--dest",
        str(folder),
    ]
    subprocess.run([*download, pin], check=True)
    with zipfile.ZipFile(next(folder.glob("executorch-*.whl"))) as wheel:
        wanted = ("executorch/include/", "executorch/lib/")
        wheel.extractall(folder, [name for name in wheel.namelist() if name.startswith(wanted)])
    include, lib = folder / "executorch" / "include", folder / "executorch" / "lib"
    flags = [
        f"-I{include}",
        f"-I{include}/executorch/runtime/core/portable_type/c10",
        "-DC10_USING_CUSTOM_GENERATED_MACROS",
        "-DET_EVENT_TRACER_ENABLED",
        f"-L{lib}",
        f"-Wl,-rpath,{lib},--no-as-needed",
        *(f"-lexecutorch{name}" for name in LIBRARIES),
    ]
    command = ["aarch64-linux-gnu-g++", "-std=c++17", "-O1", "-w", "-xc++", "-", "-o", str(runner), *flags]
    subprocess.run(command, input=RUNNER, text=True, check=True)
    return runner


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
