"""How large a replay is: cutting it into pieces that fit in memory, and saying how far it has got.

Work is counted in evaluations read. Shuffling one dev example takes about as long.
"""

import logging
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

import duckdb

from warehouse.wording import counted

from ..policies.specs import Policy
from .compiler import Queries

if TYPE_CHECKING:
    from warehouse.progress import Progress

log = logging.getLogger(__name__)

LONG_WORK = 200_000_000  # about a minute
SLICE_WORK = 10_000_000
ROUND_PICKS = 1_000_000
SECONDS_BETWEEN_LINES = 10
_PICK_WORK = 10
# With fewer passes over the curves, counting them would be a noticeable part of the work.
_FEW_PASSES = 20


def rounds(queries: Queries) -> list[Queries]:
    """The policies in order, in groups whose picks are held in memory together."""
    groups: list[list[int]] = [[]]
    picks = 0
    for position, policy in queries.policies.items():
        picks += queries.runs * policy.draws
        if picks > ROUND_PICKS and groups[-1]:
            groups.append([])
            picks = queries.runs * policy.draws
        groups[-1].append(position)
    return [replace(queries, positions=group) for group in groups]


class Workload(ExitStack):
    """One task's replay. A long one says its size as this is made, and then its progress now and then."""

    def __init__(self, db: duckdb.DuckDBPyConnection, queries: Queries, batches: list[list[Policy]]) -> None:
        super().__init__()
        policies = [policy for batch in batches for policy in batch]
        self._task, self._runs = queries.study.task, queries.runs
        self._evaluations = self._examples = 0
        if sum(policy.draws for policy in policies) >= _FEW_PASSES:
            [(self._evaluations, self._examples)] = db.execute(queries.step("size")).fetchall()
        shuffles = {queries.dev_orders(policy): policy.draws for policy in policies if policy.subsamples}
        self._total = self._examples * sum(shuffles.values())
        self._total += sum(self._work(batch, batch[0].draws) for batch in batches)
        self._done = 0
        self._progress: Progress | None = None
        if self._total >= LONG_WORK:
            self._announce([policy for policy in policies if not policy.file.upper_bound] or policies)

    def shuffling(self, policy: Policy) -> Iterable[range]:
        """The policy's draws in slices. Each counts as done when the next is asked for."""
        for draws in _slices(policy.draws, self._examples):
            yield draws
            self._advance(self._examples * len(draws))

    def asking(self, batch: list[Policy]) -> Iterable[range]:
        """The same for running policies. Only draws of a dev set can be made apart."""
        first = batch[0]
        for draws in _slices(first.draws, self._evaluations * first.subsamples):
            yield draws
            self._advance(self._work(batch, len(draws)))

    def _work(self, batch: list[Policy], draws: int) -> int:
        read = self._evaluations * (draws if batch[0].subsamples else 1)
        return read + _PICK_WORK * self._runs * draws * len(batch)

    def _announce(self, policies: list[Policy]) -> None:
        from warehouse.progress import Progress  # Loading Rich would slow every short replay.

        draws = max(policy.draws for policy in policies)
        log.warning(
            "%s: this is a long replay: %s%s over %s, or %s million picks. Fewer %s would shorten it.",
            self._task,
            "1 policy" if len(policies) == 1 else f"{len(policies):,} policies",
            f" with up to {draws:,} draws" if draws > 1 else "",
            counted(self._runs, "run"),
            f"{self._runs * sum(policy.draws for policy in policies) / 1e6:,.1f}",
            "draws or policies" if draws > 1 else "policies",
        )
        self._progress = self.enter_context(Progress(self._task, log, SECONDS_BETWEEN_LINES))

    def _advance(self, work: int) -> None:
        self._done += work
        if self._progress and self._done < self._total:
            self._progress.update(self._done, self._total, f"{self._done / self._total:.1%}")


def _slices(draws: int, work_each: int) -> list[range]:
    step = max(1, SLICE_WORK // work_each) if work_each else draws
    return [range(first, min(first + step, draws)) for first in range(0, draws, step)]
