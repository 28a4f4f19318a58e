"""A norm epoch beside `onmt_train` and `onmt_translate`, in CPU seconds on one thread.

OpenNMT's commands run in this process. Their start-up is the time of the same command on one batch
or one word, and is taken off. `onmt_translate` is given our weights, so both sides write the same words.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import torch

from trainers.data.datasets import load_dataset
from trainers.examples import Dataset, Symbols
from trainers.inference.stored import load_model
from trainers.models.opennmt.network import symbol_token
from trainers.spec import TaskSpec, load_spec
from trainers.training.trainer import Trainer
from warehouse.keys import RunKey
from warehouse.storage.journals.run_log import RunLog

TARGET = 4


def seconds(work: Callable[..., object], *arguments: object) -> float:
    started = time.process_time()
    work(*arguments)
    return time.process_time() - started


def as_line(symbols: Symbols) -> str:
    return " ".join(map(symbol_token, symbols))


def write_lines(name: str, lines: Iterable[str]) -> None:
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


class Peer:
    """OpenNMT's own commands, on files in the current folder."""

    def __init__(self, spec: TaskSpec, dataset: Dataset, vocabulary: dict[str, list[str]]) -> None:
        self._steps = len(dataset.train) // spec.settings.batch_size
        write_lines("train.src", (as_line(example.source.symbols) for example in dataset.train))
        write_lines("train.tgt", (as_line(example.answers[0]) for example in dataset.train))
        write_lines("all.src", (as_line(example.source.symbols) for example in dataset.dev + dataset.test))
        write_lines("one.src", [as_line(dataset.dev[0].source.symbols)])
        for side in ("source", "target"):
            write_lines(f"{side}.vocab", map(symbol_token, vocabulary[side]))
        settings = spec.settings.model_dump()
        config = {
            "data": {"train": {"path_src": "train.src", "path_tgt": "train.tgt"}},
            "src_vocab": "source.vocab",
            "tgt_vocab": "target.vocab",
            "encoder_type": "brnn",
            "layers": 1,
            "word_vec_size": settings["embedding_size"],
            "hidden_size": settings["hidden_size"],
            "dropout": settings["dropout"],
            "optim": "adam",
            "learning_rate": settings["learning_rate"],
            "batch_size": settings["batch_size"],
            "bucket_size": len(dataset.train),
            "num_workers": 0,
            "seed": 1,
        }
        Path("config.yaml").write_text(json.dumps(config))
        self._train(1)  # Pays for the imports.

    def train_epoch(self) -> float:
        return seconds(self._train, 1 + self._steps) - seconds(self._train, 1)

    def translate(self) -> float:
        return seconds(self._translate, "all") - seconds(self._translate, "one")

    def _train(self, steps: int) -> None:
        from onmt.bin.train import main

        self._run(main, f"-config config.yaml -train_steps {steps}")

    def _translate(self, name: str) -> None:
        from onmt.bin.translate import main

        self._run(main, f"-model ours.pt -src {name}.src -output {name}.out -beam_size 1")

    @staticmethod
    def _run(main: Callable[[], None], arguments: str) -> None:
        with patch.object(sys, "argv", ["onmt", *arguments.split()]), patch("logging.Logger.handle"):
            main()


def measure(data: Path, language: str, rounds: int) -> None:
    spec, key = load_spec("norm"), RunKey("norm", language, 1, "main")
    dataset = load_dataset(spec, data / "norm", language)
    trainer = Trainer(spec, dataset, key)
    times = []
    with tempfile.TemporaryDirectory() as folder, chdir(folder), RunLog(Path(folder), key) as run:
        run.start("sweep", {}, model=trainer.blueprint.to_record())
        peer = Peer(spec, dataset, trainer.blueprint.vocabulary)
        trainer.score_and_record(run, 1, trainer.train(1))
        # The sides take turns, so that a drift in the machine's speed falls on both.
        for epoch in range(2, 2 + rounds):
            ours = seconds(trainer.train, epoch), seconds(trainer.score_and_record, run, epoch, 0.0)
            _, model = load_model(Path(folder), key, epoch)
            torch.save(model.translator_checkpoint(), "ours.pt")
            times.append((*ours, peer.train_epoch(), peer.translate()))
        theirs = Path("all.out").read_text(encoding="utf-8").splitlines()
    sources = [example.source for example in dataset.dev + dataset.test]
    distinct = list(dict.fromkeys(sources))
    outputs = dict(zip(distinct, model.decode(model.prepare(distinct)), strict=True))
    same = sum(as_line(outputs[source]) == line for source, line in zip(sources, theirs, strict=True))

    train, score, peer_train, peer_score = map(statistics.median, zip(*times, strict=True))
    ratio = (peer_train + peer_score) / (train + score)
    print(f"norm, {language}: CPU seconds an epoch, median of {rounds}")
    print(f"{'':32}{'train':>8}{'score':>8}{'epoch':>8}")
    print(
        f"{'onmt_train + onmt_translate':32}{peer_train:8.2f}{peer_score:8.2f}{peer_train + peer_score:8.2f}"
    )
    print(f"{'ours, with recording':32}{train:8.2f}{score:8.2f}{train + score:8.2f}")
    print(f"{ratio:.2f} times as fast (target: {TARGET}): {'met' if ratio >= TARGET else 'MISSED'}")
    print(f"{same:,} of {len(sources):,} outputs equal onmt_translate's")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--language", default="icelandic")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # OpenNMT's, about torch's future.
    measure(options.data.absolute(), options.language, options.rounds)
