"""Every policy against its plain version, on curves with ties, NaN, infinities, gaps and unequal lengths."""

import math
import random
import statistics
from dataclasses import replace

import pytest

import replay
from replay.policies import headers
from warehouse.database.opening import writing

from ..build import Run, add_task
from . import plain

RULE = (8, 3)


def value(rng, rise=0.0):
    # Sixteenths tie often and add up exactly.
    odd = rng.choices([None, math.nan, math.inf, -math.inf], [40, 3, 1, 1])[0]
    return min(16, rng.randint(0, 8) + int(rise)) / 16 if odd is None else odd


def random_run(rng, language, seed, sign, phase="main"):
    gaps, pace = rng.choice([0, 0, 0.2, 0.6]), rng.choice([0, 0.3, 0.8])
    epochs = [e for e in range(rng.choice([0, 1]), rng.randint(2, 30)) if rng.random() >= gaps] or [3]
    dev = {epoch: value(rng, pace * epoch) for epoch in epochs}
    return Run(
        language,
        dev if sign > 0 else {epoch: 1 - score for epoch, score in dev.items()},
        {epoch: rng.randint(0, 16) / 16 for epoch in epochs},
        seed,
        phase,
        loss={e: 1 + value(rng) / (1 + e // 8 * 63) for e in range(1, epochs[-1] + 1) if rng.random() > 0.05},
    )


def curve(scores):
    return sorted(scores.items())


def stoppers(sign):
    """Policies that read only the run's own scores."""

    def on_dev(function, *arguments, **options):
        return lambda run: function(curve(run.dev), sign, *arguments, **options)

    def on_loss(**options):
        return lambda run: plain.train_loss(curve(run.loss), max(run.dev), **options)

    return {
        "devset": on_dev(plain.devset, *RULE),
        "devset:ties=late": on_dev(plain.devset, *RULE, late=True),
        "devset:10": on_dev(plain.devset, 10),
        "devset:2,extend=5": on_dev(plain.devset, 2, 5),
        "devset:3,extend=1": on_dev(plain.devset, 3, 1),
        "smoothed:3": on_dev(plain.smoothed, 3, rule=RULE),
        "smoothed:4,align=centered": on_dev(plain.smoothed, 4, centered=True, rule=RULE),
        "patience:0": on_dev(plain.patience, 0),
        "patience:3": on_dev(plain.patience, 3),
        "patience:4,min_delta=0.125,warmup=2": on_dev(plain.patience, 4, 0.125, 2),
        "patience:0,like=keras": on_dev(plain.keras, 0),
        "patience:3,like=keras,min_delta=-0.125,warmup=1": on_dev(plain.keras, 3, -0.125, 1),
        "patience:3,like=keras,baseline=0.5": on_dev(plain.keras, 3, baseline=0.5),
        "patience:0,like=lightning": on_dev(plain.lightning, 0),
        "patience:3,like=lightning,min_delta=0.125": on_dev(plain.lightning, 3, 0.125),
        "patience:2,like=lightning,min_delta=-0.125": on_dev(plain.lightning, 2, -0.125),
        "patience:0,like=hf": on_dev(plain.hf, 0),
        "patience:3,like=hf,min_delta=0.125": on_dev(plain.hf, 3, 0.125),
        "gl:25": on_dev(plain.gl, 25),
        "gl:100": on_dev(plain.gl, 100),
        "pq:0.5,strip=3": lambda run: plain.pq(curve(run.dev), sign, run.loss, 0.5, 3),
        "up:1": on_dev(plain.up, 1, 5),
        "up:2,strip=2": on_dev(plain.up, 2, 2),
        "train-loss:1.001": on_loss(threshold=1.001),
        "train-loss:patience=4,min_delta=0.0625": on_loss(wait=4, min_delta=0.0625),
        "train-loss:1,patience=6": on_loss(threshold=1, wait=6),
    }


def rows_of(root, policies):
    """The runs end at random, so what a rule asks for is looked at whether or not it has fired."""
    specs = {f"{spec}{',' if ':' in spec else ':'}exhausted=score": spec for spec in policies}
    picks = replay.pick(*specs, warehouse=root, metric="m").iter_rows(named=True)
    return {(specs[row["policy"]], row["language"], row["seed"]): row for row in picks}


@pytest.fixture(scope="module", params=[1, -1], ids=["higher", "lower"])
def world(request, tmp_path_factory):
    sign = request.param
    rng = random.Random(sign + 2)
    runs = [random_run(rng, f"l{at}", seed, sign) for at in range(100) for seed in range(rng.randint(1, 3))]
    root = add_task(
        tmp_path_factory.mktemp("world"), runs, metric="m", higher=sign > 0, rule=RULE, unit="step"
    )
    return (
        sign,
        runs,
        rows_of(root, [*stoppers(sign), "devset:none", "last:run", "oracle", "fixed:6.5", "fixed:19"]),
    )


def test_every_built_in_policy_is_covered():
    covered = {spec.partition(":")[0] for spec in stoppers(1)}
    covered |= {"fixed", "last", "oracle", "devlang", "devlang-curve", "source"}
    covered |= {"asha", "median"}  # in test_pruners.py
    covered |= {"holdout", "refit", "cv"}  # in test_folds.py
    covered |= {"devmean"}  # in engine/test_shared_models.py
    covered |= {"average", "ema", "vote", "top", "soup"}  # in combining/
    assert covered == set(headers.built_in_names())


@pytest.mark.parametrize("spec", stoppers(1))
def test_a_stopping_rule_agrees_with_its_plain_version(world, spec):
    sign, runs, rows = world
    for run in runs:
        asked, stop = stoppers(sign)[spec](run)
        row = rows[spec, run.language, run.seed]
        assert row["asked_epoch"] == asked, run
        if asked is None or asked < min(run.dev):
            assert (row["status"], row["test"]) == ("no_data", None)
            assert row["reason"]
            continue
        epoch = plain.recorded(asked, run.dev)
        assert (row["epoch"], row["test"]) == (epoch, run.test[epoch]), run
        assert row["stopped_at"] == (epoch if stop == asked else stop), run
        assert row["status"] == ("exhausted" if stop is None else "ok")
    assert sum(rows[spec, run.language, run.seed]["status"] == "ok" for run in runs) > 20


def test_the_simple_policies_agree_with_their_plain_versions(world):
    sign, runs, rows = world
    for run in runs:
        expected = {
            "devset:none": plain.best(curve(run.dev), sign),
            "last:run": max(run.dev),
            "oracle": plain.best(curve(run.test), sign),
            "fixed:6.5": plain.recorded(6.5, run.dev),
            "fixed:19": plain.recorded(19, run.dev),
        }
        assert {spec: rows[spec, run.language, run.seed]["epoch"] for spec in expected} == expected
        assert (rows["fixed:19", run.language, run.seed]["status"] == "censored") == (max(run.dev) < 19)


def test_what_follows_a_stop_changes_nothing(world, root):
    """Each rule gets its own copy of some runs, with everything after its stop replaced and lengthened."""
    sign, runs, rows = world
    rng, changed = random.Random(0), {}

    def rewritten(scores, stop):
        return {e: v for e, v in scores.items() if e <= stop} | {
            e: value(rng, 8) for e in range(stop + 1, 40)
        }

    for spec, policy in stoppers(sign).items():
        stopped = [run for run in runs if rows[spec, run.language, run.seed]["status"] == "ok"]
        for run in stopped[:15]:
            stop = policy(run)[1]
            dev, loss = rewritten(run.dev, stop), rewritten(run.loss, stop)
            copy = replace(
                run, language=f"copy{len(changed)}", dev=dev, test=dict.fromkeys(dev, 0.5), loss=loss
            )
            changed[copy.language] = (spec, run, copy)
    add_task(
        root, [copy for *_, copy in changed.values()], metric="m", higher=sign > 0, rule=RULE, unit="step"
    )
    after = rows_of(root, stoppers(sign))
    for spec, run, copy in changed.values():
        before, now = rows[spec, run.language, run.seed], after[spec, copy.language, copy.seed]
        assert now["asked_epoch"] == before["asked_epoch"], (spec, run)
        if not spec.startswith("train-loss"):  # Its stop may lie between evaluations.
            assert (now["epoch"], now["stopped_at"]) == (before["epoch"], before["stopped_at"]), (spec, run)


@pytest.mark.parametrize("trial", [0, 3, 5, 6])
def test_development_language_policies_agree_with_their_plain_versions(root, trial):
    rng = random.Random(trial)
    sign, phase = (1, -1)[trial % 2], ("selection", "main")[trial // 2 % 2]
    rule = (RULE, (None, None))[trial // 4]
    languages = "abcdef"
    runs = [random_run(rng, name, seed, sign) for name in languages for seed in range(rng.randint(1, 3))]
    development = languages[:4] if phase == "selection" else languages
    if phase == "selection":
        runs += [
            random_run(rng, n, seed, sign, phase) for n in development for seed in range(rng.randint(1, 2))
        ]
    for run in runs:  # One epoch that all share, or most draws would have no mean curve at all.
        run.dev[2], run.test[2] = 0.25, 0.25
    # Each run is said to have ended at a budget of its own. Steps count as they are numbered.
    with writing(add_task(root, runs, metric="m", higher=sign > 0, rule=rule, unit="step")) as db:
        db.execute("""UPDATE run_index SET provenance = '{"ended_by": "budget"}'""")
    specs = [
        "devlang",
        "devlang:median",
        "devlang:languages=a,c+d",
        "source:b",
        "devlang-curve",
        "devlang-curve:b,c",
    ]
    rows = rows_of(root, specs)

    for run in (run for run in runs if run.phase == "main"):

        def others(names, target=run.language):
            return [
                [curve(other.dev) for other in runs if (other.language, other.phase) == (name, phase)]
                for name in names
                if name != target
            ]

        expected = [
            plain.devlang(others(development), sign, rule),
            plain.devlang(others(development), sign, rule, statistics.median),
            plain.devlang(others("acd"), sign, rule),
            plain.devlang(others("b"), sign, rule),
            plain.devlang_curve(others(development), sign, rule),
            plain.devlang_curve(others("bc"), sign, rule),
        ]
        for spec, asked in zip(specs, expected, strict=True):
            row = rows[spec, run.language, run.seed]
            assert row["asked_epoch"] == (None if asked is None else pytest.approx(float(asked))), spec
            assert row["epoch"] == (None if asked is None else plain.recorded(asked, run.dev)), spec
