"""What the folds' models say about the rows that they did not train on."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from warehouse.keys import HELDOUT, RunKey
from warehouse.storage.checkpoints import CheckpointStore
from warehouse.storage.journals.run_log import RunHistory
from warehouse.storage.layout import run_folder

from ..checkpoints.combining.votes import vote_with_support
from ..own import predictions, recorded_splits, stored


def held_out(
    root: Path, main: RunKey, folds: int, epochs: Sequence[int], device: str = "cpu"
) -> pl.DataFrame:
    """Each label as a vote of its fold's `epochs` fares on it: `source`, `right`, `support`, `unseen`."""
    keys = [main._replace(phase=f"fold{number}") for number in range(1, folds + 1)]
    with recorded_splits.as_in_a_sweep():
        parts = [_judged(root, key, epochs, device) for key in keys]
    # A fold trains on the others' parts.
    parts_with = Counter(source for part in parts for source in set(part["source"]))
    rows = pl.concat(parts)
    return rows.with_columns(unseen=pl.Series([parts_with[source] == 1 for source in rows["source"]]))


def _judged(root: Path, key: RunKey, epochs: Sequence[int], device: str) -> pl.DataFrame:
    folder = run_folder(root, key)
    history = RunHistory.read(folder)
    blueprint, checkpoints = stored.Blueprint.of_run(key, history), CheckpointStore(folder, history.frames)
    rows = [row for row in history.examples[HELDOUT] for _ in range(row.copies)]
    sources = [recorded_splits.example_of(blueprint.spec.data, row).source for row in rows]
    model, guesses = blueprint.build(device).eval(), []
    for epoch in epochs:
        stored.load_weights(model, checkpoints.read(epoch).weights())
        guesses.append(predictions.guesses(blueprint.spec, model, sources))
    winners, support = vote_with_support(guesses, [1] * len(epochs), epochs)
    right = [winner in row.answers for winner, row in zip(winners, rows, strict=True)]
    return pl.DataFrame({"source": [row.source for row in rows], "right": right, "support": support})
