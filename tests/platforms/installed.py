"""Installing the Python package as a user does, outside the checkout."""

import json
import shutil
import sys

from tests.command import EXAMPLES
from tests.platforms.checks import run

DEMO = ["compare", "mobilenet_v2_fp32.pte", "mobilenet_v2_int8.pte", "-i", "images", "--runs", "10", "--json"]
SCRIPT = """
import numpy, sprat
model = sprat.load("mobilenet_v2_int8.pte")
assert model(numpy.zeros(model.inputs[0].shape)).shape == (1, 4)
assert sprat.bench(model, runs=2).precision == "int8"
for mistake in (lambda: sprat.load("absent.pte"), lambda: model(numpy.zeros(3))):
    try:
        mistake()
    except sprat.Error:
        continue
    raise AssertionError("no error")
"""


def new_environment(folder):
    shutil.copytree(EXAMPLES, folder, dirs_exist_ok=True)
    run(sys.executable, "-m", "venv", folder / "env")
    return folder / "env" / "bin"


def check_demo(*program, cwd, **variables):
    found = json.loads(run(*program, *DEMO, cwd=cwd, **variables).stdout)
    assert (found["a"]["precision"], found["b"]["precision"]) == ("fp32", "int8")


def check_package(programs):
    """With no compiler on the path."""
    alone = {"cwd": programs.parent.parent, "PATH": str(programs), "PYTHONPATH": ""}
    run(programs / "python", "-c", SCRIPT, **alone)
    check_demo(programs / "sprat", **alone)
