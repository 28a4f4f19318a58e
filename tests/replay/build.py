"""Small warehouses, made by plain inserts."""

import json
from dataclasses import dataclass, field, replace

from replay.sql_text import literal
from warehouse.database.opening import writing
from warehouse.keys import KEY


@dataclass
class Run:
    """Curves are lists from epoch 1, or dictionaries by epoch."""

    language: str
    dev: list | dict = ()
    test: list | dict = ()
    seed: int = 0
    phase: str = "main"
    status: str = "complete"
    loss: list | dict = ()
    other: dict = field(default_factory=dict)  # (split, metric) -> curve
    outcomes: dict = field(default_factory=dict)  # split -> a curve of bit strings
    config: str = ""
    folds: int | None = None  # of a fold run


def points(curve):
    return dict(curve) if isinstance(curve, dict) else dict(enumerate(curve, start=1))


def peak(epoch, length):
    """A curve whose only best value is at `epoch`."""
    return [0.9 if at == epoch else 0.1 for at in range(1, length + 1)]


def ramp(length):
    """A test curve that tells which epoch was scored: a thousandth of it."""
    return [at / 1000 for at in range(1, length + 1)]


def folds_of(run, curves, **more):
    """A fold of `run` for each held-out curve."""
    return [
        replace(run, phase=f"fold{number}", folds=len(curves), other={("heldout", "accuracy"): curve}, **more)
        for number, curve in enumerate(curves, start=1)
    ]


def add_task(root, runs, **options):
    with writing(root) as db:
        insert_task(db, runs, **options)
    return root


def insert_task(
    db, runs, task="t", metric="accuracy", higher=True, rule=(None, None), dev_languages=None, unit="epoch",
    command=None, directions=None,
):  # fmt: skip
    values = ", ".join(map(literal, [task, unit, *rule, dev_languages, command]))
    db.execute(
        f"INSERT INTO tasks (task, unit, rule_epochs, rule_extend, dev_languages, command) VALUES ({values})"
    )
    for name, direction in ({"loss": False, metric: higher} | (directions or {})).items():
        db.execute("INSERT INTO metrics VALUES (?, ?, ?)", [task, name, direction])
    [(first,)] = db.execute("SELECT coalesce(max(run_id), 0) + 1 FROM run_index").fetchall()
    index, scores, outcomes = [], [], []
    for run_id, run in enumerate(runs, start=first):
        index.append([run_id, task, run.language, run.seed, run.phase, run.config, run.status, "import"])
        index[-1].append(json.dumps({"folds": run.folds} if run.folds else {}))
        series = {
            ("dev", metric): run.dev,
            ("test", metric): run.test,
            ("train", "loss"): run.loss,
        } | run.other
        for (split, name), curve in series.items():
            # Every other run goes in backwards, so that no policy can rely on the order of rows.
            curve = dict(reversed(points(curve).items())) if run_id % 2 else points(curve)
            scores.append(
                [run_id, split, name, str(list(curve)), str([float(value) for value in curve.values()])]
            )
        for split, curve in run.outcomes.items():
            outcomes += [[run_id, split, epoch, bits] for epoch, bits in points(curve).items()]
    db.execute(f"INSERT INTO run_index (run_id, {KEY}, status, origin, provenance) {_values(index)}")
    db.execute(
        f"""INSERT INTO score_values SELECT a, b, c, unnest(d::BIGINT[]), unnest(e::DOUBLE[])
            FROM ({_values(scores)}) AS listed(a, b, c, d, e)"""
    )
    if outcomes:
        db.execute(f"INSERT INTO outcome_bits {_values(outcomes)}")


def _values(rows):
    return "VALUES " + ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
