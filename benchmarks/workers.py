"""The throughput of the whole `replay sweep` command with one worker and with two, and its memory."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET = 1.8
# Alike in size, so that neither worker idles at the end.
LANGUAGE, SEEDS = "azeri", 2


def sweep_seconds(data: Path, seeds: int, epochs: int, workers: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "replay", "sweep", "morph", "--data", str(data)]
        command += ["--languages", LANGUAGE, "--dev-languages", "none", "--seeds", str(seeds)]
        command += ["--set", f"epochs={epochs}", "--workers", str(workers), "-w", folder]
        started = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--epochs", type=int, default=300)
    arguments = parser.parse_args()

    data = arguments.data / "morph"
    sweep_seconds(data, seeds=1, epochs=1, workers=1)  # Whatever is compiled once is not timed.
    seconds = {workers: sweep_seconds(data, SEEDS, arguments.epochs, workers) for workers in (1, 2)}
    print(f"morph, {LANGUAGE}: {SEEDS} runs of {arguments.epochs} epochs, start-up included")
    for workers, taken in seconds.items():
        print(f"{workers} workers {taken:7.1f} s {SEEDS * arguments.epochs / taken:6.2f} epochs a second")
    print(f"two / one: {seconds[1] / seconds[2]:.2f} (target: at least {TARGET})")
    largest = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
    print(f"the largest process: {largest:.2f} GB (target: at most 1.5)")


if __name__ == "__main__":
    main()
