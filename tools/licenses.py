"""Gather the licence texts of the libraries inside a package, from the very copies that its build used."""

import argparse
import os
import sys
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FILE_NAME = "THIRD_PARTY_LICENSES.txt"
# By their names in cmake/releases.cmake, with Debian's package for each.
LIBRARIES = {
    "CLI11": "libcli11-dev",
    "flatbuffers": "libflatbuffers-dev",
    "fmt": "libfmt-dev",
    "nlohmann_json": "nlohmann-json3-dev",
    "pcre2-8": "libpcre2-dev",
    "protozero": "libprotozero-dev",
    "stb": "libstb-dev",
    "utf8proc": "libutf8proc-dev",
    "zlib": "zlib1g-dev",
}


def text_of(library: str, build: Path) -> str:
    sources = Path(os.environ.get("SPRAT_SOURCES") or ROOT / "build" / "env" / "sources")
    for folder in (build / "_deps" / f"{library.lower()}-src", sources / library):
        if files := sorted(file for file in folder.glob("LICEN[CS]E*") if file.is_file()):
            return "\n".join(file.read_text(encoding="utf-8") for file in files)
        if (header := folder / "stb_image.h").exists():
            return header.read_text(encoding="utf-8").rpartition("/*")[2]
    notice = Path("/usr/share/doc", LIBRARIES[library], "copyright")
    if not notice.exists():
        sys.exit(f"The licence of {library} is neither with its sources nor at {notice}")
    return notice.read_text(encoding="utf-8")


def write_licenses(folder: Path, build: Path, libraries: Iterable[str], others: dict[str, Path]) -> None:
    """`others` are the licence files of what came with the compiler or the binding."""
    texts = {library: text_of(library, build) for library in libraries}
    texts |= {name: file.read_text(encoding="utf-8") for name, file in others.items()}
    parts = (f"{name}\n{'=' * len(name)}\n\n{text.strip()}\n" for name, text in texts.items())
    (folder / FILE_NAME).write_text("\n\n".join(parts), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=f"where to write {FILE_NAME}")
    parser.add_argument("build", type=Path)
    parser.add_argument("--without", nargs="*", default=[], choices=LIBRARIES)
    parser.add_argument("--other", nargs=2, action="append", default=[], metavar=("NAME", "FILE"))
    args = parser.parse_args()
    libraries = [library for library in LIBRARIES if library not in args.without]
    write_licenses(args.folder, args.build, libraries, {name: Path(file) for name, file in args.other})


if __name__ == "__main__":
    main()
