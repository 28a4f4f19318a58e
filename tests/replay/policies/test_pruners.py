"""`asha` and `median` against Optuna's own pruners, driven over the same curves."""

import math
import random

import pytest

import replay

from ..build import Run, add_task, ramp
from . import plain, plain_tuning

optuna = pytest.importorskip("optuna")

PRUNERS = [
    ("asha", {}),
    ("asha", {"min_resource": "auto", "reduction_factor": 2, "bootstrap_count": 0}),
    ("asha", {"min_resource": 3, "reduction_factor": 3}),
    ("asha", {"min_resource": 1, "reduction_factor": 2, "min_early_stopping_rate": 2, "bootstrap_count": 1}),
    ("median", {}),
    ("median", {"n_startup_trials": 0}),
    ("median", {"n_startup_trials": 1, "n_warmup_steps": 4, "interval_steps": 3}),
    ("median", {"n_startup_trials": 2, "n_warmup_steps": 2, "n_min_trials": 3}),
]


def random_search(rng, language):
    """Tenths tie often, and their midpoints are inexact."""
    first, stride, gaps = rng.choice([0, 1]), rng.choice([1, 1, 25]), rng.choice([0, 0, 0.3])
    for number in rng.sample(range(20), 14):
        steps = [at * stride for at in range(first, rng.choice([5, 18, 18, 18])) if rng.random() >= gaps] or [
            2
        ]
        level, diverged = rng.randint(0, 4), rng.random() < 0.12
        odd = {step: rng.choices([None, math.nan, math.inf, -math.inf], [60, 3, 1, 1])[0] for step in steps}
        dev = {
            step: math.nan if diverged else odd[step] or (level + rng.randint(0, 4)) / 10 for step in steps
        }
        yield Run(language, dev, dict.fromkeys(steps, 0.5), config=f"trial_{number}")


def optuna_stops(search, pruner, sign):
    study = optuna.create_study(direction="maximize" if sign > 0 else "minimize", pruner=pruner)
    for run in search:
        trial, states = study.ask(), optuna.trial.TrialState
        for step, value in run.dev.items():
            trial.report(value, step)
            if trial.should_prune():
                study.tell(trial, state=states.PRUNED)
                break
        else:
            best = plain.best(run.dev.items(), sign)
            study.tell(trial, run.dev.get(best), state=states.FAIL if best is None else states.COMPLETE)
        yield run, step


@pytest.mark.filterwarnings("ignore:invalid value encountered")
@pytest.mark.parametrize("sign", [1, -1])
def test_runs_stop_where_optuna_stops_them(root, sign):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    rng = random.Random(sign + 1)
    runs = [run for language in "abcdef" for run in random_search(rng, language)]
    add_task(root, runs, higher=sign > 0, unit="step")
    classes = {"asha": optuna.pruners.SuccessiveHalvingPruner, "median": optuna.pruners.MedianPruner}
    expected, epochs = {}, {}
    for name, options in PRUNERS:
        label = f"{name}:order=name" + "".join(f",{key}={value}" for key, value in options.items())
        epochs[label] = 0
        for search in plain_tuning.searches(runs).values():
            for run, stop in optuna_stops(search, classes[name](**options), sign):
                best = plain.best(plain.until(run.dev.items(), stop), sign)
                expected[label, run.language, run.config] = (best, None if best is None else stop)
                epochs[label] += stop / 6

    picks = replay.pick(*epochs, warehouse=root, each_config=True)
    rows = picks.select("policy", "language", "config", "epoch", "stopped_at").rows()
    assert {row[:3]: row[3:] for row in rows} == expected
    asha, median = "asha:order=name", "median:order=name"
    costs = dict(replay.compare("devset", asha, median, warehouse=root).select("policy", "epochs").rows())
    whole = sum(max(run.dev) for run in runs) / 6
    assert costs == pytest.approx({"devset": whole, asha: epochs[asha], median: epochs[median]})
    assert costs[asha] < whole and costs[median] < whole


def test_bootstrapping_needs_a_stated_resource():
    with pytest.raises(replay.ReplayError, match="needs min_resource=N"):
        replay.pick("asha:bootstrap_count=2")


def test_a_pruner_trains_no_further_than_the_tasks_rule(root):
    runs = [Run("de", [0.1, 0.2, 0.3, 0.1, 0.1, 0.1, 0.9], ramp(7), config=config) for config in "ab"]
    add_task(root, runs, rule=(3, 2))
    table = replay.compare("devset", "asha", "median", "asha:budget=none", warehouse=root)
    assert table["test", "epochs"].rows() == [(0.003, 10)] * 3 + [(0.007, 14)]
