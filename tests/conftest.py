"""Puts the package that `make test` builds on the path, also for child processes."""

import os
import sys

import pytest

pytest.register_assert_rewrite("tests.command")

from tests.command import PROGRAM  # noqa: E402

PACKAGES = str(PROGRAM.parent / "python")
sys.path.insert(0, PACKAGES)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [PACKAGES, os.environ.get("PYTHONPATH")]))
