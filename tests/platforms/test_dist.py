"""What `make dist` made, used as a user would. `make test-dist` runs these."""

import os
import re
import shutil
import zipfile

import pytest

from tests.command import EXAMPLE_INT8, EXAMPLES, ROOT, sprat
from tests.platforms.checks import WINE, run
from tests.platforms.installed import check_demo, check_package, new_environment

DIST = ROOT / "build" / "dist"
# Each platform, and how to start its programs.
LAUNCHERS = {
    "linux-x86_64": [],
    "linux-arm64": ["qemu-aarch64", "-cpu", "cortex-a76", "-L", "/usr/aarch64-linux-gnu"],
    "windows-x64": WINE,
}
PLATFORMS = [name for name in LAUNCHERS if name in os.environ.get("DIST", name).split()]
LINUX = [name for name in PLATFORMS if name.startswith("linux")]


def unpacked(platform, folder):
    [archive] = DIST.glob(f"sprat-*-{platform}.*")
    shutil.unpack_archive(archive, folder)
    [top] = folder.glob(f"sprat-*-{platform}")
    return top


def wheel_of(platform):
    processor = platform.removeprefix("linux-").replace("arm64", "aarch64")
    [wheel] = DIST.glob(f"sprat-*-cp310-abi3-*manylinux_2_17_{processor}*.whl")
    return wheel


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_archives_command_gives_the_hosts_bits(platform, tmp_path):
    top = unpacked(platform, tmp_path)
    assert (top / "LICENSE").exists() and (top / "include" / "sprat" / "c_api.h").exists()
    assert "Victor Zverovich" in (top / "THIRD_PARTY_LICENSES.txt").read_text(encoding="utf-8")
    [program] = (file for file in (top / "bin").iterdir() if file.name in ("sprat", "sprat.exe"))
    arguments = ["run", EXAMPLE_INT8, "-i", EXAMPLES / "images" / "star1.png", "-o"]
    sprat(*arguments, tmp_path / "host")
    run(*LAUNCHERS[platform], program, *arguments, tmp_path / "there")
    assert (tmp_path / "host/output0.npy").read_bytes() == (tmp_path / "there/output0.npy").read_bytes()


@pytest.mark.parametrize("platform", LINUX)
def test_the_archive_needs_only_an_old_glibc(platform, tmp_path):
    top = unpacked(platform, tmp_path)
    for file in (top / "bin" / "sprat", top / "lib" / "libsprat.so"):
        headers = run("readelf", "--dynamic", "--version-info", file).stdout
        needed = re.findall(r"NEEDED.*\[(.+?)\.so", headers)
        assert all(re.fullmatch("lib(c|m|dl|rt|pthread|gcc_s)|ld-linux.*", name) for name in needed), needed
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= 17
        assert "RPATH" not in headers and "RUNPATH" not in headers


@pytest.mark.parametrize("platform", LINUX)
def test_auditwheel_agrees_with_the_wheels_tag(platform):
    shown = run(ROOT / "build/env/dist/bin/auditwheel", "show", wheel_of(platform)).stdout
    assert re.search(r'consistent with the following platform tag: "manylinux_2_17', " ".join(shown.split()))


@pytest.mark.parametrize("platform", LINUX)
def test_the_wheel_holds_its_libraries_licences(platform):
    with zipfile.ZipFile(wheel_of(platform)) as wheel:
        [notices] = (wheel.read(name) for name in wheel.namelist() if name.endswith("_LICENSES.txt"))
    assert b"Victor Zverovich" in notices and b"Wenzel Jakob" in notices


@pytest.mark.parametrize("platform", set(LINUX) & {"linux-x86_64"})
class TestOnThisMachine:
    def test_the_wheel_runs_the_demo(self, platform, tmp_path):
        programs = new_environment(tmp_path)
        run(programs / "pip", "install", "--only-binary=:all:", wheel_of(platform), PYTHONPATH="")
        check_package(programs)

    def test_the_archive_runs_the_demo_and_serves_a_cmake_project(self, platform, tmp_path):
        top = unpacked(platform, tmp_path)
        check_demo(top / "bin" / "sprat", cwd=EXAMPLES)
        run("cmake", "-S", ROOT / "tests/bindings/consumer", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={top}")
        run("cmake", "--build", tmp_path, "--target", "main")
        assert len(run(tmp_path / "main", EXAMPLE_INT8).stdout.split()) == 4
