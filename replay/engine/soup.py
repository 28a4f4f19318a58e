"""The greedy soup. The engine walks it over stored scores, and scoring goes on from where those end."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .combination import Combination


class Soup(NamedTuple):
    direction: int  # 1 where a higher dev score is better, else -1
    kept: Sequence[int]
    score: float  # of their mean, turned so that higher is better
    waiting: Sequence[int]

    @property
    def trial(self) -> Combination:
        """The mean to score next."""
        return Combination.mean_of([*self.kept, self.waiting[0]])

    def after(self, dev: float) -> "Soup":
        """The next epoch is kept if `dev`, the score of `trial`, is no worse."""
        soup, score = self._replace(waiting=self.waiting[1:]), self.direction * dev
        keeps = math.isfinite(score) and score >= self.score
        return soup._replace(kept=self.trial.epochs, score=score) if keeps else soup


def walk(direction: int, turns: Sequence[int], first: float | None, stored: Mapping[str, float]) -> Soup:
    """Up to the first mean that is not `stored`, by digest. `first` is the first epoch's own dev score."""
    score = direction * first if first is not None and math.isfinite(first) else -math.inf
    soup = Soup(direction, turns[:1], score, turns[1:])
    while soup.waiting and (dev := stored.get(soup.trial.digest)) is not None:
        soup = soup.after(dev)
    return soup
