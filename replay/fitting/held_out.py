"""What the folds' models say about the rows that they did not train on."""

from collections.abc import Sequence, Set
from pathlib import Path
from typing import NamedTuple

import polars as pl

from warehouse.keys import HELDOUT, RunKey
from warehouse.storage.checkpoints import CheckpointStore
from warehouse.storage.journals.run_log import ExampleRow, RunHistory
from warehouse.storage.layout import run_folder

from ..checkpoints.combining.votes import vote_with_support
from ..own import confidence, predictions, recorded_splits, stored


class Guesses(NamedTuple):
    rows: list[ExampleRow]
    by_epoch: list[list[tuple[str, float]]]  # each row's prediction, and its probability


def held_out(
    root: Path, main: RunKey, folds: int, epochs: Sequence[int], device: str = "cpu"
) -> pl.DataFrame:
    """Each label as `judged` by its fold."""
    return pl.concat(
        judged([guesses_on(root, key, HELDOUT, epochs, device)], epochs, known)
        for key, known in training_sources(root, main, folds).items()
    )


def fold_keys(main: RunKey, folds: int) -> list[RunKey]:
    return [main._replace(phase=f"fold{number}") for number in range(1, folds + 1)]


def training_sources(root: Path, main: RunKey, folds: int) -> dict[RunKey, set[str]]:
    """Each fold's. It trains on the others' parts."""
    keys = fold_keys(main, folds)
    parts = {key: RunHistory.read(run_folder(root, key)).examples[HELDOUT] for key in keys}
    return {key: {row.source for other in keys if other != key for row in parts[other]} for key in keys}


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


def judged(runs: Sequence[Guesses], epochs: Sequence[int], trained_on: Set[str]) -> pl.DataFrame:
    """Each row's `source`, whether that is `unseen`, whether the runs' vote is `right`, and its `support`."""
    members, rows = [member for run in runs for member in run.by_epoch], runs[0].rows
    winners, support = vote_with_support(members, [1] * len(members), [*epochs] * len(runs))
    tag_sets = {source.partition("\t")[2] for source in trained_on}
    has_new_tags = [row.source.partition("\t")[2] not in tag_sets for row in rows]
    return pl.DataFrame(
        {
            "source": [row.source for row in rows],
            "unseen": [row.source not in trained_on for row in rows],
            "right": [winner in row.answers for winner, row in zip(winners, rows, strict=True)],
            "support": confidence.discounted(support, has_new_tags),
        }
    )
