"""What can be checked of android/ without Android's SDK, NDK or a device."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.command import CLI_DATA, OUTSIDE, PROGRAM, ROOT
from tools import java

FRAMEWORK = Path("/usr/share/android-framework-res/framework-res.apk")
APP = ROOT / "android" / "app" / "src" / "main"


needs_the_library = pytest.mark.skipif(
    not (PROGRAM.parent / "libsprat_jni.so").exists(), reason="needs a JDK and Maven: tools/setup.sh java"
)


@pytest.fixture
def apk(tmp_path):
    """The app's manifest, with what Gradle fills in, and a model that is stored as its asset."""
    if not (FRAMEWORK.exists() and shutil.which("aapt2")):
        pytest.skip("needs Debian's Android tools: tools/setup.sh android")
    manifest = (APP / "AndroidManifest.xml").read_text().replace("${logTag}", "model_small")
    (tmp_path / "AndroidManifest.xml").write_text(
        manifest.replace("<manifest ", '<manifest package="dev.sprat.bench" ')
    )
    (tmp_path / "assets").mkdir()
    shutil.copy(CLI_DATA / "small_int8.pte", tmp_path / "assets" / "model.bin")
    sources = ["--manifest", tmp_path / "AndroidManifest.xml", "-A", tmp_path / "assets", "-0", ".bin"]
    java.output_of(
        "aapt2", "link", "-I", FRAMEWORK, *sources, "--min-sdk-version", 28, "-o", tmp_path / "app.apk"
    )
    return tmp_path / "app.apk"


@needs_the_library
def test_the_app_compiles_and_passes_junit():
    java.build()
    java.maven("android", "test", f"-Dsprat.native={PROGRAM.parent}")


def test_the_manifest_links(apk):
    tree = java.output_of("aapt2", "dump", "xmltree", "--file", "AndroidManifest.xml", apk)
    assert "profileable" in tree
    assert set(re.findall(r'"\.(\w+)"', tree)) == {path.stem for path in APP.rglob("*Activity.java")}


@needs_the_library
def test_the_activities_under_robolectric(apk):
    settings = apk.parent / "com" / "android" / "tools" / "test_config.properties"
    settings.parent.mkdir(parents=True)
    settings.write_text(
        f"android_merged_manifest={apk.parent}/AndroidManifest.xml\nandroid_resource_apk={apk}\n"
        f"android_merged_assets={apk.parent}/assets\nandroid_custom_package=dev.sprat.bench\n"
    )
    java.build()
    try:
        java.maven(
            "android", "test", "-Pactivities", f"-Dsprat.native={PROGRAM.parent}", f"-Dsprat.app={apk.parent}"
        )
    except RuntimeError as failure:
        if re.search("Could not resolve dependencies.*androidx", str(failure)):
            pytest.skip(f"{OUTSIDE}: Google's Maven repository in Maven's settings, for Robolectric")
        raise


def test_the_script_makes_a_flavour_of_a_model(tmp_path):
    (tmp_path / "android").mkdir()
    script = shutil.copy(ROOT / "android" / "build_app.sh", tmp_path / "android")
    (tmp_path / "gradle").write_text('#!/bin/sh\necho "$@"\n')
    (tmp_path / "gradle").chmod(0o755)
    (tmp_path / "2 nets-v1.0.pte").write_text("weights")
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    printed = subprocess.check_output([script, tmp_path / "2 nets-v1.0.pte"], env=environment, text=True)
    assert "-PkeepSymbols :app:assembleModel_2_nets_v1_0Release" in printed
    assert (tmp_path / "build/android/models/model_2_nets_v1_0/model.bin").read_text() == "weights"
