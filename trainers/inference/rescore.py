"""Scoring stored checkpoints on new data, as a new split."""

import logging
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass
from pathlib import Path

from warehouse.database.opening import reading
from warehouse.database.records import read_runs, require_task
from warehouse.errors import ReplayError
from warehouse.keys import HELDOUT, KEY, RunKey, fold_number
from warehouse.storage.journals.run_log import RunHistory, RunLog
from warehouse.storage.layout import run_folder

from ..data.datasets import read_examples
from ..examples import Example
from ..runtime import use_device
from ..spec import LANGUAGE, TaskSpec
from ..workers import available_cores, local_workers
from .scoring import Scorer
from .stored import Blueprint, load_weights

log = logging.getLogger(__name__)

_OWN_SPLITS = ("train", "dev", "test")


@dataclass(frozen=True)
class _Job:
    root: Path
    key: RunKey
    split: str
    examples: list[Example]
    device: str


def rescore(
    root: Path,
    file: str,
    split: str,
    *,
    task: str | None = None,
    languages: Sequence[str] = (),
    workers: int | None = None,
    device: str = "cpu",
) -> None:
    """Score what is not scored yet, in all seeds and all phases. Every file and run is checked first."""
    if not re.fullmatch(r"\w[\w.-]*", split):
        raise ReplayError(f"--split {split!r}: use letters, digits, '_', '-' and '.', as in news-2020.")
    if split.lower() in _OWN_SPLITS:
        raise ReplayError(f"--split {split}: train, dev and test are never overwritten. Choose another name.")
    use_device(device)
    runs = _runs_with_weights(root, task, languages)
    if split.lower() == HELDOUT and _has_folds(root, runs[0].task):
        raise ReplayError(f"--split {split}: the task's folds have that split. Choose another name.")
    jobs = list(_plan(root, runs, _files(file, sorted({key.language for key in runs})), split, device))
    if not jobs:
        log.info("Every stored checkpoint is already scored on %s.", split)
    failures = []
    for done, (job, outcome) in enumerate(_run_all(jobs, workers), start=1):
        if isinstance(outcome, ReplayError):
            failures.append(f"{job.key}: {outcome}")
        else:
            log.info("[%d/%d] %s: scored %d checkpoints on %s.", done, len(jobs), job.key, outcome, split)
    if failures:
        heading = f"{len(failures)} of {len(jobs)} runs were not finished. The same command resumes them."
        raise ReplayError("\n  ".join([heading, *failures]))


def _has_folds(root: Path, task: str) -> bool:
    with reading(root) as db:
        return any(fold_number(key.phase) for key in read_runs(db, task))


def _runs_with_weights(root: Path, task: str | None, languages: Sequence[str]) -> list[RunKey]:
    with reading(root) as db:
        if task is not None:
            require_task(db, task)
        rows = db.execute(
            f"""SELECT {KEY},
                      origin = 'sweep' AND run_id IN (SELECT run_id FROM checkpoint_files)
               FROM run_index ORDER BY ALL"""
        ).fetchall()
    usable = {RunKey(*key): stored for *key, stored in rows if task in (None, key[0])}
    known = sorted({key.language for key in usable})
    if unknown := [language for language in languages if language not in known]:
        raise ReplayError(f"There is no run for {unknown[0]!r}. The languages are: {', '.join(known)}.")
    usable = {key: stored for key, stored in usable.items() if key.language in (languages or known)}
    tasks = sorted({key.task for key, stored in usable.items() if stored})
    if not tasks:
        raise ReplayError(
            "There are no checkpoints to score. Only runs that `replay sweep` trained here have models, "
            "unless they were pruned or trained with checkpoints=none."
        )
    if len(tasks) > 1:
        raise ReplayError(f"Several tasks have checkpoints: {', '.join(tasks)}. Choose one with --task.")
    if without := [key for key, stored in usable.items() if key.task == tasks[0] and not stored]:
        log.warning("Left out %d runs that have no checkpoints, such as %s.", len(without), without[0])
    return [key for key, stored in usable.items() if stored]


def _files(file: str, languages: Sequence[str]) -> dict[str, Path]:
    if LANGUAGE not in file and len(languages) > 1:
        raise ReplayError(
            f"That is {len(languages)} languages. Say which one {file} is in with --language, "
            f"or put {LANGUAGE} in its name to read one file for each."
        )
    paths = {language: Path(file.replace(LANGUAGE, language)) for language in languages}
    missing = [language for language, path in paths.items() if not path.is_file()]
    if missing == list(languages):
        raise ReplayError(f"{paths[missing[0]]} is not a file.")
    if missing:
        log.warning("Left out for lack of a file like %s: %s.", file, ", ".join(missing))
    return {language: path for language, path in paths.items() if language not in missing}


def _plan(
    root: Path, runs: Sequence[RunKey], files: dict[str, Path], split: str, device: str
) -> Iterator[_Job]:
    examples: dict[str, list[Example]] = {}
    gaps = []
    for key in (key for key in runs if key.language in files):
        history = RunHistory.read(run_folder(root, key))
        blueprint = Blueprint.of_run(key, history)
        if key.language not in examples:
            headers = blueprint.vocabulary.get("headers", ())
            examples[key.language] = read_examples(blueprint.spec, files[key.language], headers)
            own = [run for run in runs if run.language == key.language]
            _refuse_training_rows(root, own, blueprint.spec, examples[key.language], files[key.language])
        job = _Job(root, key, split, examples[key.language], device)
        if split in history.examples:
            _refuse_other_data(job, history, Scorer(blueprint.build(), blueprint.spec, {split: job.examples}))
        if history.scores.keys() - history.frames.keys() - history.curve(split, "accuracy").keys():
            gaps.append(key)
        if _unscored(history, split):
            yield job
    if gaps:
        log.warning(
            "%d runs, such as %s, lack the weights of some epochs. Those get no score on %s, and a policy "
            "that selects on it will not see them.",
            len(gaps),
            gaps[0],
            split,
        )


def _refuse_training_rows(
    root: Path, runs: Sequence[RunKey], spec: TaskSpec, examples: Sequence[Example], file: Path
) -> None:
    """Only folds keep the training rows, as those that they hold out."""
    folds = (RunHistory.read(run_folder(root, key)) for key in runs if fold_number(key.phase))
    known = {(row.source, text) for fold in folds for row in fold.examples[HELDOUT] for text in row.answers}
    repeated = sum(
        any((spec.show_source(source), spec.show_target(answer)) in known for answer in answers)
        for source, answers in examples
    )
    if repeated == len(examples):
        raise ReplayError(
            f"The models trained on every row of {file}, so it cannot score them. Give new rows."
        )
    if repeated:
        log.warning(
            "%s of the %s rows of %s are also training rows.", f"{repeated:,}", f"{len(examples):,}", file
        )


def _refuse_other_data(job: _Job, history: RunHistory, scorer: Scorer) -> None:
    rows = scorer.rows[job.split]
    if history.examples.get(job.split, rows) != rows:
        raise ReplayError(
            f"{job.key} already has a split {job.split} with other examples, or the same in another order. "
            "It is never overwritten: choose another --split."
        )


def _unscored(history: RunHistory, split: str) -> list[int]:
    return sorted(history.frames.keys() - history.curve(split, "accuracy").keys())


def _run_all(jobs: Sequence[_Job], workers: int | None) -> Iterator[tuple[_Job, int | ReplayError]]:
    size = min(len(jobs), workers or available_cores())
    if size <= 1:
        yield from ((job, _attempt(job)) for job in jobs)
        return
    with local_workers(size) as pool:
        futures = {pool.executor.submit(_attempt, job): job for job in jobs}
        yield from ((futures[future], future.result()) for future in as_completed(futures))


def _attempt(job: _Job) -> int | ReplayError:
    """A busy or damaged run must not keep the others from being scored."""
    try:
        return _score_run(job)
    except ReplayError as error:
        return error


def _score_run(job: _Job) -> int:
    with RunLog(job.root, job.key) as run:
        blueprint = Blueprint.of_run(job.key, run.history)
        model = blueprint.build(job.device)
        scorer = Scorer(model, blueprint.spec, {job.split: job.examples})
        # Again, now that no other command can add the split.
        _refuse_other_data(job, run.history, scorer)
        epochs = _unscored(run.history, job.split)
        for epoch in epochs:
            load_weights(model, run.checkpoints.read(epoch).weights())
            scores, predictions = scorer.evaluate()
            run.add_examples(job.split, scorer.rows[job.split])
            run.add_epoch(epoch, scores, predictions=predictions)
        return len(epochs)
