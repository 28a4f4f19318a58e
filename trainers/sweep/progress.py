"""A sweep's progress. Workers send nothing: a run's folder shows how far it is."""

import logging
from collections.abc import Mapping

from warehouse.keys import RunKey
from warehouse.progress import Progress
from warehouse.storage import resume_state
from warehouse.storage.layout import run_folder
from warehouse.wording import counted

from ..training.job import Job

log = logging.getLogger(__name__)

_LINE_EVERY_SECONDS = 60


def recorded_epochs(job: Job) -> int:
    return max(resume_state.find(run_folder(job.root, job.key)), default=0)


def least_epochs(job: Job, reached: int) -> int:
    """The soonest that an unfinished run can end."""
    budget, extend = job.spec.epochs, job.spec.extend
    least = max(budget, job.min_epochs)
    if extend is None or reached <= least:
        return max(least, reached)
    return reached + (budget - reached) % extend


class SweepProgress(Progress):
    """A bar for each run under way, or else a line for each that has finished."""

    def __init__(self, title: str, jobs: Mapping[RunKey, Job]) -> None:
        super().__init__(title, log, _LINE_EVERY_SECONDS)
        self._open = dict(jobs)
        self._first = {key: recorded_epochs(job) for key, job in jobs.items()}
        self._reached = dict(self._first)
        log.info("%s: %s to train.", title, counted(len(jobs), "run"))

    def finished(self, key: RunKey) -> None:
        self._reached[key] = recorded_epochs(self._open.pop(key))
        self.end_part(str(key))
        note = self.refresh()
        if not self.has_bars:
            log.info("%s ended at epoch %d. %s.", key, self._reached[key], note)

    def refresh(self) -> str:
        left = 0
        for key, job in self._open.items():
            reached = self._reached[key] = recorded_epochs(job)
            total = least_epochs(job, reached)
            left += total - reached
            if reached > self._first[key]:
                self.update_part(str(key), reached, total, "epochs")
        done, runs = sum(self._reached.values()) - sum(self._first.values()), len(self._first)
        count = f"{runs - len(self._open)} of {counted(runs, 'run')}"
        may_extend = any(job.spec.extend for job in self._open.values())
        return self.update(done, done + left, count, may_grow=may_extend)
