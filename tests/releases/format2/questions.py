"""What is asked of the stored study. Each question runs in an unpacked copy, and is given a `cli` runner.

They ask what is stored, and spell out each epoch, metric and config, so that no default bears on an answer.
"""

import json
import tarfile
from functools import partial
from pathlib import Path

import replay

from ..format1.questions import checkout, predict, table

HERE = Path(__file__).resolve().parent

RUN = "task, language, seed, phase, config"
VIEWS = {
    "runs": RUN,
    "scores": f"{RUN}, epoch, split, metric",
    "checkpoints": f"{RUN}, epoch",
    "predictions": f"{RUN}, epoch, split, example",
    "outcomes": f"{RUN}, epoch, split, example",
}
SWEEP = ["sweep", "data/toy.toml", "--data", "data", "--name", "grid", "--set", "epochs=4"]
SWEEP += ["--set", "batch_size=2", "--set", "dropout=0"]
SWEEP += ["--languages", "aa,bb", "--dev-languages", "aa", "--grid", "learning_rate=0.03,0.01"]
IMPORT = ["import", "logs", "--layout", "{task}/{language}/trial_{config}/metrics.csv"]

AVERAGES = ["average:2,at=3", "average:3,at=6", "ema:0.5,at=4,start=first", "soup:3,budget=6"]
SWEPT = ["average:2,at=2", "average:3,at=4", "ema:0.5,at=4,start=first", "vote:3,at=4"]
# The combinations whose scores each task holds.
COMBINED = {"grid": SWEPT, "copied": SWEPT} | dict.fromkeys(
    ["weighed", "pruned", "relative", "absolute", "logged"], AVERAGES
)
ACCURACY = {"metric": "test/accuracy", "select_on": "dev/accuracy"}
EXPORTED = [task for task in COMBINED if task != "copied"]


def unpack(folder):
    """The warehouse is ./replay-warehouse there, where commands look by default."""
    with tarfile.open(HERE / "study.tar.xz") as archive:
        archive.extractall(folder, filter="data")


def view(cli, name):
    found = table(replay.sql(f"FROM {name} ORDER BY {VIEWS[name]}"))
    if name == "runs":
        for row in found["rows"]:
            row[7:9] = [text and json.loads(text) for text in row[7:9]]  # JSON, whose spacing is no promise
    return found


def combined(cli, task):
    picks = replay.pick(*COMBINED[task], task=task, each_config=True, **ACCURACY)
    labels = ["policy", "language", "seed", "config"]
    return table(picks.select(*labels, "members", "dev", "test").sort(labels))


def combined_outcomes(cli, task, language):
    """McNemar's test reads the outcomes that are stored with a combination's score."""
    policies = [f"{policy},config=learning_rate=0.03" for policy in ("fixed:1", *SWEPT)]
    if task != "grid":
        policies = ["fixed:1", *AVERAGES]
    found = replay.compare(*policies, task=task, language=language, by="language", **ACCURACY)
    return table(found.select("policy", "gained", "lost"))


def checked_out(cli, policy, task, language):
    found = checkout(cli, policy, task, language, 1)["files"]
    return {name: held for name, held in found.items() if name.endswith(".safetensors")}


QUESTIONS = {
    **{f"view {name}": partial(view, name=name) for name in VIEWS},
    **{f"combined {task}": partial(combined, task=task) for task in COMBINED},
    "outcomes grid": partial(combined_outcomes, task="grid", language="aa"),
    "outcomes weighed": partial(combined_outcomes, task="weighed", language="basque"),
    "checkout swept": partial(
        checked_out, policy="fixed:3,config=learning_rate=0.01", task="grid", language="aa"
    ),
    "checkout rewound": partial(checked_out, policy="fixed:5", task="weighed", language="basque"),
    "checkout pruned": partial(checked_out, policy="fixed:5", task="pruned", language="basque"),
    "checkout average": partial(checked_out, policy=AVERAGES[1], task="weighed", language="basque"),
    "checkout named average": partial(checked_out, policy=AVERAGES[1], task="relative", language="basque"),
    "predict folder": lambda cli: predict(cli, "model"),
}


def losses():
    query = f"""SELECT language, phase, config, epoch, value FROM scores
                WHERE task = 'grid' AND split = 'train' AND metric = 'loss' ORDER BY {RUN}, epoch"""
    return {" ".join(map(str, row[:4])): row[4] for row in replay.sql(query).rows()}


def resume(cli):
    """The training loss of every epoch, once the stopped run has ended and all have gone one further."""
    cli(*SWEEP, "--train-to", 5)
    return losses()
