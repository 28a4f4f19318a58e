"""Votes over the predictions of several checkpoints, of one run or of several.

The prediction with the most weight wins. Of equals, the one given at the latest epoch does, and then the
first in the order of their characters. So no run's name or place has a say.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import duckdb
import numpy as np
import polars as pl

from warehouse.errors import NoWeights
from warehouse.keys import IS_KEY, RunKey

from ...engine.combination import Combination
from .label_metrics import fits, readings


class Recorded:
    """All that a run predicted on one split. A prediction holds until its example's next one."""

    def __init__(self, db: duckdb.DuckDBPyConnection, key: RunKey, split: str) -> None:
        self.key, self.split = key, split
        run = f"run_id = (SELECT run_id FROM run_index WHERE {IS_KEY}) AND split = ?"

        def rows(query: str) -> list[Any]:
            return db.execute(query, [*key, split]).fetchall()

        listed = rows(f"SELECT source, answers, copies FROM examples WHERE {run} ORDER BY example")
        self.sources: list[str] = [source for source, _, _ in listed]
        self.examples: list[tuple[list[str], int]] = [(answers, copies) for _, answers, copies in listed]
        [(origin,)] = db.execute(f"SELECT origin FROM run_index WHERE {IS_KEY}", key).fetchall()
        self.is_swept: bool = origin == "sweep"
        table = "outcome_bits" if self.is_swept else "prediction_changes"
        self.epochs = {
            epoch for (epoch,) in rows(f"SELECT DISTINCT epoch FROM {table} WHERE {run}") if listed
        }
        query = f"SELECT metric, map(list(epoch), list(value)) FROM score_values WHERE {run} GROUP BY metric"
        self._scores: dict[str, dict[int, float]] = {} if self.is_swept else dict(rows(query))
        query = f"""SELECT dense_rank() OVER (ORDER BY example) - 1 AS example, epoch,
                           prediction, probabilities
                    FROM prediction_changes WHERE {run} ORDER BY epoch"""
        self._changes = pl.DataFrame(db.sql(query, params=[*key, split]))

    def said(self, epochs: Sequence[int]) -> pl.DataFrame:
        """`prediction` and `probabilities` for each of the rising epochs, and in each for every example."""
        if lacking := sorted(set(epochs) - self.epochs):
            raise NoWeights(
                f"{self.key} has no predictions on {self.split} at {lacking[0]}. Record them, or for a "
                "sweep run `replay rescore` again"
            )
        example, epoch = (self._changes[name].to_numpy() for name in ("example", "epoch"))
        # Changes are in order of time, so an example's latest one so far is that with the highest row number.
        rows = np.zeros((len(epochs), len(self.examples)), np.int64)  # [epochs, examples]
        seen = np.searchsorted(epoch, epochs[-1], "right")
        np.maximum.at(rows, (np.searchsorted(epochs, epoch[:seen]), example[:seen]), np.arange(seen))
        return self._changes.select("prediction", "probabilities")[np.maximum.accumulate(rows).ravel()]

    @cached_property
    def formulas(self) -> dict[str, set[str]]:
        """For each metric of a user's run, the `readings` that give back all its recorded values."""
        answers, found = [right for right, _ in self.examples], dict[str, set[str]]()
        for epoch in self.epochs:
            said = self.said([epoch])
            chances = _chances(said, len(answers))
            texts, chances = said["prediction"].to_list(), None if chances is None else chances[0]
            for metric, curve in self._scores.items():
                if np.isfinite(curve.get(epoch, np.nan)):
                    values = readings(metric, texts, answers, chances)
                    fitting = {way for way, value in values.items() if fits(way, value, curve[epoch])}
                    found[metric] = found.get(metric, fitting) & fitting
        return found

    def members(self, combination: Combination) -> list["Member"]:
        return [(self, *one) for one in zip(combination.epochs, combination.weights, strict=True)]


Member = tuple[Recorded, int, float]  # its run, epoch and weight


def tally(members: Sequence[Member]) -> tuple[list[str], np.ndarray | None]:
    """The winners, and the mean probabilities if all members have those: [examples, classes]."""
    by_run: dict[Recorded, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for run, epoch, weight in sorted(members, key=lambda member: member[1]):
        by_run[run][epoch] += weight
    said = pl.concat(run.said(list(own)) for run, own in by_run.items())
    first, *others = by_run
    for run in others:
        if (run.sources, run.examples) != (first.sources, first.examples):
            raise NoWeights(
                f"{first.key} and {run.key} have different {run.split} examples, as folds do, so they "
                "cannot vote on them"
            )
    epochs, weights = zip(*(member for own in by_run.values() for member in own.items()), strict=True)
    if (chances := _chances(said, len(first.examples))) is None:
        return _elect(said["prediction"], weights, epochs), None
    if np.isnan(chances).any():
        raise NoWeights("a member has diverged: its probabilities are not numbers")
    mean = np.average(chances, axis=0, weights=weights)
    return [str(number) for number in mean.round(12).argmax(axis=1)], mean


def _chances(said: pl.DataFrame, examples: int) -> np.ndarray | None:
    """[members, examples, classes]"""
    rows = said["probabilities"]
    if rows.has_nulls():
        return None
    if rows.list.len().n_unique() > 1:
        raise NoWeights("its members have probabilities for different numbers of classes")
    return rows.explode().cast(pl.Float64).to_numpy().reshape(len(rows) // examples, examples, -1)


def vote(
    predictions: Sequence[Sequence[str]], weights: Sequence[float], epochs: Sequence[int] | None = None
) -> list[str]:
    """The same election over each member's texts. Without `epochs`, they are one run's, in order."""
    texts = pl.Series([text for one in predictions for text in one], dtype=pl.String)
    return _elect(texts, weights, range(len(weights)) if epochs is None else epochs)


def vote_with_support(
    guesses: Sequence[Sequence[tuple[str, float]]], weights: Sequence[float], epochs: Sequence[int]
) -> tuple[list[str], np.ndarray]:
    """The winners, and the members' mean probability of each. A member that said otherwise counts as 0."""
    winners = vote([[text for text, _ in member] for member in guesses], weights, epochs)
    agreeing = [
        [chance * (text == winner) for (text, chance), winner in zip(member, winners, strict=True)]
        for member in guesses
    ]
    return winners, np.average(np.nan_to_num(agreeing), axis=0, weights=weights)


def _elect(texts: pl.Series, weights: Sequence[float], epochs: Sequence[int]) -> list[str]:
    """texts: all examples of the first member, then of the second, and so on."""
    examples = len(texts) // len(weights)
    ballots = pl.DataFrame(
        {
            "example": np.tile(np.arange(examples), len(weights)),
            "text": texts,
            "weight": np.repeat(np.asarray(weights, float), examples),
            "epoch": np.repeat(epochs, examples),
        }
    )
    totals = ballots.group_by("example", "text").agg(pl.sum("weight").round(9), pl.max("epoch"))
    ranked = totals.sort("example", "weight", "epoch", "text", descending=[False, True, True, False])
    return ranked.unique("example", keep="first", maintain_order=True)["text"].to_list()
