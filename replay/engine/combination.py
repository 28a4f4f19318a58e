"""A weighted set of one run's checkpoints."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

AVERAGE, VOTE = "average", "vote"


class Combination(NamedTuple):
    method: str
    epochs: tuple[int, ...]  # in order
    weights: tuple[float, ...]  # one for each epoch, scaled so that the largest is 1

    @classmethod
    def mean_of(cls, epochs: Iterable[int]) -> "Combination":
        ordered = tuple(sorted(epochs))
        return cls(AVERAGE, ordered, (1.0,) * len(ordered))

    @property
    def digest(self) -> str:
        """What its scores are stored under. steps/digest.sql spells the same."""
        epochs, weights = ",".join(map(str, self.epochs)), ",".join(f"{w:.6e}" for w in self.weights)
        return hashlib.md5(f"{self.method}/{epochs}/{weights}".encode(), usedforsecurity=False).hexdigest()
