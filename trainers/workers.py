"""Where runs are trained: in local processes, or on a Dask cluster. Both are plain executors."""

import gc
import logging
import multiprocessing
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, closing, contextmanager, suppress
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any, NamedTuple

from warehouse.errors import ReplayError

log = logging.getLogger(__name__)

# A run resumes where its worker died. One that kills every worker it gets has failed.
_DEATHS_PER_RUN = 3
_CONNECT_SECONDS = 15
# A scheduler that is silent for this long has gone with its machine.
_SILENCE_SECONDS = 120
_STARTING = threading.Lock()


class Workers(NamedTuple):
    executor: Executor
    size: int
    # To be called while waiting. Reports workers that are missing, and raises if none can ever come.
    check: Callable[[], None] = lambda: None


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def local_workers(size: int) -> Iterator[Workers]:
    pool = _LocalPool(size)
    try:
        yield Workers(pool, size)
    finally:
        pool.shutdown()


@contextmanager
def cluster_workers(address: str) -> Iterator[Workers]:
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ReplayError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    # Closing the client cancels the runs that have not begun.
    with closing(_Cluster(client, address)) as cluster:
        try:
            cluster.check()
            yield Workers(client.get_executor(pure=False), cluster.size or 1, cluster.check)
        except CancelledError:
            raise cluster.lost() from None
        except Exception:
            # Dask shows a lost scheduler in other ways too, such as a closed stream or client.
            cluster.count_workers()
            raise


class _Cluster:
    """Dask waits in silence while it has no worker. Runs are sent even then, so that it may start some."""

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._lost = False
        self.size: int | None = None

    def check(self) -> None:
        before, self.size = self.size, self.count_workers()
        if self.size and before == 0:
            log.info("A worker has joined.")
        elif not self.size and before:
            log.warning(
                "The last worker has left %s. Waiting for another. Or press Ctrl-C, and carry on later.",
                self._address,
            )
        elif not self.size and before is None:
            log.info("Waiting for a worker to join %s.", self._address)

    def close(self) -> None:
        # A client that is closed while it tries to reconnect logs a traceback.
        dask_log = logging.getLogger("distributed.client")
        was_disabled, dask_log.disabled = dask_log.disabled, True
        try:
            with suppress(OSError):
                self._client.close(timeout=_CONNECT_SECONDS)
        finally:
            dask_log.disabled = was_disabled

    def count_workers(self) -> int:
        if not self._lost and self._client.status == "running":
            with suppress(OSError):
                ask = self._client.sync
                return len(ask(self._client.scheduler.ncores, callback_timeout=_SILENCE_SECONDS))
        raise self.lost() from None

    def lost(self) -> ReplayError:
        self._lost = True
        return ReplayError(
            f"Lost the Dask scheduler at {self._address}. Every finished epoch is kept: start it again, "
            "and run the same command."
        )


class _LocalPool(Executor):
    """Worker processes that die one at a time: in a shared ProcessPoolExecutor, one death fails every run.

    So it does in loky's, whose workers also outlive a parent that is killed.
    """

    def __init__(self, size: int) -> None:
        self._context = multiprocessing.get_context("spawn")
        # Workers exit when this pipe closes, which the system sees to however we end.
        self._lifeline, self._our_end = self._context.Pipe(duplex=False)
        self._threads = ThreadPoolExecutor(size)
        self._idle: queue.SimpleQueue[tuple[int, ProcessPoolExecutor]] = queue.SimpleQueue()
        for number in range(size):
            self._idle.put((number, self._new_worker(number)))

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._threads.submit(self._call, function, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._our_end.close()
        self._threads.shutdown()
        while not self._idle.empty():
            self._idle.get()[1].shutdown()

    def _new_worker(self, number: int) -> ProcessPoolExecutor:
        worker = ProcessPoolExecutor(1, self._context, _start_worker, (self._lifeline, number))
        # Starts the process now, so that all workers import torch at once.
        with _starting_a_worker():
            worker.submit(_import_torch)
        return worker

    def _call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        number, worker = self._idle.get()
        try:
            for _ in range(_DEATHS_PER_RUN):
                try:
                    return worker.submit(function, *args, **kwargs).result()
                except BrokenProcessPool:
                    if self._our_end.closed:
                        raise
                    log.warning("A worker died. Its run goes on in a new one.")
                    worker.shutdown()
                    worker = self._new_worker(number)
            raise ReplayError(
                f"Its worker died {_DEATHS_PER_RUN} times. Memory may be short: try fewer --workers."
            )
        finally:
            self._idle.put((number, worker))


@contextmanager
def _starting_a_worker() -> Iterator[None]:
    """A new process would run the caller's script again, and be open to Ctrl-C until `_start_worker`."""
    with _STARTING, ExitStack() as undo:
        undo.callback(sys.modules.__setitem__, "__main__", sys.modules["__main__"])
        sys.modules["__main__"] = ModuleType("__main__")
        if hasattr(signal, "pthread_sigmask"):
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield


def _start_worker(lifeline: Connection, number: int) -> None:
    # Ctrl-C reaches every process in the terminal. It is the coordinator's to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = "1"
    os.environ["REPLAY_WORKER"] = str(number)  # `use_device` shares out the cards by it.
    threading.Thread(target=_exit_when_closed, args=(lifeline,), daemon=True).start()


def _exit_when_closed(lifeline: Connection) -> None:
    with suppress(EOFError, OSError):
        lifeline.recv_bytes()
    os._exit(0)


def _import_torch() -> None:
    # What is imported stays for good, so the collector need not go through it again and again.
    gc.disable()
    try:
        from . import runtime  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()
