"""Progress bars and time left. Workers send nothing: a run's folder shows how far it is."""

import logging
import time
from collections.abc import Mapping
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn

from warehouse.keys import RunKey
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


class SweepProgress:
    """Bars on a terminal; elsewhere, a line for each finished run and one a minute."""

    def __init__(self, title: str, jobs: Mapping[RunKey, Job]) -> None:
        console = Console(stderr=True)
        self._bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[note]}", markup=False),
            console=console,
            disable=not console.is_terminal,
        )
        self._title, self._jobs, self._open = title, jobs, dict(jobs)
        self._first = {key: recorded_epochs(job) for key, job in jobs.items()}
        self._reached = dict(self._first)
        self._overall = self._bars.add_task(title, note="")
        self._run_bars: dict[RunKey, TaskID] = {}
        self._started = self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        if not self._bars.disable:
            self._bars.start()
        log.info("%s: %s to train.", self._title, counted(len(self._jobs), "run"))
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._bars.disable:
            self._bars.stop()

    def finished(self, key: RunKey) -> None:
        self._reached[key] = recorded_epochs(self._open.pop(key))
        if key in self._run_bars:
            self._bars.remove_task(self._run_bars.pop(key))
        note = self.refresh()
        if self._bars.disable:
            log.info("%s ended at epoch %d. %s.", key, self._reached[key], note)

    def refresh(self) -> str:
        left = 0
        for key, job in self._open.items():
            reached = self._reached[key] = recorded_epochs(job)
            total = least_epochs(job, reached)
            left += total - reached
            if reached > self._first[key]:
                if key not in self._run_bars:
                    self._run_bars[key] = self._bars.add_task(f"  {key}", note="epochs")
                self._bars.update(self._run_bars[key], completed=reached, total=total)
        done = sum(self._reached.values()) - sum(self._first.values())
        note = f"{len(self._jobs) - len(self._open)} of {counted(len(self._jobs), 'run')} done"
        if done > 0 and self._open:
            seconds = round((time.monotonic() - self._started) * left / done)
            may_extend = any(job.spec.extend for job in self._open.values())
            note += f", {'at least' if may_extend else 'about'} {timedelta(seconds=seconds)} left"
        self._bars.update(self._overall, completed=done, total=done + left, note=f"epochs, {note}")
        if self._bars.disable and time.monotonic() > self._last_line + _LINE_EVERY_SECONDS:
            self._last_line = time.monotonic()
            log.info("%s: %s.", self._title, note)
        return note
