"""Runs a plan: the selection phase, then main runs long enough for both the task's rule and DevLang."""

import errno
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NamedTuple

from warehouse.errors import ReplayError, RunBusy
from warehouse.keys import RunKey, fold_number
from warehouse.storage import resume_state
from warehouse.storage.journals.run_log import RunLog
from warehouse.storage.layout import run_folder
from warehouse.wording import counted

from ..training.job import Job, RuleCheck
from ..workers import Workers
from . import calls, estimate
from .plan import Plan, Request, Stored, declare, make_plan, read_stored
from .progress import SweepProgress

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_BUSY_RETRY_SECONDS = 3

# Opens workers for this many runs.
OpenWorkers = Callable[[int], AbstractContextManager[Workers]]


class Policies(NamedTuple):
    """The caller's SQL policies, so that none is written again here."""

    devlang_epochs: Callable[[Path, str, Sequence[str]], dict[tuple[str, str], int]]  # by language and config
    rule_has_fired: RuleCheck


def _reason(error: BaseException) -> str:
    return str(error) if isinstance(error, ReplayError) else f"{type(error).__name__}: {error}"


class Sweep:
    def __init__(self, request: Request, policies: Policies, open_workers: OpenWorkers) -> None:
        self._policies, self._open_workers = policies, open_workers
        self._stored: Stored = read_stored(request.root, request.spec.name)
        self._plan: Plan = make_plan(request, self._stored)
        self._devlang: dict[tuple[str, str], int] = {}
        self._failures: dict[RunKey, str] = {}
        if self._stored.task:
            self._refresh()

    def dry_run(self) -> list[estimate.RunEstimate]:
        """The runs still to train. Times a few epochs of one, and stores nothing."""
        jobs = list(self._jobs(self._plan.runs).values())
        if epochs := sum(map(len, self._deferred().values())):
            log.info("It would also work out %s.", counted(epochs, "deferred test score"))
        if not jobs:
            self._say_all_is_done()
            return []
        with self._open_workers(len(jobs)) as workers:
            estimates = self._estimate(workers, jobs, timed=True)
        log.info(estimate.summary(estimates, workers.size))
        return estimates

    def run(self) -> None:
        """Train what is missing. If runs fail, the others finish before that is raised."""
        plan = self._plan
        if jobs := self._jobs(plan.runs):
            with self._open_workers(len(jobs)) as workers:
                # The probe also finds a missing package or device before the task is stored.
                self._estimate(workers, list(jobs.values()), timed=False)
                declare(plan)
                self._train_phases(workers)
        else:
            declare(plan)
            self._say_all_is_done()
        self._score_deferred()
        self._warn_of_short_runs()
        if self._failures:
            raise ReplayError(
                f"{len(self._failures)} of {len(plan.runs)} runs failed:\n  "
                + "\n  ".join(f"{key}: {reason}" for key, reason in self._failures.items())
                + "\nTheir finished epochs are kept. Mend the cause, and run the same command again."
            )

    def _train_phases(self, workers: Workers) -> None:
        plan = self._plan
        if plan.request.spec.extend is None:
            # DevLang's epoch cannot pass a plain budget, so main runs need not wait for it.
            self._train(workers, "All phases" if plan.runs != plan.main else "Main phase", plan.runs)
        else:
            self._train(workers, "Selection phase", plan.selection)
            self._train(workers, "Main phase", plan.main)
            self._train(workers, "Folds", plan.folds)
        # DevLang's epoch is known only now if it comes from the main runs.
        self._train(workers, "On to DevLang's epoch", plan.main)

    def _deferred(self) -> dict[RunKey, list[int]]:
        """The epochs that an earlier sweep left without a test score, and that this one scores."""
        keys = () if self._plan.request.defer_test else self._plan.runs
        lacking = {key: self._stored.deferred.get(key, {}) for key in keys if key not in self._failures}
        if gone := [key for key, own in lacking.items() if not all(own.values())]:
            log.warning(
                "%s, such as %s, lack the weights of some epochs here. Those get no test score.",
                counted(len(gone), "run"), gone[0],
            )  # fmt: skip
        return {key: epochs for key, own in lacking.items() if (epochs := [at for at in own if own[at]])}

    def _score_deferred(self) -> None:
        if not (deferred := self._deferred()):
            return
        log.info("Working out the deferred test scores of %s.", counted(len(deferred), "run"))
        with self._open_workers(len(deferred)) as workers:
            root, submit = self._plan.request.root, workers.executor.submit
            running = {submit(calls.score, root, key, epochs): key for key, epochs in deferred.items()}
            while running:
                for future in wait(running, _POLL_SECONDS, FIRST_COMPLETED).done:
                    key = running.pop(future)
                    if error := future.exception():
                        self._failures[key] = _reason(error)
                    else:
                        log.info("%s is scored. %s to go.", key, counted(len(running), "run"))
                workers.check()

    def _estimate(self, workers: Workers, jobs: list[Job], *, timed: bool) -> list[estimate.RunEstimate]:
        groups = estimate.by_cost(jobs)
        probes = [workers.executor.submit(calls.probe, alike[0], timed) for alike in groups]
        while wait(probes, _POLL_SECONDS).not_done:
            workers.check()
        by_key = {
            run.job.key: run
            for alike, probe in zip(groups, probes, strict=True)
            for run in estimate.estimate(alike, *probe.result())
        }
        estimates = [by_key[job.key] for job in jobs]
        estimate.warn_if_too_large(estimates)
        return estimates

    def _refresh(self) -> None:
        request = self._plan.request
        self._stored = read_stored(request.root, request.spec.name)
        self._devlang = self._policies.devlang_epochs(request.root, request.spec.name, self._plan.targets)

    def _min_epochs(self, key: RunKey) -> int:
        if key.phase != "main":
            return 0
        return max(self._plan.request.train_to, self._devlang.get((key.language, key.config), 0))

    def _can_train(self, key: RunKey) -> bool:
        run = self._stored.runs.get(key)
        if run is None or (run.status != "complete" and run.origin == "sweep"):
            return True
        has_state = bool(resume_state.find(run_folder(self._plan.request.root, key)))
        return run.epochs < self._min_epochs(key) and run.origin == "sweep" and has_state

    def _jobs(self, keys: Sequence[RunKey]) -> dict[RunKey, Job]:
        return {key: self._job(key) for key in keys if key not in self._failures and self._can_train(key)}

    def _job(self, key: RunKey) -> Job:
        plan, folds = self._plan, None
        spec, dataset = plan.configs[key.config], plan.datasets[key.language]
        if number := fold_number(key.phase):
            folds, dataset = len(plan.parts[key.language]), plan.parts[key.language][number - 1]
        if folds or not dataset.dev:  # No dev score has a say in how long these train.
            spec = spec.model_copy(update={"extend": None})
        root, device, rule = plan.request.root, plan.request.device, self._policies.rule_has_fired
        defer_test = plan.request.defer_test and bool(dataset.test)
        return Job(root, key, spec, dataset, device, self._min_epochs(key), rule, folds, defer_test)

    def _train(self, workers: Workers, title: str, keys: Sequence[RunKey]) -> None:
        if jobs := self._jobs(keys):
            with SweepProgress(title, jobs) as progress:
                self._watch(workers, jobs, progress)
            self._refresh()

    def _watch(self, workers: Workers, jobs: Mapping[RunKey, Job], progress: SweepProgress) -> None:
        running: dict[Future[None], RunKey] = {}
        due = dict.fromkeys(jobs, 0.0)
        found_busy: set[RunKey] = set()
        while running or due:
            for key in [key for key, when in due.items() if when <= time.monotonic()]:
                running[workers.executor.submit(calls.train, jobs[key])] = key
                del due[key]
            if not running:
                time.sleep(_POLL_SECONDS)
            for future in wait(running, _POLL_SECONDS, FIRST_COMPLETED).done:
                key, error = running.pop(future), future.exception()
                if isinstance(error, RunBusy):
                    if key not in found_busy:
                        log.info("Another process is training %s. Waiting for it.", key)
                    found_busy.add(key)
                    due[key] = time.monotonic() + _BUSY_RETRY_SECONDS
                    continue
                if error:
                    self._fail(jobs[key], error)
                progress.finished(key)
            progress.refresh()
            workers.check()

    def _fail(self, job: Job, error: BaseException) -> None:
        reason = self._failures[job.key] = _reason(error)
        log.warning("%s failed: %s", job.key, reason)
        # The cause may well keep this from being written too. The run then shows as interrupted.
        with suppress(OSError, RunBusy), RunLog(job.root, job.key) as run:
            if run.history.status is None:
                run.start("sweep", {})
            if run.history.status != "complete":
                run.finish("failed", reason)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise ReplayError(
                f"The disk of {job.root} is full. Every finished epoch is kept: free some space "
                "(`replay prune` helps), and run the same command again."
            )

    def _say_all_is_done(self) -> None:
        message = "Nothing to train: every run is complete."
        if imported := sum(run.origin == "import" for run in self._stored.runs.values()):
            message += f" {imported} came from an import. To train your own, add --name or another -w."
        log.info(message)

    def _warn_of_short_runs(self) -> None:
        for key in self._plan.runs:
            run = self._stored.runs.get(key)
            if run is None or key in self._failures:
                continue
            if run.status != "complete":
                log.warning("%s is unfinished, and belongs to another training loop.", key)
            elif run.epochs < self._min_epochs(key):
                log.warning(
                    "%s ends at epoch %d, before %d, and has no training state here to go on from.",
                    key,
                    run.epochs,
                    self._min_epochs(key),
                )
