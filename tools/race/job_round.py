"""One round of one job in one runtime. It takes a fresh process, so that nothing is planned or cached yet.

python -m tools.race.job_round RUNTIME JOB FOLDER THREADS ISA RESULTS.npz
"""

import functools
import importlib
import json
import sys
import time
from pathlib import Path

import numpy as np

from tools.race.jobs import JOBS, Array
from tools.race.memory import PeakMemory
from tools.race.rivals import onnxruntime_session

KEPT_VALUES = 2048


class TimedModel:
    def __init__(self, runtime: str, path: Path, threads: int, isa: str) -> None:
        if runtime == "sprat":
            model = importlib.import_module("sprat").load(path, threads=threads, isa=isa)
            inputs, outputs, self.run = model.inputs, model.outputs, model.run
        else:
            session = onnxruntime_session(path, threads)
            inputs, outputs = session.get_inputs(), session.get_outputs()
            self.run = functools.partial(session.run, None)
        self.inputs: list[str] = [each.name for each in inputs]
        self.outputs: list[str] = [each.name for each in outputs]
        # One thread's processor time leaves out what other programs take. Several would count their waiting.
        self.clock = time.process_time if threads == 1 else time.perf_counter
        self.seconds = 0.0

    def __call__(self, **feed: Array) -> list[Array]:
        feed = {name: feed[name] for name in self.inputs}
        start = self.clock()
        results: list[Array] = self.run(feed)
        self.seconds += self.clock() - start
        return results


def sample_of(result: Array) -> Array:
    """Evenly spread values, since whole results would count in the peak memory."""
    places = np.linspace(0, result.size - 1, min(result.size, KEPT_VALUES)).astype(int)
    return np.take(result, places)


def main() -> None:
    runtime, name, folder, threads, isa, results = sys.argv[1:]
    job = JOBS[name]
    for library in (runtime, "PIL.Image"):
        importlib.import_module(library)
    memory = PeakMemory()
    start = time.perf_counter()
    models = [TimedModel(runtime, Path(folder) / file, int(threads), isa) for file in job.files]
    load_ms = 1000 * (time.perf_counter() - start)
    checks = [(each.size, sample_of(each)) for each in job.calls(np.random.default_rng(0), *models)]
    figures = {
        "ms": 1000 * sum(model.seconds for model in models),
        "load_ms": load_ms,
        "memory_bytes": memory.added(),
        "sizes": [size for size, _ in checks],
    }
    np.savez(results, *(sample for _, sample in checks))
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
