"""A weighted set of checkpoints, of one run or of several."""

import hashlib
import json
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from warehouse.keys import RunKey

AVERAGE, VOTE = "average", "vote"
SINGLE = "single"  # one checkpoint, scored only for its outcomes
DEFERRED = "deferred"  # one checkpoint, whose test score its sweep left for later


class Combination(NamedTuple):
    method: str
    epochs: tuple[int, ...]  # in order of run, and then of epoch
    weights: tuple[float, ...]  # one for each epoch, scaled so that the largest is 1
    runs: tuple[RunKey, ...] = ()  # one for each epoch, or none where it is plain whose they all are

    @classmethod
    def mean_of(cls, epochs: Iterable[int]) -> "Combination":
        ordered = tuple(sorted(epochs))
        return cls(AVERAGE, ordered, (1.0,) * len(ordered))

    @classmethod
    def of_members(cls, method: str, members: Iterable[tuple[RunKey, int, float]]) -> "Combination":
        runs, epochs, weights = zip(*sorted(members), strict=True)
        # Seven digits, as in steps/proposed_sets.sql.
        return cls(method, epochs, tuple(float(f"{one / max(weights):.6e}") for one in weights), runs)

    @classmethod
    def across(cls, method: str, picks: Iterable["Combination"]) -> "Combination":
        """Each of these picks counts alike, however many members it has."""
        members = (
            (run, epoch, weight / sum(pick.weights))
            for pick in picks
            for run, epoch, weight in zip(pick.runs, pick.epochs, pick.weights, strict=True)
        )
        return cls.of_members(method, members)

    def parts(self, key: RunKey) -> dict[RunKey, "Combination"]:
        """Each run's members. `key` is the run of those that name none."""
        members = zip(self.runs or [key] * len(self.epochs), self.epochs, self.weights, strict=True)
        columns = ((run, [*zip(*own, strict=True)]) for run, own in groupby(members, lambda one: one[0]))
        return {run: Combination(self.method, epochs, weights) for run, (_, epochs, weights) in columns}

    @property
    def numbered(self) -> "Combination":
        """With a number of its own for each member: its epoch, or its position where runs are named."""
        return Combination(self.method, tuple(range(len(self.epochs))), self.weights) if self.runs else self

    @property
    def digest(self) -> str:
        """What its scores are stored under. steps/digest.sql spells the same for one run."""
        epochs, weights = ",".join(map(str, self.epochs)), ",".join(f"{w:.6e}" for w in self.weights)
        runs = json.dumps([(run.seed, run.config) for run in self.runs]) if self.runs else ""
        text = f"{self.method}/{epochs}/{weights}{runs}"
        return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()
