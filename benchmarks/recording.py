"""Recording an epoch of 50 million float32 weights, beside `safetensors` saving them with a sync."""

import argparse
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import safetensors.numpy

from warehouse import Recorder
from warehouse.storage.files import sync

TENSORS = 100


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def save(weights: dict[str, np.ndarray], path: Path) -> None:
    safetensors.numpy.save_file(weights, path)
    sync(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=50)
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()
    rng, size = np.random.default_rng(0), arguments.millions * 10**6 // TENSORS
    weights = {f"layer{n}": 0.02 * rng.standard_normal(size, np.float32) for n in range(TENSORS)}
    model = sum(array.nbytes for array in weights.values())

    def train() -> None:
        step = 1e-4 * rng.standard_normal(size, np.float32)
        for array in weights.values():
            array += step

    with tempfile.TemporaryDirectory() as folder:
        with Recorder("timed", "aa", 1, warehouse=Path(folder, "warehouse")) as run:
            theirs, ours = [], []
            for epoch in range(1, arguments.epochs + 1):
                train()
                theirs.append(seconds(partial(save, weights, Path(folder, f"{epoch}.safetensors"))))
                ours.append(seconds(partial(run.record, epoch, dev={"accuracy": 0.5}, weights=weights)))
        stored = sum(path.stat().st_size for path in Path(folder).rglob("*.zst")) / arguments.epochs
        # Tracing, which sees all arrays and bytes, is slow. So it has a run of its own.
        tracemalloc.start()
        with Recorder("traced", "aa", 1, warehouse=Path(folder, "warehouse")) as run:
            for epoch in (1, 2):
                train()
                run.record(epoch, dev={"accuracy": 0.5}, weights=weights)
        peak = tracemalloc.get_traced_memory()[1]

    print(f"recording {arguments.millions} million weights, the median of {arguments.epochs} epochs")
    print(
        f"time: {median(ours):.2f} s against safetensors' {median(theirs):.2f}, "
        f"{median(ours) / median(theirs):.1f} times as long (target: at most 6)"
    )
    print(f"memory beyond the model: {peak / model:.2f} copies (target: at most 2)")
    print(f"a file: {stored / model:.0%} of the model's size")


if __name__ == "__main__":
    main()
