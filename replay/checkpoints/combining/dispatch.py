"""Getting many runs' jobs done: on all cores where our trainers score them, and with a sign of progress."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, wait
from contextlib import ExitStack
from pathlib import Path

from warehouse.keys import RunKey
from warehouse.progress import Progress
from warehouse.wording import counted

from ...engine.combination import DEFERRED, VOTE
from .scoring import Done, Job, ScoringFunction, score, score_in_worker

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 30


class Dispatcher(ExitStack):
    """Its workers start when they are first needed, and stay until it is closed."""

    def __init__(self, function: ScoringFunction | None, workers: int | None = None) -> None:
        super().__init__()
        self.function, self._most = function, workers
        self._pool: Executor | None = None
        self._folder = self.enter_context(tempfile.TemporaryDirectory(prefix="replay-"))

    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[RunKey, Done]]:
        total, runs = (
            sum(job.models for job in jobs),
            len({key for job in jobs for key in job.names or [job.key]}),
        )
        splits = " and ".join(sorted({split for job in jobs for split in job.metrics}))
        kind = "checkpoint" if jobs[0].method == DEFERRED else "combined model"
        log.info(
            "Scoring %s of %s on %s. Each score is stored, so this is done once.",
            counted(total, kind), counted(runs, "run"), splits,
        )  # fmt: skip
        # Votes are quick, and a user's function may hold a GPU, so both stay in this process.
        heavy = [job for job in jobs if job.swept and job.method != VOTE]
        pool = self._workers(len(heavy)) if heavy else None
        # Each model adds a byte to this file, which is how workers tell of their progress.
        tally = Path(self._folder, "tally")
        tally.write_bytes(b"")
        futures = {pool.submit(score_in_worker, job, tally): job for job in heavy} if pool else {}
        with Progress("Scoring", log, _SECONDS_BETWEEN_LINES) as progress:

            def show() -> None:
                scored = tally.stat().st_size
                progress.update(scored, total, f"{scored:,} of {total:,}")

            for job in jobs:
                if job.method == VOTE or not (job.swept and pool):
                    for done in score(job, tally, self.function):
                        show()
                        yield job.key, done
            while futures:
                for future in wait(futures, timeout=0.5, return_when=FIRST_COMPLETED).done:
                    key = futures.pop(future).key
                    yield from ((key, done) for done in future.result())
                show()

    def _workers(self, jobs: int) -> Executor | None:
        from ...own import workers

        if self._pool is None and (size := min(jobs, self._most or workers.available_cores())) > 1:
            self._pool = self.enter_context(workers.local_workers(size)).executor
        return self._pool
