"""`rank`: tasks as rival systems."""

import math

import pytest

import replay
from warehouse.database.opening import writing
from warehouse.errors import ReplayError

from ..build import Run, add_task, insert_task

LANGUAGES = "abcdefg"


def system(first, last, languages=LANGUAGES):
    """`devset` picks epoch 1. Each language adds a little of its own."""
    return [
        Run(language, [0.9, 0.1], [first + LANGUAGES.index(language) / 100, last]) for language in languages
    ]


@pytest.fixture(scope="module")
def systems(tmp_path_factory):
    root = tmp_path_factory.mktemp("systems") / "w"
    with writing(root) as db:
        insert_task(db, system(0.5, 0.3), task="base")
        insert_task(db, system(0.6, 0.2), task="new")
        insert_task(db, system(0.4, 0.1 + 0.2), task="old")
        gaps = [Run("c", [0.9, 0.1], [0.9, math.nan]), Run("a", [0.9], [0.0], seed=1, status="running")]
        insert_task(db, system(0.7, 0.7, "ab") + gaps, task="gaps")
        insert_task(db, system(50, 30), task="percent")
        insert_task(db, system(0.5, 0.3), task="f1", metric="f1")
        insert_task(db, system(0.5, 0.3), task="turned", higher=False)
        insert_task(db, system(0.6, 0.2), task="turned-too", higher=False)
        search = [Run("a", [dev], [dev], config=str(dev)) for dev in (0.2, 0.6)]
        insert_task(db, search, task="search")
        insert_task(db, [Run("z", [0.5], [0.5])], task="apart")
    return root


def test_ranks_ties_differences_and_holm(systems, caplog):
    table = replay.rank("devset", "last", warehouse=systems, task=["base", "old", "new"])
    assert table.columns[:8] == ["policy", "task", "rank", "test", "delta", "ci_low", "ci_high", "p_value"]
    assert table.select("policy", "task", "rank").rows() == [
        ("devset", "new", 1), ("devset", "base", 2), ("devset", "old", 3),
        ("last", "base", 1), ("last", "old", 1), ("last", "new", 3),
    ]  # fmt: skip
    assert table["test"].to_list() == pytest.approx([0.63, 0.53, 0.43, 0.3, 0.3, 0.2])
    assert table["delta"].to_list() == pytest.approx([0.1, 0, -0.1, 0, 0, -0.1])
    # Seven signs agree one time in 64, and there are two rivals.
    assert table["p_value"].to_list() == [2 / 64, None, 2 / 64, None, 1, 2 / 64]
    assert "devset: new > base > old\n  last: base = old > new" in caplog.text


def test_lower_can_be_better(systems, caplog):
    table = replay.rank("devset:ties=late", "devset", warehouse=systems, task=["turned", "turned-too"])
    assert table.select("task", "rank", "better").rows()[:2] == [("turned-too", 1, 7), ("turned", 2, 0)]
    assert "differently" not in caplog.text


def test_only_what_every_system_scored_under_every_policy_counts(systems, cli):
    result = cli(
        "rank",
        "devset",
        "last",
        "-w",
        systems,
        "--task=gaps",
        "--task=base",
        "--remaining-runs",
        "--format=json",
    )
    rows = result.json()
    assert [row["test"] for row in rows] == pytest.approx([0.705, 0.505, 0.7, 0.3])
    assert {(row["languages"], row["runs"], row["baseline"], row["p_value"]) for row in rows} == {
        (2, 2, "gaps", None)
    }
    assert "5 of 7 languages are left out" in result.err and "c, d, e, f, g" in result.err
    assert "under one: a seed 1" in result.err
    assert "too few languages for an interval or a test (2; it takes 6)" in result.err
    assert "same order (best first): gaps > base" in result.err


def test_a_larger_search_is_an_advantage_that_trials_takes_away(systems, caplog):
    options = {"warehouse": systems, "task": ["base", "search"]}
    assert replay.rank("devset:trials=1", **options)["test"].to_list() == pytest.approx([0.5, 0.4])
    assert "numbers of configs" not in caplog.text
    assert replay.rank("devset", **options)["task"].to_list() == ["search", "base"]
    assert "different numbers of configs (base 1, search 2)" in caplog.text


def test_the_table_for_reading(systems, cli):
    result = cli("rank", "oracle", "-w", systems, "--task", "base", "--task", "percent", "--same-scale")
    assert result.out.split()[:6] == ["policy", "task", "rank", "test", "accuracy", "delta"]
    assert "oracle (upper bound)" in result.out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": ["base", "base"]}, "two tasks or more"),
        ({"task": ["base", "f1"]}, "base reports test/accuracy and f1 test/f1"),
        ({"task": ["f1", "base", "new"], "metric": "accuracy"}, "f1 has no test or dev metric 'accuracy'"),
        ({"task": ["base", "turned"]}, "disagree on whether higher accuracy is better"),
        ({"task": ["base", "apart"]}, "No language was scored in every task(.|\n)*apart: z"),
    ],
)
def test_systems_that_do_not_compare_are_refused(systems, options, message):
    with pytest.raises(ReplayError, match=message):
        replay.rank("devset", warehouse=systems, **options)


def test_random_searches_of_one_size_are_equal_budgets(root, caplog):
    for task, names in {"grid": ["ab", "ab"], "random": ["ab", "cd"]}.items():
        runs = [Run("de", [0.5], [0.5], seed, config=name) for seed in (0, 1) for name in names[seed]]
        add_task(root, runs, task=task)
    assert replay.rank("devset", warehouse=root)["runs"].to_list() == [2, 2]
    assert "numbers of configs" not in caplog.text
