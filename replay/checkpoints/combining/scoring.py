"""Scoring the combinations that one run still lacks. Each score is stored as soon as it is known."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from warehouse.database.opening import reading
from warehouse.database.records import require_task
from warehouse.errors import NoWeights
from warehouse.keys import RunKey
from warehouse.storage.journals.combination_log import store_combination
from warehouse.storage.journals.marks import Marks, mark_of, read_marks
from warehouse.storage.journals.run_log import RunHistory
from warehouse.storage.layout import run_folder

from ...engine.combination import VOTE, Combination
from ...engine.soup import Soup
from .averaging import Weights, average, averages
from .sources import Held, RunWeights, SavedNames
from .users_function import Judgement, ScoringFunction, UsersJudge

# A soup reads this many of its next candidates in one pass.
_READ_AHEAD = 32

# A combination that has been dealt with, and why it has no score, if it has none.
Done = tuple[Combination, str | None]


@dataclass
class Job:
    root: Path
    key: RunKey
    method: str
    swept: bool  # whether our trainers can score it
    names: SavedNames
    corrected_at: float | None = None  # set where its scores are to replace stored ones
    wanted: dict[Combination, set[str]] = field(default_factory=dict)  # the splits to score each on
    soups: list[tuple[Soup, str, str]] = field(default_factory=list)  # each with its split and metric
    metrics: dict[str, set[str]] = field(default_factory=dict)  # split -> those that its scores must have

    def add(self, work: Combination | Soup, split: str, metric: str) -> None:
        self.metrics.setdefault(split, set()).add(metric)
        if isinstance(work, Soup):
            self.soups.append((work, split, metric))
        else:
            self.wanted.setdefault(work, set()).add(split)

    @property
    def models(self) -> int:
        return len(self.wanted) + sum(len(soup.waiting) for soup, _, _ in self.soups)

    def store(
        self,
        combination: Combination,
        judged: Mapping[str, Judgement],
        marks: Marks,
        saved: Iterable[int] = (),
    ) -> None:
        """`marks` were read before the weights. `saved` are the members that came from the user's files."""
        store_combination(
            self.root,
            self.key,
            combination.digest,
            **combination._asdict(),
            scores={split: scores for split, (scores, _) in judged.items()},
            outcomes={split: outcomes for split, (_, outcomes) in judged.items()},
            mark=mark_of(combination.epochs, marks),
            files={epoch: self.names.file(epoch) for epoch in saved},  # It refuses one that has changed.
            corrected_at=self.corrected_at,
        )


def score(job: Job, tally: Path, function: ScoringFunction | None = None) -> Iterator[Done]:
    """Adds a byte to `tally` for each model. Its folder is for scratch, and lasts as long as the command."""
    with tally.open("ab", buffering=0) as file:
        for done in _score_votes(job) if job.method == VOTE else _score_averages(job, function, tally.parent):
            file.write(b".")
            yield done


def score_in_worker(job: Job, tally: Path) -> list[Done]:
    return list(score(job, tally))


def _score_averages(job: Job, function: ScoringFunction | None, scratch: Path) -> Iterator[Done]:
    """By the user's function, or else as the sweep scored the run."""
    folder = run_folder(job.root, job.key)
    marks, history = read_marks(folder), RunHistory.read(folder)
    source = RunWeights(folder, history.frames, job.names)
    if job.swept or function is None:
        from ...own import recorded_splits

        ours = recorded_splits.RecordedSplits(job.key, history)

        def judge(weights: Weights, combination: Combination, split: str) -> Judgement:
            return ours.score(weights, split)
    else:
        judge = UsersJudge(
            function, job.root, job.key, history, source, job.names, job.metrics, scratch
        ).score
    known: dict[tuple[Combination, str], dict[str, float]] = {}

    def keep(combination: Combination, weights: Weights, splits: Iterable[str]) -> None:
        judged = {split: judge(weights, combination, split) for split in sorted(splits)}
        source.require_unchanged(combination.epochs)
        job.store(combination, judged, marks, (at for at in combination.epochs if at not in history.frames))
        known.update({(combination, split): scores for split, (scores, _) in judged.items()})

    for combination, weights in averages(source, job.wanted):
        try:
            if isinstance(weights, NoWeights):
                raise weights
            keep(combination, weights, job.wanted[combination])
        except NoWeights as problem:
            yield combination, str(problem)
        else:
            yield combination, None
        del weights  # It would be one more copy of the model while the next is made.

    held = Held(source)
    for soup, split, metric in job.soups:
        for turn in range(len(soup.waiting)):
            if turn % _READ_AHEAD == 0:
                held.hold([*soup.kept, *soup.waiting[:_READ_AHEAD]])
            trial = soup.trial
            try:
                if (trial, split) not in known:
                    keep(trial, average(held, trial), [split])
            except NoWeights as problem:
                yield trial, str(problem)
                break
            yield trial, None
            soup = soup.after(known[trial, split][metric])


def trainers_metrics(settings: Mapping[str, Any]) -> tuple[str, ...]:
    """What our trainers measure in a task with these settings."""
    return ("accuracy", "edit_distance", *(("cer", "wer") if settings.get("error_rates") else ()))


def _score_votes(job: Job) -> Iterator[Done]:
    from .vote_scores import judge_vote  # These load Polars, which workers do without.
    from .votes import Recorded

    marks = read_marks(run_folder(job.root, job.key))
    with reading(job.root) as db:
        recorded = {split: Recorded(db, job.key, split) for split in job.metrics}
        settings = require_task(db, job.key.task).settings
    for combination, splits in job.wanted.items():
        try:
            judged = {
                split: judge_vote(recorded[split].members(combination), settings, job.metrics[split])
                for split in sorted(splits)
            }
        except NoWeights as problem:
            yield combination, str(problem)
        else:
            job.store(combination, judged, marks)
            yield combination, None
