"""The training loop that every model plugs into: resume, train, score, record, until the run is over."""

import logging
import tempfile
import threading
import time
from pathlib import Path

import torch

from warehouse.errors import DamagedFile
from warehouse.keys import RunKey
from warehouse.storage import resume_state
from warehouse.storage.journals.run_log import RunLog

from ..inference.deferred import score_tests
from ..runtime import device_name, uses_kernels
from .job import Job
from .trainer import Trainer

log = logging.getLogger(__name__)

# torch has one random generator a process, so threads of a cluster worker must take turns.
_ONE_RUN_AT_A_TIME = threading.Lock()


def train_run(job: Job) -> None:
    with _ONE_RUN_AT_A_TIME, RunLog(job.root, job.key) as run:
        history = run.history
        if history.status == "complete" and (history.last_epoch or 0) >= job.min_epochs:
            return  # Another sweep got here first.
        started = time.monotonic()
        trainer = Trainer(job.spec, job.dataset, job.key, job.device, job.defer_test)
        device = trainer.model.device
        provenance = {
            "device": device_name(device),
            "kernels": uses_kernels(device),
            "torch": str(torch.__version__),
            **job.facts.as_provenance(),
        }
        searched = job.spec.settings.model_dump() if job.key.config else None
        run.start("sweep", provenance, model=trainer.blueprint.to_record(), hyperparameters=searched)
        with resume_state.Keeper(run.folder) as keeper:
            epoch = resumed = _resume(trainer, run, keeper)
            while not _is_over(job, run, epoch, resumed):
                epoch, loss = trainer.train_after(epoch)
                trainer.score_and_record(run, epoch, loss)
                keeper.offer(epoch, trainer.state())
        seconds = history.provenance.get("seconds", 0) + time.monotonic() - started
        run.finish("complete", provenance={"seconds": round(seconds, 1)})


def _is_over(job: Job, run: RunLog, epoch: int, resumed: int) -> bool:
    budget, extend = job.spec.epochs, job.spec.extend
    if epoch < max(budget, job.min_epochs):
        return False
    if extend is None:
        return True
    # The rule fires only at the end of a stretch, but may have done so before we came to ask.
    if (epoch - budget) % extend and epoch not in (job.min_epochs, resumed):
        return False
    return job.rule_has_fired(list(run.history.curve("dev", "accuracy").values()), budget, extend)


def _resume(trainer: Trainer, run: RunLog, keeper: resume_state.Keeper) -> int:
    """Bring the trainer to the run's last epoch, and return that. Epochs past its state are trained again."""
    epoch = _restore(trainer, run)
    run.checkpoints.remove_unindexed()
    while epoch < (run.history.last_epoch or 0):
        epoch, loss = trainer.train_after(epoch)
        if not trainer.repeats(run, epoch, loss):
            log.warning("%s: epoch %d had to be trained again, and differs from its record.", run.key, epoch)
            run.rewind(epoch)
            trainer.score_and_record(run, epoch, loss)
        keeper.offer(epoch, trainer.state())
    return epoch


def _restore(trainer: Trainer, run: RunLog) -> int:
    """Restore the latest sound state, and return its epoch."""
    epoch, kept = 0, None
    for state_epoch, path in sorted(resume_state.find(run.folder).items(), reverse=True):
        if state_epoch <= (run.history.last_epoch or 0):
            try:
                trainer.restore(resume_state.read(path))
            except DamagedFile as error:
                log.warning("%s Its epochs are trained again.", error)
                continue
            epoch, kept = state_epoch, path
            break
    resume_state.keep_only(run.folder, kept)
    return epoch


def score_deferred(root: Path, key: RunKey, epochs: list[int]) -> None:
    with _ONE_RUN_AT_A_TIME:
        if problems := [problem for _, problem in score_tests(root, key, epochs) if problem]:
            raise DamagedFile(f"{problems[0]}.")


def probe_run(job: Job, timed: bool) -> tuple[int, float, float]:
    """The model's number of weights and, if timed, the seconds that one epoch trains and scores."""
    with _ONE_RUN_AT_A_TIME:
        trainer = Trainer(job.spec, job.dataset, job.key, job.device, job.defer_test)
        weights = sum(parameter.numel() for parameter in trainer.model.parameters())
        training = scoring = 0.0
        with tempfile.TemporaryDirectory() as folder, RunLog(Path(folder), job.key) as run:
            # The first epochs decode to the length limit, which later ones do not: time the last of a few.
            deadline, epoch = time.monotonic() + 8, 0
            while timed and epoch < min(job.spec.epochs, 20) and time.monotonic() < deadline:
                epoch += 1
                started = time.monotonic()
                loss = trainer.train(epoch)
                training = time.monotonic() - started
                trainer.score_and_record(run, epoch, loss)
                scoring = (time.monotonic() - started - training) / job.spec.evaluate_every
        return weights, training, scoring
