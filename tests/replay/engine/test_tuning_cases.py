"""Tuning on small searches whose answers can be read off."""

import hashlib
import itertools
import math
import random
import statistics
from dataclasses import replace

import polars as pl
import pytest

import replay
from warehouse.database.opening import writing

from ..build import Run, add_task
from ..policies import plain, plain_tuning

NAN = math.nan
RUNS = [
    Run("de", [0.1, 0.5, 0.2, 0.2], [0.0, 0.1, 0.2, 0.3], config="a"),
    Run("de", [0.7, 0.1], [0.4, 0.5], config="b"),
    Run("de", [NAN, NAN, NAN], [0.9, 0.9, 0.9], config="c"),
    Run("en", [0.9, 0.1, 0.1, 0.1], [0.6, 0.6, 0.6, 0.6], config="a"),
    Run("en", [0.1, 0.3], [0.7, 0.8], config="b"),
    Run("en", [0.2, 0.2, 0.2], [0.1, 0.1, 0.1], config="c"),
]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return add_task(tmp_path_factory.mktemp("small"), RUNS)


def configs(root, *policies, **options):
    return replay.pick(*policies, warehouse=root, **options)["config"].to_list()


def test_each_kind_of_policy_has_its_default(small, caplog, tmp_path):
    (tmp_path / "later.sql").write_text("SELECT run_id, epoch FROM ({{devlang}})")
    assert configs(small, "devset", "devlang", tmp_path / "later.sql", "oracle", language="de") == list(
        "baac"
    )
    assert "own dev set" not in caplog.text
    assert "1 run could not win, such as c in de (seed 0): it has no finite dev score" in caplog.text
    assert configs(small, "last:tune=dev", "fixed:1,tune=dev") == list("abba")
    picks = replay.pick("last", "fixed:1,tune=dev", "devset:tune=none", warehouse=small, language="de")
    assert picks["tune", "uses_dev"].rows() == [("devlang", False), ("dev", True), ("none", True)]


def test_a_tie_on_the_development_languages_is_averaged(root):
    # For sw, a and b tie at the top, though 0.1 + 0.2 is not 0.3. For de, b ties only with a loser.
    dev = {"de": (0.3, 0.1, 0.0), "en": (0.0, 0.2, 0.2), "sw": (0.9, 0.0, 0.0)}
    runs = [Run(name, [dev[name][at]], [0.5], config=one) for name in dev for at, one in enumerate("abc")]
    add_task(root, runs)
    assert configs(root, "devset:tune=devlang") == ["a", "a", None]
    assert configs(root, "devset:tune=devlang,order=name") == ["a", "a", "a"]


def test_the_cost_counts_every_config_that_was_trained(small):
    costs = {
        "devset": 9,
        "devset:trials=2": 6,
        "last:tune=none": 3,
        "devset:config=b": 2,
        "last:tune=devlang": 3,
    }
    assert replay.compare(*costs, warehouse=small)["epochs"].to_list() == pytest.approx(list(costs.values()))


def test_a_missing_config_is_announced_and_never_stood_in_for(root, caplog):
    add_task(root, [*RUNS[1:], replace(RUNS[0], seed=1)])
    picks = replay.pick("last:config=a", "devset:trials=3", warehouse=root, language="de")
    assert picks.filter(seed=0)["reason"].to_list() == [
        "no config can win: there is no run of a",
        "the search has only 2 of the 3 configs to draw",
    ]
    assert "some configs are missing from 2 of the searches, such as de (seed 0)" in caplog.text


def test_a_development_language_that_lacks_one_config_is_not_said_to_lack_all(root):
    add_task(root, RUNS[1:])
    picks = replay.pick("devlang", each_config=True, warehouse=root, language="en")
    assert picks.filter(config=pl.lit("a"))["reason"].item() == (
        "the development language de has no main run of a"
    )


def test_a_search_is_unfinished_while_a_run_that_it_reads_is(root):
    second = [replace(run, seed=1) for run in RUNS[3:]]
    add_task(root, [*RUNS[3:5], replace(RUNS[5], status="running"), *second])
    picks = replay.pick("devset", "devset:tune=dev-mean", "devset:config=a", warehouse=root)
    assert picks["finished"].to_list() == [False, False, True, True, False, True]


def test_the_choice_does_not_depend_on_the_reported_scores(root, tmp_path):
    """Neither on their values nor on where they lie, which decides the status and the nearest epoch."""
    rng, mine = random.Random(0), tmp_path / "mine.sql"
    mine.write_text("SELECT run_id, hash(*COLUMNS(* EXCLUDE (run_id, task))) AS score FROM picks")
    runs = [
        Run(language, {epoch: rng.random() for epoch in (2, 6, 10)[: rng.choice([2, 3, 3])]}, config=config)
        for language, config in itertools.product("abcdef", "wxyz")
    ]
    for task in ("one", "two", "three"):
        scores = [
            {epoch: rng.choice([rng.random(), NAN]) for epoch in rng.sample(range(13), 6)} for _ in runs
        ]
        add_task(
            root,
            [replace(run, other={("ood", "accuracy"): own}) for run, own in zip(runs, scores, strict=True)],
            task=task,
        )
    policies = ["devset", "devlang", "fixed:3..9:2", "fixed:5,tune=dev-mean", f"fixed:7,tune={mine}"]
    picks = replay.pick(*policies, warehouse=root, metric="ood/accuracy")
    one, *others = (task["config"] for task in picks.partition_by("task"))
    assert all(one.equals(other) for other in others) and one.n_unique() >= 4


def test_without_test_scores_the_choice_still_goes_by_the_selection_metric(root):
    runs = [Run("de", [dev], other={("dev", "loss"): [dev]}, config=str(dev)) for dev in (0.2, 0.8)]
    add_task(root, runs)
    assert configs(root, "devset", "oracle", metric="accuracy", select_on="loss") == ["0.2", "0.8"]


def test_a_users_rule_scores_the_configs(small, tmp_path):
    rule = tmp_path / "quick.sql"
    rule.write_text(
        "-- param price: number = 0.5\nSELECT run_id, score - $price * stopped_at AS score FROM picks;"
    )
    assert configs(small, f"devset:tune={rule}", f'devset:tune="{rule}:price=0"') == list("bbba")


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ("SELECT run_id, test AS score FROM picks", "The tuning rule .* failed"),
        ("SELECT run_id, status = 'ok' AS score FROM picks", "The tuning rule .* failed"),
        ("SELECT run_id FROM picks", "The tuning rule .* failed.*score"),
        ("SELECT run_id, test AS score FROM entries", "may read only `picks` and `curves`"),
        ("SELECT run_id, epoch AS score FROM ({{oracle}})", "not a built-in policy that it may use"),
    ],
)
def test_a_users_rule_cannot_reach_test_scores(small, tmp_path, rule, complaint):
    (tmp_path / "rule.sql").write_text(rule)
    with pytest.raises(replay.ReplayError, match=complaint):
        replay.pick(f"devset:tune={tmp_path}/rule.sql", warehouse=small)


def test_a_users_rule_cannot_declare_itself_an_upper_bound(small, tmp_path):
    (tmp_path / "rule.sql").write_text("-- trait: upper bound\nSELECT run_id, score FROM picks")
    (tmp_path / "mine.sql").write_text("-- tune: oracle\nFROM ({{devset}})")
    assert configs(small, f"devset:tune={tmp_path}/rule.sql", tmp_path / "mine.sql") == list("bbaa")


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        (
            "devset:tune=oracle",
            "tune must be dev, dev-mean, devlang, none, vote, average, soup or a .sql file",
        ),
        ("devset:config=z", "no config 'z' for devset:config=z. It has: a, b, c"),
        ("devset:config=a,trials=2", "leaves nothing to choose"),
        ("devset:tune=none,trials=2", "takes no trials"),
        ("devset:trials=4", "only 3 configs"),
        ("devset:trials=0", "at least 1"),
    ],
)
def test_a_mistaken_request_is_explained(small, spec, complaint):
    with pytest.raises(replay.ReplayError, match=complaint):
        replay.pick(spec, warehouse=small)


def test_a_policys_own_parameter_keeps_its_name(small, tmp_path):
    (tmp_path / "mine.sql").write_text("SELECT DISTINCT run_id, $trials AS epoch FROM curves")
    picks = replay.pick(f"{tmp_path}/mine.sql:trials=2,config=b", warehouse=small)
    assert picks.select("config", "epoch").rows() == [("b", 2), ("b", 2)]


def test_without_a_search_there_is_nothing_to_choose(root, caplog):
    add_task(root, [replace(RUNS[2], config="")])
    picks = replay.pick("last", "last:tune=devlang", "last:trials=1", warehouse=root)
    assert picks.select("config", "test").rows() == [("", 0.9)] * 3 and not caplog.text


def test_development_languages_speak_through_their_selection_runs(root):
    selection = [
        Run("en", [dev], phase="selection", config=config, status=status)
        for config, dev, status in (("a", 0.1, "complete"), ("b", 0.2, "complete"), ("c", 0.3, "running"))
    ]
    add_task(root, RUNS + selection)
    assert configs(root, "devlang") == ["b", None]
    assert configs(root, "devlang", include_unfinished=True) == ["c", None]


def test_languages_that_share_a_model_follow_that_model(root):
    swapped = [replace(run, seed=1, config={"a": "b", "b": "a"}.get(run.config, "c")) for run in RUNS]
    add_task(root, RUNS + swapped)
    with writing(root) as db:
        db.execute("UPDATE tasks SET shared_model = true")
    picks = replay.pick("source:de", warehouse=root, language="en")
    assert picks.select("seed", "config", "epoch").rows() == [(0, "b", 1), (1, "a", 1)]


def test_a_smaller_dev_set_chooses_the_config_too(root):
    rng = random.Random(1)
    bits = {config: ["".join(rng.choices("01", k=12)) for _ in range(4)] for config in "abc"}
    runs = [
        Run(
            "de",
            [one.count("1") / 12 for one in own],
            [rng.random() for _ in own],
            outcomes={"dev": own},
            config=config,
        )
        for config, own in bits.items()
    ]
    add_task(root, [*runs, Run("de", [1.0], [0.0], config="no outcomes")])
    scores = []
    for draw in range(8):
        order = sorted(range(12), key=lambda at: hashlib.md5(f"0/12/{draw}/{at}".encode()).digest()[::-1])
        seen = [
            (sum(one[at] == "1" for at in order[:3]), test)
            for run in runs
            for one, test in zip(bits[run.config], run.test, strict=True)
        ]
        scores.append(max(seen, key=lambda point: point[0])[1])
    picks = replay.pick(
        "devset:size=3,draws=8,order=name", "median:size=3,draws=8,order=name", warehouse=root
    )
    assert picks["test"].to_list() == pytest.approx([statistics.fmean(scores)] * 2)
    assert picks["score_sd"][0] == pytest.approx(statistics.stdev(scores)) and len(set(scores)) > 2


def test_fewer_languages_choose_the_config_too(root):
    rng, languages = random.Random(2), list("abcde")

    def curve():
        return {epoch: rng.random() for epoch in range(1, 6)}

    runs = [Run(language, curve(), curve(), config=config) for language in languages for config in "xyz"]
    add_task(root, runs)
    scores = {language: [] for language in languages}
    for draw in range(6):
        order = sorted(languages, key=lambda name: hashlib.md5(f"7/{draw}/{name}".encode()).hexdigest())
        teachers = {target: [name for name in order if name != target][:2] for target in languages}
        config_score = plain_tuning.devlang(runs, None, 1, teachers.get)
        for (target, _), rivals in plain_tuning.searches(runs).items():
            winner = plain_tuning.best(rivals, config_score)
            read = [run for run in runs if run.language in teachers[target] and run.config == winner.config]
            epoch = statistics.fmean(plain.best(run.dev.items(), 1) for run in read)
            scores[target].append(winner.test[math.floor(epoch + 0.5)])
    picks = replay.pick("devlang:k=2,draws=6,seed=7", warehouse=root)
    assert picks["test"].to_list() == pytest.approx([statistics.fmean(own) for own in scores.values()])
    assert picks.filter(pl.col("config").is_null()).height


def test_the_table_names_the_config(cli, root):
    add_task(root, RUNS)
    assert "config" in cli("pick", "devset").out
    assert len(cli("pick", "devset", "--each-config", "--format", "csv").out.splitlines()) == 1 + len(RUNS)
    assert "GROUP BY language, config" in cli("policies", "tune=dev-mean").out


def test_a_choice_by_other_languages_is_unfinished_while_one_of_their_runs_is(root):
    add_task(root, [replace(RUNS[0], status="failed"), *RUNS[1:]])
    picks = replay.pick("last:tune=devlang", "devlang", warehouse=root, language="en")
    assert picks["config", "finished"].rows() == [("b", False)] * 2
    # German has no say in its own choice, and its winner is finished.
    add_task(root, [*RUNS[:2], replace(RUNS[2], status="running"), *RUNS[3:]], task="u")
    assert replay.pick("last:tune=devlang", warehouse=root, task="u")["finished"].to_list() == [True, False]


def test_remarks_keep_to_the_asked_languages_and_name_losers_that_were_cut_short(root, caplog):
    add_task(root, [*RUNS, Run("de", [0.1], [0.1], seed=1, config="a")])
    picks = replay.pick("patience:2", warehouse=root, language="en")
    assert picks["config", "status"].rows() == [("a", "censored")]
    assert picks["reason"][0].startswith("for the config b, the recording ends at epoch 2")
    assert "could not win" not in caplog.text and "missing" not in caplog.text
    replay.pick("fixed:3,tune=dev", warehouse=root, language="en")
    assert "needs a recording up to epoch 3" in caplog.text
