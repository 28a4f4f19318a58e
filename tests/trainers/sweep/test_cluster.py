import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from replay.own import workers as own_workers
from warehouse.errors import ReplayError
from warehouse.keys import RunKey
from warehouse.maintenance.check import check
from warehouse.storage import resume_state
from warehouse.storage.journals.run_log import is_busy
from warehouse.storage.layout import run_folder

from .. import toy
from .conftest import ONE_RUN
from .test_faults import wait_until

distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")


def test_a_dask_sweep_that_loses_a_worker_gives_the_local_scores(root, data, unbroken):
    keys = [RunKey("toy", language, 1, phase) for phase in ("selection", "main") for language in toy.SUFFIXES]

    def caught_mid_run(worker):
        """Freezes the worker if it holds the journal of a run that has epochs both behind and ahead."""
        worker.suspend()
        held = [file.path for file in worker.open_files()]
        for key in keys:
            folder = run_folder(root, key)
            if str(folder / "run.journal") in held and 0 < max(resume_state.find(folder), default=0) < 4:
                return is_busy(root, key)
        worker.resume()
        time.sleep(0.02)
        return False

    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        workers = [psutil.Process(pid) for pid in client.run(os.getpid).values()]
        with toy.start(root, data, "--cluster", cluster.scheduler_address) as sweep:
            wait_until(lambda: sweep.poll() is not None or any(map(caught_mid_run, workers)))
            wait_until(lambda: any(worker.status() == psutil.STATUS_STOPPED for worker in workers), seconds=5)
            [victim] = [worker for worker in workers if worker.status() == psutil.STATUS_STOPPED]
            victim.send_signal(signal.SIGKILL)
            messages = sweep.communicate(timeout=180)[1]
    assert sweep.returncode == 0, messages
    assert toy.recorded(root) == unbroken
    assert check(root).problems == []


@pytest.fixture
def cluster():
    """A scheduler in this process, as yet without workers."""
    with distributed.LocalCluster(
        n_workers=0, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster


def sweep_on(cluster, root, data, **options):
    address = cluster.scheduler_address
    toy.sweep(root, data, "epochs=2", workers=lambda runs: own_workers.cluster_workers(address), **options)


def test_a_grid_with_folds_waits_for_a_worker_and_scores_as_locally(cluster, root, data, tmp_path, caplog):
    caplog.set_level("INFO", "replay")
    options = {"grid": ["dropout=0,0.2"], "folds": 2, **ONE_RUN}
    with ThreadPoolExecutor(1) as pool:
        sweep = pool.submit(sweep_on, cluster, root, data, **options)
        # An adaptive cluster starts workers only once it has tasks.
        wait_until(lambda: cluster.scheduler.tasks)
        cluster.scale(1)
        sweep.result()
    assert "Waiting for a worker" in caplog.text
    toy.sweep(tmp_path / "local", data, "epochs=2", **options)
    assert toy.recorded(root) == toy.recorded(tmp_path / "local")
    assert toy.lengths(root, "fold2") == toy.lengths(root) != {}


def test_the_last_workers_leaving_is_reported_once(cluster, caplog):
    cluster.scale(1)
    wait_until(lambda: cluster.scheduler.workers)
    with own_workers.cluster_workers(cluster.scheduler_address) as workers:
        cluster.scale(0)
        wait_until(lambda: not cluster.scheduler.workers)
        workers.check()
        workers.check()
    assert caplog.text.count("The last worker has left") == 1


def test_a_lost_scheduler_ends_the_sweep_with_advice(cluster, root, data):
    with ThreadPoolExecutor(1) as pool:
        sweep = pool.submit(sweep_on, cluster, root, data, **ONE_RUN)
        wait_until(lambda: cluster.scheduler.tasks)
        cluster.close()
        with pytest.raises(ReplayError, match=r"Lost the Dask scheduler .* the same command"):
            sweep.result()
