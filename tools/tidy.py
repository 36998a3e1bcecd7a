"""Run clang-tidy, in parallel, on all of the project's C++.

Most of its time goes on the standard headers, so files with the same flags are checked together where their
private names do not collide. If such a batch fails, it is halved until single files decide.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from tools import system_headers
from tools.system_headers import Flags

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
BATCH_FILES = 24
# What differs on arm64, if that build has been configured.
ARM64_PATHS = (ROOT / "src" / "kernels", ROOT / "src" / "base")
# The commands are GCC's. Clang also objects to libstdc++ 12's use of its own deprecated functions.
CLANG_FLAGS = ("-Wno-unknown-warning-option", "-Wno-deprecated-declarations", "-Qunused-arguments")
# These come with units and precompiled headers, and would only split the batches.
BUILD_FLAGS = ("-Wno-subobject-linkage", "-Winvalid-pch", "-Wno-uninitialized", "-Wno-maybe-uninitialized")
# Between them, these use every inner loop that an instruction set has of its own.
TILED_KERNELS = ("conv_f32.cpp", "conv_u8.cpp", "lookup.cpp", "nibble_linear.cpp", "winograd_u8.cpp")


@dataclass
class Batch:
    flags: Flags
    files: list[Path] = field(default_factory=list)
    names: set[str] = field(default_factory=set)

    def arguments(self) -> list[str]:
        """For a compiler, with the last file as its source."""
        return [*self.flags, *(f"-include{file}" for file in self.files[:-1])]


def flags_of(command: str) -> Flags:
    """Only what changes the meaning of the source."""
    words = shlex.split(command)
    flags = ["--target=aarch64-linux-gnu"] if "aarch64" in words[0] else []
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if word == "-isystem":
            flags += [word, following]
        elif re.match(r"-(D|I|W|m|std|fno-(exceptions|rtti))", word) and word not in BUILD_FLAGS:
            flags.append(word)
    return (*flags, *CLANG_FLAGS)


def sources_of(compiled: Path) -> list[Path]:
    """The project's own files behind a compilation, which may be a unit that includes several."""
    if BUILD not in compiled.parents:
        return [compiled]
    if "units" not in compiled.parts:
        return []
    return [(compiled.parent / name).resolve() for name in re.findall(r'"(.+)"', compiled.read_text())]


def compiled_files(paths: list[Path]) -> dict[Flags, list[Path]]:
    files = defaultdict(list)
    for build, wanted in (("release", (ROOT,)), ("arm64", ARM64_PATHS)):
        database = BUILD / build / "compile_commands.json"
        for entry in json.loads(database.read_text()) if database.exists() else []:
            for file in sources_of(Path(entry["file"]).resolve()):
                if all(any(map(file.is_relative_to, each)) for each in (paths, wanted)):
                    files[flags_of(entry["command"])].append(file)
    return files


def cortex_m_flags(core: str) -> Flags:
    """With the cross compiler's libraries, but Clang's own intrinsics."""
    target = (f"-mcpu={core}", "-mfloat-abi=hard", "-xc++")
    probe = subprocess.run(
        ["arm-none-eabi-g++", *target, "-E", "-v", os.devnull], capture_output=True, text=True
    )
    folders = re.findall(r"^ (/\S+)$", probe.stderr, re.M)
    libraries = [f"-isystem{each}" for each in folders if not re.search(r"\d/include(-fixed)?$", each)]
    own = (f"-I{ROOT / 'include'}", f"-I{ROOT / 'src'}")
    return ("--target=arm-none-eabi", *target, "-std=gnu++20", "-O2", *own, *libraries)


def other_systems_files(usual: Flags) -> dict[Flags, list[Path]]:
    system = ROOT / "src" / "base" / "system"
    javascript = (ROOT / "bindings" / "javascript").glob("*.cpp")
    kernels = [ROOT / "src" / "kernels" / name for name in TILED_KERNELS]
    web = (*usual, *system_headers.webassembly())
    return {
        (*usual, *system_headers.windows()): [system / "windows.cpp"],
        (*usual, *system_headers.macos()): [system / "macos.cpp"],
        (*usual, *system_headers.armv7(), "-DSPRAT_ARMV7", "-DSPRAT_SET=neon", "-DSPRAT_ISA=neon"): kernels,
        (*web, "-DSPRAT_SET=simd128", "-DSPRAT_ISA=simd128"): [
            system / "emscripten.cpp",
            *javascript,
            *kernels,
        ],
        (*web, "-mrelaxed-simd", "-DSPRAT_SET=relaxed_dot", "-DSPRAT_ISA=relaxed_dot"): kernels,
    }


def all_files(paths: list[Path]) -> dict[Flags, list[Path]]:
    """Also what only another system, a firmware, another configuration or a test compiles."""
    files = compiled_files([ROOT])
    usual = next(flags for flags, each in files.items() if ROOT / "cli" / "main.cpp" in each)
    files |= other_systems_files(usual)
    compiled = {file for each in files.values() for file in each}
    tracked = subprocess.check_output(["git", "ls-files", "*.cpp"], cwd=ROOT, text=True).splitlines()
    files[usual] += {ROOT / name for name in tracked} - compiled
    for core in ("cortex-m4", "cortex-m55"):
        files[cortex_m_flags(core)] = list((ROOT / "src" / "kernels" / "cortex_m").glob("*.h"))
    return {
        flags: [file for file in each if any(map(file.is_relative_to, paths))]
        for flags, each in files.items()
    }


def private_names(file: Path) -> set[str]:
    """Roughly, what the file declares in its unnamed namespaces or as static."""
    text = file.read_text()
    private = "\n".join(re.findall(r"^namespace \{$.*?^\}  // namespace$|^static [^\n]*", text, re.M | re.S))
    a_type = r"(?:struct|class|enum class|using) (\w+)"
    a_value = r"(?!namespace|template|TEST)\w[^=({\n]*?(\w+)(?:\[\w*\])* ?[=({]"
    return {kind or name for kind, name in re.findall(f"^(?:{a_type}|{a_value})", private, re.M)}


def batches_of(flags: Flags, files: list[Path]) -> list[Batch]:
    batches: list[Batch] = []
    for file in sorted(set(files)):
        names = private_names(file)
        fitting = (each for each in batches if len(each.files) < BATCH_FILES and not each.names & names)
        batch = next((each for each in fitting if each.files[0].parent == file.parent), None)
        if batch is None:
            batches.append(batch := Batch(flags))
        batch.files.append(file)
        batch.names |= names
    return batches


def complaints(batch: Batch) -> list[str]:
    command = ["clang-tidy-19", "--quiet", str(batch.files[-1]), "--", *batch.arguments()]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode == 0:
        return []
    if len(batch.files) == 1:
        print(result.stdout, result.stderr, sep="", flush=True)
        return [result.stdout]
    halves = (batch.files[: len(batch.files) // 2], batch.files[len(batch.files) // 2 :])
    return [text for files in halves for text in complaints(Batch(batch.flags, files))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT], help="files or folders; default: all")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()
    files = all_files([path.resolve() for path in args.paths])
    batches = [batch for flags, each in files.items() for batch in batches_of(flags, each)]
    with ThreadPoolExecutor(args.jobs) as pool:
        faulty = sum(map(len, pool.map(complaints, batches)))
    print(f"clang-tidy: {faulty} of {sum(len(batch.files) for batch in batches)} compilations have faults")
    sys.exit(0 if batches and faulty == 0 else 1)


if __name__ == "__main__":
    main()
