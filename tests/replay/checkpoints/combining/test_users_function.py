"""A scoring function is tried on recorded checkpoints first. A model is one number, and its score."""

import math
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch

import replay
from replay import Recorder, ReplayError


def evaluate(weights, *_):
    return {"accuracy": float(weights["w"][0])}


def record(root, numbers, language="de", seed=0, function=evaluate):
    with Recorder("t", language, seed, warehouse=root) as run:
        for epoch, number in enumerate(numbers, start=1):
            weights = {"w": np.float64([number])}
            run.record(epoch, dev=function(weights), test=function(weights), weights=weights)


def stored(root):
    return replay.pick("average:2", warehouse=root)["test"].to_list()


@pytest.mark.parametrize(
    "wrong",
    [lambda w: 0.75, lambda w: 100 * w, lambda w: math.nan, lambda w: 0.75 - (0.75 - w) / 10],
    ids=["loads nothing", "percent", "nan", "loads a little"],
)
def test_a_function_that_misses_the_recorded_scores_stores_nothing(root, wrong):
    record(root, [0.25, 0.5, 0.75])
    with pytest.raises(ReplayError, match=r"at 1 \(recorded: 0.25\) and .* at 3 \(recorded: 0.75\)"):
        replay.score(lambda w, *_: {"accuracy": wrong(w["w"][0])}, "average:2", warehouse=root)
    assert stored(root) == [None]
    replay.score(lambda w, *_: {"accuracy": w["w"][0] + 0.0625}, "average:2", warehouse=root)
    assert stored(root) == [0.6875]


def test_the_check_costs_two_evaluations_a_language_and_one_a_further_seed(root):
    for language in ("de", "en"):
        for seed in (0, 1):
            record(root, [0.25, 0.5, 0.75], language, seed)
    calls = []

    def watched(weights, split, run):
        calls.append((run.language, run.seed, weights.epochs, split))
        return evaluate(weights)

    replay.score(watched, "average:3", warehouse=root, metric="dev/accuracy")
    assert {split for *_, split in calls} == {"dev"}
    calls.clear()
    replay.score(watched, "average:3", warehouse=root, metric="dev/accuracy")
    assert not calls
    replay.score(watched, "soup", "average:2,at=dev,stride=1", warehouse=root, again=True)
    assert [call for call in calls if len(call[2]) == 1] == [
        (language, seed, (epoch,), "dev")
        for language in ("de", "en")
        for seed, epoch in [(0, 3), (0, 1), (1, 3)]
    ]


@pytest.mark.parametrize(("language", "seed"), [("en", 0), ("de", 1)])
def test_a_pass_on_one_run_does_not_vouch_for_another(root, language, seed):
    record(root, [0.25, 0.5, 0.75])
    record(root, [0.25, 0.5, 0.75], language, seed)

    def first_only(weights, split, run):
        return evaluate(weights) if (run.language, run.seed) == ("de", 0) else {"accuracy": 0.125}

    with pytest.raises(ReplayError, match=f"t/{language} .seed {seed}"):
        replay.score(first_only, "average:2", warehouse=root)
    assert stored(root) == [0.625, None]


def test_a_flat_metric_is_checked_by_another(root):
    def both(weights, *_):
        return {"accuracy": 1, "loss": weights["w"][0]}

    record(root, [0.75, 0.5], function=both)
    with pytest.raises(ReplayError, match="recorded dev loss"):
        replay.score(lambda *_: {"accuracy": 1, "loss": 0.5}, "average:2", warehouse=root)
    assert replay.score(both, "average:2", warehouse=root)["test"].item() == 1


def test_on_a_flat_curve_the_function_must_match_it_and_heed_the_weights(root):
    def peaked(weights, *_):
        return {"accuracy": 1 - abs(weights["w"][0] - 0.5)}

    record(root, [0.25, 0.75], function=peaked)
    with pytest.raises(ReplayError, match=r"recorded: 0\.75"):
        replay.score(lambda *_: {"accuracy": 0.5}, "average:2", warehouse=root)
    times = iter(range(99))
    pick = replay.score(lambda *_: {"accuracy": 0.75, "runtime": next(times)}, "average:2", warehouse=root)
    assert pick["test"].item() is None and "random weights" in pick["reason"].item()
    assert replay.score(peaked, "average:2", warehouse=root)["test"].item() == 1


def test_a_run_that_learnt_nothing_is_scored_by_a_function_that_loads_it(root):
    def at_chance(weights, *_):
        torch.nn.ParameterDict({"w": torch.zeros(1)}).load_state_dict({"w": torch.from_numpy(weights["w"])})
        return {"accuracy": 0.5}

    record(root, [0.25, 0.75], function=at_chance)
    assert replay.score(at_chance, "average:2", warehouse=root)["test"].item() == 0.5


def test_the_folder_is_the_checkouts_and_checkpoints_that_are_gone_are_not_tried(cli, root, tmp_path):
    with Recorder("t", "de", warehouse=root) as run:
        for epoch, number in enumerate([0.125, 0.5, 0.75], start=1):
            (folder := tmp_path / str(epoch)).mkdir()
            safetensors.numpy.save_file({"w": np.float64([number])}, folder / "model.safetensors")
            (folder / "bpe.codes").write_text("a b")
            run.record(epoch, dev={"accuracy": number}, test={"accuracy": number}, checkpoint=folder)
    (tmp_path / "1" / "model.safetensors").unlink()
    seen = {}

    def from_folder(weights, *_):
        seen[weights.epochs] = (
            weights.folder,
            {p.name: p.read_bytes() for p in Path(weights.folder).iterdir()},
        )
        return evaluate(safetensors.numpy.load_file(Path(weights.folder, "model.safetensors")))

    assert replay.score(from_folder, "average:2", warehouse=root)["test"].item() == 0.625
    assert seen.keys() == {(2,), (3,), (2, 3)}
    cli("checkout", "average:2", "--language", "de", "-o", tmp_path / "mean")
    for ours in ("settings.json", "README.md"):
        (tmp_path / "mean" / ours).unlink()
    folder, files = seen[2, 3]
    assert files == {path.name: path.read_bytes() for path in (tmp_path / "mean").iterdir()}
    assert not Path(folder).exists()
