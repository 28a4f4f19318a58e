"""Picks whose members lie in several runs: `seeds=` and `tune=vote`, `average` and `soup`."""

import json
import shutil
import tracemalloc
from collections import Counter
from itertools import combinations, product
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
import safetensors.numpy

import replay
from replay import Recorder, ReplayError
from replay.own import workers

from ....trainers import toy

START, TARGET = np.random.default_rng(0).normal(size=(2, 8, 8)).astype(np.float32) * [[[1]], [[0.1]]]


def evaluate(weights, split, _=None):
    target = START + TARGET * (1 if split == "dev" else 0.9)
    return {"accuracy": float(np.exp(-30 * np.mean((weights["w"] - target) ** 2)))}


def weights_of(draw, epoch, start=START):
    noise = np.random.default_rng([draw, epoch]).normal(size=START.shape) * (0.04 + 0.04 * (draw % 5) ** 2)
    return {"w": (start + TARGET + noise).astype(np.float32)}


def tune(root, draw, seed=1, config="", language="de", start=START, epochs=3, out=None, task="t"):
    """A fine-tuning. With `out`, its weights go to files in that folder."""
    with Recorder(task, language, seed=seed, config=config, warehouse=root) as run:
        for epoch in range(1, epochs + 1):
            kept = {"weights": (weights := weights_of(draw, epoch, start))}
            if out:
                safetensors.numpy.save_file(weights, path := out / f"{seed}-{epoch}.safetensors")
                kept = {"checkpoint": path}
            run.record(epoch, dev=evaluate(weights, "dev"), test=evaluate(weights, "test"), **kept)


def mean(members):
    return {"w": np.mean([one["w"] for one in members], axis=0)}


def best(draw):
    return max((weights_of(draw, epoch) for epoch in (1, 2, 3)), key=lambda w: evaluate(w, "dev")["accuracy"])


def score_of(members, split="test"):
    return pytest.approx(evaluate(mean(members), split)["accuracy"], rel=1e-4)


def one(root, policy, **options):
    return replay.pick(policy, warehouse=root, **options).row(0, named=True)


def test_a_soup_of_configs_is_the_greedy_recipe_whatever_their_names(cli, root, tmp_path):
    draws = [0, 1, 3, 5, 6, 4]
    for draw, name, other_name in zip(draws, "abcdef", "fdbeca", strict=True):
        tune(root, draw, config=name)
        tune(root, draw, config=other_name, task="renamed")
    ranked = sorted(map(best, draws), key=lambda w: -evaluate(w, "dev")["accuracy"])
    soup = ranked[:1]
    for candidate in ranked[1:]:
        if evaluate(mean([*soup, candidate]), "dev")["accuracy"] >= evaluate(mean(soup), "dev")["accuracy"]:
            soup.append(candidate)
    assert 1 < len(soup) < len(draws)

    policies = ["devset:tune=soup", "devset:tune=average", "average:2,tune=average"]
    assert set(replay.pick(*policies, warehouse=root)["status"]) == {"unscored"}
    picks = replay.score(evaluate, *policies, warehouse=root)
    windows = [weights_of(draw, epoch) for draw in draws for epoch in (2, 3)]
    assert picks["test"].to_list() == [score_of(soup), score_of(ranked), score_of(windows)] * 2
    assert picks["config", "tune", "uses_dev"].rows()[:3] == [
        (None, "soup", True), (None, "average", True), (None, "average", False),
    ]  # fmt: skip
    assert replay.compare("devset", policies[0], warehouse=root, task="t")["epochs"].to_list() == [18, 18]

    cli("prune", policies[0], "--yes")
    assert replay.sql("SELECT count(*) FROM checkpoints", root).item() == 2 * len(draws)
    folder = Path(cli("checkout", policies[0], "--task", "t", "-o", tmp_path / "soup").out.strip())
    assert (
        evaluate(safetensors.numpy.load_file(folder / "model.safetensors"), "test")["accuracy"]
        == picks["test"][3]
    )
    readme = (folder / "README.md").read_text()
    assert f"{picks['test'][3]:.4g}" in readme and readme.count("- seed 1, config") == len(soup)
    cli("export", tmp_path / "exported")
    cli("import", tmp_path / "exported", "-w", tmp_path / "imported")
    assert replay.pick(*policies, warehouse=tmp_path / "imported")["test"].equals(picks["test"])


def test_seeds_are_averaged_only_where_all_are_there_and_began_alike(root):
    for seed in (1, 2, 3):
        tune(root, seed, seed, language="alike")
        tune(root, seed, seed, language="apart", start=np.random.default_rng(seed).normal(size=START.shape))
        tune(root, seed, seed, language="short", epochs=2 if seed == 2 else 3)
    policies = ["fixed:3,seeds=average", *(f"fixed:3,seeds=average,runs={count}" for count in (1, 2, 4))]
    picks = replay.score(evaluate, *policies, warehouse=root)
    last = [weights_of(seed, 3) for seed in (1, 2, 3)]
    subsets = [
        [evaluate(mean(some), "test")["accuracy"] for some in combinations(last, k)] for k in (3, 1, 2)
    ]
    assert picks["test"][:3].to_list() == pytest.approx([*map(fmean, subsets)], rel=1e-4)
    assert picks["seed"].null_count() == picks.height == 12
    assert picks["test", "reason"].row(3) == (None, "the language has only 3 seeds")
    assert picks["test"][4] is None and "seeds=vote" in picks["reason"][4]
    assert picks["status", "test"].row(8) == ("censored", None) and "seed 2" in picks["reason"][8]

    rows = replay.compare("fixed:3", *policies[:3], warehouse=root, language="alike", by="language")
    assert rows["delta"].to_list() == pytest.approx(
        [0, *(fmean(s) - fmean(subsets[1]) for s in subsets)], abs=1e-4
    )
    assert rows["epochs"].to_list() == [3, 9, 3, 6] and rows["seed_sd"].null_count() == 3
    assert replay.compare("fixed:2", policies[0], warehouse=root)["delta"][1] is None

    with pytest.raises(KeyboardInterrupt), Recorder("t", "alike", seed=4, warehouse=root) as run:
        run.record(3, dev={"accuracy": 0.5}, test={"accuracy": 0.5}, weights=last[0])
        raise KeyboardInterrupt
    assert [one(root, policies[0])[name] for name in ("test", "reason")] == [None, "seed 4 is unfinished"]


def test_seeds_whose_config_is_not_settled_get_the_mean_over_the_choices(cli, root, tmp_path):
    draws = {"a": (1, 2), "b": (5, 6)}
    for config, own in draws.items():
        for seed, draw in enumerate(own, 1):
            with Recorder("t", "de", seed=seed, config=config, warehouse=root) as run:
                weights = weights_of(draw, 1)
                run.record(1, dev={"accuracy": 0.5}, test=evaluate(weights, "test"), weights=weights)

    def on_test(weights, split, _):
        return evaluate(weights, split) if split == "test" else {"accuracy": 0.5, "loss": weights["w"].sum()}

    def expected(pairs):
        means = (mean([weights_of(draw, 1) for draw in pair]) for pair in pairs)
        return pytest.approx(fmean(evaluate(weights, "test")["accuracy"] for weights in means), rel=1e-4)

    picks = replay.score(on_test, "devset:seeds=average", "last:seeds=average", warehouse=root)
    assert picks["tune", "test"].rows() == [
        ("dev", expected(product((1, 5), (2, 6)))), ("none", expected(draws.values())),
    ]  # fmt: skip
    assert "order=name" in cli("checkout", "devset:seeds=average", "-o", tmp_path / "model").err


@pytest.mark.parametrize("in_files", [False, True])
def test_a_score_counts_only_while_every_run_has_its_weights(cli, root, tmp_path, in_files):
    policy, out = "last:seeds=average", tmp_path if in_files else None
    for seed in (1, 2, 3):
        tune(root, seed, seed, out=out)
    first = replay.score(evaluate, policy, warehouse=root)["test"].item()
    shutil.copytree(root, before := tmp_path / "before")
    cli("export", tmp_path / "exported")

    def lower(*arguments):
        return {"accuracy": evaluate(*arguments)["accuracy"] - 0.001}

    corrected = replay.score(lower, policy, warehouse=root, again=True)["test"].item()
    assert corrected == first - 0.001
    cli("import", tmp_path / "exported")
    cli("import", root, "-w", before)
    assert one(root, policy)["test"] == one(before, policy)["test"] == corrected

    tune(other := tmp_path / "other", 7, seed=2, out=out)
    assert (one(root, policy)["test"] is None) == in_files  # Its file has been written over.
    cli("import", other, "--replace")
    assert one(root, policy)["status"] == "unscored"
    second = replay.score(evaluate, policy, warehouse=root)["test"].item()
    assert second == score_of([weights_of(draw, 3) for draw in (1, 7, 3)])
    cli("export", tmp_path / "exported", "--replace")
    cli("import", tmp_path / "exported", "-w", tmp_path / "imported")
    assert one(tmp_path / "imported", policy)["test"] == second


def test_more_runs_hold_no_more_copies_of_the_model(root):
    start = np.random.default_rng(0).normal(size=(1000, 1000)).astype(np.float32)

    def first_number(weights, *_):
        return {"accuracy": float(weights["w"][0, 0])}

    def peak(policy, **options):
        tracemalloc.start()
        try:
            assert set(replay.score(first_number, policy, warehouse=root, **options)["status"]) == {"ok"}
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    for task, seeds, epochs in (("warm", 1, 2), ("one", 1, 5), ("five", 5, 2)):
        for seed in range(seeds):
            with Recorder(task, "de", seed=seed, warehouse=root) as run:
                for epoch in range(1, epochs + 1):
                    weights = {"w": start + epoch + seed}
                    run.record(epoch, test=first_number(weights), weights=weights)
    peak("average:2", task="warm")
    assert peak("last:seeds=average", task="five") < peak("average:5", task="one") + start.nbytes / 2


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("devset:runs=2", "Add seeds=vote"),
        ("oracle:seeds=vote", "upper bounds"),
        ("devset:size=5,seeds=vote", "every draw"),
        ("devset:tune=soup,trials=2", "every draw"),
        ("devset:tune=soup,config=a", "nothing to choose"),
    ],
)
def test_what_cannot_be_combined_is_refused(root, policy, message):
    with pytest.raises(ReplayError, match=message):
        replay.pick(policy, warehouse=root)


def test_folds_are_never_combined(cli, root, tmp_path):
    rows = [f"{fold},{epoch},0.{fold}{epoch}" for fold in (1, 2) for epoch in (1, 2)]
    (log := tmp_path / "log.csv").write_text("\n".join(["fold,epoch,val_accuracy", *rows]))
    cli("import", log, "--task", "t")
    assert "are folds" in cli("pick", "devset:seeds=vote", ok=False).err


def test_a_sweeps_seeds_vote_as_a_plain_count_and_as_their_checkout_does(
    cli, root, data, tmp_path, monkeypatch
):
    monkeypatch.setattr(workers, "available_cores", lambda: 1)
    toy.sweep(root, data, "extend=0", languages=["aa"], seeds=[1, 2, 3])
    policy, file = "vote:3,seeds=vote", data / "aa.test"
    rows = toy.query(
        root,
        """SELECT any_value(source), list((-epoch, prediction)), any_value(reference) FROM predictions
           WHERE phase = 'main' AND split = 'test' AND epoch IN (2, 3, 4) GROUP BY example""",
    )
    winners, right = {}, {}
    for source, said, reference in rows:
        counts = Counter(text for _, text in said)
        winners[source] = max((text for _, text in sorted(said)), key=counts.get)
        right[source] = winners[source] == reference
    assert {len(said) for _, said, _ in rows} == {9}

    folder = cli("checkout", policy, "-o", tmp_path / "voters").out.strip()
    assert len(json.loads(Path(folder, "settings.json").read_text())["voters"]) == 9
    assert "already has" in cli("checkout", "vote:2,seeds=vote", "-o", folder, ok=False).err
    direct = cli("predict", policy, file, "--format", "json").json()
    assert {row["source"]: row["prediction"] for row in direct} == winners
    pick = one(root, policy)
    assert 0 < pick["test"] == fmean(right[row["source"]] for row in direct) and not pick["uses_dev"]

    policies = ["devset", policy, "devset:seeds=vote,runs=2"]
    assert replay.compare(*policies, warehouse=root, by="language")["gained"][1] is not None
    assert "±" not in replay.table(policy, warehouse=root, format="markdown").partition("\n\n")[0]
    assert replay.report(*policies, warehouse=root, output=tmp_path / "report.html").exists()
    shown = replay.sql(cli("pick", *policies, "--show-sql").out, root)
    assert sorted(shown["test"]) == sorted(replay.pick(*policies, warehouse=root)["test"])
    assert "Use seeds=vote" in cli("pick", "average:2,seeds=average", ok=False).err
    shutil.rmtree(root)
    assert cli("predict", folder, file, "--format", "json").json() == direct
