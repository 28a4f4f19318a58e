"""What workers are sent. Each loads the loop when called, so that only workers import torch."""

from pathlib import Path

from warehouse.keys import RunKey

from ..training.job import Job


def train(job: Job) -> None:
    from ..training.loop import train_run

    train_run(job)


def score(root: Path, key: RunKey, epochs: list[int]) -> None:
    from ..training.loop import score_deferred

    score_deferred(root, key, epochs)


def probe(job: Job, timed: bool) -> tuple[int, float, float]:
    from ..training.loop import probe_run

    return probe_run(job, timed)
