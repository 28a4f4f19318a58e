"""The throughput of the whole `replay sweep` command with one worker and with two."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET = 1.8
# Alike in size, so that neither worker idles at the end.
LANGUAGE, SEEDS = "azeri", 2


def sweep_seconds(data: Path, workers: int, epochs: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-m",
            "replay",
            "sweep",
            "morph",
            "--data",
            str(data / "morph"),
            "-w",
            folder,
        ]
        command += ["--languages", LANGUAGE, "--seeds", str(SEEDS), "--dev-languages", "none"]
        command += ["--set", f"epochs={epochs}", "--workers", str(workers)]
        started = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--epochs", type=int, default=300)
    arguments = parser.parse_args()

    seconds = {workers: sweep_seconds(arguments.data, workers, arguments.epochs) for workers in (1, 2)}
    print(f"morph, {LANGUAGE}: {SEEDS} runs of {arguments.epochs} epochs, start-up included")
    for workers, taken in seconds.items():
        print(f"{workers} workers {taken:7.1f} s {SEEDS * arguments.epochs / taken:6.2f} epochs a second")
    print(f"two / one: {seconds[1] / seconds[2]:.2f} (target: at least {TARGET})")


if __name__ == "__main__":
    main()
