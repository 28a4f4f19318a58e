"""The combining policies on runs from a user's own loop, against PyTorch and plain loops."""

import json
import math
import shutil

import duckdb
import numpy as np
import polars as pl
import pytest
import safetensors.numpy
import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

import replay
from replay import Recorder, ReplayError

from ....docs import blocks

EPOCHS = 14
LANGUAGES = ("a", "b", "c")


def weights_of(language, config=""):
    chance = np.random.default_rng(list((language + config).encode()))
    return dict(enumerate(chance.normal(size=(EPOCHS, 6)).astype(np.float32), start=1))


def evaluate(weights, split, run=None):
    """Coarse on dev, so that ties abound, and NaN now and then."""
    w = weights["w"].astype(np.float64)
    if split == "test":
        return {"accuracy": 1 / (1 + w @ w), "loss": w @ w}
    right = np.abs(w) < 0.55
    return {"accuracy": math.nan if w[0] > 1.2 else right.mean(), "loss": 1 - right.mean()}


def record(root, language, config=""):
    with Recorder("own", language, config=config, warehouse=root) as run:
        for epoch, w in weights_of(language, config).items():
            scores = {split: evaluate({"w": w}, split) for split in ("dev", "test")}
            run.record(epoch, weights={"w": w}, **scores)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    root = tmp_path_factory.mktemp("own")
    for language in LANGUAGES:
        record(root, language)
    return root


@pytest.fixture
def own(root, recorded):
    return shutil.copytree(recorded, root)


def score_of(language, epochs, split, metric="accuracy", config=""):
    mean = np.mean([weights_of(language, config)[epoch] for epoch in epochs], axis=0)
    return evaluate({"w": mean}, split)[metric]


def plain_members(language, policy, metric):
    def dev(epochs):
        return score_of(language, epochs, "dev", metric) * (1 if metric == "accuracy" else -1)

    ranked = sorted(
        (epoch for epoch in range(1, EPOCHS + 1) if not math.isnan(dev([epoch]))), key=lambda e: -dev([e])
    )
    if policy.startswith("top"):
        return sorted(ranked[:4])
    if policy.startswith("average"):
        windows = [list(range(end - 2, end + 1)) for end in (4, 6, 8, 10, 12, 14)]
        return max((window for window in windows if not math.isnan(dev(window))), key=dev)
    kept = ranked[:1]
    for epoch in ranked[1 : 5 if policy == "soup:5" else None]:
        if dev([*kept, epoch]) >= dev(kept):
            kept.append(epoch)
    return sorted(kept)


@pytest.mark.parametrize("metric", ["accuracy", "loss"])
def test_top_soup_and_the_best_window_equal_plain_loops(own, metric):
    seen = []

    def watched(weights, split, run):
        seen.append((run.language, split))
        return evaluate(weights, split)

    policies = ["top:4", "soup", "soup:5", "average:3,at=dev,stride=2"]
    picks = replay.score(watched, *policies, warehouse=own, metric=metric)
    for pick in picks.iter_rows(named=True):
        members = plain_members(pick["language"], pick["policy"], metric)
        assert (pick["members"], pick["epoch"], pick["stopped_at"]) == (members, members[-1], EPOCHS)
        assert pick["test"] == pytest.approx(score_of(pick["language"], members, "test", metric))
    # The searches saw no test score: only what was picked has one.
    picked = {
        (language, *members)
        for language, members in picks.select("language", "members").rows()
        if members[1:]
    }
    assert sum(split == "test" for _, split in seen) == len(picked)
    assert max(map(len, picks.filter(policy=pl.lit("soup"))["members"])) > 2
    assert replay.score(lambda *_: 1 / 0, *policies, warehouse=own, metric=metric).equals(picks)


@pytest.mark.parametrize(
    ("policy", "epochs", "options"),
    [
        ("average:5,at=11", range(7, 12), {}),
        ("ema:0.8", range(1, EPOCHS + 1), {"multi_avg_fn": get_ema_multi_avg_fn(0.8)}),
    ],
)
def test_average_and_ema_equal_pytorchs(cli, own, tmp_path, policy, epochs, options):
    model = torch.nn.ParameterDict({"w": torch.zeros(6)})
    theirs = AveragedModel(model, **options)
    for epoch in epochs:
        model["w"].data = torch.from_numpy(weights_of("b")[epoch])
        theirs.update_parameters(model)
    scored = []

    def watched(weights, split, _):
        if weights.epochs == tuple(epochs):
            scored.append(weights["w"])
        return evaluate(weights, split)

    replay.score(watched, policy, warehouse=own, language="b")
    cli("checkout", policy, "--language", "b", "-o", tmp_path / "model")
    ours = safetensors.numpy.load_file(tmp_path / "model" / "model.safetensors")["w"]
    np.testing.assert_allclose(ours, theirs.module["w"].detach(), atol=1e-6)
    assert [w.tobytes() for w in scored] == [ours.tobytes()] * 2
    assert json.loads((tmp_path / "model" / "settings.json").read_text())["members"] == list(epochs)


def test_where_a_window_ends_and_why_it_has_no_score(cli, own):
    policies = [
        "average:3,at=devlang",
        "devlang",
        "average:1",
        "average:15",
        "ema:0.5,at=15",
        "vote:2",
        "soup",
    ]
    rows = cli("pick", *policies, "--language", "a", "--format", "json", ok=False).json()
    window, devlang, single, too_long, censored, voted, soup = rows
    assert window["members"] == list(range(devlang["epoch"] - 2, devlang["epoch"] + 1))
    assert (window["asked_epoch"], window["stopped_at"]) == (devlang["asked_epoch"], devlang["epoch"])
    assert (window["status"], window["dev"], window["test"]) == ("unscored", None, None)
    assert "replay.score" in window["reason"]
    assert (single["members"], single["test"]) == ([EPOCHS], score_of("a", [EPOCHS], "test"))
    assert (too_long["status"], too_long["epoch"]) == ("no_data", None) and "fewer than 15" in too_long[
        "reason"
    ]
    assert [row["status"] for row in (censored, voted, soup)] == ["censored", "no_weights", "unscored"]
    assert (soup["epoch"], soup["members"], soup["test"]) == (None, None, None)
    assert "size= does not work" in cli("pick", "top:2,size=3", ok=False).err


def test_the_shown_sql_gives_the_same_picks(cli, own):
    policies = ["devset", "soup:4", "ema:0.5,at=dev,stride=5"]
    picks = replay.score(evaluate, *policies, warehouse=own)
    with duckdb.connect(own / "warehouse.duckdb", read_only=True) as db:
        shown = (
            db.sql(cli("pick", *policies, "--show-sql").out)
            .select("policy, members, test, status")
            .fetchall()
        )
    assert shown == picks.select("policy", "members", "test", "status").rows()


def test_the_manuals_own_policy_weighs_its_members(own, tmp_path):
    [text] = [text for name, _, text in blocks("combining.md") if name == "recent.sql"]
    (tmp_path / "recent.sql").write_text(text)
    pick = replay.score(evaluate, f"{tmp_path}/recent.sql:3", warehouse=own, language="a").row(0, named=True)
    mean = np.average([weights_of("a")[epoch] for epoch in (12, 13, 14)], axis=0, weights=[1, 2, 3])
    assert pick["members"] == [12, 13, 14]
    assert pick["test"] == pytest.approx(evaluate({"w": mean}, "test")["accuracy"])


@pytest.mark.parametrize(
    ("columns", "complaint"),
    [
        ("epoch, -1 AS weight", "must be 0 or more"),
        ("epoch, NULL AS weight", "a weight is NULL"),
        ("3 AS epoch", "comes twice"),
        ("epoch + 0.5 AS epoch", "is not in that run's `curves`"),
        ("epoch, 1 AS draw", "cannot return draws"),
        ("epoch, epoch AS turn, 2 AS weight", "plain mean"),
    ],
)
def test_a_faulty_set_is_refused(recorded, tmp_path, columns, complaint):
    (tmp_path / "mine.sql").write_text(f"-- trait: averages\nSELECT run_id, {columns} FROM curves")
    with pytest.raises(ReplayError, match=complaint):
        replay.pick(tmp_path / "mine.sql", warehouse=recorded)


def test_a_score_is_never_served_for_other_weights(own):
    def pick(function, **options):
        return replay.score(function, "average:2", warehouse=own, language="a", **options)["test"].item()

    with pytest.raises(ReplayError, match="gave no accuracy for dev"):
        pick(lambda *_: {"acc": 1})

    def wrong_on_test(weights, split, _):
        return evaluate(weights, split) if split == "dev" else {"accuracy": 0.25}

    assert pick(wrong_on_test) == pick(evaluate) == 0.25
    assert pick(evaluate, again=True) == pytest.approx(score_of("a", [13, 14], "test"))
    with Recorder("own", "a", warehouse=own, resume=True) as run:
        run.record(EPOCHS, weights={"w": np.ones(7, np.float32)}, dev={"accuracy": 1}, test={"accuracy": 1})
    status, reason = replay.score(evaluate, "average:2", warehouse=own)["status", "reason"].row(0)
    assert status == "no_weights" and "different models" in reason


def test_tuning_checkout_and_prune_follow_the_winning_config(cli, root, tmp_path):
    configs, window = ["x", "y", "z"], [12, 13, 14]
    for config in configs:
        record(root, "a", config)
    asking = ["--language", "a", "--select-on", "loss", "--metric", "loss"]
    assert "replay.score" in cli("checkout", "average:3", *asking, ok=False).err

    def kept(*policies):
        cli("prune", *policies, *asking[2:], "--yes")
        return dict(
            replay.sql("SELECT config, list(epoch ORDER BY epoch) FROM checkpoints GROUP BY ALL", root).rows()
        )

    pick = replay.score(evaluate, "average:3,tune=dev", warehouse=root, metric="loss")
    winner = min(configs, key=lambda config: score_of("a", window, "dev", "loss", config))
    assert pick["config"].item() == winner
    assert "no one model" in cli("checkout", "average:3,tune=none", *asking, ok=False).err
    assert kept("average:3,tune=none") == kept("average:3,trials=2") == dict.fromkeys(configs, window)
    assert kept("average:3,tune=dev") == {winner: window}
    assert replay.pick("average:3,tune=dev", warehouse=root, metric="loss").equals(pick)
    cli("checkout", "average:3", *asking, "-o", tmp_path / "model")
    ours = safetensors.numpy.load_file(tmp_path / "model" / "model.safetensors")
    assert evaluate(ours, "test")["loss"] == pick["test"].item()


def test_checkpoints_that_are_gone_overwritten_or_pickled_are_named(cli, root, tmp_path):
    names = {"gone": "gone-{}.safetensors", "pickled": "pickled-{}.ckpt", "reused": "best.safetensors"}
    for language, name in names.items():
        with Recorder("own", language, warehouse=root) as run:
            for epoch in (1, 2):
                safetensors.numpy.save_file(
                    {"w": np.ones(6, np.float32)}, path := tmp_path / name.format(epoch)
                )
                run.record(epoch, dev={"accuracy": 1 / epoch}, test={"accuracy": 1}, checkpoint=path)
    (tmp_path / "gone-1.safetensors").unlink()
    picks = replay.score(evaluate, "average:2", warehouse=root)
    assert picks.select("status", "test").rows() == [("no_weights", None)] * 3
    for reason, cause in zip(
        picks["reason"], ["save_total_limit", "can run code", "name of another"], strict=True
    ):
        assert cause in reason
    named = cli("checkout", "devset", "--language", "gone")
    assert (
        named.out.strip().endswith("gone-1.safetensors") and "Warning" in named.err and "deleted" in named.err
    )
    assert "name of another" in cli("checkout", "devset", "--language", "reused", ok=False).err
    assert "Warning" not in cli("checkout", "last", "--language", "gone").err
