"""The package as a user installs it. Each way builds the whole engine, from what is committed."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.command import EXAMPLES, ROOT

SCRIPT = """
import numpy, sprat
model = sprat.load("mobilenet_v2_int8.pte")
assert model(numpy.zeros(model.inputs[0].shape)).shape == (1, 4)
assert sprat.bench(model, runs=2).precision == "int8"
"""


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_it_runs_the_demo_in_a_new_environment(way, tmp_path):
    def run(*words):
        return subprocess.check_output(words, cwd=tmp_path, text=True)

    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    run(sys.executable, "-m", "venv", "env")
    source = f"git+{ROOT.as_uri()}"
    if way == "wheel":
        run("env/bin/pip", "wheel", "--quiet", "--no-deps", source)
        [source] = tmp_path.glob("*.whl")
    run("env/bin/pip", "install", "--quiet", source)
    assert [line.split("=")[0].split()[0] for line in run("env/bin/pip", "freeze").splitlines()] == [
        "numpy",
        "sprat",
    ]

    run("env/bin/python", "-c", SCRIPT)
    models = ["mobilenet_v2_fp32.pte", "mobilenet_v2_int8.pte"]
    found = json.loads(run("env/bin/sprat", "compare", *models, "-i", "images", "--runs", "10", "--json"))
    assert (found["a"]["precision"], found["b"]["precision"]) == ("fp32", "int8")
