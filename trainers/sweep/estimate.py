"""Rough time and disk for the runs still to train, scaled from one probed run."""

import logging
import shutil
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from rich.filesize import decimal

from ..training.job import Job
from .progress import least_epochs, recorded_epochs

log = logging.getLogger(__name__)

# Stored bytes for each weight and epoch, at the high end of what the three models need.
_BYTES_PER_WEIGHT = {"compact": 0.7, "exact": 3.2, "none": 0.0}
_STATE_BYTES_PER_WEIGHT = 12
_BYTES_PER_PREDICTION = 8
# In the paper's inflection runs, the extension rule trains about one and a half times its first budget.
_EXTENDED_BUDGETS = 1.5


class RunEstimate(NamedTuple):
    job: Job
    recorded: int
    epochs: int
    seconds: float
    bytes: int


def by_cost(jobs: Sequence[Job]) -> list[list[Job]]:
    """The jobs that one probe can speak for. Sizes change what a config costs, and rates do not."""
    groups: dict[tuple[object, ...], list[Job]] = {}
    for job in jobs:
        sizes = tuple(value for _, value in job.spec.settings if not isinstance(value, float))
        groups.setdefault(sizes, []).append(job)
    return list(groups.values())


def estimate(jobs: Sequence[Job], weights: int, training: float, scoring: float) -> list[RunEstimate]:
    """`training` and `scoring` are the seconds of one epoch of the first job."""
    probed = _work(jobs[0])
    estimates = []
    for job in jobs:
        recorded, work = recorded_epochs(job), _work(job)
        usual = round(job.spec.epochs * _EXTENDED_BUDGETS) if job.spec.extend else 0
        epochs = max(least_epochs(job, recorded), usual) - recorded
        seconds = training * work.trained / probed.trained + scoring * work.decoded / max(1, probed.decoded)
        size = weights * _BYTES_PER_WEIGHT[job.spec.checkpoints] + work.predictions * _BYTES_PER_PREDICTION
        size /= job.spec.evaluate_every
        state = 0 if recorded else weights * _STATE_BYTES_PER_WEIGHT
        estimates.append(RunEstimate(job, recorded, epochs, epochs * seconds, round(epochs * size + state)))
    return estimates


def summary(estimates: Sequence[RunEstimate], workers: int) -> str:
    seconds = max(sum(run.seconds for run in estimates) / workers, *(run.seconds for run in estimates))
    return (
        f"{len(estimates)} runs and about {sum(run.epochs for run in estimates):,} epochs to train: roughly "
        f"{timedelta(seconds=round(seconds))} on {workers} worker{'s' * (workers != 1)}, and up to "
        f"{decimal(sum(run.bytes for run in estimates))} of disk."
    )


def warn_if_too_large(estimates: Sequence[RunEstimate]) -> None:
    root = estimates[0].job.root
    free = shutil.disk_usage(next(folder for folder in (root, *root.parents) if folder.exists())).free
    needed = sum(run.bytes for run in estimates)
    if needed > free:
        log.warning(
            "This sweep may need %s, and %s has %s free. Free some space, use another -w, or keep only "
            "scores with --set checkpoints=none. If the disk does fill, the same command carries on.",
            decimal(needed),
            root,
            decimal(free),
        )


class _Work(NamedTuple):
    trained: int  # symbols
    decoded: int  # symbols
    predictions: int


def _work(job: Job) -> _Work:
    dataset = job.dataset
    distinct = {*dataset.dev, *(() if job.defer_test else dataset.test), *dataset.heldout}
    trained, decoded = (
        sum(len(e.answers[0]) + 1 for e in examples) for examples in (dataset.train, distinct)
    )
    return _Work(trained, decoded, len(distinct))
