"""A number is given only where it answers the question: in compare, rank, table, the report and figures."""

import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import replay
from replay.policies import headers
from warehouse.database.opening import writing
from warehouse.errors import ReplayError

from ..build import Run, add_task, folds_of

LENGTH, EXAMPLES = 12, 60
ARGUMENTS = {
    "fixed": "9",
    "patience": "3",
    "source": "a",
    "smoothed": "3",
    "gl": "5",
    "pq": "1",
    "up": "2",
    "train-loss": "threshold=0.5",
}
COMPARED = ["delta", "max_delta", "ci_low", "ci_high", "p_value", "p_uncorrected", "better", "equal", "worse"]
# Those that combine checkpoints need weights, and are in checkpoints/combining/test_policies.py.
POLICIES = [
    f"{name}:{ARGUMENTS[name]}" if name in ARGUMENTS else name
    for name in headers.built_in_names()
    if not headers.built_in(name).method and name != "devmean"
]


def noise(rng, languages="abcdefgh", **more):
    """Runs whose epochs are all equally good."""

    def run(language):
        bits = rng.random((LENGTH, EXAMPLES)) < 0.5
        outcomes = {"dev": ["".join("01"[bit] for bit in row.tolist()) for row in bits]}
        loss = np.sort(rng.random(LENGTH))[::-1].tolist()
        return Run(
            language, bits.mean(axis=1).tolist(), rng.random(LENGTH).tolist(), loss=loss, outcomes=outcomes
        )

    return [replace(run(language), **more) for language in languages]


def with_folds(runs):
    rng = np.random.default_rng(28)
    return runs + [fold for run in runs for fold in folds_of(run, rng.random((2, LENGTH)).tolist())]


def cut(run, length):
    return replace(run, dev=run.dev[:length], test=run.test[:length], loss=run.loss[:length], outcomes={})


def by_policy(table):
    return {row["policy"]: row for row in table.iter_rows(named=True)}


def empty(row, columns=COMPARED):
    return all(row[name] is None for name in columns)


@pytest.mark.parametrize("seed", range(2))
def test_whole_samples(root, seed):
    """Where a policy has no score in a run that was cut short, it has no mean and no difference."""
    rng = np.random.default_rng(seed)
    runs = noise(rng)
    short = set(rng.choice(list("bcdefgh"), 3, replace=False))
    runs = with_folds(runs)
    add_task(root, runs, task="whole", rule=(LENGTH, None))
    add_task(root, [cut(run, 4) if run.language in short else run for run in runs], rule=(LENGTH, None))
    whole, found = (
        by_policy(replay.compare("fixed:2", *POLICIES, warehouse=root, task=task)) for task in ("whole", "t")
    )
    assert found["fixed:9"]["delta"] is None and found["fixed:2"]["test"] == whole["fixed:2"]["test"]
    for policy in set(POLICIES) - {"oracle"}:
        row = found[policy]
        if row["delta"] is None:
            assert empty(row, [*COMPARED, "test", "regret"]) and "has no score in" in row["note"]
        else:
            assert (row["delta"], row["runs"]) == (whole[policy]["delta"], whole[policy]["runs"]), policy


def test_no_marking_ones_own_work(root):
    """On pure noise without a test set, no policy gains by selecting."""
    rng = np.random.default_rng(0)
    runs = with_folds(noise(rng, [f"l{at}" for at in range(39)] + ["a"], test=()))
    add_task(root, runs, task="outcomes", rule=(LENGTH, None))
    add_task(root, [replace(run, outcomes={}) for run in runs], rule=(LENGTH, None))
    means, halved = (
        by_policy(replay.compare("fixed:2", *POLICIES, warehouse=root, task=task))
        for task in ("t", "outcomes")
    )
    assert means["devset"]["dev"] - means["fixed:2"]["dev"] > 0.08
    for policy in POLICIES:
        selects = headers.built_in(policy.partition(":")[0]).own_dev_set or policy == "oracle"
        assert empty(means[policy]) == selects, policy
        if not selects:
            assert means[policy]["delta"] == halved[policy]["delta"]
        elif halved[policy]["delta"] is not None:
            assert "the other half is scored" in halved[policy]["note"]
            assert abs(halved[policy]["delta"]) < 0.04 and halved[policy]["p_value"] > 0.05
    assert halved["devset"]["delta"] is not None and halved["oracle"]["delta"] is None
    assert "selected on the scores" in replay.compare("devset", "last", warehouse=root, task="t")["note"][1]
    assert replay.rank("devset", warehouse=root)["rank"].to_list() == [None, None]
    table = replay.table("last", "devset", warehouse=root, task="t", format="json")
    assert '"DevSet":null' in table.replace(" ", "")
    drawn = replay.figure("cost", "last", "devset", warehouse=root, task="t").data
    assert "devset (not drawn: it selected on these scores)" in [trace.name for trace in drawn]


def test_one_half_chooses_and_the_other_is_scored(root):
    """In a, each epoch is lucky on one example. In b, the second is really better."""
    add_task(
        root,
        [
            Run("a", [0.5, 0.5], outcomes={"dev": ["10", "01"]}),
            Run("b", [0, 1], outcomes={"dev": ["000", "111"]}),
        ],
    )
    rows = replay.compare("fixed:1", "devset", warehouse=root, by="language").filter(policy="devset")
    assert rows.select("dev", "delta", "mcnemar_p").rows() == [(0, -0.5, None), (1, 1, None)]


def test_survivors_are_withheld_everywhere_unless_asked_for(root, cli):
    runs = noise(np.random.default_rng(0)) + noise(np.random.default_rng(1), seed=1)
    add_task(root, [cut(runs[0], 4), *runs[1:]])
    pair, options = ("fixed:2", "fixed:9"), {"warehouse": root}
    own, row = replay.compare(*pair, **options).iter_rows(named=True)
    assert empty(row) and row["withheld"] == "gaps"
    assert row["note"].startswith("fixed:9 has no score in 1 of 16 runs, such as a (seed 0): ")
    gappy, sound = replay.compare(*pair[::-1], **options).iter_rows(named=True)
    assert (gappy["test"], sound["test"], sound["note"]) == (None, own["test"], row["note"]) and empty(sound)
    each = replay.compare(*pair, by="language", **options).filter(policy="fixed:9")
    assert each["delta"].is_null().to_list() == [True] + [False] * 7

    table = pl.DataFrame(cli("table", *pair, "--format", "json").json())
    assert table["Fixed (9)"].is_null().to_list() == [True, *[False] * 7, True]
    slider = replay.figure("fixed-mean", *pair, **options).data
    assert [height is not None for height in slider[0].y] == [True] * 4 + [False] * 8
    assert set(slider[1].y) == {None}
    assert replay.figure("regret", *pair, **options).data[0].z[0][4] is None
    page = replay.report(*pair, output=root / "r.html", **options).read_text()
    assert "fixed:2 and fixed:9 cannot be compared" in page

    asked = cli("compare", *pair, "--remaining-runs", "--format", "json").json()[1]
    assert asked["p_value"] is not None and asked["note"] == "on 15 of 16 runs"


def test_a_failure_is_no_excuse_but_a_definition_is(root):
    runs = noise(np.random.default_rng(0))
    add_task(root, runs, task="sound")
    add_task(root, [replace(runs[0], test=[0.1] + [math.nan] * 11), *runs[1:]], task="late")
    add_task(root, [replace(runs[0], test=[math.nan] * 12), *runs[1:]], task="never")
    add_task(root, [replace(runs[0], status="failed"), *runs[1:]], task="crashed")
    rows = replay.compare("fixed:1", "last", "source:a", warehouse=root).filter(pl.col("policy") != "fixed:1")
    assert rows.filter(pl.col("delta").is_null()).select("task", "policy").rows() == [
        ("crashed", "source:a"),
        ("late", "last"),
    ]
    ranked = replay.rank("last", task=["sound", "late", "never", "crashed"], warehouse=root)
    assert ranked["rank"].count() == 0 and ranked["test"].is_null().to_list() == [False, True, True, True]
    assert replay.rank("last", warehouse=root, remaining_runs=True)["rank"].to_list() == [1] * 4


def test_percentages_are_not_averaged_or_ranked_with_fractions(root):
    add_task(root, [Run("a", [20], [22.5]), Run("b", [20], [22.5])], task="percent", metric="bleu")
    add_task(root, [Run("a", [0.3], [0.325]), Run("b", [0.3], [0.325])], task="share", metric="bleu")
    ranked = replay.rank("last", warehouse=root)
    assert ranked["rank"].count() == ranked["delta"].count() == 0 and "percentages" in ranked["note"][0]
    assert replay.rank("last", warehouse=root, same_scale=True)["rank"].to_list() == [1, 2]
    with pytest.raises(ReplayError, match="percentages"):
        replay.table("last", by="system", warehouse=root)

    other = {("dev", "sacre"): [20], ("test", "sacre"): [22.5]}
    add_task(root, [Run("a", [0.5], [0.5]), Run("b", other=other)], directions={"sacre": True})
    options = {"warehouse": root, "task": "t", "metric_for": {"b": "sacre"}}
    assert replay.compare("last", "devset", **options)["test"].count() == 0
    assert replay.compare("last", "devset", by="language", **options)["test"].count() == 4
    add_task(
        root,
        [Run("a", [1.4, 0.3], [1.4, 0.3]), Run("b", [1.2, 1.1], [1.2, 1.1])],
        task="errors",
        metric="wer",
        higher=False,
    )
    assert replay.compare("last", warehouse=root, task="errors")["test"].item() == pytest.approx(0.7)


def test_one_model_is_not_taken_for_many_and_folds_are_not_seeds(root):
    def runs(seeds, model=lambda at: 0):
        return [
            Run(
                f"l{at}",
                [0.5, 0.5],
                [0.5, 0.6 + (seed + at) / 99],
                seed,
                loss=[2 + seed, 1 / (1 + model(at))],
                outcomes={"test": ["01", "11"]},
            )
            for seed in range(seeds)
            for at in range(12)
        ]

    add_task(root, runs(1), task="one")
    add_task(root, runs(1, lambda at: at // 2), task="pairs")
    add_task(root, runs(5), task="seeds")
    add_task(root, runs(5), task="folds")
    with writing(root) as db:
        db.execute("""UPDATE run_index SET provenance = '{"is_fold": true}' WHERE task = 'folds'""")
    table = replay.compare("fixed:1", "fixed:2", warehouse=root).filter(policy="fixed:2")
    folds, one, pairs, seeds = table.sort("task").iter_rows(named=True)
    assert (folds["p_value"], one["p_value"], pairs["p_value"]) == (None, None, 2 / 2**6)
    assert "folds" in folds["note"] and "too few seeds" in one["note"] and seeds["p_value"] < 0.001
    each = replay.compare("fixed:1", "fixed:2", warehouse=root, by="language").drop_nulls("mcnemar_p")
    assert set(each["task"]) == {"one", "pairs", "seeds"}
    assert replay.rank("fixed:2", task=["seeds", "folds"], warehouse=root)["p_value"].count() == 0


def test_a_pick_within_a_schedule_is_called_so(root):
    add_task(root, noise(np.random.default_rng(0)))
    with writing(root) as db:
        db.execute("""UPDATE run_index SET provenance = '{"schedule": 12}'""")
    words, pair = "epoch 5 of a 12-epoch schedule", ("last", "fixed:5")
    table = replay.compare(*pair, warehouse=root)
    assert table.select("note", "uses_dev", "tune").rows() == [(None, False, None), (words, False, None)]
    assert words in replay.table(*pair, warehouse=root)
    assert words in replay.report(*pair, warehouse=root, output=root / "r.html").read_text()
