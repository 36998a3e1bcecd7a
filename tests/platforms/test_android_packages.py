"""The AAR and the APKs that Gradle built around stand-ins. `make test-android` builds them and runs these."""

import io
import zipfile

import pytest

from tests.platforms.checks import run
from tools.android import ABIS, STAND_IN


def test_the_aar_has_the_classes_the_rules_and_a_library_for_each_processor():
    [path] = STAND_IN.glob("sprat/outputs/aar/*-release.aar")
    with zipfile.ZipFile(path) as aar, zipfile.ZipFile(io.BytesIO(aar.read("classes.jar"))) as classes:
        assert {"dev/sprat/Module.class", "dev/sprat/extension/llm/LlmModule.class"} <= set(
            classes.namelist()
        )
        assert b"dev.sprat.Native" in aar.read("proguard.txt")
        assert {f"jni/{abi}/libsprat_jni.so" for abi in ABIS} <= set(aar.namelist())


@pytest.mark.parametrize("kind", ["debug", "release"])
def test_the_apk_is_signed_and_aligned_for_16_kb_pages(kind):
    [path] = STAND_IN.glob(f"app/outputs/apk/bench/{kind}/*.apk")
    run("apksigner", "verify", path)
    assert "name='dev.sprat.bench'" in run("aapt2", "dump", "badging", path).stdout
    contents = path.read_bytes()
    with zipfile.ZipFile(path) as apk:
        code = b"".join(apk.read(name) for name in apk.namelist() if name.endswith(".dex"))
        assert b"Ldev/sprat/Module;" in code and b"Ldev/sprat/bench/BenchmarkActivity;" in code
        for abi in ABIS:
            assert contents.index(apk.read(f"lib/{abi}/libsprat_jni.so")) % 16384 == 0


def test_no_output_can_be_taken_for_a_release():
    outputs = [*STAND_IN.glob("*/outputs/aar/*.aar"), *STAND_IN.glob("*/outputs/apk/**/*.apk")]
    assert outputs and all("stand-in" in path.name for path in outputs)
