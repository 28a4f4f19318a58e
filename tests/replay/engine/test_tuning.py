"""Tuning against plain loops, on searches with ties, NaN, diverged runs and missing configs."""

import itertools
import math
import random
from dataclasses import replace

import duckdb
import polars as pl
import pytest

import replay
from replay.request import Request
from replay.results.picks import sql
from warehouse.storage.layout import DATABASE

from ..build import Run, add_task
from ..policies import plain, plain_tuning

CONFIGS = ("lr=0.1", "lr=0.03,wd=0", "B", "it's", "trial_10", "trial_2")


def random_search(seed):
    rng, runs = random.Random(seed), []
    for language, run_seed, config in itertools.product(("de", "en", "fi", "sw"), range(2), CONFIGS):
        epochs = range(1, rng.choice([3, 6, 6, 6, 6, 6, 6, 6]) + 1)
        dev = {epoch: rng.choices([rng.randint(0, 4) / 4, math.nan], [20, 1])[0] for epoch in epochs}
        test = {epoch: rng.randint(0, 64) / 64 for epoch in epochs if rng.random() > 0.02}
        if rng.random() < 0.04:
            dev = dict.fromkeys(epochs, math.nan)
        if rng.random() > 0.04:
            runs.append(Run(language, dev, test, run_seed, config=config))
    rng.shuffle(runs)
    return runs


@pytest.fixture(scope="module", params=[(0, 1), (1, -1)], ids=str)
def search(request, tmp_path_factory):
    seed, sign = request.param
    runs = random_search(seed)
    return add_task(tmp_path_factory.mktemp("search"), runs, higher=sign > 0), runs, sign


def first_steps(runs, sign):
    def devset(run):
        return plain.best(sorted(run.dev.items()), sign)

    def devlang(run):
        others = {other.language for other in runs} - {run.language}
        epoch = plain_tuning.mean(
            plain_tuning.mean(
                devset(one) for one in runs if (one.language, one.config) == (other, run.config)
            )
            for other in others
        )
        return None if epoch is None else math.floor(epoch + 0.5)

    return {"devset:none": devset, "fixed:4": lambda run: 4, "devlang:mean": devlang}


def by_search(picks, *columns):
    return {tuple(row[:3]): row[3:] for row in picks.select("policy", "language", "seed", *columns).rows()}


def test_every_rule_equals_a_plain_loop(search):
    root, runs, sign = search
    rules = {"dev": plain_tuning.dev, "dev-mean": plain_tuning.dev_mean, "devlang": plain_tuning.devlang}
    winners, means = {}, {}
    for (policy, picked), (key, rivals) in itertools.product(
        first_steps(runs, sign).items(), plain_tuning.searches(runs).items()
    ):

        def test(run, picked=picked):
            return run.test.get(picked(run))

        # A rival that is too short for its pick might have won.
        is_open = any((picked(run) or 0) > max(run.dev) for run in rivals)
        for name, rule in rules.items():
            spec = f"{policy},tune={name},order=name"
            scored = (lambda run: None) if is_open and name != "devlang" else test
            config_score = rule(runs, picked, sign)
            winner = plain_tuning.best(rivals, config_score)
            winners[spec, *key] = (winner.config, scored(winner)) if winner else (None, None)
            for trials in (1, 2, 4, 6):
                score = plain_tuning.expected(rivals, config_score, scored, trials)
                means[f"{spec},trials={trials}", *key] = score
        means[f"{policy},tune=none", *key] = plain_tuning.expected(rivals, lambda run: 0, test, 1)
        named = [run for run in rivals if run.config == CONFIGS[1]]
        winners[f"{policy},config={CONFIGS[1]}", *key] = (
            (CONFIGS[1], test(named[0])) if named else (None, None)
        )

    picks = replay.pick(*{key[0] for key in winners | means}, warehouse=root)
    found = by_search(picks, "config", "test")
    assert len(found) == picks.height == len(winners | means)
    assert {key: found[key] for key in winners} == winners
    assert {key: found[key][1] for key in means} == pytest.approx(means)
    assert picks["test"].is_null().equals(picks["reason"].is_not_null())
    assert picks["test"].is_not_null().equals(picks["status"] == "ok")


def test_configs_that_tie_go_by_the_earliest_epoch_and_then_share_their_chances(search):
    root, runs, sign = search
    devset = first_steps(runs, sign)["devset:none"]
    found = by_search(replay.pick("devset:trials=2", "devset:trials=5", warehouse=root), "test")
    shared = 0
    for (policy, *key), (score,) in found.items():
        means = []
        for drawn in itertools.combinations(plain_tuning.searches(runs)[*key], int(policy[-1])):
            merits = [((sign * run.dev[at], -at), run.test.get(at)) for run in drawn if (at := devset(run))]
            tests = [test for merit, test in merits if merit == max(merit for merit, _ in merits)]
            means.append(plain_tuning.mean(tests))
            shared += len(tests) > 1
        expected = plain_tuning.mean(means)
        assert score == (None if expected is None else pytest.approx(float(expected)))
    assert shared


def test_the_oracle_is_the_best_of_any_config_and_epoch(search):
    root, runs, sign = search
    best = {
        ("oracle", *key): (sign * max(sign * score for run in rivals for score in run.test.values()),)
        for key, rivals in plain_tuning.searches(runs).items()
    }
    assert by_search(replay.pick("oracle", warehouse=root), "test") == best


def test_each_config_is_picked_as_if_it_were_alone(search, tmp_path):
    root, runs, sign = search
    mine = tmp_path / "mine.sql"
    mine.write_text(
        """WITH means AS (SELECT language, epoch, avg(score) AS mean FROM curves GROUP BY ALL),
           best AS (SELECT language, arg_max(epoch, (mean, -epoch)) AS epoch FROM means GROUP BY ALL)
           SELECT run_id, epoch + (SELECT count(DISTINCT run_id) FROM curves WHERE run_id > 0) % 2 AS epoch
           FROM (SELECT DISTINCT run_id, language FROM curves) FULL JOIN best USING (language)"""
    )
    policies = ["devlang", "devlang:k=2,draws=3", "devlang-curve", "source:en", mine]
    picks = replay.pick(*policies, warehouse=root, each_config=True)
    assert picks.height == len(runs) * len(policies)
    alone = [replace(run, config="") for run in runs if run.config == "B"]
    add_task(tmp_path / "alone", alone, higher=sign > 0)
    expected = replay.pick(*policies, warehouse=tmp_path / "alone")
    assert picks.filter(config=pl.lit("B")).drop("config").equals(expected.drop("config"))


def test_the_shown_query_gives_the_same_picks(search):
    root = search[0]
    policies = ["devset", "devlang", "last:trials=2", "fixed:2,tune=none", "oracle"]
    query = sql(Request.parse(policies, warehouse=root))
    picks = replay.pick(*policies, warehouse=root)
    with duckdb.connect(root / DATABASE, read_only=True) as db:
        shown = pl.DataFrame(db.sql(query))
    assert by_search(shown, "config", "epoch", "status") == by_search(picks, "config", "epoch", "status")
    assert shown["test"].to_list() == pytest.approx(picks["test"].to_list())
