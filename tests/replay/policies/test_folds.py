"""The policies on folds, held equal to plain loops."""

import random
from dataclasses import replace
from statistics import fmean

import pytest

import replay
from warehouse.errors import ReplayError

from ..build import Run, add_task, folds_of, peak, ramp

LENGTH = 8


def best(curve, ties):
    places = [at for at, score in enumerate(curve) if score == max(curve)]
    return places[0 if ties == "early" else -1]


def test_they_equal_plain_loops(root):
    rng = random.Random(28)

    def curve():
        return [rng.randint(0, 4) / 4 for _ in range(LENGTH)]

    mains = [Run(language, curve(), curve(), seed) for language in "abcd" for seed in (1, 2, 3)]
    folds = [
        replace(fold, test=curve())
        for run in mains
        if run.seed < 3
        for fold in folds_of(run, [curve() for _ in range(3)])
    ]
    add_task(root, mains + folds)
    policies = [f"{name}:ties={ties}" for name in ("holdout", "refit", "cv") for ties in ("early", "late")]
    picks = replay.pick(*policies, warehouse=root)
    assert picks.height == len(mains) * len(policies)
    assert not picks["uses_dev"].any()
    costs = {policy: [] for policy in policies}
    for row in picks.iter_rows(named=True):
        [run] = (run for run in mains if (run.language, run.seed) == (row["language"], row["seed"]))
        own = [fold for fold in folds if fold.language == run.language and run.seed in (fold.seed, 3)]
        heldout = [fold.other["heldout", "accuracy"] for fold in own]
        name, ties = row["policy"].split(":ties=")
        bests = [best(one, ties) for one in heldout]
        of_mean = best([sum(scores) for scores in zip(*heldout, strict=True)], ties)
        score, cost = {
            "holdout": (fmean(fold.test[at] for fold, at in zip(own, bests, strict=True)), LENGTH),
            "refit": (fmean(run.test[at] for at in bests), LENGTH + fmean(bests) + 1),
            "cv": (run.test[of_mean], LENGTH * len(own) + of_mean + 1),
        }[name]
        assert (row["status"], row["test"]) == ("ok", pytest.approx(score))
        costs[row["policy"]].append(cost)
    table = replay.compare(*policies, warehouse=root)
    assert dict(table["policy", "epochs"].rows()) == pytest.approx({p: fmean(c) for p, c in costs.items()})


def test_no_number_without_all_folds_nor_on_what_was_selected_on(root):
    runs = [Run(language, test=ramp(4)) for language in ("missing", "none", "unfinished", "whole")]
    missing, _, unfinished, whole = (folds_of(run, [peak(2, 4)] * 3) for run in runs)
    add_task(root, [*runs, *missing[:2], *unfinished[:2], replace(unfinished[2], status="running"), *whole])
    for policy in ("holdout", "refit", "cv"):
        assert replay.pick(policy, warehouse=root)["test", "reason"].rows() == [
            (None, "a fold is missing"),
            (None, "the language has no folds. Sweep it with --folds K"),
            (None, "a fold is unfinished"),
            (0.002, None),
        ]
    with pytest.raises(ReplayError, match="selects on heldout"):
        replay.pick("holdout", warehouse=root, metric="heldout/accuracy")


def test_seeds_that_share_their_folds_give_no_interval(root):
    mains = [Run("a", test=[seed / 10] * 4, seed=seed) for seed in range(1, 7)]
    add_task(root, mains + [replace(fold, test=ramp(4)) for fold in folds_of(mains[0], [peak(2, 4)] * 2)])
    row = replay.compare("fixed:2", "holdout", warehouse=root).row(1, named=True)
    assert row["delta"] is not None and row["ci_low"] is None and "not independent" in row["note"]


def test_a_pair_that_reads_no_folds_keeps_its_interval_over_seeds(root):
    mains = [Run("a", test=[0.1, seed / 10], seed=seed) for seed in range(1, 7)]
    add_task(root, mains + folds_of(mains[0], [peak(2, 2)] * 2))
    assert replay.compare("fixed:1", "last", "cv", warehouse=root)["over"].to_list() == [None, "seeds", None]
    assert replay.compare("cv", "fixed:1", warehouse=root)["over"][1] is None


def test_a_run_with_only_a_training_loss_has_picks_and_no_score(cli, root):
    add_task(root, [Run("a", loss=[3, 2, 1])])
    cli("pick", "fixed:2")
    picks = replay.pick("fixed:2", "last", "train-loss:2", "fixed:9", warehouse=root)
    assert picks["epoch", "test"].rows() == [(2, None), (3, None), (2, None), (None, None)]
    assert picks["status"][-1] == "censored"
