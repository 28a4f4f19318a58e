"""Majority votes over the predictions of several checkpoints."""

from collections.abc import Sequence

import duckdb
import numpy as np
import polars as pl

from warehouse.keys import IS_KEY, RunKey

from ...engine.combination import Combination


def elect(ballots: np.ndarray, weights: Sequence[float]) -> np.ndarray:
    """Each example's prediction with the most weight; of equals, the one that the latest member gave.

    ballots: [members, examples] numbers of predictions, where no two examples share a number.
    """
    members, examples = ballots.shape
    totals = np.bincount(ballots.ravel(), np.repeat(weights, examples)).round(9)
    latest_best = members - 1 - totals[ballots[::-1]].argmax(axis=0)
    return ballots[latest_best, np.arange(examples)]


def vote(predictions: Sequence[Sequence[str]], weights: Sequence[float]) -> list[str]:
    """`elect` for each member's texts."""
    numbers: dict[tuple[int, str], int] = {}
    ballots = [[numbers.setdefault(said, len(numbers)) for said in enumerate(one)] for one in predictions]
    texts = [text for _, text in numbers]
    return [texts[number] for number in elect(np.array(ballots), weights)]


class Recorded:
    """All that a run predicted on one split. A prediction holds until its example's next one."""

    def __init__(self, db: duckdb.DuckDBPyConnection, key: RunKey, split: str) -> None:
        run = f"run_id = (SELECT run_id FROM run_index WHERE {IS_KEY}) AND split = ?"
        query = f"SELECT answers, copies FROM examples WHERE {run} ORDER BY example"
        self.examples: list[tuple[list[str], int]] = db.execute(query, [*key, split]).fetchall()
        query = f"SELECT epoch FROM outcome_bits WHERE {run}"
        self.epochs = {epoch for (epoch,) in db.execute(query, [*key, split]).fetchall()}
        query = f"""SELECT dense_rank() OVER (ORDER BY example) - 1 AS example, epoch, prediction,
                           dense_rank() OVER (ORDER BY example, prediction) - 1 AS number
                    FROM prediction_changes WHERE {run} ORDER BY epoch"""
        self._changes = pl.DataFrame(db.sql(query, params=[*key, split]))
        self._texts = self._changes.unique("number").sort("number")["prediction"]

    def vote(self, combination: Combination) -> list[str]:
        example, epoch, number = (self._changes[name].to_numpy() for name in ("example", "epoch", "number"))
        # Changes are in order of time, so an example's latest one so far is that with the highest row number.
        rows = np.zeros((len(combination.epochs), len(self.examples)), np.int64)  # [members, examples]
        seen = np.searchsorted(epoch, combination.epochs[-1], "right")
        member = np.searchsorted(combination.epochs, epoch[:seen])
        np.maximum.at(rows, (member, example[:seen]), np.arange(seen))
        ballots = number[np.maximum.accumulate(rows)]
        return self._texts.gather(elect(ballots, combination.weights)).to_list()
