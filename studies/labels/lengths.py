"""Which model and how many updates suit other sizes and tasks? Reads no test file, and writes lengths.csv.

Each row is one run, scored by a vote of five checkpoints from the last tenth of that many updates.
"""

import argparse
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from replay.own.trainers.data.datasets import load_dataset
from replay.own.trainers.examples import Dataset
from replay.own.trainers.models.settings import SETTINGS
from replay.own.trainers.spec import load_spec
from replay.own.trainers.training.trainer import Trainer

from warehouse.keys import RunKey

from . import HERE

POINTER, HARD = "pointer-generator", "hard-attention"
_JUDGED = 500
# Task, language, training rows, model, and the first of three numbers of updates that double.
TRIALS = [
    *(("transl", name, rows, HARD, 4000) for name in ("hindi", "hebrew") for rows in (100, 500)),
    *(("transl", name, 500, POINTER, 400) for name in ("hindi", "hebrew")),
    *(("norm", "icelandic", rows, HARD, updates) for rows, updates in ((500, 4000), (5000, 20000))),
    *(("norm", "icelandic", rows, POINTER, updates) for rows, updates in ((500, 400), (5000, 1600))),
    ("norm", "icelandic", 100, HARD, 2000),
    ("norm", "icelandic", 100, POINTER, 400),
    *(("morph", name, 50, POINTER, 600) for name in ("galician", "icelandic")),
    *(("morph", name, 800, POINTER, 1200) for name in ("galician", "icelandic")),
]


def accuracies(data: Path, task: str, language: str, rows: int, model: str, first: int) -> Iterator[tuple]:
    spec = load_spec(task, ["dev_limit=0"])
    spec = spec.model_copy(update={"files": spec.files.model_copy(update={"test": None})})
    whole = load_dataset(spec, data / task, language)
    # morph has only 100 training rows, so larger runs borrow from its dev file.
    pool = whole.train + whole.dev
    judged = pool[max(rows, len(whole.train)) :]
    judged = judged[:: max(1, len(judged) // (2 * _JUDGED))]
    spec = spec.model_copy(update={"model": model, "settings": SETTINGS[model]()})
    trainer = Trainer(spec, Dataset(pool[:rows], [], []), RunKey(task, language, 1, "main"))
    prepared = trainer.model.prepare([example.source for example in judged])
    batches, trained = math.ceil(rows / spec.settings.batch_size), 0
    for updates in (first, 2 * first, 4 * first):
        last = math.ceil(updates / batches)
        voting, said = range(last, trained, -max(1, last // 40))[:5], []
        for epoch in range(trained + 1, last + 1):
            trainer.train(epoch)
            if epoch in voting:
                said.insert(0, trainer.model.eval().decode(prepared))
        winners = (Counter(votes).most_common(1)[0][0] for votes in zip(*said, strict=True))
        right = sum(winner in one.answers for winner, one in zip(winners, judged, strict=True))
        trained = last
        yield task, language, rows, model, updates, round(right / len(judged), 3)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--data", type=Path, required=True, help="the folder with morph, norm and transl")
    data, found = options.parse_args().data, []
    for trial in TRIALS:
        found += accuracies(data, *trial)
        print(*trial[:4], *(row[-2:] for row in found[-3:]), flush=True)
    columns = ["task", "language", "rows", "model", "updates", "dev"]
    pl.DataFrame(found, schema=columns, orient="row").write_csv(HERE / "lengths.csv")


if __name__ == "__main__":
    main()
