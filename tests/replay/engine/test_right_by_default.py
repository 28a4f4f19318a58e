"""What no pick may depend on: a dev set that it claims not to need, names, or where the counting starts."""

import random
from dataclasses import replace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import replay
from replay.checkpoints.opening import opened
from replay.policies import headers, specs
from replay.request import Request
from replay.results import replayed
from warehouse.database.opening import writing

from ..build import Run, folds_of, insert_task

WITHOUT_DEV = [
    "devlang", "devlang-curve", "source:l0", "last", "train-loss:0.3", "fixed:5", "average:2", "ema:0.5",
    "vote:2", "average:2,at=devlang", "ema:0.5,at=devlang", "vote:2,at=devlang", "oracle", "holdout", "refit",
    "cv",
]  # fmt: skip
WITH_DEV = [
    "devset", "smoothed", "patience:2", "gl:20", "pq:0.1,strip=2", "up:1,strip=2", "asha", "median", "top:2",
    "soup",
]  # fmt: skip
PICK = ["language", "seed", "policy", "config", "asked_epoch", "epoch", "members", "value", "trained"]


def curve(rng):
    """Quarters tie often."""
    return {epoch: rng.randint(0, 4) / 4 for epoch in range(1, 11)}


def search(rng):
    runs = [
        Run(language, curve(rng), curve(rng), seed, loss=curve(rng), config=f"c{config}")
        for language in ("l0", "l1", "l2")
        for seed in (1, 2)
        for config in range(7)
    ]
    return runs + [fold for run in runs if run.seed == 1 for fold in folds_of(run, [curve(rng), curve(rng)])]


def from_zero(run):
    shifted = ({epoch - 1: score for epoch, score in one.items()} for one in (run.dev, run.test, run.loss))
    other = {name: {epoch - 1: score for epoch, score in one.items()} for name, one in run.other.items()}
    return replace(run, other=other, **dict(zip(("dev", "test", "loss"), shifted, strict=True)))


RENAMED = {"l0": "z", "l1": "y", "l2": "x"}


def renamed(run):
    return replace(
        run, language=RENAMED[run.language], seed=3 - run.seed, config=f"c{9 - int(run.config[1])}"
    )


@pytest.fixture(scope="module")
def picks(tmp_path_factory):
    """Replays policies on one search, or on a changed copy of it, alone or as a shared model."""
    root, rng = tmp_path_factory.mktemp("properties"), random.Random(26)
    runs = search(rng)
    tasks = {
        "plain": runs,
        "other-dev": [replace(run, dev=curve(rng)) if run.language == "l1" else run for run in runs],
        "renamed": [renamed(run) for run in reversed(runs)],
        "from-zero": [from_zero(run) for run in runs],
    }
    with writing(root) as db:
        for task, own in tasks.items():
            insert_task(db, own, task=task, rule=(8, None))
            insert_task(db, own, task=f"{task}-shared", rule=(8, None))
        db.execute("UPDATE tasks SET shared_model = task LIKE '%-shared'")

    def of(task, policies, shared):
        frames = []
        for name, own in ((task, policies), (f"{task}-shared", shared)):
            with opened(Request.parse(own, warehouse=root, task=name)) as (db, [study]):
                frames.append(replayed.replay(db, study).picks)
        return pl.concat(frames, how="diagonal_relaxed")

    of.plain = of("plain", WITHOUT_DEV + WITH_DEV, ["devmean:others=true", "devmean"])
    return of


def test_every_built_in_policy_is_held():
    held = {policy.file.name.partition(".")[0] for policy in specs.parse(WITHOUT_DEV + WITH_DEV)}
    assert held | {"devmean"} == set(headers.built_in_names())


def test_no_dev_set_means_none(picks):
    assert set(picks.plain.filter("uses_dev")["policy"]) == {*WITH_DEV, "devmean"}
    before = picks.plain.filter(~pl.col("uses_dev"))
    after = picks("other-dev", WITHOUT_DEV, ["devmean:others=true"])
    assert before.filter(language="l1")["asked_epoch"].null_count() == 0
    assert_frame_equal(before.filter(language="l1")[PICK], after.filter(language="l1")[PICK])
    # The others do learn from it.
    assert not before.filter(language="l2")[PICK].equals(after.filter(language="l2")[PICK])


def test_names_are_only_names(picks):
    policies = [policy.replace("l0", "z") for policy in WITHOUT_DEV + WITH_DEV]
    after = picks("renamed", policies, ["devmean:others=true", "devmean"]).with_columns(
        pl.col("language").replace({new: old for old, new in RENAMED.items()}),
        pl.col("policy").replace("source:z", "source:l0"),
        seed=3 - pl.col("seed"),
    )
    same = ["language", "seed", "policy", "value", "trained"]
    assert_frame_equal(picks.plain[same], after[same], check_row_order=False)
    # Some configs tie to the end, and the pruners' order matters.
    assert picks.plain.filter(policy="devset")["config"].null_count() > 0
    assert picks.plain.filter(policy="asha")["score_sd"].max() > 0


def test_counting_from_0_or_from_1_costs_the_same(picks):
    # `fixed` names an epoch by its recorded number.
    policies = [policy.replace("fixed:5", "fixed:4") for policy in WITHOUT_DEV + WITH_DEV]
    after = picks("from-zero", policies, ["devmean:others=true", "devmean"])
    same = ["language", "seed", "config", "value", "trained", "status", "epoch"]
    assert_frame_equal(picks.plain[same], after.with_columns(pl.col("epoch") + 1)[same])


def test_a_budget_of_2_sees_2_epochs_and_an_untrained_evaluation_is_none(root):
    scores = {0: 0.1, 1: 0.2, 2: 0.3}
    with writing(root) as db:
        for task in ("keras", "untrained"):
            insert_task(db, [Run("de", scores, scores)], task=task)
        db.execute("UPDATE run_index SET untrained_epoch = 0 WHERE task = 'untrained'")
    table = replay.compare("devset", "devset:2", warehouse=root)
    assert table["test", "epochs"].rows() == [(0.3, 3), (0.2, 2), (0.3, 2), (0.3, 2)]
