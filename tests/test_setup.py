"""tools/setup.sh on a Debian that lacks sprat's libraries. Its package manager and sudo are mocks."""

import os
import pty
import shutil
import subprocess

import pytest

from tests.command import ROOT

TOOLS = ("c++", "cmake", "ninja")


def set_up(folder, *, user, tools=TOOLS, typed=None):
    """The finished script, and whether it asked apt-get to install."""
    scripts = dict.fromkeys(tools, "")
    scripts |= {"id": f"echo {user}", "dpkg-query": "exit 1", "apt-get": f'echo "$@" >>"{folder}/log"'}
    for name, body in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    for name in ("grep", "env"):
        (folder / name).symlink_to(shutil.which(name))
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{typed}\n".encode())
    result = subprocess.run(
        [ROOT / "tools" / "setup.sh", "build"],
        stdin=subprocess.DEVNULL if typed is None else terminal,
        env={"PATH": str(folder)},
        capture_output=True,
        text=True,
        timeout=60,
    )
    os.close(keyboard)
    os.close(terminal)
    return result, (folder / "log").exists() and "libfmt-dev" in (folder / "log").read_text()


def test_without_root_or_sudo_cmake_is_left_to_fetch(tmp_path):
    result, installed = set_up(tmp_path, user=1000)
    assert (result.returncode, installed) == (0, False)
    assert "CMake will fetch" in result.stdout


def test_a_missing_program_is_named(tmp_path):
    result, _ = set_up(tmp_path, user=1000, tools=("c++", "ninja"))
    assert result.returncode == 1
    assert result.stderr.endswith(": cmake\n")


@pytest.mark.parametrize(("typed", "expected"), [("y", True), ("n", False), ("", False), (None, True)])
def test_a_terminal_is_asked_first(typed, expected, tmp_path):
    result, installed = set_up(tmp_path, user=0, typed=typed)
    assert (result.returncode, installed) == (0, expected)
    assert ("[y/N]" in result.stderr) == (typed is not None)
