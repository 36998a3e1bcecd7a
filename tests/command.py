"""Runs the sprat command, for the tests of every folder."""

import functools
import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = Path(os.environ.get("SPRAT", ROOT / "build" / "release" / "sprat"))
EXAMPLES = ROOT / "examples"
EXAMPLE_FP32 = EXAMPLES / "mobilenet_v2_fp32.pte"
EXAMPLE_INT8 = EXAMPLES / "mobilenet_v2_int8.pte"
CLI_DATA = ROOT / "tests" / "cli" / "data"
ISAS = ("reference", "scalar", "avx2", "avxvnni", "avx512", "avx512vnni", "neon", "dotprod", "i8mm")
OUTSIDE = "needs what this machine cannot install"
BRIEFLY = ("--runs", 10, "--warmup", 1, "--threads", 1)


def sprat(*arguments, status=0, stdin=None):
    """The finished process, which must have had this exit status, unless that is None."""
    command = [PROGRAM, *map(str, arguments)]
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=600)
    assert status in (None, result.returncode), result.stdout + result.stderr
    return result


def report(*arguments, status=0, stdin=None):
    return json.loads(sprat(*arguments, "--json", status=status, stdin=stdin).stdout)


def refusal(*arguments, status=1):
    """The error of a command that must fail, which it must report alike with and without --json."""
    error = report(*arguments, status=status)["error"]
    plain = sprat(*arguments, status=status)
    assert plain.stdout == ""
    assert error["message"] in plain.stderr
    return error


@functools.cache
def available_isas():
    model = CLI_DATA / "small_fp32.pte"
    return [isa for isa in ISAS if sprat("inspect", model, "--isa", isa, status=None).returncode == 0]


def outside_model(name):
    """A file that is too large for the repository, or not ours, from $SPRAT_MODELS or ../shared/models."""
    path = Path(os.environ.get("SPRAT_MODELS", ROOT.parent / "shared" / "models")) / name
    if not path.exists():
        pytest.skip(f"{OUTSIDE}: the model {name}")
    return path
