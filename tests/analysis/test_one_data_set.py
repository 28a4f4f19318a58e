"""Intervals where there are fewer than six languages."""

import numpy as np
import pytest
from scipy import stats

import replay
from analysis import statistics
from benchmarks import coverage
from warehouse import Recorder

from ..replay.build import Run, add_task


def run(first, second, scale=1, **options):
    bits = ["1" * right + "0" * (100 - right) for right in (first, second)]
    scores = [scale * right / 100 for right in (first, second)]
    return Run("a", [0.5, 0.6], scores, outcomes={"test": bits}, **options)


def row(root, task, *policies, **options):
    policies = policies or ("fixed:1", "fixed:2")
    return replay.compare(*policies, task=task, warehouse=root, **options).row(1, named=True)


def bonett_price(gained, lost, examples):
    up, down = (gained + 1) / (examples + 2), (lost + 1) / (examples + 2)
    reach = stats.norm.ppf(0.975) * np.sqrt((up + down - (up - down) ** 2) / (examples + 2))
    return np.array([up - down - reach, up - down + reach])


def test_the_interval_is_over_what_was_replicated(root):
    seconds = [61, 63, 58, 66, 64]
    add_task(root, [run(60, second, seed=seed) for seed, second in enumerate(seconds)], task="five")
    add_task(root, [run(60, 68, scale=100, seed=seed) for seed in range(3)], task="three")
    add_task(root, [run(60, 68, scale=0.9)], task="other scores")
    add_task(root, [run(60, 68, config="x"), run(60, 68, config="y")], task="tie")

    five, theirs = row(root, "five"), stats.ttest_1samp(np.array(seconds) / 100 - 0.6, 0)
    assert five["over"] == "seeds" and five["p_value"] == pytest.approx(theirs.pvalue)
    assert (five["ci_low"], five["ci_high"]) == pytest.approx(tuple(theirs.confidence_interval()))
    # Seeds that agree are no more examples, and nor are configs.
    tied = row(root, "tie", "fixed:1,tune=dev", "devset")
    for found, scale in ((row(root, "three"), 100), (tied, 1)):
        assert found["over"] == "examples"
        assert [found["ci_low"], found["ci_high"]] == pytest.approx(scale * bonett_price(8, 0, 100))
    assert row(root, "tie", "fixed:1,tune=dev", "devset", by="language")["gained"] == 8
    other = row(root, "other scores")
    assert other["ci_low"] is other["over"] is None and "nor are there 5 seeds" in other["note"]


def test_one_model_gets_no_sign_test_against_the_mean_of_several(root):
    # Every seed is right on 80 of 100 examples, and so is their vote. Three of them err on 20 of their own.
    for seed, fifth in enumerate([0, 0, 0, 0, 1, 2, 3]):
        said = (np.arange(100) // 20 != fifth).astype(int).tolist()
        with Recorder("t", "a", seed=seed, warehouse=root) as recorder:
            recorder.record(
                1, test={"accuracy": 0.8}, predictions={"test": said}, references={"test": [1] * 100}
            )
    found = row(root, "t", "last", "last:seeds=vote", by="language")
    assert (found["delta"], found["gained"], found["lost"], found["mcnemar_p"]) == (0, 60, 20, None)
    assert row(root, "t", "last", "fixed:1", by="language")["mcnemar_p"] == 1


def test_models_that_agree_on_every_example_may_yet_differ():
    low, high, p_value, *_ = statistics.over_examples([np.zeros(40)])
    assert [low, high] == pytest.approx(bonett_price(0, 0, 40)) and p_value == 1
    assert "too few examples" in statistics.over_examples([np.ones(19), np.ones(50)]).note


def test_a_function_gives_outcomes_to_a_single_pick_that_was_recorded_without(root):
    def evaluate(weights, split, run):
        right = np.arange(50) < weights["w"][0]
        return {"accuracy": right.mean(), "outcomes": right}

    with Recorder("t", "a", warehouse=root) as recorder:
        for epoch, right in enumerate([40.0, 20.0], 1):
            recorder.record(epoch, test={"accuracy": right / 50}, weights={"w": np.array([right])})
    replay.score(evaluate, "last", "average:2", warehouse=root)
    found = row(root, "t", "last", "average:2", by="language")
    assert (found["gained"], found["lost"], found["mcnemar_p"]) == (10, 0, pytest.approx(2 / 2**10))
    assert row(root, "t", "last", "average:2")["over"] == "examples"


@pytest.mark.parametrize("seeds", [1, 3, 5])
def test_the_interval_covers(seeds):
    rng = np.random.default_rng(0)
    held = [coverage.one_data_set(rng, seeds, 100, flips=0.2, luck=0.01)[0] for _ in range(500)]
    assert np.mean(held) > 1 - coverage.MOST_FALSE_ALARMS
