"""Making room where there is none."""

import errno
import os
import shutil

import numpy as np
import pytest

from warehouse.errors import ReplayError
from warehouse.keys import RunKey
from warehouse.maintenance import removal
from warehouse.storage import checkpoints
from warehouse.storage.checkpoints import CheckpointStore
from warehouse.storage.journals.run_log import RunHistory
from warehouse.storage.layout import run_folder

from ..helpers import query, record

A, B = RunKey("t", "a", 0, "main"), RunKey("t", "b", 0, "main")


def no_room(*arguments, **options):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.fixture
def full(root, monkeypatch):
    """Holds eight checkpoints, and has no room for a ninth."""
    for language in "ab":
        record(root, [0.1, 0.2, 0.3, 0.4], language=language)
    usage, write = shutil.disk_usage(root)._replace(free=0), checkpoints._write_file
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    monkeypatch.setattr(
        checkpoints, "_write_file", lambda *what: (write if files(root) < 8 else no_room)(*what)
    )
    return root


def files(root):
    return len(list(root.rglob("*.zst")))


def test_pruning_makes_its_own_room(full):
    removal.prune(full, {A: {2, 4}, B: {2}})
    assert query(full, "SELECT language, epoch FROM checkpoints ORDER BY ALL") == [
        ("a", 2),
        ("a", 4),
        ("b", 2),
    ]
    assert files(full) == 3
    folder = run_folder(full, A)
    weights = CheckpointStore(folder, RunHistory.read(folder).frames).read(4).weights()
    np.testing.assert_equal(weights, {"w": np.float32([4, 0.4])})


def test_pruning_that_can_free_nothing_says_so_and_loses_nothing(full):
    with pytest.raises(ReplayError, match="too full to prune 2 runs"):
        removal.prune(full, {A: {4}, B: {4}})
    assert query(full, "SELECT count(*) FROM checkpoints") == [(files(full),)] == [(8,)]


def test_dropping_needs_not_even_a_new_folder(full, monkeypatch):
    query(full, "FROM runs")
    mkdir = os.mkdir
    with monkeypatch.context() as patch:
        patch.setattr(os, "mkdir", lambda path, *mode: (mkdir if path.exists() else no_room)(path, *mode))
        removal.drop_task(full, "t")
    assert (files(full), query(full, "FROM runs")) == (0, [])
