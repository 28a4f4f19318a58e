import numpy as np
import pytest
import safetensors.numpy
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from warehouse.storage import checkpoints
from warehouse.storage.checkpoints import CheckpointStore, Snapshot

any_floats = arrays(np.uint32, (3, 4)).map(lambda bits: bits.view(np.float32))
weight_like = arrays(np.float32, (3, 4), elements=st.floats(-50, 50, width=32))


def store_all(folder, snapshots):
    frames = {}
    store = CheckpointStore(folder, frames)
    for epoch, snapshot in enumerate(snapshots, 1):
        frames[epoch] = store.write(epoch, snapshot)
    return frames


@given(st.lists(any_floats | weight_like, min_size=1, max_size=5), st.booleans())
def test_the_weights_that_load_are_bit_for_bit_the_ones_that_were_scored(tmp_path_factory, history, compact):
    folder = tmp_path_factory.mktemp("run")
    snapshots = [Snapshot.of({"w": w, "steps": np.array(n)}, compact=compact) for n, w in enumerate(history)]
    frames = store_all(folder, snapshots)
    for epoch, (original, snapshot) in enumerate(zip(history, snapshots, strict=True), 1):
        loaded = CheckpointStore(folder, frames).read(epoch).weights()
        assert loaded["w"].tobytes() == snapshot.weights()["w"].tobytes()
        assert loaded["steps"] == epoch - 1
        if snapshot.on_grid:
            assert compact and np.abs(loaded["w"] - original).max() <= 2**-12
        else:
            assert loaded["w"].tobytes() == original.tobytes()


def test_taking_a_snapshot_leaves_the_weights_alone():
    weights = {"w": np.array([0.123456, -7.7], np.float32)}
    Snapshot.of(weights, compact=True)
    assert weights["w"].tolist() == np.array([0.123456, -7.7], np.float32).tolist()


def test_full_frames_recur_and_differences_are_small(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "FULL_FRAME_EVERY", 4)
    steps = np.random.default_rng(0).normal(0, 0.001, (9, 20_000)).astype(np.float32)
    steps[0] *= 100
    frames = store_all(tmp_path, [Snapshot.of({"w": w}, compact=True) for w in steps.cumsum(0)])
    assert [frame.base_epoch for frame in frames.values()] == [None, 1, 2, 3, None, 5, 6, 7, None]
    assert frames[2].bytes < steps[0].nbytes / 8


@pytest.mark.parametrize("change", ["shape", "damage"])
def test_an_epoch_that_cannot_build_on_the_last_is_a_full_frame(tmp_path, change):
    frames = store_all(tmp_path, [Snapshot.of({"w": np.ones(4, np.float32)}, compact=True)])
    if change == "damage":
        (tmp_path / frames[1].file).write_bytes(b"rot")
    later = np.full(4 if change == "damage" else 5, 2, np.float32)
    frames[2] = CheckpointStore(tmp_path, frames).write(2, Snapshot.of({"w": later}, compact=True))
    assert CheckpointStore(tmp_path, frames).read(2).weights()["w"].tolist() == later.tolist()


@pytest.mark.parametrize("spread", [0.001, 1, 100, 5000])
def test_reading_in_place_gives_the_same_weights_and_plain_reading_overwrites_nothing(tmp_path, spread):
    history = np.random.default_rng(0).uniform(-spread, spread, (4, checkpoints.BLOCK + 5)).astype(np.float32)
    snapshots = [Snapshot.of({"w": w, "mask": w[:3] > 0}, compact=True) for w in history]
    frames = store_all(tmp_path, snapshots)
    plain, lean = CheckpointStore(tmp_path, frames), CheckpointStore(tmp_path, frames)
    for epoch, kept in {epoch: plain.read(epoch) for epoch in (1, 2, 4, 3)}.items():
        np.testing.assert_equal(kept.weights(), snapshots[epoch - 1].weights())
        np.testing.assert_equal(lean.read(epoch, in_place=True).weights(), kept.weights())


def test_a_file_is_plain_safetensors_whatever_the_weights_kinds_and_layouts(tmp_path):
    grid = np.arange(6).reshape(2, 3)
    weights = {kind: grid.astype(kind).T for kind in ("f2", "f4", ">f4", "f8", "i1", "u2", "i8", "?")}
    weights |= {"none": np.zeros((0, 2), "f2"), "one": np.array(2.5, "f4"), "steps": np.array(7)}
    frames = store_all(tmp_path, [Snapshot.of(weights, compact=False)])
    np.testing.assert_equal(CheckpointStore(tmp_path, frames).read(1).weights(), weights)
    plain = safetensors.numpy.load(zstandard.decompress((tmp_path / frames[1].file).read_bytes()))
    np.testing.assert_equal(plain["other/f8"], grid.T)


def test_weights_that_change_during_or_after_a_write_spoil_no_epoch(tmp_path, monkeypatch):
    weights, frames = {"w": np.ones(5, np.float32), "steps": np.array(1)}, {}
    store, write_file = CheckpointStore(tmp_path, frames), checkpoints._write_file

    def train():
        weights["w"] += 1
        weights["steps"] += 1

    for epoch in (1, 2, 3):
        with monkeypatch.context() as patch:
            if epoch == 2:
                patch.setattr(checkpoints, "_write_file", lambda *what: train() or write_file(*what))
            frames[epoch] = store.write(epoch, Snapshot.of(weights, compact=False))
        if epoch != 2:
            train()
    for reader in (store, CheckpointStore(tmp_path, frames)):
        for epoch in (3, 2, 1):
            np.testing.assert_equal(reader.read(epoch).weights(), {"w": [epoch] * 5, "steps": epoch})
