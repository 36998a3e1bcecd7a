"""Times two packages that are written for ONNX Runtime, on it and on `sprat.onnxruntime`, in turns."""

import argparse
import importlib
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from tools.zoo import zoo_folder

ROOT = Path(__file__).parent.parent
REQUIREMENTS = ROOT / "tools" / "requirements-drop-in.txt"
RUNTIMES = ("onnxruntime", "sprat.onnxruntime")
SAMPLE_RATE = 16000
WORDS = (
    "invoice total amount due before the end of March 2024 please pay 1,250.00 to account 7731 delivery "
    "address Harbour Street 18 reference number quantity price small fish swim in large schools"
)
# The first three resonances of the vowels in "father", "see", "too", "bed" and "law", in hertz.
VOWELS = [(730, 1090, 2440), (270, 2290, 3010), (300, 870, 2240), (530, 1840, 2480), (570, 840, 2410)]

# Takes the number of a call, and gives its results.
Job = Callable[[int], Any]


def install_packages() -> None:
    """Once, and apart from the oracles."""
    folder = zoo_folder() / "drop-in"
    installed = folder / REQUIREMENTS.name
    if not installed.exists() or installed.read_text() != REQUIREMENTS.read_text():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--upgrade"]
        subprocess.run([*pip, "--target", str(folder), "--requirement", str(REQUIREMENTS)], check=True)
        installed.write_text(REQUIREMENTS.read_text())
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


@contextmanager
def imported(package: str, runtime: str) -> Iterator[Any]:
    """A fresh copy of `package`, for which `import onnxruntime` gives `runtime`."""
    install_packages()
    real = importlib.import_module("onnxruntime")
    for name in [name for name in sys.modules if name.partition(".")[0] == package]:
        del sys.modules[name]
    sys.modules["onnxruntime"] = importlib.import_module(runtime)
    try:
        yield importlib.import_module(package)
    finally:
        sys.modules["onnxruntime"] = real


def page(seed: int) -> tuple[NDArray[np.uint8], list[str]]:
    """A picture of some lines of text, and the lines. No two seeds give the same size."""
    random = np.random.default_rng(seed)
    words = WORDS.split()
    lines = [" ".join(random.choice(words, random.integers(2, 8))) for _ in range(random.integers(6, 13))]
    picture = Image.new("RGB", (800 + 7 * seed % 300, 740 + 11 * seed % 200), "white")
    for row, line in enumerate(lines):
        font = ImageFont.load_default(int(random.integers(20, 28)))
        ImageDraw.Draw(picture).text((30, 30 + 56 * row), line, "black", font)
    return np.asarray(picture), lines


def babble(seed: int, seconds: int) -> NDArray[np.float32]:
    """Voiced syllables for two seconds of every three, over faint noise."""
    random = np.random.default_rng(seed)
    times = np.arange(seconds * SAMPLE_RATE) / SAMPLE_RATE
    syllables = np.arange(0, seconds + 0.2, 0.2)
    pitch = np.interp(times, syllables, random.uniform(95, 150, len(syllables)))
    vowels = np.array(VOWELS)[random.integers(len(VOWELS), size=len(syllables))]
    resonances = [np.interp(times, syllables, each) for each in vowels.T]
    phase = 2 * np.pi * np.cumsum(pitch) / SAMPLE_RATE
    sound = np.zeros_like(times)
    for harmonic in range(1, 30):
        gains = [1 / np.hypot(1 - (harmonic * pitch / each) ** 2, 90 / each) for each in resonances]
        sound += np.prod(gains, axis=0) * np.sin(harmonic * phase) / harmonic
    sound *= (0.55 + 0.45 * np.cos(10 * np.pi * times)) * (times % 3 > 1)
    return np.asarray(0.5 * sound / np.abs(sound).max() + random.normal(0, 0.002, len(times)), np.float32)


def read_pages(runtime: str, pages: list[NDArray[np.uint8]], threads: int = -1) -> Job:
    """RapidOCR: a box, a text and a score for each line."""
    with imported("rapidocr_onnxruntime", runtime) as package:
        reader = package.RapidOCR(intra_op_num_threads=threads)
    return lambda call: reader(pages[call % len(pages)])[0]


def find_speech(runtime: str, sound: NDArray[np.float32], **model_options: Any) -> Job:
    """Silero VAD, which always takes one thread: the samples where speech starts and ends."""
    import torch

    with imported("silero_vad", runtime) as package:
        model = package.load_silero_vad(onnx=True, **model_options)
    return lambda call: package.get_speech_timestamps(torch.from_numpy(sound), model)


def race(name: str, start: Callable[[str], Job], calls: int, clock: Callable[[], float]) -> None:
    jobs, firsts = {}, {}
    times: dict[str, list[float]] = {runtime: [] for runtime in RUNTIMES}
    for call in range(calls + 1):
        for runtime in RUNTIMES[:: 1 if call % 2 else -1]:
            # The other runtime's threads spin for a while.
            time.sleep(0.3)
            began = clock()
            if call == 0:
                jobs[runtime] = start(runtime)
            jobs[runtime](call)
            if call == 0:
                firsts[runtime] = clock() - began
            else:
                times[runtime].append(clock() - began)
    print(name)
    means = {runtime: statistics.mean(each) for runtime, each in times.items()}
    for label, seconds in (("load and first call", firsts), (f"mean of {calls} later calls", means)):
        theirs, ours = (1000 * seconds[runtime] for runtime in RUNTIMES)
        print(f"  {label:<24} ONNX Runtime {theirs:7.1f} ms, sprat {ours:7.1f} ms: {theirs / ours:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["rapidocr", "silero"])
    parser.add_argument("--calls", type=int, default=10)
    parser.add_argument("--threads", type=int, default=-1, help="for RapidOCR; default: each runtime's own")
    parser.add_argument("--processor-time", action="store_true", help="for a busy machine, with --threads 1")
    options = parser.parse_args()
    sys.path.insert(0, str(ROOT / "build" / "release" / "python"))
    clock = time.process_time if options.processor_time else time.perf_counter

    def warm_imports(package: str) -> None:
        for runtime in RUNTIMES:
            with imported(package, runtime):
                pass

    if options.only != "silero":
        pages = [page(seed)[0] for seed in range(options.calls + 1)]
        warm_imports("rapidocr_onnxruntime")
        name = "RapidOCR, a page of a new size in each call"
        race(name, lambda runtime: read_pages(runtime, pages, options.threads), options.calls, clock)
    if options.only != "rapidocr":
        sound = babble(0, 30)
        warm_imports("silero_vad")
        race("Silero VAD, 30 s of sound", lambda runtime: find_speech(runtime, sound), options.calls, clock)


if __name__ == "__main__":
    main()
