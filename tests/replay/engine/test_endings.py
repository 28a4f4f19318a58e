"""How a run ended, and on what schedule it trained, decide what a pick on it is worth."""

import json

import pytest

import replay
from replay.checkpoints.resolve import choose
from replay.request import Request
from warehouse.database.opening import writing

from ..build import Run, insert_task, peak, ramp


def run(language, best, length, **more):
    return Run(language, peak(best, length), ramp(length), **more)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("endings")
    patient = [run("a", 2, 5), run("b", 4, 7)]
    by_loss = [
        Run(one.language, ramp(len(one.dev)), one.test, other={("dev", "loss"): [-x for x in one.dev]})
        for one in patient
    ]
    grid = [run("a", 1, 8, config="x"), Run("a", [0.5, 0.2, 0.2], ramp(3), config="y")]
    trials = [Run("a", [level] * 4, ramp(4), config=name) for name, level in (("x", 0.2), ("y", 0.8))]
    tasks = {
        "patient": (patient, {}),
        "by-loss": (by_loss, {}),
        "capped": ([*patient, run("c", 9, 10)], {}),
        # Looked at every fifth epoch, and ended once the best was five back.
        "extended": ([run(f"l{best}", best, 10 if best < 6 else 15) for best in (1, 2, 3, 5, 7, 10)], {}),
        "unequal": ([run("a", 2, 5), run("b", 2, 7)], {}),
        "stated": ([run("a", 2, 5)], {"ended_by": "dev rule", "budget": 20, "schedule": 20}),
        "whole": ([run("a", 2, 8), run("b", 6, 8)], {"ended_by": "budget", "budget": 8, "schedule": 8}),
        "grid": (grid, {}),
        "timed": (trials, {}),
        "untimed": (trials, {}),
    }
    with writing(root) as db:
        for task, (runs, facts) in tasks.items():
            insert_task(db, runs, task=task)
            db.execute("UPDATE run_index SET provenance = ? WHERE task = ?", [json.dumps(facts), task])
        insert_task(db, [run("a", 1, 4), run("b", 3, 6), run("c", 1, 9)], task="swept", rule=(4, 2))
        insert_task(db, patient, task="ruled", rule=(20, None))
        db.execute(
            """UPDATE run_index SET provenance = {started: if(config = 'y', '2020-01-01', '2020-01-02')}::JSON
               WHERE task = 'timed'"""
        )
    return root


def picked(root, task, *policies, columns=("status", "asked_epoch")):
    rows = replay.pick(*policies, warehouse=root, task=task, metric="accuracy")
    return {policy: rows.filter(policy=policy).select(columns).rows() for policy in policies}


@pytest.mark.parametrize("task", ["patient", "by-loss"])
def test_runs_that_end_equally_far_after_their_best_were_ended_by_a_dev_rule(root, task):
    policies = ("last", "last:of=run", "patience:9", "devset", "devlang-curve")
    assert picked(root, task, *policies, columns=("status", "uses_dev")) == {
        "last": [("censored", True)] * 2,
        "last:of=run": [("ok", True)] * 2,
        "patience:9": [("censored", True)] * 2,
        "devset": [("ok", True)] * 2,
        "devlang-curve": [("no_data", False)] * 2,
    }


def test_so_were_runs_that_end_wherever_they_have_stalled_for_longer_than_those_that_go_on(root):
    assert picked(root, "extended", "last", columns=("status",)) == {"last": [("censored",)] * 6}


def test_the_budget_is_the_tasks_the_runs_own_or_the_length_that_patience_did_not_end(root):
    assert picked(root, "capped", "last", "patience:9") == {
        "last": [("censored", 10), ("censored", 10), ("ok", 10)],
        "patience:9": [("censored", 2), ("censored", 4), ("exhausted", 9)],
    }
    assert picked(root, "stated", "last") == {"last": [("censored", 20)]}
    assert picked(root, "ruled", "last", "devset", "devset:20") == {
        "last": [("censored", 20)] * 2,
        "devset": [("ok", 2), ("ok", 4)],
        "devset:20": [("censored", 2), ("censored", 4)],
    }
    assert picked(root, "swept", "last", "patience:9", "patience:9,exhausted=score") == {
        "last": [("ok", 4)] * 3,
        "patience:9": [("censored", 1), ("censored", 3), ("exhausted", 1)],
        "patience:9,exhausted=score": [("exhausted", 1), ("exhausted", 3), ("exhausted", 1)],
    }


def test_where_nothing_tells_how_runs_ended_only_the_longest_reached_a_budget(root):
    assert picked(root, "unequal", "last", "patience:9", columns=("status", "test")) == {
        "last": [("ok", 0.005), ("ok", 0.007)],
        "patience:9": [("censored", None), ("exhausted", 0.002)],
    }


def test_a_rival_that_was_cut_short_censors_the_search_but_keeps_its_model(root):
    policies = ("patience:4", "fixed:6,tune=dev")
    found = picked(root, "grid", *policies, columns=("status", "test", "config"))
    assert list(found.values()) == [[("censored", None, "x")]] * 2


def test_an_early_stopped_run_gives_its_models_but_no_comparison(root):
    assert picked(root, "stated", "average:1", "top:1", columns=("status", "members", "uses_dev")) == {
        "average:1": [("ok", [5], True)],
        "top:1": [("ok", [2], True)],
    }
    table = replay.compare("devset", "average:1", "average:1,of=run", warehouse=root, task="stated")
    assert table["delta"].to_list()[1:] == [None, pytest.approx(0.003)]


def test_a_pick_before_the_end_of_a_schedule_says_so(root):
    assert picked(root, "whole", "fixed:5", "last", "devset", "devlang", columns=("schedule", "note")) == {
        "fixed:5": [(8, "epoch 5 of an 8-epoch schedule")] * 2,
        "last": [(None, None)] * 2,
        "devset": [(None, None)] * 2,
        "devlang": [
            (8, f"the epochs come from the main runs; epoch {epoch} of an 8-epoch schedule")
            for epoch in (6, 2)
        ],
    }


def test_pruners_follow_the_recorded_order_and_else_draw_orders(root):
    def cost(task, policy):
        return replay.compare("devset", policy, warehouse=root, task=task)["epochs"][1]

    assert cost("timed", "asha:1") == 5
    assert cost("timed", "asha:1,order=name") == 8
    assert cost("untimed", "asha:1,orders=400") == pytest.approx(6.5, abs=0.25)


def test_one_language_has_no_config_without_its_dev_set_but_checkout_finds_one(root, caplog):
    columns = ("tune", "uses_dev", "config")
    assert picked(root, "untimed", "last", columns=columns) == {"last": [("none", False, None)]}
    choice = choose(Request.parse(["last"], warehouse=root, task="untimed"), "last", "a", None)
    assert [choice.pick[name] for name in columns] == ["dev", True, "y"]
    assert "the config is chosen on the language's own dev set (tune=dev)" in caplog.text
