"""A merge only adds, and so does a resume, unless it says what it sets aside."""

import shutil

import numpy as np
import pytest

import replay
from replay import Recorder, ReplayError

from .one_number import CURVE, checkpoints, column, scored, stored, train

DEV = "SELECT value FROM scores WHERE split = 'dev' ORDER BY epoch"


@pytest.fixture
def copy(root, tmp_path):
    return shutil.copytree(train(root), tmp_path / "copy")


def test_a_copy_that_was_pruned_brings_its_new_epochs_and_takes_no_checkpoint(cli, root, copy):
    cli("prune", "devset", "--yes", "-w", copy)
    assert "1 already there" in cli("import", copy).out
    assert checkpoints(root) == [1, 2, 3, 4, 5, 6]
    train(copy, [0.75], first=7, resume=True)
    assert "1 updated" in cli("import", copy).out
    assert "1 already there" in cli("import", copy).out
    assert checkpoints(root) == [1, 2, 3, 4, 5, 6, 7]
    assert scored(root, "average:7") == [pytest.approx(0.5)]
    assert not (root / "replaced").exists()
    cli("check")


@pytest.mark.parametrize("differs_in", ["scores", "weights"])
def test_a_run_that_was_recorded_again_replaces_ours_only_when_asked(root, copy, differs_in):
    with Recorder("t", "de", warehouse=copy, resume=True) as run:
        for epoch, value in enumerate([*CURVE, 1], 1):
            scores = {"accuracy": value if differs_in == "weights" else 0}
            run.record(epoch, dev=scores, test=scores, weights={"w": np.float32([9])})
    with pytest.raises(ReplayError, match=r"Two different runs are named t/de.*--replace"):
        replay.import_logs(copy, warehouse=root)
    assert scored(root, "average:2") == [0.5]
    replay.import_logs(copy, warehouse=root, replace=True)
    assert (column(root, DEV), stored(root, "average:2")) == (column(copy, DEV), [None])
    assert len(list(root.glob("replaced/*/*/checkpoints/*"))) == 6


def test_a_new_split_is_added_to_old_epochs(root):
    assert scored(train(root), "average:2") == [0.5]
    with Recorder("t", "de", warehouse=root, resume=True) as run:
        run.record(2, ood={"accuracy": 0.1})
        run.record(3, dev={"accuracy": CURVE[2]}, ood={"accuracy": 0.2})
    assert column(root, "SELECT value FROM scores WHERE split = 'ood' ORDER BY epoch") == [0.1, 0.2]
    assert (column(root, DEV), len(checkpoints(root)), stored(root, "average:2")) == (CURVE, 6, [0.5])


def test_a_rewind_says_what_it_sets_aside_and_that_can_be_put_back(cli, root, caplog):
    scored(train(root), "average:2")
    with Recorder("t", "de", warehouse=root, resume=True) as run:
        run.record(2, train={"loss": 1})  # So far it could be an addition.
        run.record(2, dev={"accuracy": 0.3})
    assert "sets aside 5 evaluations (2 to 6)" in caplog.text
    assert column(root, "SELECT value FROM scores WHERE epoch >= 2 ORDER BY split") == [0.3, 1]
    [kept], [folder] = root.glob("replaced/*/*"), root.glob("tasks/*/main-*")
    shutil.rmtree(folder)
    kept.rename(folder)
    assert (column(root, DEV), len(checkpoints(root)), stored(root, "average:2")) == (CURVE, 6, [0.5])
    cli("check")


def test_scoring_again_keeps_what_cannot_be_scored_again(cli, root):
    scored(train(root), "average:2", "average:5")
    cli("prune", "average:2", "--yes")
    assert scored(root, "average:2", again=True) == [0.5]
    with pytest.raises(ReplayError, match=r"average:5 of t/de .* cannot be scored again"):
        scored(root, "average:5", again=True)
    with pytest.raises(ZeroDivisionError):
        scored(root, "average:2", function=lambda *_: 1 / 0, again=True)
    assert stored(root, "average:2", "average:5") == [0.5, pytest.approx(0.525)]
