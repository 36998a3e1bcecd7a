"""What a call through Python or Java adds to a tiny model's time in the command."""

import statistics
import sys
import timeit

import numpy as np

from tools import java

BUILD = java.ROOT / "build" / "release"
MODEL = java.ROOT / "tests" / "onnx" / "data" / "caffe2" / "add.onnx"


def main() -> None:
    sys.path.insert(0, str(BUILD / "python"))
    import sprat

    model = sprat.load(MODEL, threads=1)
    x = np.full(model.inputs[0].shape, 0.5, np.float32)
    native = 1000 * sprat.bench(model, x, runs=20_000).latency_ms["median"]
    python = statistics.median(timeit.repeat(lambda: model(x), number=1000, repeat=21)) * 1000
    jvm = java.repeat(MODEL, 400_000, BUILD).microseconds
    print(f"A call takes {native:.2f} us. Python adds {python - native:.2f}, Java {jvm - native:.2f}")


if __name__ == "__main__":
    main()
