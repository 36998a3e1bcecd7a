"""`pip install` of what is committed, on a machine that has only a compiler. `make test-pip` runs this.

CMake downloads the pinned releases, or takes them from the folder that SPRAT_SOURCES names.
"""

import os

from tests.command import ROOT
from tests.platforms.checks import run
from tests.platforms.installed import check_package, new_environment


def test_with_cmake_4_and_none_of_the_systems_libraries(tmp_path):
    programs = new_environment(tmp_path)
    run(programs / "pip", "install", "cmake>=4", "ninja", PYTHONPATH="")
    hidden = "/usr/include;/usr/local/include;/usr/include/stb"
    defines = [
        f"-Ccmake.define.CMAKE_IGNORE_PATH={hidden}",
        "-Ccmake.define.CMAKE_IGNORE_PREFIX_PATH=/;/usr;/usr/local",
    ]
    options = ["-Ccmake.version=>=4", f"-Cbuild-dir={tmp_path / 'build'}", *defines]
    path = f"{programs}{os.pathsep}{os.environ['PATH']}"
    run(programs / "pip", "install", *options, f"git+{ROOT.as_uri()}", PATH=path, PYTHONPATH="")

    built = {file.name for file in (tmp_path / "build").rglob("*")}
    assert {"flatc", "libpcre2-8.a", "libsprat_fmt.a", "libsprat_utf8proc.a", "libsprat_zlib.a"} <= built
    listed = run(programs / "pip", "show", "--files", "sprat", PYTHONPATH="").stdout
    assert "Requires: numpy\n" in listed and "pcre2" not in listed
    check_package(programs)
