"""The reader's pair, in words: which policy wins, by how much, how surely, and for which languages."""

from dataclasses import dataclass, field

import polars as pl

from .. import statistics
from ..figures.measures import counted
from ..figures.pairs import Pair
from ..figures.results import TaskResults
from ..verdict import LEVEL, corrected, is_tie, p_words

_NAMES_SHOWN = 3
# Half an epoch is only rounding.
_MOVED = (pl.col("epoch") - pl.col("asked_epoch")).abs() > 0.5 + 1e-9
_MEANINGS = {
    "censored": "censored (the asked {unit} lies past the recording)",
    "exhausted": "exhausted (the rule had not fired by the end)",
}


@dataclass(frozen=True)
class Side:
    """The languages where one policy wins, or where neither does."""

    count: int
    label: str
    colour: str | None = None
    largest: list[tuple[str, str]] = field(default_factory=list)  # language, margin


@dataclass(frozen=True)
class Verdict:
    headline: str
    lines: list[str]
    sides: list[Side]
    cautions: list[str]
    tested: str = ""


def of_pair(pair: Pair, comparisons: int, *, is_best: bool = False) -> Verdict:
    """By the pair's own p, as `compare A B` gives it. The task's answer allows for so many `comparisons`.

    So does a pair that `is_best`: the page chose it for its result.
    """
    task, measure, row = pair.task, pair.task.reported, pair.summary
    cautions = _cautions(task, [pair.baseline, pair.policy])
    if row["delta"] is None:
        alone = [line for policy in (pair.baseline, pair.policy) if (line := _own_score(task, policy))]
        if row["withheld"] and row["runs"]:
            lines = [f"{row['note']}.", *alone * (not task.dev_only)]
            return Verdict(f"{pair.theirs.name} and {pair.ours.name} cannot be compared", lines, [], cautions)
        return Verdict(
            f"No run was scored by both {pair.theirs.name} and {pair.ours.name}", alone, [], cautions
        )
    if row["left_out"]:
        cautions.insert(0, f"{row['left_out']:,} of {counted(task.runs, 'run')} left out.")
    if _is_cut_short(pair):
        cautions.append("The runs that remain are no random sample.")
    # From the side of the headline's winner, so that the card has one sign for one fact.
    turn = -1 if row["delta"] < 0 else 1
    sides = [(pair.ours, row[task.score_column]), (pair.theirs, row["baseline_score"])]
    (first, its), (second, other) = sides[:: turn * task.direction]
    lines = [f"{first.name} scores {measure.score(its)} and {second.name} {measure.score(other)}."]
    p_value = row["p_uncorrected"]
    is_clear = p_value is not None and corrected(p_value, comparisons if is_best else 1) < LEVEL
    if row["ci_low"] is None:
        return Verdict(_headline(pair, is_clear), [*lines, _too_few(pair)], _sides(pair), cautions)
    low, high = sorted(turn * row[end] for end in ("ci_low", "ci_high"))
    over = f" over {row['over']}" * (row["over"] != "languages")
    chance = "unlikely by chance" if is_clear else "may be chance"
    lines += [
        f"95% interval of that margin{over}: {measure.number(low)} to {measure.number(high)}.",
        f"For this pair alone, {p_words(p_value)}: {chance}.",
    ]
    p = p_words(corrected(p_value, comparisons))
    if comparisons > 1 and is_best:
        lines[-1] = f"Allowing for {comparisons:,} comparisons, {p}: {chance}."
        lines[-2] = lines[-2].replace(":", ", not corrected:", 1)
    elif comparisons > 1:
        lines[-1] += f" If you chose it for its result, allow for {comparisons:,} comparisons: {p}."
    return Verdict(_headline(pair, is_clear), lines, _sides(pair), cautions, _what_was_tested(pair))


def _what_was_tested(pair: Pair) -> str:
    if pair.summary["over"] == "languages":
        return ""
    if pair.summary["over"] == "examples":
        return (
            "Tested: whether these trained models would keep their margin on other examples like these. "
            "Not tested: whether it holds for other seeds or languages."
        )
    return (
        f"Tested: whether the mean margin on these {counted(pair.summary['languages'], 'language')} "
        f"would hold for a newly trained model, by Student's t over {counted(pair.seeds, 'seed')}. "
        "Not tested: whether it holds for other languages."
    )


def of_policy(task: TaskResults, policy: str) -> Verdict:
    """For a report of one policy."""
    row = task.comparisons[policy].summary.row(0, named=True)
    unscored = row["note"] if row["runs"] else f"{task.looks[policy].name} scored no run."
    headline = _own_score(task, policy) or unscored
    return Verdict(
        headline.removesuffix("."),
        ["Name a second policy to compare it with."],
        [],
        _cautions(task, [policy]),
    )


def _too_few(pair: Pair) -> str:
    if pair.summary["upper_bound"]:
        return "An upper bound cannot lose, so it is not tested."
    shares_models = pair.task.shared_model or pair.task.picks["model"].n_unique() < len(pair.task.languages)
    if shares_models or "too few languages" not in (pair.summary["note"] or ""):
        return f"How surely cannot be said: {pair.summary['note']}."
    count = pair.summary["languages"]
    return (
        f"Too few languages to say how surely: an interval or a test takes {statistics.MIN_LANGUAGES}, "
        f"and there {'is' if count == 1 else 'are'} {count}."
    )


def _is_cut_short(pair: Pair) -> bool:
    """Whether the user has asked for the runs that remain, and some are missing."""
    return bool(pair.task.remaining_runs and pair.summary["left_out"])


def _headline(pair: Pair, is_clear: bool) -> str:
    task, row = pair.task, pair.summary
    scope = f" (comparing {row['runs']:,} of {counted(task.runs, 'run')})" * (row["left_out"] > 0)
    if is_tie(row):
        return f"{pair.theirs.name} and {pair.ours.name} tie{scope}"
    winner, loser = (
        (pair.ours, pair.theirs) if row["delta"] * task.direction > 0 else (pair.theirs, pair.ours)
    )
    is_fair = not (_is_cut_short(pair) or task.comparisons[pair.baseline].summary["upper_bound"][0])
    verb = "beats" if is_clear and is_fair else "is ahead of"
    margin = task.reported.gap(abs(row["delta"]), sign="")
    return f"{winner.name} {verb} {loser.name} by {margin}" + " on dev" * task.dev_only + scope


def _sides(pair: Pair) -> list[Side]:
    task, row = pair.task, pair.summary
    rows = pair.scored_languages().select("language", gain=pl.col("delta") * task.direction)

    def largest(ranked: pl.DataFrame) -> list[tuple[str, str]]:
        return [(name, task.reported.number(abs(gain))) for name, gain in ranked.head(_NAMES_SHOWN).rows()]

    losses, gains = rows.filter(pl.col("gain") < 0), rows.filter(pl.col("gain") > 0).reverse()
    return [
        Side(row["worse"], f"{pair.theirs.name} better", pair.theirs.colour, largest(losses)),
        Side(row["equal"], "equal"),
        Side(row["better"], f"{pair.ours.name} better", pair.ours.colour, largest(gains)),
    ]


def _own_score(task: TaskResults, policy: str) -> str | None:
    if policy not in task.comparisons:
        return None
    row = task.comparisons[policy].summary.row(0, named=True)
    if row[task.score_column] is None:
        return None
    score = task.reported.score(row[task.score_column])
    return f"{task.looks[policy].name} scores {score} over {counted(row['runs'], 'run')}."


def _cautions(task: TaskResults, policies: list[str]) -> list[str]:
    cautions = [f"The {task.mixture}"] if task.mixture else []
    cautions += [remark[0].upper() + remark[1:] for remark in task.remarks]
    if unfinished := task.picks.filter(~pl.col("finished")).select("language", "seed").unique().height:
        effect = (
            "their picks may still change" if task.include_unfinished else "--include-unfinished counts them"
        )
        cautions.append(f"{counted(unfinished, 'run')} unfinished; {effect}.")
    for policy in policies:
        own = task.counted.filter(pl.col("policy") == policy)
        if reading := task.readings.get(policy):
            cautions.append(f"For {task.looks[policy].name}: {reading}.")
        if moved := own.filter(_MOVED).height:
            cautions.append(
                f"{counted(moved, 'run')} of {task.looks[policy].name} scored at the nearest {task.unit}, "
                "since the asked one was not evaluated."
            )
        flagged = own.filter(pl.col("status") != "ok").sort("status", "language", "seed")
        for (status,), rows in flagged.group_by("status", maintain_order=True):
            reasons = rows["reason"].unique(maintain_order=True).head(2)
            meaning = _MEANINGS[status].format(unit=task.unit) if status in _MEANINGS else None
            meaning = meaning or f"without a score ({'; '.join(reasons)})"
            cautions.append(f"{counted(rows.height, 'run')} of {task.looks[policy].name} {meaning}.")
    return cautions
