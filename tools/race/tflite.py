"""Race sprat against LiteRT on the same .tflite files: exports of litert-torch, and MediaPipe's models.

python -m tools.race.tflite
python -m tools.race.tflite vit_fp32 selfie_segmentation --threads 1 --rounds 3

Both run in this process and take turns. An export also runs as the same network's .pte, in sprat.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np

from tools.published import packaged_models
from tools.race.forms import ensure_form
from tools.race.results import Heat, format_ms, summary, table, thread_words
from tools.race.side import ROOT, environment_with
from tools.zoo import Network, Precision, zoo_folder

CLASSIFIERS: dict[str, tuple[str, Precision]] = {
    "mobilenet_v2_fp32": ("mobilenet_v2", "fp32"),
    "mobilenet_v2_int8": ("mobilenet_v2", "int8"),
    "efficientnet_b0_fp32": ("efficientnet_b0", "fp32"),
    "efficientnet_b0_int8": ("efficientnet_b0", "int8"),
    "vit_fp32": ("timm/vit_tiny_patch16_224", "fp32"),
}
EXPORTS = (*CLASSIFIERS, "lstm_fp32")
MEDIAPIPE = (
    "face_detection_full_range_sparse",
    "face_detection_short_range",
    "face_landmark",
    "hand_landmark_full",
    "hand_landmark_lite",
    "hand_recrop",
    "iris_landmark",
    "palm_detection_full",
    "palm_detection_lite",
    "pose_detection",
    "pose_landmark_full",
    "selfie_segmentation",
    "selfie_segmentation_landscape",
)
# Enough to show that both run the same network. tests/oracles/test_tflite.py holds the real bounds.
TOLERANCE = 2e-3

Form = Literal["pte", "tflite"]
Run = Callable[[], list[Any]]


def write_lstm(path: str) -> None:
    """Two layers of width 256 over 32 steps of 128 features, and 10 scores from the last."""
    import torch

    class Tagger(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.lstm, self.head = torch.nn.LSTM(128, 256, 2, batch_first=True), torch.nn.Linear(256, 10)

        def forward(self, x: Any) -> Any:
            return self.head(self.lstm(x)[0][:, -1])

    torch.manual_seed(0)
    module, inputs = Tagger().eval(), (torch.randn(1, 32, 128),)
    if path.endswith(".pte"):
        from tools.export import export_pte

        Path(path).write_bytes(export_pte(module, inputs))
    else:
        import litert_torch

        litert_torch.convert(module, inputs).export(path)


def ensure_export(name: str, form: Form) -> Path:
    if name in CLASSIFIERS:
        network, precision = CLASSIFIERS[name]
        return ensure_form(Network(network), precision, form)
    path = zoo_folder().resolve() / f"{name}.{form}"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_stem("partial")
        script = "import sys, tools.race.tflite as race; race.write_lstm(sys.argv[1])"
        environment = environment_with("litert-converter") if form == "tflite" else None
        subprocess.run(
            [sys.executable, "-c", script, partial], env=environment, check=True, stdout=sys.stderr
        )
        partial.replace(path)
    return path


def in_sprat(path: Path, threads: int) -> tuple[Run, Any]:
    """The call, and the seeded input that it is made with."""
    import sprat

    model = sprat.load(path, threads=threads)
    info = model.inputs[0]
    reals = np.random.default_rng(0).random(np.abs(info.shape), np.float32)
    sample = info.quantization.encode(reals, info.dtype) if info.quantization else reals
    return lambda: model.run([sample], raw=True), sample


def in_litert(path: Path, threads: int, sample: Any) -> Run:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_path=str(path), num_threads=threads)
    interpreter.allocate_tensors()
    source, results = interpreter.get_input_details()[0], interpreter.get_output_details()

    def run() -> list[Any]:
        interpreter.set_tensor(source["index"], sample)
        interpreter.invoke()
        return [interpreter.get_tensor(result["index"]) for result in results]

    return run


def round_ms(run: Run, threads: int, runs: int) -> float:
    """One thread is timed by processor time. With more, the other runtime's get time to fall asleep."""
    clock = time.process_time if threads == 1 else time.perf_counter
    time.sleep(0 if threads == 1 else 0.1)
    times = []
    for _ in range(2 + runs):
        start = clock()
        run()
        times.append(1000 * (clock() - start))
    return statistics.median(times[2:])


def race(name: str, threads: int, rounds: int, runs: int) -> Heat:
    path = (
        ensure_export(name, "tflite") if name in EXPORTS else packaged_models("mediapipe") / f"{name}.tflite"
    )
    ours, sample = in_sprat(path, threads)
    runners = {"sprat": ours, "LiteRT": in_litert(path, threads, sample)}
    for actual, expected in zip(ours(), runners["LiteRT"](), strict=True):
        limit = TOLERANCE * np.abs(expected).max() if expected.dtype == np.float32 else 1
        if not np.abs(actual.astype(float) - expected).max() <= limit:
            sys.exit(f"WRONG: sprat's result for {name} is not LiteRT's")
    heat = Heat(name, "", threads)
    if name in EXPORTS:
        runners["twin"] = in_sprat(ensure_export(name, "pte"), threads)[0]
        heat.marks["twin"] = "no rival"
    for _ in range(rounds):
        for title, run in runners.items():
            heat.rounds_ms.setdefault(title, []).append(round_ms(run, threads, runs))
    return heat


def row_of(heat: Heat) -> list[str]:
    twin = f"{heat.ms('sprat') / heat.ms('twin'):.2f}" if "twin" in heat.rounds_ms else ""
    return [
        heat.model,
        format_ms(heat.ms("sprat")),
        format_ms(heat.ms("LiteRT")),
        f"{heat.ratio():.2f}x",
        twin,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", default=[*EXPORTS, *MEDIAPIPE], metavar="NAME")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], metavar="N")
    parser.add_argument("--rounds", type=int, default=5, metavar="N", help="default: 5")
    parser.add_argument("--runs", type=int, default=25, metavar="N", help="in each round; default: 25")
    args = parser.parse_args()
    if unknown := set(args.models).difference(EXPORTS, MEDIAPIPE):
        parser.error(f"there is no {', '.join(unknown)}. The models are {', '.join(EXPORTS + MEDIAPIPE)}")
    sys.path.insert(0, str(ROOT / "build" / "release" / "python"))
    for threads in args.threads:
        heats = [race(name, threads, args.rounds, args.runs) for name in args.models]
        header = [f"ms, {thread_words(threads)}", "sprat", "LiteRT", "ratio", "time over its .pte's"]
        print(table(header, map(row_of, heats)), summary("The same .tflite files", heats), sep="\n")


if __name__ == "__main__":
    main()
