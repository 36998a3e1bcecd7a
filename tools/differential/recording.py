"""Cases with the oracle's outputs and slack in an archive, to be replayed where no oracle is installed."""

import io
import itertools
import lzma
import tarfile

from tools.differential.case import Case, IllConditioned
from tools.differential.check import ROOT, Verdict, default_isas, run
from tools.differential.compare import measure_slack
from tools.differential.sweep import generate

FOLDER = ROOT / "tests" / "differential" / "data"
LARGEST_CASE = 10_000  # Bytes, compressed.


def record(format_name: str, seeds: range) -> None:
    """Takes as many cases as there are seeds, passing over the large, ill-conditioned and refused ones."""
    files: dict[str, bytes] = {}
    for seed in itertools.count(seeds.start):
        if len(files) == 2 * len(seeds):
            break
        case = generate(format_name, seed)
        try:
            measure_slack(case)
        except IllConditioned:
            continue
        own = case.files(f"{format_name}_{seed}")
        result = run(case, default_isas()[0])
        refused = isinstance(result, Verdict) and result.kind == "refused"
        if not refused and len(lzma.compress(b"".join(own.values()), preset=1)) <= LARGEST_CASE:
            files |= own
    write_archive(format_name, files)


def write_archive(stem: str, files: dict[str, bytes]) -> None:
    with tarfile.open(FOLDER / f"{stem}.tar.xz", "w:xz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def recorded() -> dict[str, Case]:
    """Those of every format, by the model's file name."""
    files: dict[str, bytes] = {}
    for path in sorted(FOLDER.glob("*.tar.xz")):
        with tarfile.open(path) as archive:
            files |= {member.name: file.read() for member in archive if (file := archive.extractfile(member))}
    return {name: Case.from_files(name, files) for name in files if not name.endswith(".npz")}
