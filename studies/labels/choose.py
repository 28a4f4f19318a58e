"""Chooses the rules and measures `fit`'s allowances, on the development languages. Writes choice.json."""

import json
import math
from pathlib import Path

import numpy as np
import polars as pl
from scipy.optimize import brentq

import replay
from analysis.confidence import Calibration
from replay.fitting.held_out import guesses_on, judged, training_sources
from replay.fitting.recipe import FOLDS, SEEDS
from warehouse.keys import RunKey

from ..sweeping import command, parser
from . import DEVELOPMENT, HERE
from .judging import auroc

TASK = "morph-labels-choice"
VOTING = range(360, 401, 10)
ENDS = (200, 300, 400)
GROUPS = {
    "fixed": [f"fixed:{epoch}" for epoch in range(200, 401, 50)],
    "average": [f"average:{window},at={end}" for end in ENDS[1:] for window in (5, 10, 20)],
    "vote": [f"vote:{window},at={end}" for end in ENDS for window in (5, 10, 20)],
    "cost of one run": [
        *(f"vote:{window},at=400" for window in (5, 10, 20)),
        "vote:10,at=200,seeds=vote,runs=2",
        "vote:5,at=200,seeds=vote,runs=2",
        "vote:5,at=130,seeds=vote,runs=3",
    ],
    # Each member is a model to store and to run, so five of a seed is the most that we would ship.
    "fit": [f"vote:{window},at={end},seeds=vote" for end in ENDS for window in (1, 3, 5)],
}


def dev_scores(root: Path, policies: list[str]) -> dict[str, float]:
    picks = replay.pick(*policies, warehouse=root, task=TASK)
    assert not picks["dev"].has_nulls()
    return {name: round(picks.filter(policy=pl.lit(name))["dev"].mean(), 4) for name in policies}


def allowances(root: Path) -> dict[str, float]:
    """The shifts of log-odds that take the folds' accuracy to one seed's, and on to all seeds'."""
    folds, single, final = [], [], []
    for language in DEVELOPMENT:
        mains = [RunKey(TASK, language, seed + 1, "main") for seed in range(SEEDS)]
        known = training_sources(root, mains[0], FOLDS)
        folds.append(
            pl.concat(judged([guesses_on(root, key, "dev", VOTING)], VOTING, known[key]) for key in known)
        )
        runs, everything = (
            [guesses_on(root, key, "dev", VOTING) for key in mains],
            set().union(*known.values()),
        )
        single.append(pl.concat(judged([run], VOTING, everything) for run in runs))
        final.append(judged(runs, VOTING, everything))
    curves = [Calibration.fitted(rows["support"].to_numpy(), rows["right"].to_numpy()) for rows in folds]

    def expected(tables: list[pl.DataFrame], shift: float) -> np.ndarray:
        pairs = zip(curves, tables, strict=True)
        return np.array([curve.raised(shift).of(rows["support"].to_numpy()).mean() for curve, rows in pairs])

    def accuracy(tables: list[pl.DataFrame]) -> np.ndarray:
        return np.array([rows["right"].mean() for rows in tables])

    def shift(of: list[pl.DataFrame], to: list[pl.DataFrame]) -> float:
        return brentq(lambda by: (expected(of, by) - accuracy(to)).mean(), -3, 3, xtol=1e-3)

    labels, both, of_seeds = shift(folds, single), shift(folds, final), 1 - 1 / SEEDS
    gains = expected(folds, both) - accuracy(folds)
    found = {
        "folds": accuracy(folds).mean(),
        "one seed": accuracy(single).mean(),
        "all seeds": accuracy(final).mean(),
        "gain per log labels": labels / math.log(FOLDS / (FOLDS - 1)),
        "gain of many seeds": (both - labels) / of_seeds,
        "disagreement of many seeds": (shift(final, final) - both) / of_seeds,
        "gain spread": np.std(accuracy(final) - accuracy(folds) - gains, ddof=1) / np.sqrt(np.mean(gains**2)),
        "slope": np.mean([curve.slope for curve in curves]),
        "auroc": np.mean([auroc(rows["support"].to_numpy(), rows["right"].to_numpy()) for rows in final]),
    }
    return {name: round(float(value), 3) for name, value in found.items()}


def main() -> None:
    arguments = parser(__doc__).parse_args()
    root = arguments.warehouse
    sweep = ["sweep", HERE / "development.toml", "--data", arguments.data / "morph"]
    for runs in (["--seeds", SEEDS], ["--folds", FOLDS]):
        command(root, *sweep, "--languages", ",".join(DEVELOPMENT), *runs)
    scores = {group: dev_scores(root, policies) for group, policies in GROUPS.items()}
    chosen = {group: max(own, key=own.__getitem__) for group, own in scores.items()}
    # One window's score is too noisy to fix the length by, and more members give a finer confidence.
    votes = scores["vote"] | scores["fit"]
    end = max(ENDS, key=lambda end: sum(score for name, score in votes.items() if f"at={end}" in name))
    choice = {
        "chosen": chosen | {"fit": f"vote:5,at={end},seeds=vote"},
        "dev": scores,
        "allowances": allowances(root),
    }
    (HERE / "choice.json").write_text(json.dumps(choice, indent=2) + "\n")


if __name__ == "__main__":
    main()
