"""Race sprat against other runtimes, in alternating rounds. docs/race.md has the method.

make race
make race RACE="--jobs minilm_int8 piper --threads 1 --rounds 3"
make race RACE="--models mobilenet_v2 --rivals executorch --threads 1 --rounds 3 --no-startup"
make race RACE="--models regnet_y_400mf@160 --isa avx2"

It has three parts: --jobs, --lengths and --models. If any is named, only those run.
A flag with no names after it takes all of its kind.
"""

import argparse
import contextlib
import dataclasses
import importlib.metadata
import itertools
import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from tools.race.apps import ensure_files
from tools.race.chart import to_svg
from tools.race.forms import form_path
from tools.race.job_heats import run_job
from tools.race.jobs import JOBS
from tools.race.lengths import SUBJECTS, measure_lengths
from tools.race.results import JOB_RIVAL, Heat, Results, Start, thread_words, to_markdown
from tools.race.runners import RIVALS, Rival, RivalError, RivalProcess, Sprat, cpu_flags, mark_for
from tools.zoo import PRECISIONS, RACE_MODELS, Network, Precision, zoo_folder

BUILD = Path(__file__).resolve().parents[2] / "build"
PROBE = BUILD.parent / "examples" / "mobilenet_v2_int8.pte"
WARMUP_RUNS = 5
STARTUP_ROUNDS = 3
# A rival's fp32 result must show that it runs the same network, and in fp32.
RIVAL_TOLERANCE = 1e-3


@dataclasses.dataclass(frozen=True)
class Entry:
    network: Network
    precision: Precision

    def file_for(self, rival: Rival) -> Path:
        return form_path(self.network, self.precision, rival.form)

    @property
    def pte(self) -> Path:
        return form_path(self.network, self.precision, "pte")

    @property
    def case(self) -> Path:
        return Path(f"{self.pte}.npz")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m tools.race", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    keys = [rival.key for rival in RIVALS]
    parser.add_argument("--jobs", nargs="*", choices=JOBS, help="whole jobs, against ONNX Runtime")
    parser.add_argument("--lengths", nargs="*", choices=SUBJECTS, help="new lengths against repeated ones")
    parser.add_argument("--length-count", type=int, default=100, metavar="N", help="default: 100")
    parser.add_argument(
        "--apps",
        type=Path,
        default=zoo_folder() / "apps",
        metavar="FOLDER",
        help="has, or gets, their models",
    )
    parser.add_argument("--models", nargs="*", metavar="NAME[@SIZE]", help="classifiers, against every rival")
    parser.add_argument("--precision", nargs="+", choices=PRECISIONS, default=PRECISIONS)
    parser.add_argument("--rivals", nargs="*", choices=keys, default=keys)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], metavar="N")
    parser.add_argument("--rounds", type=int, default=5, metavar="N", help="default: 5")
    parser.add_argument("--runs", type=int, default=25, metavar="N", help="in each round; default: 25")
    parser.add_argument("--isa", help="for sprat, and for the rivals that can be held to it")
    parser.add_argument("--no-startup", action="store_true", help="skip load time and memory")
    parser.add_argument("--sprat", type=Path, default=BUILD / "release" / "sprat", metavar="PROGRAM")
    parser.add_argument("--json", type=Path, default=BUILD / "race.json", metavar="FILE")
    parser.add_argument("--chart", type=Path, default=BUILD / "race.svg", metavar="FILE")
    parser.add_argument(
        "--replay", nargs="+", type=Path, metavar="FILE", help="show earlier races' JSON as one"
    )
    args = parser.parse_args()
    parts = {"jobs": list(JOBS), "lengths": list(SUBJECTS), "models": list(RACE_MODELS)}
    named = [part for part in parts if getattr(args, part) is not None] or list(parts)
    for part, whole in parts.items():
        setattr(args, part, getattr(args, part) or (whole if part in named else []))
    return args


def convert_missing(entries: list[Entry], rivals: list[Rival]) -> None:
    wanted = [
        f"{entry.network.name}@{entry.network.size}:{entry.precision}:{form}"
        for entry in entries
        for form in ["pte", *(rival.form for rival in rivals if entry.precision in rival.precisions)]
        if not form_path(entry.network, entry.precision, form).exists()
    ]
    if wanted:
        subprocess.run([sys.executable, "-m", "tools.race.forms", *wanted], check=True, stdout=sys.stderr)


def check_sprat(entry: Entry, sprat: Sprat, results: Results) -> None:
    report = sprat.report("run", entry.pte, "-i", entry.case, "--expect", entry.case)
    if "error" in report:
        results.wrong.append(f"sprat: {report['error']['message']}")


def run_heat(
    entry: Entry,
    threads: int,
    sprat: Sprat,
    workers: list[RivalProcess],
    args: argparse.Namespace,
    results: Results,
) -> Heat:
    heat = Heat(entry.network.stem, entry.precision, threads, rounds_ms={"sprat": []})

    def load(worker: RivalProcess) -> None:
        title = worker.rival.title
        error = worker.ask("load", model=entry.file_for(worker.rival), case=entry.case)["error"]
        if entry.precision == "fp32" and not error < RIVAL_TOLERANCE:
            results.wrong.append(f"{title}: {heat.model} is {error:.1e} from ExecuTorch's result")
        heat.rounds_ms[title] = []
        if mark := mark_for(worker.rival, entry.precision, results.isa, cpu_flags()):
            heat.marks[title] = mark

    def time(worker: RivalProcess) -> None:
        heat.rounds_ms[worker.rival.title].append(worker.ask("time", warmup=WARMUP_RUNS, runs=args.runs))

    def survives(worker: RivalProcess, step: Callable[[RivalProcess], None]) -> bool:
        try:
            step(worker)
        except RivalError as error:
            heat.rounds_ms.pop(worker.rival.title, None)
            heat.marks.pop(worker.rival.title, None)
            results.failed.append(f"{heat.model} {heat.precision}, {thread_words(threads)}: {error}")
            return False
        return True

    workers = [worker for worker in workers if entry.precision in worker.rival.precisions]
    turns: list[RivalProcess | None] = [None, *(worker for worker in workers if survives(worker, load))]
    for _ in range(args.rounds):
        for turn in turns.copy():
            if turn is None:
                budget = ["--warmup", WARMUP_RUNS, "--runs", args.runs]
                report = sprat.report("bench", entry.pte, "-i", entry.case, "--threads", threads, *budget)
                heat.rounds_ms["sprat"].append(report["latency_ms"]["median"])
                heat.macs = report["macs"]
            elif not survives(turn, time):
                turns.remove(turn)
        turns.append(turns.pop(0))
    return heat


def measure_start(entry: Entry, sprat: Sprat, rounds: int, isa: str) -> Start:
    executorch = RIVALS[0]
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(
            sprat.report("bench", entry.pte, "-i", entry.case, "--threads", 1, "--warmup", 0, "--runs", 1)
        )
        with RivalProcess(executorch, 1, isa) as worker:
            theirs.append(worker.ask("load", model=entry.pte, case=entry.case))
    return Start(
        entry.network.stem,
        entry.precision,
        ours[0]["arena_bytes"],
        ms={
            "sprat": min(each["load_ms"] + each["first_ms"] for each in ours),
            executorch.title: min(each["startup_ms"] for each in theirs),
        },
        memory_bytes={
            "sprat": min(each["memory_added_bytes"] for each in ours),
            executorch.title: min(each["memory_bytes"] for each in theirs),
        },
    )


def race_classifiers(args: argparse.Namespace, sprat: Sprat, results: Results) -> None:
    entries = [
        Entry(Network.parse(model), precision) for model in args.models for precision in args.precision
    ]
    rivals = [rival for rival in RIVALS if rival.key in args.rivals]
    convert_missing(entries, rivals)
    for entry in entries:
        check_sprat(entry, sprat, results)
    for threads in args.threads:
        with contextlib.ExitStack() as stack:
            workers = [stack.enter_context(RivalProcess(rival, threads, results.isa)) for rival in rivals]
            results.versions |= {worker.rival.title: worker.ask("version") for worker in workers}
            for entry in entries:
                announce(f"racing {entry.pte.stem} on {thread_words(threads)}")
                results.heats.append(run_heat(entry, threads, sprat, workers, args, results))
    if not args.no_startup and RIVALS[0] in rivals:
        announce("measuring load time and memory")
        rounds = min(args.rounds, STARTUP_ROUNDS)
        results.starts = [measure_start(entry, sprat, rounds, results.isa) for entry in entries]


def race(args: argparse.Namespace) -> Results:
    sprat = Sprat(args.sprat, args.isa)
    probes = [sprat.report("profile", PROBE, "--runs", 1, "--warmup", 0) for _ in range(3)]
    peak: dict[str, float] = {
        name: max(probe["peak_macs_per_s"][name] for probe in probes) for name in PRECISIONS
    }
    results = Results(probes[0]["cpu"], probes[0]["isa"], peak)
    ensure_files(args.apps, [file for job in args.jobs for file in JOBS[job].files])
    ensure_files(args.apps, [SUBJECTS[name].file for name in args.lengths])
    if args.models:
        race_classifiers(args, sprat, results)
    for threads, job in itertools.product(args.threads, args.jobs):
        announce(f"racing {job} on {thread_words(threads)}")
        results.versions[JOB_RIVAL] = importlib.metadata.version("onnxruntime")
        run_job(job, args.apps, threads, args.rounds, sprat, results)
    for name in args.lengths:
        announce(f"timing new lengths of {name}")
        results.lengths.append(measure_lengths(name, args.apps, args.length_count, sprat))
    return results


def replay(paths: list[Path]) -> Results:
    first, *rest = (Results.from_json(json.loads(path.read_text())) for path in paths)
    for other in rest:
        first.extend(other)
    return first


def announce(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    print(f"wrote {path}", file=sys.stderr)


def main() -> None:
    args = parse_arguments()
    results = replay(args.replay) if args.replay else race(args)
    print(to_markdown(results))
    if not args.replay:
        write(args.json, json.dumps(dataclasses.asdict(results), indent=1))
    if results.thread_counts():
        write(args.chart, to_svg(results))
    sys.exit(1 if results.wrong or results.failed else 0)


if __name__ == "__main__":
    main()
