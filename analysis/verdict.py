"""One task's answer, in the words that the terminal and the report both show.

The best of many policies is flattered, and so is its lead. Any two of them could have been named, so
intervals and tests are Bonferroni's over all those pairs. They then hold whichever pair is named.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from . import statistics, withholding
from .figures.measures import Measure, counted, p_text

Row = dict[str, Any]
LEVEL = 1 - statistics.CONFIDENCE


class Answer(NamedTuple):
    task: str
    subject: str  # what was measured, and on how much
    summary: pl.DataFrame  # the rows of `replay compare`
    columns: list[list[str]]  # the few of its numbers that most readers want, each under its heading
    headline: str
    paragraphs: list[str]
    comparisons: int  # the pairs that the verdict allows for
    pair: Sequence[str] = ()  # the two policies that it sets against each other


@dataclass(frozen=True)
class Contest:
    """`picks` are those of comparison.py, with `uses_dev`, `upper_bound` and `set_size`."""

    picks: pl.DataFrame
    deeds: Mapping[str, str]  # policy -> what it does, as in "takes the last epoch"; in the user's order
    voters: Sequence[str]  # the policies that run every member on every input
    readings: Mapping[str, str]  # policy -> how its score is to be read, such as within which schedule
    measure: Measure
    unit: str
    higher_is_better: bool
    dev_only: bool
    remaining_runs: bool
    # The second policy's row in `compare FIRST SECOND`, with an interval of that confidence.
    compare: Callable[[str, str, float], Row]
    has_dev_set: bool = True

    @cached_property
    def usable(self) -> pl.DataFrame:
        return self.picks.filter(~pl.col("upper_bound"))

    @cached_property
    def ranked(self) -> list[Row]:
        """Best first, on the runs that all of them scored. Of equals, the cheaper goes first."""
        picks = withholding.standing(self.usable, "policy")
        common = picks.filter(pl.len().over("language", "seed") == pl.col("policy").n_unique())
        languages = common.group_by("policy", "language", maintain_order=True).agg(
            pl.col("value", "trained").mean(),
            pl.col("uses_dev").any(),
            members=pl.col("set_size").max(),
            runs=pl.len(),
        )
        means = languages.group_by("policy", maintain_order=True).agg(
            pl.col("value", "trained").mean(),
            pl.col("uses_dev").any(),
            pl.col("members").max(),
            pl.col("runs").sum(),
        )
        return means.sort(
            pl.col("value").round_sig_figs(12), "trained",
            descending=[self.higher_is_better, False], nulls_last=True, maintain_order=True,
        ).to_dicts()  # fmt: skip

    @cached_property
    def runs(self) -> int:
        return self.picks.select("language", "seed").n_unique()

    @property
    def comparisons(self) -> int:
        return max(1, math.comb(len(self.ranked), 2))

    @property
    def pair(self) -> list[str]:
        """The best without a dev set and the best with one. Where all are of one kind, the best two."""
        bests = {row["uses_dev"]: row for row in reversed(self.ranked)}
        return [row["policy"] for row in (bests.values() if len(bests) > 1 else self.ranked[:2])]


class _Lead(NamedTuple):
    words: str
    is_clear: bool
    untested: str | None  # why


def answer(task: str, contest: Contest, summary: pl.DataFrame) -> Answer:
    measured = contest.measure.name + " (lower is better)" * (not contest.higher_is_better)
    subject, columns = f"{measured}, {_size(contest.picks)}", _columns(contest, summary)
    return Answer(task, subject, summary, columns, *words(contest), contest.comparisons, contest.pair)


def without_test_set(task: str, picks: pl.DataFrame, summary: pl.DataFrame, advice: list[str]) -> Answer:
    headline = "The task has no test set, so policies cannot be compared."
    return Answer(task, _size(picks), summary, [], headline, advice, 1)


def _size(picks: pl.DataFrame) -> str:
    languages, runs = picks["language"].n_unique(), picks.select("language", "seed").n_unique()
    return counted(languages, "language") + f", {counted(runs, 'run')}" * (runs > languages)


def _columns(contest: Contest, summary: pl.DataFrame) -> list[list[str]]:
    """Each row is a pair by itself, so its p is the one that goes with its interval: not corrected."""
    measure, rows = contest.measure, []
    overs = summary["over"].drop_nulls().unique().to_list()
    interval = f"95% over {overs[0]}" if overs in (["seeds"], ["examples"]) else "95% interval"
    for row in summary.iter_rows(named=True):
        score = row["dev" if contest.dev_only else "test"]
        unscored = "withheld" if row["runs"] else "no score"
        is_baseline = row["policy"] == row["baseline"]
        ends = [measure.number(row[end]) for end in ("ci_low", "ci_high") if row[end] is not None]
        delta = "" if row["delta"] is None else measure.difference(row["delta"])
        rows.append(
            {
                "policy": row["policy"] + " (upper bound)" * row["upper_bound"],
                "dev set": "" if row["upper_bound"] else "yes" if row["uses_dev"] else "no",
                "runs": f"{row['runs']:,}" * (summary["left_out"].sum() > 0),
                "score": unscored if score is None else measure.score(score),
                "delta": "" if is_baseline else delta or "withheld" * (score is not None),
                interval: " to ".join(ends) + f" over {row['over']}" * (len(overs) > 1 and bool(ends)),
                "p alone": "" if row["p_uncorrected"] is None else p_text(row["p_uncorrected"]),
                f"{contest.unit}s": "" if row["epochs"] is None else f"{row['epochs']:,.0f}",
            }
        )
    return [[name, *cells] for name in rows[0] if any(cells := [row[name] for row in rows])]


def words(contest: Contest) -> tuple[str, list[str]]:
    """The headline, and the paragraphs under it."""
    without = [row for row in contest.ranked if not row["uses_dev"]]
    with_dev = [row for row in contest.ranked if row["uses_dev"]]
    if not contest.ranked:
        return "No policy can be recommended.", [_obstacle(contest)]
    # The reader without a dev set comes first.
    first = without or with_dev
    leads = [_lead(contest, first[0], first[1], is_next=True)] if len(first) > 1 else []
    advice = "use" if leads and leads[0].is_clear else "the best bet is" if leads else "there is only"
    headline = f"{'Without' if without else 'With'} a dev set, {advice} {_named(contest, first[0])}."
    paragraphs = [" ".join([_described(contest, first[0]), *(lead.words for lead in leads)])]
    if without and with_dev:
        best = f"{'the best is' if len(with_dev) > 1 else 'there is only'} {_named(contest, with_dev[0])}"
        leads.append(_lead(contest, without[0], with_dev[0]))
        paragraphs += [f"With a dev set, {best}. {_described(contest, with_dev[0])}", leads[-1].words]
    elif contest.has_dev_set:
        paragraphs.append(_lacking(contest, uses_dev=bool(without)))
    kinds = {row["uses_dev"] for row in contest.ranked}
    others = contest.usable.filter(pl.col("uses_dev").any().over("policy").is_in(kinds))
    if (unranked := withholding.causes(others, "policy")).height:
        more = f" and {unranked.height - 1:,} more" * (unranked.height > 1)
        paragraphs.append(f"That leaves out {unranked['policy'][0]}{more}: {unranked['cause'][0]}.")
    if why := next((lead.untested for lead in leads if lead.untested), None):
        several = contest.picks["language"].n_unique() > 1
        advice = " For each language by itself, add --by language to compare." * several
        paragraphs.append(f"How surely cannot be said: {why}.{advice}")
    elif contest.comparisons > 1:
        paragraphs.append(
            f"The best of {len(contest.ranked)} is flattered, so these intervals and p allow for "
            f"{contest.comparisons:,} comparisons."
        )
    return headline, paragraphs


def corrected(p_value: float, comparisons: int) -> float:
    return min(1.0, p_value * comparisons)


def p_words(p_value: float) -> str:
    text = p_text(p_value)
    return f"p {text}" if text.startswith("<") else f"p = {text}"


def is_tie(row: Row) -> bool:
    """Gains and losses that cancel can leave floating-point dust."""
    return bool(abs(row["delta"]) <= 1e-12 * abs(row["baseline_score"]))


def _named(contest: Contest, row: Row) -> str:
    scope = f", on {row['runs']:,} of {contest.runs:,} runs" * (row["runs"] < contest.runs)
    return f"{row['policy']} ({contest.measure.score(row['value'])}{' on dev' * contest.dev_only}{scope})"


def _described(contest: Contest, row: Row) -> str:
    policy, costs = row["policy"], []
    if row["trained"] is not None:
        costs.append(f"{counted(round(row['trained']), contest.unit)} of training")
        costs[-1] += " on that schedule" * ("schedule" in contest.readings.get(policy, ""))
    if policy in contest.voters and (row["members"] or 1) > 1:
        costs.append(f"running {row['members']:,} checkpoints on every input")
    reading = f" ({contest.readings[policy]})" if policy in contest.readings else ""
    return f"It {contest.deeds[policy]}{reading}." + f" Cost: {', and '.join(costs)}." * bool(costs)


def _lead(contest: Contest, one: Row, other: Row, is_next: bool = False) -> _Lead:
    row = contest.compare(other["policy"], one["policy"], 1 - LEVEL / contest.comparisons)
    names = [one["policy"], other["policy"]]
    if row["delta"] is None:
        return _Lead(f"{' and '.join(names)} cannot be compared: {row['note']}.", False, None)
    scope = f" on {row['runs']:,} of {contest.runs:,} runs" * (row["left_out"] > 0)
    if is_tie(row):
        return _Lead(f"{' and '.join(names)} tie{scope}.", False, None)
    ahead, behind = names if (row["delta"] > 0) == contest.higher_is_better else names[::-1]
    if is_next and ahead == one["policy"]:
        ahead, behind = "It", f"the next best, {behind},"
    margin = f"{behind} by {contest.measure.gap(abs(row['delta']), sign='')}{scope}"
    if row["p_uncorrected"] is None:
        return _Lead(f"{ahead} is ahead of {margin}.", False, row["untested"])
    p_value = corrected(row["p_uncorrected"], contest.comparisons)
    evidence = [", or alone ".join(dict.fromkeys(map(p_words, (p_value, row["p_uncorrected"]))))]
    low, high = sorted(math.copysign(1, row["delta"]) * row[end] for end in ("ci_low", "ci_high"))
    # Few languages bound no interval at this level. And a very small p is estimated apart from the
    # interval, so that at the very edge the two can differ.
    if math.isfinite(high - low) and (low > 0) == (p_value < LEVEL):
        ends = " to ".join(map(contest.measure.number, (low, high)))
        evidence.insert(0, f"95% interval over {row['over']}: {ends}")
    # The runs that remain are no random sample.
    is_clear = p_value < LEVEL and not (contest.remaining_runs and row["left_out"])
    verb, doubt = "beats" if is_clear else "is ahead of", ", which may be chance" * (p_value >= LEVEL)
    return _Lead(f"{ahead} {verb} {margin}{doubt} ({'; '.join(evidence)}).", is_clear, None)


def _lacking(contest: Contest, uses_dev: bool) -> str:
    """Why one kind of policy has no best."""
    kind = "With" if uses_dev else "Without"
    own = contest.usable.filter(pl.col("uses_dev").any().over("policy") == uses_dev)
    if own.is_empty() and not uses_dev and "last" in contest.deeds:
        return "Without a dev set, nothing can be said: a dev rule ended the runs. Train them to one budget."
    if own.is_empty():
        return f"{kind} a dev set, no policy was tried. To try one, add {'devset' if uses_dev else 'last'}."
    return f"{kind} a dev set, nothing can be said: {_cause(own)}"


def _obstacle(contest: Contest) -> str:
    if contest.picks.is_empty():
        return "There are no main runs."
    if contest.usable.is_empty():
        return "An upper bound is no usable policy. Add some, such as devset and last."
    return f"That is because {_cause(contest.usable)}"


def _cause(picks: pl.DataFrame) -> str:
    if (found := withholding.causes(picks, "policy")).height:
        return f"{found['note'][0]}."
    if not picks["finished"].any():
        return "the runs are unfinished. --include-unfinished lets them count."
    if picks["value"].count():
        return "no run was scored by all these policies. Name fewer."
    policy, reason = picks.select("policy", pl.coalesce("reason", "status")).row(0)
    return f"{policy} scored no run: {reason}."
