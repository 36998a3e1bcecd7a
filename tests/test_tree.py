"""Rules of the source tree itself."""

import re

from tests.command import ROOT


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
