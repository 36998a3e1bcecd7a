"""Write the fixtures again, with LiteRT's and TFLite Micro's outputs: `python -m tests.tflite.make_data`."""

import numpy as np

from tests.tflite.agreement import DATA
from tests.tflite.cases import CASES


def main():
    for name, case in CASES.items():
        content, calls, results = case.make(seed=0)
        (DATA / f"{name}.tflite").write_bytes(content)
        arrays = {
            f"{side} {call} {i}": array
            for side, rows in {"input": calls, **results}.items()
            for call, row in enumerate(rows)
            for i, array in enumerate(row)
        }
        np.savez_compressed(DATA / f"{name}.npz", **arrays)


if __name__ == "__main__":
    main()
