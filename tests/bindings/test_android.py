"""What can be checked of android/ without Android's SDK, NDK or a device."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.command import PROGRAM, ROOT
from tools import java

FRAMEWORK = Path("/usr/share/android-framework-res/framework-res.apk")
APP = ROOT / "android" / "app" / "src" / "main"


@pytest.mark.skipif(not (PROGRAM.parent / "libsprat_jni.so").exists(), reason="`make test` builds it")
def test_the_app_compiles_and_passes_junit():
    java.build()
    java.maven("android", "test", f"-Dsprat.native={PROGRAM.parent}")


@pytest.mark.skipif(not FRAMEWORK.exists(), reason="needs Debian's aapt and android-framework-res")
def test_the_manifest_links(tmp_path):
    # These two are what Gradle fills in.
    manifest = (APP / "AndroidManifest.xml").read_text().replace("${logTag}", "sprat_bench")
    (tmp_path / "AndroidManifest.xml").write_text(
        manifest.replace("<manifest ", '<manifest package="dev.sprat.bench" ')
    )
    java.output_of(
        "aapt2",
        "link",
        "-I",
        FRAMEWORK,
        "--manifest",
        tmp_path / "AndroidManifest.xml",
        "-o",
        tmp_path / "app.apk",
    )
    tree = java.output_of("aapt2", "dump", "xmltree", "--file", "AndroidManifest.xml", tmp_path / "app.apk")
    assert "profileable" in tree
    assert set(re.findall(r'"\.(\w+)"', tree)) == {path.stem for path in APP.rglob("*Activity.java")}


def test_the_script_makes_a_flavour_of_a_model(tmp_path):
    (tmp_path / "android").mkdir()
    script = shutil.copy(ROOT / "android" / "build_app.sh", tmp_path / "android")
    (tmp_path / "gradle").write_text('#!/bin/sh\necho "$@"\n')
    (tmp_path / "gradle").chmod(0o755)
    (tmp_path / "2 nets-v1.0.pte").write_text("weights")
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    printed = subprocess.check_output([script, tmp_path / "2 nets-v1.0.pte"], env=environment, text=True)
    assert "-PkeepSymbols :app:assembleModel_2_nets_v1_0Release" in printed
    assert (tmp_path / "build/android/models/model_2_nets_v1_0/model").read_text() == "weights"
