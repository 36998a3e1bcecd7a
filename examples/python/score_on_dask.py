"""Scores a folder of .npy inputs on a Dask cluster: score_on_dask.py MODEL FOLDER [SCHEDULER]."""

import sys
from pathlib import Path

import numpy as np
import sprat
from dask.distributed import Client


def top_class(path: Path, model: sprat.Model) -> int:
    return int(model(np.load(path)).argmax())


def main(model_path: str, folder: str, scheduler: str | None = None) -> None:
    paths = sorted(Path(folder).glob("*.npy"))
    local = {} if scheduler else {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with Client(scheduler, **local) as client:
        # Sent once to each worker. Dask spreads the work, so each model takes one thread.
        model = client.scatter(sprat.load(model_path, threads=1), broadcast=True)
        for path, index in zip(paths, client.gather(client.map(top_class, paths, model=model)), strict=True):
            print(path.name, index)


if __name__ == "__main__":
    main(*sys.argv[1:])
