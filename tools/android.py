"""Run the Gradle build of android/ without Android's SDK or NDK. `make test-android` runs this.

The SDK's stand-in has Robolectric's copy of Android's classes and Debian's tools. The NDK's is a library that
refuses to load. So the results prove the Gradle files and the Java, run on no phone, and are never shipped.
"""

import os
import shutil
import subprocess
import zipfile
from collections.abc import Iterator
from pathlib import Path

from tools import java

ROOT = Path(__file__).resolve().parent.parent
GRADLE = ROOT / "build" / "env" / "gradle" / "bin" / "gradle"
STAND_IN = ROOT / "build" / "android-stand-in"
SDK = STAND_IN / "sdk"
API, BUILD_TOOLS, CLASSES = 35, "34.0.0", "15-robolectric-12650502"
ABIS = {"arm64-v8a": "aarch64-linux-android28", "armeabi-v7a": "armv7a-linux-androideabi28"}
ABIS |= {"x86_64": "x86_64-linux-android28"}
# The plugin checks that these exist, and runs none of them.
UNUSED_TOOLS = ["aidl", "bcc_compat", "dexdump", "lld", "lld-bin", "llvm-rs-cc", "split-select"]
UNUSED_TOOLS += [f"{processor}-linux-android-ld" for processor in ("aarch64", "i686", "mipsel", "x86_64")]
UNUSED_TOOLS += ["arm-linux-androideabi-ld", "renderscript/include", "renderscript/clang-include"]


def program(name: str) -> Path:
    found = shutil.which(name)
    if found is None:
        raise SystemExit(f"{name} is not installed")
    return Path(found).resolve()


def members(archive: Path, prefixes: tuple[str, ...], folder: str = "") -> Iterator[tuple[str, bytes]]:
    with zipfile.ZipFile(archive) as source:
        for name in source.namelist():
            if name.removeprefix(folder).startswith(prefixes) and not name.endswith("/"):
                yield name.removeprefix(folder), source.read(name)


def write_jar(path: Path, *parts: Iterator[tuple[str, bytes]]) -> None:
    with zipfile.ZipFile(path, "w") as jar:
        for part in parts:
            for name, contents in part:
                jar.writestr(name, contents)


def make_platform(folder: Path) -> None:
    folder.mkdir(parents=True)
    (folder / "source.properties").write_text(f"AndroidVersion.ApiLevel={API}\nPkg.Revision=1\n")
    (folder / "build.prop").write_text(f"ro.build.version.sdk={API}\n")
    artifact = f"-Dartifact=org.robolectric:android-all:{CLASSES}"
    copy = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy"
    java.maven("bindings/java", copy, artifact, f"-DoutputDirectory={folder}")
    android = folder / f"android-all-{CLASSES}.jar"
    own = (
        "android/",
        "dalvik/",
        "org/json/",
        "com/android/internal/",
        "resources.arsc",
        "AndroidManifest.xml",
    )
    base = (program("javac").parent.parent / "jmods" / "java.base.jmod", ("java/", "javax/"), "classes/")
    write_jar(folder / "android.jar", members(android, own), members(*base))
    write_jar(folder / "core-for-system-modules.jar", members(*base))
    android.unlink()


def make_build_tools(folder: Path) -> None:
    (folder / "renderscript").mkdir(parents=True)
    (folder / "source.properties").write_text(f"Pkg.Revision={BUILD_TOOLS}\n")
    write_jar(folder / "core-lambda-stubs.jar")
    for name in ("aapt", "aapt2", "zipalign"):
        (folder / name).symlink_to(program(name))
    for name in UNUSED_TOOLS:
        (folder / name).touch()


def make_native_libraries(folder: Path) -> None:
    refusal = "int JNI_OnLoad(void* machine, void* reserved) { return -1; }"
    for abi, target in ABIS.items():
        (folder / abi).mkdir(parents=True, exist_ok=True)
        command = [
            "clang-19",
            f"--target={target}",
            "-xc",
            "-",
            "-nostdlib",
            "-shared",
            "-fPIC",
            "-fuse-ld=lld-19",
        ]
        command += ["-Wl,-z,max-page-size=16384", "-o", str(folder / abi / "libsprat_jni.so")]
        subprocess.run(command, input=refusal, text=True, check=True)


def main() -> None:
    if not (SDK / "build-tools").exists():
        shutil.rmtree(SDK, ignore_errors=True)
        make_platform(SDK / "platforms" / f"android-{API}")
        make_build_tools(SDK / "build-tools" / BUILD_TOOLS)
    make_native_libraries(STAND_IN / "jniLibs")
    options = ["--no-daemon", "--quiet", "-PstandIn", "-Pandroid.builder.sdkDownload=false"]
    tasks = [":sprat:assembleRelease", ":app:assembleBench"]
    environment = os.environ | {"ANDROID_HOME": str(SDK), "ANDROID_SDK_ROOT": str(SDK)}
    subprocess.run([str(GRADLE), "-p", str(ROOT / "android"), *options, *tasks], env=environment, check=True)


if __name__ == "__main__":
    main()
