"""The greedy soup. The engine walks it over stored scores, and scoring goes on from where those end."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .combination import AVERAGE, Combination


class Soup(NamedTuple):
    direction: int  # 1 where a higher dev score is better, else -1
    kept: Sequence[int]
    score: float  # of their mean, turned so that higher is better
    waiting: Sequence[int]
    picks: Sequence[Combination] = ()  # If there are any, `kept` and `waiting` number these, and not epochs.

    @property
    def trial(self) -> Combination:
        """The mean to score next."""
        tried = [*self.kept, self.waiting[0]]
        if self.picks:
            return Combination.across(AVERAGE, (self.picks[at] for at in tried))
        return Combination.mean_of(tried)

    def after(self, dev: float) -> "Soup":
        """The next in turn is kept if `dev`, the score of `trial`, is no worse."""
        soup, score = self._replace(waiting=self.waiting[1:]), self.direction * dev
        keeps = math.isfinite(score) and score >= self.score
        return soup._replace(kept=sorted([*self.kept, self.waiting[0]]), score=score) if keeps else soup


def walk(
    direction: int,
    turns: Sequence[int],
    first: float | None,
    stored: Callable[[Combination], float | None],
    picks: Sequence[Combination] = (),
) -> Soup:
    """Up to the first mean whose dev score is not `stored`. `first` is that of the first in turn."""
    score = direction * first if first is not None and math.isfinite(first) else -math.inf
    soup = Soup(direction, turns[:1], score, turns[1:], picks)
    while soup.waiting and (dev := stored(soup.trial)) is not None:
        soup = soup.after(dev)
    return soup
