"""tools/phone.py against a mock adb, whose phone is a folder and QEMU."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.command import CLI_DATA, PROGRAM, ROOT

ADB = """#!/bin/sh
case $1 in
  push | pull) cp -- "$2" "$3" ;;
  shell) case $2 in
    "$PHONE/sprat "*) sh -c "qemu-aarch64 -cpu cortex-a76 $2 $FAULT" ;;
    *) sh -c "$2" ;;
  esac ;;
esac
"""


@pytest.fixture
def on_phone(tmp_path):
    (tmp_path / "adb").write_text(ADB)
    (tmp_path / "adb").chmod(0o755)

    def call(*words, fault=""):
        environment = os.environ | {
            "PATH": f"{tmp_path}:{os.environ['PATH']}",
            "PHONE": f"{tmp_path}/phone",
            "FAULT": fault,
        }
        command = [sys.executable, "-m", "tools.phone", *words, "--host", PROGRAM, "--runs=10", "--warmup=0"]
        command += ["--remote", tmp_path / "phone", "--reports", tmp_path / "reports"]
        return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)

    return call


def test_bench_with_an_awkward_name(on_phone, tmp_path):
    result = on_phone(shutil.copy(CLI_DATA / "small_int8.pte", tmp_path / "it's $(small) é.pte"))
    assert result.returncode == 0, result.stderr
    assert "dotprod" in result.stdout
    entries = json.loads((tmp_path / "reports" / "benchmark_results.json").read_text())
    assert entries[0]["benchmarkModel"]["name"] == "it's $(small) é"


def test_compare(on_phone, tmp_path):
    result = on_phone(CLI_DATA / "small_fp32.pte", CLI_DATA / "small_int8.pte")
    assert result.returncode == 0, result.stderr
    assert "small_int8.pte" in (tmp_path / "reports" / "report.html").read_text()


def test_a_phone_with_other_outputs_is_not_measured(on_phone, tmp_path):
    result = on_phone(CLI_DATA / "small_fp32.pte", fault="-i 5")
    assert result.returncode == 1
    assert "--expect" in result.stderr
    assert not (tmp_path / "reports").exists()
