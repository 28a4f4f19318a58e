"""Sweeps that are killed, torn, starved of disk or doubled must end as the unbroken one does."""

import errno
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
from replay.own.trainers.training.trainer import Trainer

from warehouse.database import opening
from warehouse.errors import ReplayError
from warehouse.keys import RunKey
from warehouse.maintenance.check import check
from warehouse.maintenance.status import run_statuses
from warehouse.storage import resume_state
from warehouse.storage.journals.combination_log import store_combination
from warehouse.storage.layout import RUN_JOURNAL, journal_paths, run_folder

from .. import toy
from .conftest import ONE_RUN

KILLS = int(os.environ.get("REPLAY_TEST_KILLS", "4"))
KEY = RunKey("toy", "bb", 1, "main")

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)


def journalled(root):
    return sum(path.stat().st_size for path in journal_paths(root))


def workers_of(process):
    return [child for child in psutil.Process(process.pid).children() if "spawn_main" in str(child.cmdline())]


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


FAULTS = {
    "parent": lambda sweep, workers: sweep.kill(),
    "worker": lambda sweep, workers: workers[0].kill(),
    "ctrl-c": lambda sweep, workers: os.killpg(sweep.pid, signal.SIGINT),
    "everything": lambda sweep, workers: os.killpg(sweep.pid, signal.SIGKILL),
}


def kill_once(root, data, fault, rng):
    """Strikes at a random moment after the sweep's first new write. False if it ended too soon."""
    before = journalled(root)
    with toy.start(root, data, "--workers", "2") as sweep:
        try:
            wait_until(lambda: journalled(root) > before or sweep.poll() is not None)
            time.sleep(rng.uniform(0, 1.2))
            workers = workers_of(sweep) if sweep.poll() is None else []
            if workers:
                FAULTS[fault](sweep, workers)
            messages = sweep.communicate(timeout=120)[1]
        except BaseException:
            os.killpg(sweep.pid, signal.SIGKILL)
            raise
    wait_until(lambda: all(map(is_gone, workers)), seconds=20)
    assert "Traceback" not in messages
    if fault == "worker":
        assert sweep.returncode == 0, messages
    return bool(workers)


def test_sweeps_killed_at_random_moments_resume_to_the_same_scores(root, data, unbroken):
    rng, kills = random.Random(0), 0
    while kills < KILLS:
        kills += kill_once(root, data, list(FAULTS)[kills % len(FAULTS)], rng)
        assert check(root).problems == []
        assert "running" not in {run.status for run in run_statuses(root)}
        survived = toy.recorded(root)["scores"]
        assert set(survived) <= set(unbroken["scores"])
        toy.sweep(root, data)
        assert toy.recorded(root) == unbroken
        assert check(root).problems == []
        shutil.rmtree(root)


def test_two_sweeps_at_once_beside_a_notebook_and_a_reader(root, data, unbroken):
    with opening.writing(root):
        pass
    hold = "import duckdb, sys; db = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    command = [sys.executable, "-c", hold, root / "warehouse.duckdb"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as notebook:
        notebook.stdout.readline()
        sweeps, seen = [toy.start(root, data, "--workers", "1") for _ in range(2)], set()
        while any(sweep.poll() is None for sweep in sweeps):
            now = set(toy.query(root, "FROM scores"))
            assert seen <= now
            seen = now
        for sweep in sweeps:
            messages = sweep.communicate()[1]
            assert sweep.returncode == 0, messages
    assert toy.recorded(root) == unbroken
    assert check(root).problems == []


@pytest.mark.parametrize("syncs", range(40, 45))
def test_a_disk_that_fills_at_any_write_of_an_epoch_loses_nothing(root, data, unbroken, monkeypatch, syncs):
    left, sync = iter(range(syncs)), os.fsync

    def filling(descriptor):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    with monkeypatch.context() as patch, pytest.raises(ReplayError, match="is full"):
        patch.setattr(os, "fsync", filling)
        toy.sweep(root, data)
    assert check(root).problems == []
    toy.sweep(root, data)
    assert toy.recorded(root) == unbroken


@pytest.fixture(scope="module")
def halted_root(tmp_path_factory, data):
    root, train = tmp_path_factory.mktemp("halted"), Trainer.train

    def halting(self, epoch):
        if (self._key, epoch) == (KEY, 4):
            raise RuntimeError("halt")
        return train(self, epoch)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(ReplayError, match="halt"):
        patch.setattr(Trainer, "train", halting)
        toy.sweep(root, data)
    return root


@pytest.fixture
def halted(root, halted_root):
    """The folder of a run that stopped after its third epoch, in an otherwise finished sweep."""
    return run_folder(shutil.copytree(halted_root, root), KEY)


def test_half_written_files_are_cleared_away(halted, root, data, unbroken):
    with (halted / RUN_JOURNAL).open("ab") as journal:
        journal.write(b'0badc0de {"event":"epoch","epoch":4,"sco')
    leftovers = [
        halted / "checkpoints/000004-0badc0de.zst",
        halted / "state-000004-0badc0de.safetensors.partial",
    ]
    for path in leftovers:
        path.write_bytes(b"half")
    assert check(root).problems == []
    toy.sweep(root, data)
    assert toy.recorded(root) == unbroken
    assert not any(path.exists() for path in leftovers)


@pytest.mark.parametrize("victim", ["state", "journal"])
def test_a_file_cut_short_afterwards_is_named_and_its_run_trained_again(halted, root, data, unbroken, victim):
    path = resume_state.find(halted)[3] if victim == "state" else halted / RUN_JOURNAL
    path.write_bytes(path.read_bytes()[:-400])
    [problem] = check(root).problems
    assert str(path) in problem
    # The files are the record, so an epoch that the journal has lost is no longer served.
    assert toy.lengths(root)["bb"] == (3 if victim == "state" else 2)
    toy.sweep(root, data)
    assert toy.recorded(root) == unbroken
    assert check(root).problems == []


def test_a_run_catches_up_from_an_older_state_and_replaces_only_what_differs(
    root, data, trained, monkeypatch, caplog
):
    key = KEY._replace(language="aa")
    folder = run_folder(root, key)
    toy.sweep(root, data, "epochs=2", **ONE_RUN)
    [old] = resume_state.find(folder).values()
    content = old.read_bytes()

    def train_on_from_the_old_state(to):
        resume_state.keep_only(folder, None)
        old.write_bytes(content)
        trained.clear()
        toy.sweep(root, data, "epochs=2", train_to=to, **ONE_RUN)
        assert [call[-1] for call in trained] == list(range(3, to + 1))
        assert list(resume_state.find(folder)) == [to]
        assert check(root).problems == []

    train_on_from_the_old_state(5)
    before = toy.recorded(root)
    store_combination(
        root, key, "d", method="average", epochs=[4, 5], weights=[0.5, 0.5], scores={"dev": {"accuracy": 1}}
    )
    train_on_from_the_old_state(6)
    assert all(set(before[view]) < set(rows) for view, rows in toy.recorded(root).items())
    assert toy.query(root, "SELECT value FROM combination_scores") == [(1,)]
    assert not list(root.rglob("replaced")) and "again" not in caplog.text

    # As on another kind of processor, from epoch 5 on.
    seed = Trainer._seed
    monkeypatch.setattr(Trainer, "_seed", lambda self, epoch: seed(self, epoch + 100 * (epoch >= 5)))
    train_on_from_the_old_state(7)
    assert "sets aside 2 evaluations (5 to 6)" in caplog.text
    assert toy.lengths(root) == {"aa": 7}
