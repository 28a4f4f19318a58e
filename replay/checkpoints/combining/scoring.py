"""Scoring the combinations that still lack a score. Each is stored as soon as it is known."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from warehouse.database.opening import reading
from warehouse.database.records import require_task
from warehouse.errors import NoWeights, RunBusy
from warehouse.keys import RunKey
from warehouse.storage.journals.combination_log import digest_of_parts, store_combination
from warehouse.storage.journals.marks import mark_of

from ...engine.combination import DEFERRED, VOTE, Combination
from ...engine.soup import Soup
from .averaging import Weights, average, averages
from .members import Members
from .sources import Held, SavedNames
from .users_function import Judgement, ScoringFunction, UsersJudge

# A soup reads this many of its next candidates in one pass.
_READ_AHEAD = 32
BUSY = "its test score was deferred, and another process is writing the run. Ask again when that is done"

# A combination that has been dealt with, and why it has no score, if it has none.
Done = tuple[Combination, str | None]
Judge = Callable[[Weights, Combination, str], Judgement]


@dataclass
class Job:
    root: Path
    key: RunKey  # of the members that name no run
    method: str
    swept: bool  # whether our trainers can score it
    names: dict[RunKey, SavedNames]  # for every run that has a member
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

    def store(self, combination: Combination, judged: Mapping[str, Judgement], members: Members) -> None:
        parts, earned_by = combination.parts(self.key), {}
        for key, part in parts.items():
            run, files = members.run(key), {}
            if self.method != VOTE:
                run.weights.require_unchanged(part.epochs)
                # It refuses a file that has changed.
                files = {at: run.names.file(at) for at in part.epochs if at not in run.history.frames}
            earned_by[key] = mark_of(part.epochs, run.marks), files
        digest = combination.digest
        for key, (mark, files) in earned_by.items():
            store_combination(
                self.root,
                key,
                digest_of_parts(digest, earned_by.values()) if combination.runs else digest,
                method=self.method,
                epochs=parts[key].epochs,
                weights=parts[key].weights,
                scores={split: scores for split, (scores, _) in judged.items()},
                outcomes={split: outcomes for split, (_, outcomes) in judged.items()},
                mark=mark,
                files=files,
                corrected_at=self.corrected_at,
            )


def score(job: Job, tally: Path, function: ScoringFunction | None = None) -> Iterator[Done]:
    """Adds a byte to `tally` for each model. Its folder is for scratch, and lasts as long as the command."""
    with tally.open("ab", buffering=0) as file:
        own_way = {VOTE: _score_votes, DEFERRED: _score_deferred}.get(job.method)
        for done in own_way(job) if own_way else _score_averages(job, function, tally.parent):
            file.write(b".")
            yield done


def score_in_worker(job: Job, tally: Path) -> list[Done]:
    return list(score(job, tally))


def _score_averages(job: Job, function: ScoringFunction | None, scratch: Path) -> Iterator[Done]:
    """By the user's function, or else as the sweep scored the run."""
    members = Members(job.root, job.key, job.names)
    source = members.run(job.key).weights
    judges: dict[RunKey, Judge] = {}
    known: dict[tuple[Combination, str], dict[str, float]] = {}

    def keep(combination: Combination, weights: Weights, splits: Iterable[str]) -> None:
        if (host := members.host(combination)) not in judges:
            judges.clear()  # Ours holds a model.
            judges[host] = _judge(job, host, members, function, scratch)
        judged = {split: judges[host](weights, combination, split) for split in sorted(splits)}
        job.store(combination, judged, members)
        known.update({(combination, split): scores for split, (scores, _) in judged.items()})

    def across_runs(combination: Combination) -> Weights:
        members.require_common_start(combination, swept=job.swept)
        return members.mean(combination)

    # The means of one run share a pass over it. The others are made one at a time.
    own = averages(source, [one for one in job.wanted if not one.runs])
    for combination, weights in chain(own, ((one, None) for one in job.wanted if one.runs)):
        try:
            if isinstance(weights, NoWeights):
                raise weights
            keep(combination, weights or across_runs(combination), job.wanted[combination])
        except NoWeights as problem:
            yield combination, str(problem)
        else:
            yield combination, None
        del weights  # It would be one more copy of the model while the next is made.

    held = Held(source)
    for soup, split, metric in job.soups:
        for turn in range(len(soup.waiting)):
            if turn % _READ_AHEAD == 0:
                held.hold([] if soup.picks else [*soup.kept, *soup.waiting[:_READ_AHEAD]])
            trial = soup.trial
            try:
                if (trial, split) not in known:
                    keep(trial, across_runs(trial) if trial.runs else average(held, trial), [split])
            except NoWeights as problem:
                yield trial, str(problem)
                break
            yield trial, None
            soup = soup.after(known[trial, split][metric])


def _judge(job: Job, key: RunKey, members: Members, function: ScoringFunction | None, scratch: Path) -> Judge:
    run = members.run(key)
    if function and not job.swept:

        def saved(combination: Combination) -> dict[int, str]:
            return members.saved(combination, key)

        return UsersJudge(function, job.root, key, run.weights, saved, job.metrics, scratch).score
    from ...own import recorded_splits

    ours = recorded_splits.RecordedSplits(key, run.history)
    return lambda weights, _, split: ours.score(weights, split)


def _score_deferred(job: Job) -> Iterator[Done]:
    from ...own import deferred

    left = {one.epochs[0]: one for one in job.wanted}
    try:
        for epoch, problem in deferred.score_tests(job.root, job.key, list(left)):
            yield left.pop(epoch), problem
    except RunBusy:
        yield from ((one, BUSY) for one in left.values())
    except OSError as error:
        yield from ((one, f"its deferred test score cannot be stored: {error}") for one in left.values())


def _score_votes(job: Job) -> Iterator[Done]:
    from .vote_scores import judge_vote  # These load Polars, which workers do without.
    from .votes import Recorded

    members = Members(job.root, job.key, job.names)
    keys = {key for combination in job.wanted for key in combination.parts(job.key)}
    for key in keys:
        members.run(key)
    with reading(job.root) as db:
        recorded = {(key, split): Recorded(db, key, split) for key in keys for split in job.metrics}
        settings = require_task(db, job.key.task).settings
    for combination, splits in job.wanted.items():
        parts, judged = combination.parts(job.key), {}
        try:
            for split in sorted(splits):
                voters = [one for key, part in parts.items() for one in recorded[key, split].members(part)]
                judged[split] = judge_vote(voters, settings, job.metrics[split])
        except NoWeights as problem:
            yield combination, str(problem)
        else:
            job.store(combination, judged, members)
            yield combination, None
