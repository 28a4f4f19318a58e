"""An epoch of each task on a GPU and on one core, by the clock."""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

import torch

from trainers.data.datasets import load_dataset
from trainers.spec import load_spec
from trainers.training.trainer import Trainer
from warehouse.keys import RunKey
from warehouse.storage.journals.run_log import RunLog

from .transl import timed_epoch

# The epochs before those that are timed let the model learn to end its words.
CASES = [("morph", "adyghe", 10), ("norm", "icelandic", 3), ("transl", "hindi", 2)]
TIMED = 5


def epoch_seconds(data: Path, task: str, language: str, untimed: int, device: str) -> tuple[float, float]:
    """The medians for training and for scoring. Both end by reading from the device, which waits for it."""
    spec, key = load_spec(task), RunKey(task, language, 1, "main")
    trainer = Trainer(spec, load_dataset(spec, data / task, language), key, device)
    with tempfile.TemporaryDirectory() as folder, RunLog(Path(folder), key) as log:
        times = [
            timed_epoch(trainer, log, epoch, time.perf_counter) for epoch in range(1, untimed + TIMED + 1)
        ]
    training, scoring = map(median, zip(*times[untimed:], strict=True))
    return training, scoring


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    data = parser.parse_args().data
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}: the median of {TIMED} epochs")
    print(f"{'':14}{'train':>8}{'score, record':>15}{'epoch':>8}")
    for task, language, untimed in CASES:
        for device in ("cuda", "cpu"):
            training, scoring = epoch_seconds(data, task, language, untimed, device)
            print(f"{task:8}{device:6}{training:8.3f}{scoring:15.3f}{training + scoring:8.3f}", flush=True)
    print(f"most memory on the card: {torch.cuda.max_memory_reserved() / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
