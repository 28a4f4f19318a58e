"""What the folds' models say about the rows that they did not train on."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from warehouse.keys import HELDOUT, RunKey
from warehouse.storage.checkpoints import CheckpointStore
from warehouse.storage.journals.run_log import ExampleRow, RunHistory
from warehouse.storage.layout import run_folder

from ..checkpoints.combining.votes import vote_with_support
from ..own import predictions, recorded_splits, stored


class Guesses(NamedTuple):
    rows: list[ExampleRow]
    by_epoch: list[list[tuple[str, float]]]  # each row's prediction, and its probability


def held_out(
    root: Path, main: RunKey, folds: int, epochs: Sequence[int], device: str = "cpu"
) -> pl.DataFrame:
    """Each label as `judged` by its fold, and whether that had never seen its source: `unseen`."""
    keys = [main._replace(phase=f"fold{number}") for number in range(1, folds + 1)]
    parts = [judged([guesses_on(root, key, HELDOUT, epochs, device)], epochs) for key in keys]
    # A fold trains on the others' parts.
    parts_with = Counter(source for part in parts for source in set(part["source"]))
    rows = pl.concat(parts)
    return rows.with_columns(unseen=pl.Series([parts_with[source] == 1 for source in rows["source"]]))


def guesses_on(root: Path, key: RunKey, split: str, epochs: Sequence[int], device: str = "cpu") -> Guesses:
    folder = run_folder(root, key)
    history = RunHistory.read(folder)
    blueprint, checkpoints = stored.Blueprint.of_run(key, history), CheckpointStore(folder, history.frames)
    found = Guesses([row for row in history.examples[split] for _ in range(row.copies)], [])
    sources = [recorded_splits.example_of(blueprint.spec.data, row).source for row in found.rows]
    with recorded_splits.as_in_a_sweep():
        model = blueprint.build(device).eval()
        for epoch in epochs:
            stored.load_weights(model, checkpoints.read(epoch).weights())
            found.by_epoch.append(predictions.guesses(blueprint.spec, model, sources))
    return found


def judged(runs: Sequence[Guesses], epochs: Sequence[int]) -> pl.DataFrame:
    """The runs' vote on each row: `source`, whether it is `right`, and its `support`."""
    members, rows = [member for run in runs for member in run.by_epoch], runs[0].rows
    winners, support = vote_with_support(members, [1] * len(members), [*epochs] * len(runs))
    right = [winner in row.answers for winner, row in zip(winners, rows, strict=True)]
    return pl.DataFrame({"source": [row.source for row in rows], "right": right, "support": support})
