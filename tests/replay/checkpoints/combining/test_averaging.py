"""The arithmetic, and the files that it reads."""

import json
import tracemalloc
from itertools import permutations
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

from replay.checkpoints.combining import averaging, sources
from replay.checkpoints.combining.averaging import average, averages
from replay.checkpoints.combining.sources import Held, RunWeights
from replay.checkpoints.combining.votes import vote
from replay.engine.combination import AVERAGE, Combination
from warehouse.errors import NoWeights
from warehouse.storage.checkpoints import BLOCK, CheckpointStore, Snapshot

from ....warehouse.storage.test_checkpoints import store_all

WINDOWS = [Combination.mean_of(range(end - size + 1, end + 1)) for end in (6, 9, 12) for size in (2, 5)]
WINDOWS.append(Combination(AVERAGE, (1, 7, 11), (0.25, 1.0, 0.5)))


def stored(folder, history, compact=False):
    return RunWeights(folder, store_all(folder, [Snapshot.of(one, compact=compact) for one in history]), {})


def saved(folder, history):
    names = {epoch: str(folder / f"{epoch}.safetensors") for epoch in range(1, len(history) + 1)}
    for weights, name in zip(history, names.values(), strict=True):
        safetensors.numpy.save_file(weights, name)
    return RunWeights(folder, {}, names)


def walk(epochs=12, size=BLOCK + 3):
    steps = np.random.default_rng(0).normal(0, 0.05, (epochs, size)).astype(np.float32)
    return [{"w": w} for w in steps.cumsum(0)]


@pytest.mark.parametrize("room", [1, 2, 100])
def test_an_average_is_the_same_bits_whatever_is_worked_out_beside_it(tmp_path, monkeypatch, room):
    history = walk()
    source = stored(tmp_path, history, compact=True)
    monkeypatch.setattr(averaging, "OPEN_BYTES", room * (history[0]["w"].nbytes + 1))
    together = dict(averages(source, WINDOWS))
    assert together.keys() == set(WINDOWS)
    for window in WINDOWS:
        assert together[window]["w"].tobytes() == average(source, window)["w"].tobytes()
        members = [Snapshot.of(history[epoch - 1], compact=True).weights()["w"] for epoch in window.epochs]
        plain = np.average(np.array(members, np.float64), axis=0, weights=window.weights)
        np.testing.assert_allclose(together[window]["w"], plain, atol=2e-7)


@pytest.mark.parametrize("values", [(0.5, 30_000, 1), (30_000, 0.5, 1)])
def test_a_member_that_fits_no_grid_joins_those_that_do(tmp_path, values):
    source = stored(tmp_path, [{"w": np.full(2, value, np.float32)} for value in values], compact=True)
    assert average(source, Combination.mean_of([1, 2, 3]))["w"].tolist() == [10_000.5] * 2


@pytest.mark.parametrize("count", [127, 140])
def test_a_long_sum_of_the_largest_grid_steps_does_not_overflow(count):
    source = SimpleNamespace(tensors=lambda epoch: [("w", np.array([8000 * 2048], np.int32), 1 / 2048)])
    assert average(source, Combination.mean_of(range(count)))["w"].tolist() == [8000]


def test_many_windows_read_each_checkpoint_once(tmp_path, monkeypatch):
    source, read, plain = stored(tmp_path, walk(size=9)), [], CheckpointStore.verified_content
    monkeypatch.setattr(
        CheckpointStore,
        "verified_content",
        lambda store, frame: read.append(frame.epoch) or plain(store, frame),
    )
    list(averages(source, WINDOWS))
    assert read == list(range(1, 13))


@pytest.mark.parametrize("held_bytes", [0, 2**20])
def test_held_checkpoints_give_the_same_average(tmp_path, monkeypatch, held_bytes):
    monkeypatch.setattr(sources, "_HELD_BYTES", held_bytes)
    source = stored(tmp_path, walk(size=9))
    held = Held(source)
    held.hold([11, 1, 2])
    assert average(held, WINDOWS[-1])["w"].tobytes() == average(source, WINDOWS[-1])["w"].tobytes()


def test_an_average_holds_fewer_than_four_copies_of_the_model(tmp_path):
    history = walk(size=500_000)
    source = stored(tmp_path, history)
    tracemalloc.start()
    average(source, Combination.mean_of(range(1, 13)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * history[0]["w"].nbytes


@pytest.mark.parametrize("kept_as", [stored, saved])
def test_counters_frozen_weights_and_masks_stay_as_they_are(tmp_path, kept_as):
    constant = np.array([0.1, -np.inf, np.finfo(np.float32).min], np.float32)
    history = [
        {
            "count": np.array(n),
            "seen": np.array([n > 2]),
            "frozen": constant,
            "wide": np.array([1 + n * 1e-12]),
        }
        for n in (1, 2, 6)
    ]
    mean = average(kept_as(tmp_path, history), Combination.mean_of([1, 2, 3]))
    assert (mean["count"].shape, mean["count"], mean["seen"].tolist()) == ((), 6, [True])
    assert mean["frozen"].tobytes() == constant.tobytes()
    assert mean["wide"].dtype == np.float64 and mean["wide"][0] == pytest.approx(1 + 3e-12, abs=1e-15)


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_is_averaged_in_float32_and_rounded_once(tmp_path, half):
    history = [{"w": (1 + one["w"]).astype(half)} for one in walk(60, 500)]
    mean = average(saved(tmp_path, history), Combination.mean_of(range(1, 61)))["w"]
    exact = np.mean([one["w"].astype(np.float64) for one in history], axis=0)
    assert mean.dtype == half and (mean == exact.astype(half)).mean() > 0.99


def test_shards_give_what_one_file_does(tmp_path):
    history = [{"a": one["w"], "b": -one["w"]} for one in walk(2, 5)]
    for epoch, weights in enumerate(history, 1):
        (folder := tmp_path / f"checkpoint-{epoch}").mkdir()
        files = {name: f"model-0000{at}-of-00002.safetensors" for at, name in enumerate(weights, 1)}
        for name, file in files.items():
            safetensors.numpy.save_file({name: weights[name]}, folder / file)
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    sharded = RunWeights(tmp_path, {}, {epoch: str(tmp_path / f"checkpoint-{epoch}") for epoch in (1, 2)})
    both = Combination.mean_of([1, 2])
    np.testing.assert_equal(average(sharded, both), average(saved(tmp_path, history), both))
    (tmp_path / "checkpoint-2" / files["b"]).unlink()
    with pytest.raises(NoWeights, match=r"00002-of-00002\.safetensors cannot be read"):
        average(sharded, both)


@pytest.mark.parametrize(
    "other",
    [{"w": np.ones((2, 2), np.float32)}, {"w": np.ones(4, np.float16)}, {"v": np.ones(4, np.float32)}],
)
def test_another_model_spoils_only_the_averages_that_it_is_in(tmp_path, other):
    source = stored(tmp_path, [*walk(2, 4), other])
    results = dict(averages(source, [Combination.mean_of([1, 2, 3]), Combination.mean_of([1, 2])]))
    assert "1 and 3 are of different models" in str(results[Combination.mean_of([1, 2, 3])])
    assert results[Combination.mean_of([1, 2])]["w"].shape == (4,)


def test_a_vote_goes_by_weight_and_then_to_the_latest():
    said = [["a", "a", "a"], ["a", "b", "b"], ["b", "c", "b"], ["b", "d", "c"]]
    assert vote(said, [1, 1, 1, 1]) == ["b", "d", "b"]
    assert vote(said, [0.3, 0.1, 0.2, 0.1]) == ["a", "a", "b"]
    for order in permutations([(["b", "b"], 1, 5), (["a", "c"], 1, 5), (["c", "a"], 1, 4)]):
        assert vote(*zip(*order, strict=True)) == ["a", "b"]
