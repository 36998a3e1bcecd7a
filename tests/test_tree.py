"""Rules of the source tree itself."""

import json
import re

from tests.command import PROGRAM, ROOT


def documented_order():
    """The folders under src/ as docs/architecture.md lists them, the highest first."""
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs" / "architecture.md").read_text(), re.MULTILINE)
    return [folder for row in rows for folder in re.findall(r"`src/(\w+)/`", row)]


def included_folders(folder):
    for file in folder.rglob("*"):
        if file.suffix in (".cpp", ".h"):
            for other in re.findall(
                r'^#include "(?:(?:\.\./)+(?:src/)?)?(\w+)/', file.read_text(), re.MULTILINE
            ):
                yield file, other


def test_dependencies_point_down():
    order = documented_order()
    assert sorted(order) == sorted(path.name for path in (ROOT / "src").iterdir() if path.is_dir())
    for place, name in enumerate(order):
        for file, other in included_folders(ROOT / "src" / name):
            assert other not in order[:place], f"{file} includes from {other}/"


def test_the_command_uses_only_the_public_api_data_and_base():
    for file, other in included_folders(ROOT / "cli"):
        assert other in ("sprat", "data", "base"), f"{file} includes from {other}/"


def test_links_in_the_docs_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!https?:|#)([^)# ]+\.\w+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_only_the_systems_own_files_call_it():
    header = re.compile(r"^#include <(sys/\w+|unistd|fcntl|sched|pthread|windows)\.h>", re.MULTILINE)
    for folder in ("src", "cli", "bindings"):
        for file in (ROOT / folder).rglob("*"):
            if file.suffix in (".cpp", ".h") and file.parent != ROOT / "src" / "base" / "system":
                assert not header.search(file.read_text()), f"{file} should use base/system.h"
                assert "<fmt/core.h>" not in file.read_text(), f"{file}: fmt 12 has fmt::format in format.h"


def test_nothing_shipped_or_timed_is_unoptimised():
    """The linker keeps any one copy of a template, so such a file could slow the engine."""
    for entry in json.loads((PROGRAM.parent / "compile_commands.json").read_text()):
        if not re.search("/tests/|gtest", entry["file"]):
            assert re.findall(r" -O(\w)", entry["command"])[-1] != "0", entry["file"]
