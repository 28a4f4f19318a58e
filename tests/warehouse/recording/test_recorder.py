import subprocess
import sys

import duckdb
import numpy as np
import pytest

from warehouse import Recorder, import_logs
from warehouse.errors import ReplayError, RunBusy
from warehouse.keys import RunKey
from warehouse.storage.journals.run_log import RunLog

from ..helpers import curve, query, record, write

# Forks, so that sixteen processes do not each pay for starting Python.
SIXTEEN = """
import multiprocessing, sys, time
from warehouse import Recorder

def train(seed):
    with Recorder("t", "a", seed, warehouse=sys.argv[1]) as run:
        for epoch in range(1, 26):
            run.record(epoch, dev={"accuracy": seed + epoch / 100})
            time.sleep(0.05)

assert not {"torch", "polars"} & set(sys.modules)
workers = [multiprocessing.get_context("fork").Process(target=train, args=[seed]) for seed in range(16)]
[worker.start() for worker in workers], [worker.join() for worker in workers]
sys.exit(any(worker.exitcode for worker in workers))
"""


def test_sixteen_recorders_and_a_reader_lose_no_row(root):
    Recorder("other", "a", warehouse=root).close()
    counts = []
    with subprocess.Popen([sys.executable, "-c", SIXTEEN, root]) as recorders:
        while recorders.poll() is None:
            counts += query(root, "SELECT count(*) FROM scores")[0]
    assert recorders.returncode == 0 and counts == sorted(counts) != []
    expected = [(seed, epoch, seed + epoch / 100) for seed in range(16) for epoch in range(1, 26)]
    assert query(root, "SELECT seed, epoch, value FROM scores ORDER BY ALL") == expected


def test_scores_outcomes_weights_and_names_are_kept(root):
    weights = {"w": np.random.default_rng(0).random(5, np.float32), "n": np.array(3)}
    with Recorder("t", "a", warehouse=root, lower_is_better="slips") as run:
        run.record(np.int64(1), dev={"slips": np.float32(2)}, outcomes={"dev": [1, 0, 1]}, weights=weights)
        run.record(1, test={"slips": 3}, checkpoint="one.pt")
    assert (curve(root, "dev", "slips"), curve(root, "test", "slips")) == ([(1, 2)], [(1, 3)])
    facts = (
        "SELECT correct, name, higher_is_better, status FROM outcome_bits, checkpoint_names, metrics, runs"
    )
    assert query(root, facts) == [("101", "one.pt", False, "complete")]
    with RunLog(root, RunKey("t", "a", 0, "main")) as log:
        np.testing.assert_equal(log.checkpoints.read(1).weights(), weights)


def test_history_is_replaced_only_on_resume(root):
    record(root, [0.1, 0.2, 0.3])
    with pytest.raises(ReplayError, match="resume=True"):
        record(root, [0.5])
    record(root, [0.25], first=2, resume=True)
    assert curve(root) == [(1, 0.1), (2, 0.25)]


def test_a_failure_is_recorded_and_frees_the_run(root):
    with pytest.raises(ZeroDivisionError), Recorder("t", "a", warehouse=root):
        with pytest.raises(RunBusy):
            Recorder("t", "a", warehouse=root)
        raise ZeroDivisionError("oops")
    assert query(root, "SELECT status, error FROM runs") == [("failed", "ZeroDivisionError: oops")]
    record(root, [0.1])


def test_an_open_database_does_not_stop_a_recorder(root):
    record(root, [0.1])
    curve(root)
    with duckdb.connect(root / "warehouse.duckdb"):
        record(root, [0.2], first=2, resume=True)
    assert curve(root) == [(1, 0.1), (2, 0.2)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 0}, "from an import"),
        ({"seed": 1, "unit": "step"}, "counts epochs"),
        ({"seed": 1, "lower_is_better": "accuracy"}, "is better higher"),
    ],
)
def test_clashes_with_the_warehouse_are_refused(options, message, root, tmp_path):
    import_logs(write(tmp_path / "a.csv", "epoch,dev_acc\n1,0.5\n"), warehouse=root, task="t")
    with pytest.raises(ReplayError, match=message):
        record(root, [0.1], **options)
    assert curve(root) == [(1, 0.5)]


@pytest.mark.parametrize(
    ("epoch", "arguments", "message"),
    [
        (2.5, {}, "whole number"),
        (1, {}, "comes after 2"),
        (2, {"dev": {"accuracy": 0.6}}, 'unit="step"'),
        (3, {"dev": 0.5}, "by split and metric"),
        (3, {"dev": {"accuracy": [1, 2]}}, "one number"),
        (3, {"outcomes": {"dev": [0.3]}}, "True or False"),
        (3, {"outcomes": {None: [True]}}, "must be a name"),
        (3, {"outcomes": [True]}, "by split"),
        (3, {"dev": {"\udc80": 0.5}}, "must be a name"),
    ],
)
def test_mistakes_record_nothing(epoch, arguments, message, root):
    with Recorder("t", "a", warehouse=root) as run:
        run.record(2, dev={"accuracy": 0.5})
        with pytest.raises(ReplayError, match=message):
            run.record(epoch, **arguments)
    assert curve(root) == [(2, 0.5)]


def test_outcomes_that_contradict_the_accuracy_are_pointed_out_once(root, caplog):
    with Recorder("t", "a", warehouse=root) as run:
        for epoch, accuracy in enumerate([0.33, 33.3, 0.9, 0.8]):
            run.record(epoch, dev={"accuracy": accuracy}, outcomes={"dev": [True, False, False]})
    [message] = caplog.messages
    assert "dev accuracy is 0.9, but 33.3% of its outcomes are right" in message
