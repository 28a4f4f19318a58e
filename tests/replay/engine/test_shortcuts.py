"""A policy that is asked alone takes shortcuts. Beside another it takes none, and must give the same."""

import random
from dataclasses import replace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import replay
from replay.checkpoints.opening import opened
from replay.engine import tuning
from replay.request import Request
from replay.results import replayed as results

from ..build import Run, add_task
from .test_tuning import random_search

POLICIES = ("devset", "devset:budget=2,extend=2", "patience:2", "fixed:4", "devlang:tune=dev", "asha")


@pytest.fixture(scope="module", params=[True, False], ids=["higher", "lower"])
def root(request, tmp_path_factory):
    rng = random.Random(request.param)
    runs = [
        replace(
            run,
            status=rng.choices(["complete", "running"], [20, 1])[0],
            dev={epoch: score for epoch, score in run.dev.items() if rng.random() > 0.1},
        )
        for run in random_search(request.param)
    ]
    return add_task(tmp_path_factory.mktemp("search"), runs, higher=request.param, rule=(5, None))


def replayed(root, *policies, each_config=False):
    with opened(Request.parse(policies, warehouse=root, each_config=each_config)) as (db, [study]):
        return results.replay(db, study)


@pytest.mark.parametrize("policy", POLICIES)
def test_a_search_gives_the_same_picks_costs_and_remarks(root, policy):
    alone, beside = replayed(root, policy), replayed(root, policy, "oracle")
    assert_frame_equal(alone.picks, beside.picks.filter(~pl.col("upper_bound")), rel_tol=1e-12, abs_tol=0)
    assert alone.remarks == beside.remarks


def test_each_config_gets_the_same_scores(root):
    alone, beside = (replayed(root, "devset", *more, each_config=True).picks for more in ([], ["oracle"]))
    assert alone["dev"].count() > 30
    assert alone.equals(beside.filter(~pl.col("upper_bound")))


def test_runs_that_plainly_lost_count_in_the_cost_alone(tmp_path, monkeypatch):
    runs = [Run("de", [score, 0.1], [score, 0.1], config=str(score)) for score in (0.5, 0.9, 0.7)]
    add_task(tmp_path, runs)
    judge, entries = tuning.judge, []

    def noting_entries(db, queries):
        judge(db, queries)
        entries.extend(db.execute("SELECT config FROM entries").fetchall())

    monkeypatch.setattr(tuning, "judge", noting_entries)
    assert replayed(tmp_path, "devset").picks.select("config", "trained").rows() == [("0.9", 6)]
    assert entries == [("0.9",)]


def test_an_included_devset_has_its_four_columns(tmp_path):
    add_task(tmp_path, [Run("de", [0.1, 0.9], [0.2, 0.8])])
    mine = tmp_path / "mine.sql"
    mine.write_text("FROM ({{devset}}) UNION ALL SELECT run_id, 1, 1, 1 FROM curves WHERE false")
    assert replay.pick(mine, warehouse=tmp_path)["test"].to_list() == [0.8]
