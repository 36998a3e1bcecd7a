"""The installed library, from a separate CMake project and from C99 with pkg-config."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.command import CLI_DATA, EXAMPLE_INT8, EXAMPLES, PROGRAM, ROOT, sprat


def output_of(*command, **options):
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def commands_output(fill, folder):
    sprat("run", EXAMPLE_INT8, "-i", fill, "-o", folder)
    return np.load(folder / "output0.npy").ravel()


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after installing, as a package manager may do."""
    folder = tmp_path_factory.mktemp("installed")
    output_of("cmake", "--install", PROGRAM.parent, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "second")


@pytest.fixture(scope="module")
def consumer(prefix, tmp_path_factory):
    build = tmp_path_factory.mktemp("consumer")
    source = Path(__file__).parent / "consumer"
    output_of("cmake", "-S", source, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", build)
    return build


def test_a_cmake_project_runs_a_model(consumer, tmp_path):
    values = np.array(output_of(consumer / "main", EXAMPLE_INT8).split(), np.float32)
    np.testing.assert_array_equal(values, commands_output(1, tmp_path))


def test_misuse_from_c_is_an_error_with_its_text(consumer):
    lines = output_of(consumer / "misuse", CLI_DATA / "add_int8_io_xnnpack.pte").splitlines()
    expected = [
        "^7 .*'path' is NULL",
        "^3 .*this is text",
        "^1 .*no method 'backward'",
        "^1 .*number 2",
        "^7 .*z80",
        "^2 inputs, scalar on 3$",
        "^6 .*takes 2 inputs",
        "^6 .*rank 10",
        r"^1\.99$",
    ]
    for pattern, line in zip(expected, lines, strict=True):
        assert re.search(pattern, line)


@pytest.mark.parametrize(
    ("limits", "start"),
    [
        ((100, 100_000, 1000), "21.5 42.5"),
        ((1, 100_000, 1000), "limit"),
        ((100, 4, 1000), "limit"),
        ((100, 100_000, 1), "limit"),
        ((0, 100_000, 1000), "other: a limit is 1 or more"),
    ],
)
def test_options_from_c(consumer, limits, start):
    files = (CLI_DATA / "external.pte", CLI_DATA / "external.ptd")
    assert output_of(consumer / "options", *files, *limits).startswith(start)


def test_the_tools_are_in_the_library(consumer):
    assert output_of(consumer / "tools", CLI_DATA / "small_fp32.pte") == "onnx 1 cortex-m4 sprat_small_fp32.h"


def test_text_measuring_and_photos_are_in_the_library(consumer):
    """The tokens are those of the model in ExecuTorch."""
    text, photo = ROOT / "tests" / "text" / "data", sorted((EXAMPLES / "images").iterdir())[0]
    case = json.loads((text / "custom_8da4w.tokens.json").read_text())
    files = [CLI_DATA / "small_fp32.pte", photo, text / "custom_8da4w.pte", text / "smol.json"]
    shape, tokens, document = output_of(consumer / "parts", *files, case["prompt"]).split("\n", 2)
    assert shape == "1x3x16x16"
    assert [*map(int, tokens.split())] == case["greedy"][:3]
    assert json.loads(document)["runs"] == 2


def test_the_manuals_cpp(prefix, tmp_path):
    pages = [ROOT / "README.md", ROOT / "docs" / "api.md"]
    blocks = [each for page in pages for each in re.findall(r"```cpp\n(.*?)```", page.read_text(), re.DOTALL)]
    body = "".join(
        f"{{ {re.sub('#include.*', '', block)} if (scores.size() != 4) return 2; }}" for block in blocks
    )
    (tmp_path / "main.cpp").write_text(
        "#include <sprat/data.h>\nint fail(const std::string&) { return 1; }\nint main() {" + body + "}"
    )
    [library] = prefix.rglob("libsprat.so")
    flags = [f"-I{prefix}/include", library, f"-Wl,-rpath,{library.parent}"]
    output_of("c++", "-std=c++20", "main.cpp", *flags, cwd=tmp_path)
    output_of(tmp_path / "a.out", cwd=ROOT)


def test_the_manuals_c_program(prefix, tmp_path):
    [source] = re.findall(r"```c\n(.*?)```", (ROOT / "docs" / "c.md").read_text(), re.DOTALL)
    (tmp_path / "main.c").write_text(source)
    [package] = prefix.rglob("sprat.pc")
    environment = os.environ | {
        "PKG_CONFIG_PATH": str(package.parent),
        "LD_LIBRARY_PATH": str(package.parents[1]),
    }
    flags = output_of("pkg-config", "--cflags", "--libs", "sprat", env=environment).split()
    output_of("cc", "-std=c99", "-pedantic", "-Wall", "-Werror", "main.c", *flags, cwd=tmp_path)
    assert (
        np.float32(output_of(tmp_path / "a.out", cwd=ROOT, env=environment))
        == commands_output(0, tmp_path)[0]
    )


@pytest.mark.parametrize(
    ("lines", "has_tools"),
    [
        (f'add_subdirectory("{ROOT}" sprat)', True),
        (
            f'include(FetchContent)\nset(SPRAT_TOOLS OFF)\nFetchContent_Declare(sprat SOURCE_DIR "{ROOT}")\n'
            "FetchContent_MakeAvailable(sprat)",
            False,
        ),
    ],
    ids=["add_subdirectory", "FetchContent"],
)
def test_as_a_subproject_only_the_engine_is_built(tmp_path, lines, has_tools):
    """Compiles the program, but only lists the engine's units, which take minutes."""
    (tmp_path / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.22)\nproject(app CXX)\n{lines}\n"
        f"add_executable(app main.cpp)\ntarget_link_libraries(app PRIVATE sprat::sprat)\n"
    )
    shutil.copy(Path(__file__).parent / "consumer" / "main.cpp", tmp_path)
    output_of("cmake", "-S", tmp_path, "-B", tmp_path / "build", "-G", "Ninja")
    output_of("ninja", "-C", tmp_path / "build", "CMakeFiles/app.dir/main.cpp.o")
    commands = output_of("ninja", "-C", tmp_path / "build", "-t", "commands")
    assert "src/runtime" in commands
    assert "sprat_cli" not in commands
    assert ("src/quantize" in commands) == has_tools


def test_only_the_public_api_is_exported(prefix):
    [library] = prefix.rglob("libsprat.so")
    names = [
        line.split(maxsplit=2)[2] for line in output_of("nm", "-DC", "--defined-only", library).splitlines()
    ]
    headers = "".join(path.read_text() for path in prefix.rglob("*.h"))
    assert set(re.findall(r"\b(sprat_\w+)\(", headers)) <= set(names)
    for name in names:
        assert all(word in headers for word in re.findall(r"\w+", re.split(r"[(\[]", name)[0])), name
