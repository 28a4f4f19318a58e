"""A transliteration epoch (train, dev, test, record) beside a plain version of the same model.

The plain version calls the decoder once for each action in training, and decodes one word at a time.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from unittest.mock import patch

import torch

from trainers.data.datasets import load_dataset
from trainers.examples import Source, Symbols
from trainers.models.base import Model
from trainers.models.hard_attention.model import HardAttention, Item
from trainers.spec import load_spec
from trainers.training.trainer import Trainer
from warehouse.keys import RunKey
from warehouse.storage.journals.run_log import RunLog

TARGET = 20


class PlainHardAttention(HardAttention):
    backward = Model.backward

    def loss(self, batch: Sequence[Item]) -> torch.Tensor:
        return torch.stack([self.loss_one(item) for item in batch]).mean()

    def prepare(self, sources: Sequence[Source]) -> Sequence[Source]:
        return sources

    def decode(self, prepared: Sequence[Source]) -> list[Symbols]:
        return [self.decode_one(source) for source in prepared]


def timed_epoch(
    trainer: Trainer, log: RunLog, epoch: int, clock: Callable[[], float] = time.process_time
) -> tuple[float, float]:
    started = clock()
    loss = trainer.train(epoch)
    trained = clock()
    trainer.score_and_record(log, epoch, loss)
    return trained - started, clock() - trained


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--language", default="hindi")
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()

    spec = load_spec("transl")
    dataset = load_dataset(spec, arguments.data / "transl", arguments.language)
    key = RunKey("transl", arguments.language, 1, "main")
    tuned = Trainer(spec, dataset, key)
    with patch("trainers.inference.stored.model_class", return_value=PlainHardAttention):
        plain = Trainer(spec, dataset, key)
    assert isinstance(plain.model, PlainHardAttention)

    times: dict[str, list[tuple[float, float]]] = {"plain": [], "tuned": []}
    with (
        tempfile.TemporaryDirectory() as folder,
        RunLog(Path(folder, "plain"), key) as plain_log,
        RunLog(Path(folder, "tuned"), key) as tuned_log,
    ):
        # Taking turns keeps a drifting machine from favouring one side.
        for epoch in range(1, arguments.epochs + 1):
            times["plain"].append(timed_epoch(plain, plain_log, epoch))
            times["tuned"].append(timed_epoch(tuned, tuned_log, epoch))
        logs = {"plain": plain_log, "tuned": tuned_log}
        accuracy = {
            name: log.history.curve("dev", "accuracy")[arguments.epochs] for name, log in logs.items()
        }

    print(f"transl, {arguments.language}: CPU seconds, the median of {arguments.epochs} epochs, one thread")
    print(f"{'':8}{'train':>8}{'score, record':>15}{'epoch':>8}{'dev accuracy':>14}")
    totals = {name: median(map(sum, epochs)) for name, epochs in times.items()}
    for name, epochs in times.items():
        training, scoring = map(median, zip(*epochs, strict=True))
        print(f"{name:8}{training:8.2f}{scoring:15.2f}{totals[name]:8.2f}{accuracy[name]:14.3f}")
    ratio = totals["plain"] / totals["tuned"]
    print(f"{ratio:.1f} times as fast (target: {TARGET}): {'met' if ratio >= TARGET else 'MISSED'}")


if __name__ == "__main__":
    main()
