"""The verdict and the report on tasks with folds, with a test set and without."""

import pytest

import replay
from replay.checkpoints.opening import opened
from replay.own import workers
from replay.request import Request
from replay.results import replayed

from ...trainers import toy
from ..build import Run, add_task, folds_of, ramp
from .test_verdict import flat

HELDOUT = "folds' models on held-out rows (mean)"


def curves(root, *policies, **options):
    figure = replay.figure("curves", *policies, warehouse=root, **options)
    return {trace.name: trace for trace in figure.data if trace.name}


def test_a_sweep_of_every_second_epoch_with_folds_for_one_seed(cli, root, data, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "available_cores", lambda: 1)
    settings = ("extend=0", "epochs=6", "evaluate_every=2")
    toy.sweep(root, data, *settings, languages=["aa"], seeds=range(1, 6), folds=2, folded_seeds=[1])
    usual = ["devset", "last", "holdout", "refit", "cv"]
    assert replay.compare(warehouse=root)["policy"].to_list() == usual

    epoch = replay.pick("cv", warehouse=root)["epoch"][0]
    pooled = ["cv:seeds=vote", "cv:seeds=vote,runs=2", "vote:2,seeds=vote", "vote:3,seeds=vote,runs=2"]
    costs = replay.compare("holdout", "cv", *pooled, warehouse=root)["epochs"].to_list()
    assert costs == [6, 12 + epoch, 12 + 5 * epoch, 12 + 2 * epoch, 30, 12]
    assert "12 epochs of training, and running 6 checkpoints" in flat(cli("compare", pooled[-1]).out)

    rows = replay.compare(warehouse=root)
    assert rows["policy"].to_list() == [*usual, "vote:3,at=6", "vote:2,seeds=vote"]
    assert rows["uses_dev"].to_list() == [True] + [False] * 6
    assert "not independent" in rows["note"][2] and "too few examples" in rows["note"][4]
    drawn = curves(root, "holdout", "vote:2,seeds=vote", seed=4)
    assert {"holdout (mean over folds)", "vote:2,seeds=vote (seeds together)"} < set(drawn)
    means = toy.query(
        root,
        """SELECT 100 * avg(value) FROM scores WHERE split = 'heldout' AND metric = 'accuracy'
           GROUP BY epoch ORDER BY epoch""",
    )
    assert drawn[HELDOUT].x == (2, 4, 6)
    assert drawn[HELDOUT].y == pytest.approx([mean for (mean,) in means], abs=1e-3)
    assert replay.report(warehouse=root, output=tmp_path / "report.html").exists()


def test_folds_of_every_config_and_seed_are_paid_for_once(root):
    mains = [Run("a", ramp(4), ramp(4), seed, config=config) for seed in (1, 2, 3) for config in "xy"]
    folds = [fold for run in mains if run.seed < 3 for fold in folds_of(run, [ramp(4)] * 2)]
    add_task(root, mains + folds)
    policies = [f"cv:seeds=vote,{more}" for more in ("config=x", "tune=dev", "config=x,runs=1")]
    with opened(Request.parse(policies, warehouse=root)) as (db, [study]):
        picks = replayed.replay(db, study).picks
    # Four folds and three runs, of four epochs each. Alone, the third seed reads all four folds.
    assert picks["trained"].to_list() == pytest.approx([28, 56, (12 + 12 + 20) / 3])


def test_seeds_vote_where_their_configs_tie_on_dev(root):
    said = {("x", 1): "aab", ("x", 2): "aab", ("y", 1): "abb", ("y", 2): "abb"}
    for (config, seed), test in said.items():
        with replay.Recorder("t", "de", seed=seed, config=config, warehouse=root) as run:
            right = {"dev": list("aaa"), "test": list("aaa")}
            scores = {"dev": {"accuracy": 1.0}, "test": {"accuracy": test.count("a") / 3}}
            run.record(1, **scores, predictions=right | {"test": list(test)}, references=right)
    # Of equal votes the first in the alphabet wins, so three of the four ways to choose get two right.
    assert replay.pick("devset:seeds=vote", warehouse=root)["test"].item() == pytest.approx(7 / 12)


def test_without_a_test_set_there_are_picks_and_a_curve_but_no_score(cli, root):
    mains = [Run("a", loss=[3, 2, 1], seed=seed) for seed in (1, 2)]
    add_task(root, mains + folds_of(mains[0], [[0.1, 0.6, 0.5], [0.3, 0.8, 0.5]]), command=["a.toml"])
    for command in (["compare"], ["report", "cv", "last", "-o", root / "r.html"], ["pick", "holdout", "cv"]):
        said = cli(*command).err
        assert said.startswith("t: it has no test set, so its picks have no score.") and "Warning" not in said
    said = flat(cli("compare").out)
    assert "no test set, so policies cannot be compared" in said and "replay rescore FILE" in said
    assert "%" not in said and "README" not in said
    assert "scored no run" in cli("compare", "cv", ok=False).err

    for seed in (2, "all"):
        drawn = curves(root, "last", "cv", seed=seed)
        assert set(drawn) - {"range of seeds"} == {HELDOUT, "last", "cv"}
        assert drawn[HELDOUT].y == (20, 70, 50) and (drawn["cv"].x[0], drawn["last"].x[0]) == (2, 3)
        assert "%" not in str(drawn["cv"].hovertext)
    assert "only the figure curves" in cli("report", "cv", "--figure", "cost", ok=False).err
