"""Race sprat against ONNX Runtime on the published all-MiniLM-L6-v2 files. docs/race.md has the method."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from tools.published import minilm
from tools.race.results import Heat, format_ms, table, thread_words
from tools.race.runners import RIVALS, RivalProcess, Sprat
from tools.zoo import PRECISIONS

RIVAL = next(rival for rival in RIVALS if rival.key == "onnxruntime")
WARMUP_RUNS = 5


def write_case(model: Path, tokens: int, sprat: Sprat, folder: Path) -> Path:
    """Seeded tokens, and sprat's output for the rival to compare its own with."""
    ids = np.random.default_rng(0).integers(1000, 30000, (1, tokens))
    case = folder / "case.npz"
    np.savez(case, input0=ids, input1=np.ones_like(ids), input2=np.zeros_like(ids))
    sprat.report("run", model, "-i", case, "-o", folder)
    np.savez(case, **dict(np.load(case)), output0=np.load(folder / "output0.npy"))
    return case


def run_heat(heat: Heat, model: Path, case: Path, sprat: Sprat, args: argparse.Namespace) -> float:
    """Fills in the times, and returns the largest difference as a share of the largest output."""
    heat.rounds_ms = {"sprat": [], RIVAL.title: []}
    budget = ["--threads", heat.threads, "--warmup", WARMUP_RUNS, "--runs", args.runs]
    with RivalProcess(RIVAL, heat.threads, "") as worker:
        error: float = worker.ask("load", model=model, case=case)["error"]
        for _ in range(args.rounds):
            heat.rounds_ms["sprat"].append(
                sprat.report("bench", model, "-i", case, *budget)["latency_ms"]["median"]
            )
            heat.rounds_ms[RIVAL.title].append(worker.ask("time", warmup=WARMUP_RUNS, runs=args.runs))
    return error


def main() -> None:
    parser = argparse.ArgumentParser("python -m tools.race.minilm", description=__doc__)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], metavar="N")
    parser.add_argument("--rounds", type=int, default=5, metavar="N")
    parser.add_argument("--runs", type=int, default=25, metavar="N")
    parser.add_argument("--sprat", type=Path, default=Path(__file__).parents[2] / "build/release/sprat")
    args = parser.parse_args()
    sprat = Sprat(args.sprat, None)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for precision in PRECISIONS:
            model = minilm(precision)
            case = write_case(model, args.tokens, sprat, Path(folder))
            for threads in args.threads:
                heat = Heat("MiniLM", precision, threads)
                error = run_heat(heat, model, case, sprat, args)
                times = [format_ms(heat.ms(runtime)) for runtime in heat.rounds_ms]
                rows.append(
                    [f"{precision}, {thread_words(threads)}", *times, f"{heat.ratio():.2f}x", f"{error:.0e}"]
                )
    print(table([f"ms, MiniLM at {args.tokens} tokens", "sprat", RIVAL.title, "ratio", "difference"], rows))


if __name__ == "__main__":
    main()
