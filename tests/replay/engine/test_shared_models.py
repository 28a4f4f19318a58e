"""One model for many languages."""

import itertools
import math
import random
from statistics import fmean

import pytest
from scipy import stats

import replay
from warehouse.database.opening import writing
from warehouse.errors import ReplayError

from ..build import Run, insert_task, peak, ramp

LANGUAGES, SEEDS, CONFIGS, EPOCHS = ("de", "en", "sw"), range(6), "abc", 5


def add_shared(root, runs, **options):
    with writing(root) as db:
        insert_task(db, runs, **options)
        db.execute("UPDATE tasks SET shared_model = true")
    return root


def random_runs(seed):
    """Few values, so that there are ties."""
    rng = random.Random(seed)
    return [
        Run(
            language,
            [rng.choice([0.25, 0.5, 0.5, 0.75, 0.75, 1, math.nan]) for _ in range(EPOCHS - 1)] + [0.5],
            [rng.random() for _ in range(EPOCHS)],
            seed=seed,
            config=config,
        )
        for language, seed, config in itertools.product(LANGUAGES, SEEDS, CONFIGS)
    ]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("shared") / "w"
    add_shared(root, random_runs(0), task="up")
    add_shared(root, random_runs(1), task="rival")
    return add_shared(root, random_runs(0), task="down", higher=False)


def plain(runs, seed, pool, sign):
    """The config and epoch with the best mean dev score over `pool`."""
    means = {
        (config, at + 1): fmean(
            run.dev[at] for run in runs if (run.seed, run.config) == (seed, config) and run.language in pool
        )
        for config, at in itertools.product(CONFIGS, range(EPOCHS))
    }
    merits = {key: (round(sign * mean, 11), -key[1]) for key, mean in means.items() if not math.isnan(mean)}
    first, *tied = (key for key in merits if merits[key] == max(merits.values()))
    return (None, None) if tied else first


@pytest.mark.parametrize(("task", "sign"), [("up", 1), ("down", -1)])
def test_epoch_and_config_come_from_the_same_dev_scores_of_one_model(study, task, sign):
    pools = {
        "devmean": lambda target: set(LANGUAGES),
        "devmean:others=true": lambda target: set(LANGUAGES) - {target},
        "devmean:de,en": lambda target: {"de", "en"},
        "devmean:languages=en,others=true": lambda target: {"en"} - {target},
        "source:en": lambda target: {"en"} - {target},
    }
    runs, picks = random_runs(0), replay.pick(*pools, warehouse=study, task=task)
    assert picks.height == len(pools) * len(LANGUAGES) * len(SEEDS)
    for pick in picks.iter_rows(named=True):
        pool = pools[pick["policy"]](pick["language"])
        expected = plain(runs, pick["seed"], pool, sign) if pool else (None, None)
        assert (pick["config"], pick["epoch"]) == expected, pick


def test_compare_and_rank_test_over_models_and_count_every_config(study):
    def means(policy, task):
        picks = replay.pick(policy, warehouse=study, task=task)
        return picks.select("seed", "test").group_by("seed").mean().sort("seed")["test"]

    rows = replay.compare("devset", "devmean", "source:en", "devlang", warehouse=study, task="up")
    expected = stats.ttest_rel(devmean := means("devmean", "up"), means("devset", "up"))
    assert rows.select("ci_low", "ci_high", "p_uncorrected").row(1) == pytest.approx(
        (*expected.confidence_interval(), expected.pvalue)
    )
    # The language that chooses is trained along with the rest, in every config, until its rule ends.
    assert rows["epochs"].to_list() == [len(CONFIGS) * EPOCHS] * 4
    ranked = replay.rank("devmean", warehouse=study, task=["up", "rival"])
    expected = stats.ttest_ind(means("devmean", "rival"), devmean, equal_var=False)
    assert ranked["p_value"].drop_nulls().item() == pytest.approx(expected.pvalue)


def test_many_languages_do_not_make_up_for_few_seeds(root, cli):
    add_shared(root, [Run(f"l{at}", peak(2, 3), ramp(3)) for at in range(8)])
    row = replay.compare("last", "devmean", warehouse=root).row(1, named=True)
    assert (row["worse"], row["p_value"], row["ci_low"]) == (8, None, None)
    assert "too few seeds for an interval or a test (1; it takes 5" in cli("compare", "last", "devmean").err


def test_what_is_missing_is_never_averaged_away(root):
    runs = [Run("en", peak(2, 3), ramp(3), config="a"), Run("en", [0.1, 0.1, 1], ramp(3), config="b")]
    runs += [Run("sw", (), ramp(3), config="a")]
    picks = replay.pick("devmean", "devmean:en", "source:en", warehouse=add_shared(root, runs))
    assert picks["epoch"].to_list() == [None, 3, None, None, None, None]
    assert "sw has no finite dev score" in picks["reason"][0]
    assert all("there is no run of the winner, b" in reason for reason in picks["reason"][4:])


def test_devmean_follows_the_tasks_rule_and_needs_a_shared_model(root):
    runs = [Run("en", [0.1, 0.5, 0.4, 1], ramp(4)), Run("sw", [0.1, 0.1, 0.3, 1], ramp(4))]
    add_shared(root, runs, rule=(3, None))
    assert replay.pick("devmean", warehouse=root).select("epoch", "stopped_at").rows() == [(3, 3)] * 2
    with writing(root) as db:
        insert_task(db, runs, task="apart")
    with pytest.raises(ReplayError, match="--shared-model"):
        replay.pick("devmean", warehouse=root, task="apart")


def test_devmean_mixes_metrics_only_of_one_direction(root, caplog):
    other = {(split, name): peak(1, 3) for split in ("dev", "test") for name in ("mcc", "wer")}
    runs = [Run("cola", peak(3, 3), ramp(3), other=other), Run("rte", [0.1, 0.2, 0.3], ramp(3))]
    add_shared(root, runs, directions={"mcc": True, "wer": False})
    assert replay.pick("devmean", warehouse=root, metric_for={"cola": "mcc"})["epoch"].to_list() == [1, 1]
    assert "mix metrics" in caplog.text
    with pytest.raises(ReplayError, match="higher accuracy is better, but lower wer"):
        replay.pick("devmean", warehouse=root, metric_for={"cola": "wer"})
    assert replay.pick("devmean:cola", warehouse=root, metric_for={"cola": "wer"})["epoch"].to_list() == [
        2,
        2,
    ]


def test_a_choice_by_the_other_languages_costs_the_training_that_it_reads(root):
    runs = [
        Run(language, peak(best, 9), ramp(9), config=config)
        for (language, best), config in itertools.product([("de", 1), ("en", 3)], "ab")
    ]
    # The rule ends at epoch 3 for German, and at 5 for English.
    add_shared(root, runs, rule=(3, 2))
    table = replay.compare("fixed:1,tune=devlang", "fixed:4,tune=devlang", warehouse=root, by="language")
    assert table["epochs"].to_list() == [10, 10, 6, 8]
