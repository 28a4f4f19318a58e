"""How study.tar.xz and answers.json.xz were written. It runs only under commit 52ff0cb: see README.md."""

import contextlib
import io
import json
import lzma
import random
import shutil
import sys
import tarfile
import tempfile
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import safetensors.numpy

import replay
from replay.cli.main import main
from tests.trainers import toy
from warehouse import Recorder

from . import questions
from .questions import AVERAGES, HERE

STUDY = Path("/tmp/format2-study")
LANGUAGES = ("basque", "võro")
EXAMPLES = 20

trainer = import_module("replay.own.trainers.training.trainer")


def cli(*arguments):
    out = io.StringIO()
    with patch.object(sys, "argv", ["replay", *map(str, arguments)]), contextlib.redirect_stdout(out):
        try:
            main()
        except SystemExit as stop:
            if stop.code:
                raise
    return SimpleNamespace(out=out.getvalue())


def sweep():
    toy.write_task(Path("data"))
    train, seed_from = trainer.Trainer.train, trainer.seed_from

    def train_until_stopped(self, epoch):
        if (self._key.language, self._key.config, epoch) == ("bb", "learning_rate=0.01", 3):
            raise KeyboardInterrupt
        return train(self, epoch)

    with (
        patch.object(trainer.Trainer, "train", train_until_stopped),
        # With seeds that no sweep uses, a run that starts again cannot pass for one that was resumed.
        patch.object(trainer, "seed_from", lambda *labels: seed_from("stored", *labels)),
        contextlib.suppress(SystemExit),
    ):
        cli(*questions.SWEEP)
    replay.pick(*questions.SWEPT, task="grid", each_config=True)
    cli(
        "checkout",
        "average:3,at=4,config=learning_rate=0.03",
        "--task",
        "grid",
        "--language",
        "aa",
        "-o",
        "model",
    )


def model_at(label, epoch):
    """An invented model: it is right on the examples whose weight is above a split's threshold."""
    chance = random.Random(f"{label} {epoch}")
    levels = [chance.gauss(epoch / 8, 0.5) for _ in range(EXAMPLES)]
    return {"layer.weight": np.float32(levels), "steps": np.array([epoch])}


def evaluate(weights, split, run=None):
    right = weights["layer.weight"] > {"dev": 0.3, "test": 0.4}[split]
    return {"accuracy": right.mean(), "outcomes": right}


def save(weights, name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    safetensors.numpy.save_file(weights, name)
    return str(name)


def record_epochs(run, label, epochs, folder=None):
    for epoch in epochs:
        weights = model_at(label, epoch)
        scores = {split: evaluate(weights, split) for split in ("dev", "test")}
        outcomes = {split: scores[split].pop("outcomes") for split in scores}
        kept = {"weights": weights}
        if folder:
            kept = {"checkpoint": save(weights, folder / f"epoch-{epoch}.safetensors")}
        run.record(epoch, train={"loss": 1 / epoch}, outcomes=outcomes, **scores, **kept)


def record():
    folders = {"weighed": None, "pruned": None, "relative": Path("out"), "absolute": STUDY / "far"}
    for task, folder in folders.items():
        for language in LANGUAGES:
            with Recorder(task, language, 1) as run:
                record_epochs(run, f"{task} {language}", range(1, 7), folder and folder / language)

    # The rewind discards the scores of the later averages, which are then scored anew.
    replay.score(evaluate, *AVERAGES, "average:2,at=6", task="weighed")
    with Recorder("weighed", "basque", 1, resume=True) as run:
        record_epochs(run, "rewound", range(4, 7))
    replay.score(evaluate, *AVERAGES, task="weighed")

    replay.score(lambda *_: {"accuracy": 0.99}, *AVERAGES, "average:2,at=6", task="relative")
    replay.score(evaluate, *AVERAGES, task="relative", again=True)

    replay.score(evaluate, *AVERAGES, task=["pruned", "absolute"])
    cli("prune", "fixed:2", "fixed:5", "--task", "pruned", "--yes")
    shutil.rmtree("far")


def import_logs():
    for language in LANGUAGES:
        for trial in (1, 2):
            folder = Path("logs/logged", language, f"trial_{trial}")
            rows = ["epoch,dev_accuracy,test_accuracy,checkpoint"]
            for epoch in range(1, 7):
                weights = model_at(folder, epoch)
                name = save(weights, f"trials/{language}-{trial}/epoch-{epoch}.safetensors")
                dev, test = (evaluate(weights, split)["accuracy"] for split in ("dev", "test"))
                rows.append(f"{epoch},{dev},{test},{name}")
            folder.mkdir(parents=True)
            (folder / "metrics.csv").write_text("\n".join(rows) + "\n")
            (folder / "hparams.json").write_text(json.dumps({"lr": trial / 100}))
    cli(*questions.IMPORT)
    replay.score(evaluate, *(f"{policy},config={n}" for policy in AVERAGES for n in (1, 2)), task="logged")


def export():
    cli("export", "exported")
    cli("export", "passing", "--task", "grid")
    cli("import", "passing", "--task", "copied")
    shutil.rmtree("passing")


def record_unseen():
    """No command runs after this, so these runs are in their journals alone."""
    for language in LANGUAGES:
        options = {"config": "wide", "hyperparameters": {"width": 64}, "shared_model": True, "unit": "step"}
        with Recorder("shared", language, 1, **options) as run:
            record_epochs(run, "shared", (2, 4))


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def store_study():
    STUDY.mkdir()
    try:
        with contextlib.chdir(STUDY):
            for step in (sweep, record, import_logs, export, record_unseen):
                step()
            with tarfile.open(HERE / "study.tar.xz", "w:xz") as archive:
                for path in sorted(Path().iterdir()):
                    archive.add(path, filter=anonymous)
    finally:
        shutil.rmtree(STUDY)


def store_answers():
    answers = {}
    for name, ask in (questions.QUESTIONS | {"resume": questions.resume}).items():
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            questions.unpack(folder)
            answers[name] = ask(cli)
    (HERE / "answers.json.xz").write_bytes(lzma.compress(json.dumps(answers, indent=1).encode()))


if __name__ == "__main__":
    with patch("replay.own.workers.local_workers", toy.in_this_process):
        store_study()
        store_answers()
