"""Measure one model, or compare two, on an Android phone through adb. Run `make build build-arm64` first.

    python3 -m tools.phone fp32.pte int8.pte
    python3 -m tools.phone model.onnx --shape 1x3x224x224 --threads 4 --seconds 10

It first checks that the phone gives this machine's outputs. Flags that are not listed go to `sprat bench` or
`sprat compare`. ANDROID_SERIAL chooses among several phones.
"""

import argparse
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path, PurePosixPath

BUILD = Path(__file__).resolve().parent.parent / "build"


def run(*words: object) -> None:
    try:
        status = subprocess.run([*map(str, words)]).returncode
    except FileNotFoundError:
        sys.exit(f"{words[0]} is missing")
    if status != 0:
        sys.exit(f"this failed: {shlex.join(map(str, words))}")


def shell(*words: object) -> None:
    # adb joins its arguments for the phone's shell without quoting them.
    run("adb", "shell", shlex.join(map(str, words)))


def push_and_check(
    model: Path, folder: PurePosixPath, args: argparse.Namespace, flags: list[str]
) -> PurePosixPath:
    """Both sides make up the same inputs."""
    remote = folder / model.name
    shell("mkdir", "-p", folder)
    run("adb", "push", model, remote)
    with tempfile.TemporaryDirectory() as outputs:
        run(args.host, "run", model, "-o", outputs, *flags)
        expected = []
        for index in range(len(list(Path(outputs).iterdir()))):
            run("adb", "push", Path(outputs) / f"output{index}.npy", folder / f"output{index}.npy")
            expected += [f"--expect={folder}/output{index}.npy"]
    shell(args.remote / "sprat", "run", remote, *expected, *flags)
    return remote


def main() -> None:
    parser = argparse.ArgumentParser(
        "python3 -m tools.phone",
        description=__doc__,
        formatter_class=argparse.RawTextHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("other", type=Path, nargs="?", help="a second model, straight after the first")
    parser.add_argument("--shape", action="append", default=[])
    parser.add_argument("--method")
    parser.add_argument("--reports", type=Path, default=BUILD / "phone", help="default: build/phone")
    parser.add_argument("--host", type=Path, default=BUILD / "release" / "sprat", metavar="PROGRAM")
    parser.add_argument("--arm64", type=Path, default=BUILD / "arm64" / "sprat", metavar="PROGRAM")
    parser.add_argument("--remote", type=PurePosixPath, default="/data/local/tmp/sprat", metavar="FOLDER")
    args, measuring = parser.parse_known_args()
    common = [f"--shape={shape}" for shape in args.shape] + (
        [f"--method={args.method}"] if args.method else []
    )

    program = args.remote / "sprat"
    shell("mkdir", "-p", args.remote)
    run("adb", "push", args.arm64.absolute(), program)
    shell("chmod", "755", program)
    models = [
        push_and_check(model.absolute(), args.remote / side, args, common)
        for side, model in (("a", args.model), ("b", args.other))
        if model
    ]

    reports = {"--html": "report.html"} | ({} if args.other else {"--minibench": "benchmark_results.json"})
    writing = [f"{flag}={args.remote / name}" for flag, name in reports.items()]
    shell(program, "compare" if args.other else "bench", *models, *common, *writing, *measuring)
    args.reports.mkdir(parents=True, exist_ok=True)
    for name in reports.values():
        run("adb", "pull", args.remote / name, args.reports.absolute() / name)
    print(f"The reports are in {args.reports}")


if __name__ == "__main__":
    main()
