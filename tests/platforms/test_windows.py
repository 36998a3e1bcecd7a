"""The Windows build under Wine. `make test-windows` builds it and runs these."""

import json
import re
import shutil

import pytest

from tests.command import CLI_DATA, EXAMPLE_FP32, EXAMPLE_INT8, EXAMPLES, ROOT, report
from tests.platforms.checks import WINE, CommandChecks, run

BUILD = ROOT / "build" / "windows"
ZIG = [ROOT / "build/env/zig/bin/python", "-m", "ziglang"]
LOADER = r"""
#include <sprat/c_api.h>
int main(void) {
  sprat_model* model = 0;
  if (sprat_model_load("\xe6\xa8\xa1\xe5\x9e\x8b.pte", 0, &model) != 0) return 1;
  return sprat_model_load("no.pte", 0, &model) == 0;
}
"""


@pytest.fixture
def there():
    return [*WINE, BUILD / "sprat.exe"]


class TestCommand(CommandChecks):
    pass


def test_it_sees_the_hosts_cpu(there):
    arguments = ("bench", CLI_DATA / "small_int8.pte", "--runs", 1, "--warmup", 0)
    found, host = json.loads(run(*there, *arguments, "--json").stdout), report(*arguments)
    assert found["isa"] != "scalar"
    assert 1 <= found["threads"] <= 2 * host["threads"]


def test_sessions_threads_and_files():
    run(*WINE, BUILD / "runtime_tests.exe", "--gtest_brief=1")


def test_the_demo(there, tmp_path):
    arguments = ("compare", EXAMPLE_FP32, EXAMPLE_INT8, "-i", EXAMPLES / "images", "--runs", 10, "--json")
    found = json.loads(run(*there, *arguments, "--html", "page.html", cwd=tmp_path).stdout)
    assert (found["a"]["precision"], found["b"]["precision"]) == ("fp32", "int8")
    assert "</html>" in (tmp_path / "page.html").read_text()


def test_a_read_only_file_stays_and_nul_takes_anything(there, tmp_path):
    (tmp_path / "a.html").write_text("kept")
    (tmp_path / "a.html").chmod(0o444)
    arguments = ("inspect", CLI_DATA / "small_int8.pte", "--html")
    assert "read-only" in run(*there, *arguments, "a.html", status=1, cwd=tmp_path).stderr
    run(*there, *arguments, "NUL", cwd=tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["kept"]


def test_the_dll_takes_utf8_names_from_a_program_of_any_code_page(tmp_path):
    (tmp_path / "loader.c").write_text(LOADER)
    shutil.copy(BUILD / "sprat.dll", tmp_path)
    shutil.copy(CLI_DATA / "small_int8.pte", tmp_path / "模型.pte")
    options = ("-target", "x86_64-windows-gnu", f"-I{ROOT / 'include'}", "-O2")
    run(*ZIG, "cc", *options, "loader.c", BUILD / "sprat.lib", "-o", "loader.exe", cwd=tmp_path)
    run(*WINE, "loader.exe", cwd=tmp_path)


@pytest.mark.parametrize("name", ["sprat.exe", "sprat.dll"])
def test_it_needs_only_what_comes_with_windows(name):
    needed = re.findall(r"DLL Name: (\S+)", run("objdump", "-p", BUILD / name).stdout)
    assert needed and all(re.match("api-ms-win-|kernel32|ntdll", each.lower()) for each in needed), needed
