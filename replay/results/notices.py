"""What a user must hear beside the numbers: how they came about, and which picks are not to be trusted."""

import logging
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from logging import INFO, WARNING
from typing import NamedTuple

import polars as pl

from warehouse.wording import counted, some

from ..engine.frames import within_schedule
from ..engine.study import Study
from ..own import withholding
from ..policies.headers import Trait
from ..request import Request
from .replayed import NO_TEST_SET, Replayed

log = logging.getLogger(__name__)


class _Notice(NamedTuple):
    level: int
    message: str
    cause: str = ""  # alike in notices that differ only in their examples


def announce(replayed: Replayed) -> None:
    _log({replayed.study.task: _of_picks(replayed, comparing=False)})


def announce_all(
    request: Request,
    tasks: Sequence[Replayed],
    *,
    comparing: bool = True,
    summary: pl.DataFrame | None = None,
) -> None:
    """`summary` has the rows of `compare`. An error says that a policy scored no run in any task."""
    said = {}
    for one in tasks:
        rows = None if summary is None else summary.filter(pl.col("task") == one.study.task)
        # The notice that says why a policy lacks scores also says what follows from that.
        gaps = [] if rows is None else rows.filter(withheld=withholding.GAPS)["policy"].to_list()
        said[one.study.task] = list(_of_picks(one, comparing, gaps))
        if rows is not None and not one.study.lacks_test_set:
            said[one.study.task] += _of_pairs(rows, explained=_unscored(one.picks)["policy"].to_list())
    _log(said)
    picks = pl.concat((one.counted if comparing else one.picks).select("policy", "value") for one in tasks)
    scored = set(picks.drop_nulls("value")["policy"])
    for one in tasks:
        if one.study.selection_problem and not comparing:  # With no dev set, a model is answer enough.
            scored |= set(one.picks.filter(status="no_data").drop_nulls("epoch")["policy"])
            scored |= set(one.picks.filter(reason=NO_TEST_SET)["policy"])
    if idle := [policy.label for policy in request.policies if policy.label not in scored]:
        log.error("%s scored no run.", some(idle, 4))


def _log(said: Mapping[str, Iterable[_Notice]]) -> None:
    """One line for a cause, in however many tasks it arose."""
    causes: dict[str, list[tuple[str, _Notice]]] = {}
    for task, notices in said.items():
        for notice in notices:
            causes.setdefault(notice.cause or notice.message, []).append((task, notice))
    for alike in causes.values():
        level, message, _ = alike[0][1]
        tasks = some([task for task, notice in alike if notice.message == message])
        others = [task for task, notice in alike if notice.message != message]
        likewise = f" (likewise in {some(others)}; --task shows each)" * bool(others)
        log.log(level, "%s%s: %s", tasks, likewise, message)


def _of_picks(replayed: Replayed, comparing: bool, gaps: Sequence[str] = ()) -> Iterator[_Notice]:
    study, picks = replayed.study, replayed.picks
    include_unfinished = study.request.include_unfinished
    if picks.is_empty():
        yield _Notice(WARNING, "it has no main runs, so there is nothing to pick.")
    if study.lacks_test_set:
        yield _Notice(INFO, "it has no test set, so its picks have no score.")
    if study.dev_only:
        flaw = "They flatter a policy that selects on them." * (not comparing)
        yield _Notice(WARNING, f"these are {study.reported} scores, not test scores. {flaw}".strip())
    yield from _notes(picks.with_columns(note="method"))
    yield from _schedules(picks, study)
    yield from (_Notice(WARNING, remark) for remark in replayed.remarks)
    if not (bounds := picks.filter("upper_bound")).is_empty():
        names = _some(bounds["policy"])
        yield _Notice(
            INFO, f"{names} picks by the reported scores. It is an upper bound, not a usable policy."
        )
    if unfinished := _count(picks.filter(~pl.col("finished"))):
        advice = "Their picks may still change."
        if comparing and not include_unfinished:
            advice = "They are left out; --include-unfinished lets them in."
        yield _Notice(WARNING, f"{unfinished} of {_count(picks)} runs are unfinished. {advice}")
    elif include_unfinished:
        yield _Notice(INFO, "development runs count even if they are unfinished.")
    yield from _moves(picks.filter("finished"), study)
    if comparing and (mixture := mixed_metrics(study)):
        yield _Notice(WARNING, mixture)
    yield from _mixed_selection(replayed)
    if not (exhausted := picks.filter("finished", status="exhausted")).is_empty():
        meaning = "The rule had not fired when training ended, so the pick is made on what there is."
        yield _Notice(WARNING, f"exhausted: {_whose(exhausted)}. {meaning}", "exhausted")
    yield from _lacking_scores(replayed, gaps)


def _unscored(picks: pl.DataFrame) -> pl.DataFrame:
    lacks_score = ~pl.col("status").is_in(["ok", "exhausted"])
    return picks.filter("finished", lacks_score, pl.col("reason").ne_missing(NO_TEST_SET))


def _lacking_scores(replayed: Replayed, gaps: Sequence[str]) -> Iterator[_Notice]:
    study, unscored = replayed.study, _unscored(replayed.picks)
    scored = set(replayed.counted.drop_nulls("value")["policy"])

    def consequence(rows: pl.DataFrame) -> str:
        if not (
            partial := [
                one for one in rows["policy"].unique(maintain_order=True) if one in gaps and one in scored
            ]
        ):
            return ""
        return (
            f" That leaves no comparison for {some(partial, 4)}; --remaining-runs compares on the other runs."
        )

    for (reason,), rows in unscored.filter(status="no_data").group_by("reason", maintain_order=True):
        hint = ""
        if reason.startswith(f"no finite {study.reported} at") and not (
            study.dev_only or study.selection_problem
        ):
            hint = f" To compare on dev scores instead, add --metric {shlex.quote(str(study.selected))}."
        yield _Notice(WARNING, f"no score for {_whose(rows)}: {reason}.{hint}{consequence(rows)}", reason)
    for status in ("no_weights", "unscored"):
        if (rows := unscored.filter(status=pl.lit(status))).height:
            # A reason may name a file, and so differ in every run.
            others = " `replay pick --wide` gives each run's reason." * (rows["reason"].n_unique() > 1)
            words = f"{status}: {_whose(rows)}: {rows['reason'][0]}.{others}{consequence(rows)}"
            yield _Notice(WARNING, words, status)
    if (rows := unscored.filter(status="censored")).height:
        meaning = (
            f"The policy would have trained past the recording, so there is no score.{consequence(rows)}"
        )
        to_the_end = [
            one.label
            for one in study.request.policies
            if one.takes_budgets_end and not (one.file.method and study.record.rule_epochs)
        ]
        if (short := rows.filter(pl.col("policy").is_in(to_the_end))).height:
            meaning += f" For {_some(short['policy'])}, of=run takes each run's own end, whatever chose it."
        # A command that trains the runs on is each task's own, and must not be merged away.
        cause = "" if study.record.command else "censored"
        yield _Notice(WARNING, f"censored: {_whose(rows)}. {meaning} {how_to_extend(replayed, rows)}", cause)


def _notes(rows: pl.DataFrame) -> Iterator[_Notice]:
    for (note,), alike in rows.drop_nulls("note").group_by("note", maintain_order=True):
        yield _Notice(INFO, f"for {_some(alike['policy'])}, {note}.")


def _schedules(picks: pl.DataFrame, study: Study) -> Iterator[_Notice]:
    early = picks.drop_nulls(["schedule", "epoch"])
    if early.height:
        policy, words = early.select("policy", within_schedule(study.unit)).row(0)
        yield _Notice(
            INFO,
            f"the learning rate was still falling at the picks of {_some(early['policy'])}. "
            f"One of {policy} is {words}, which is not the model of a shorter training.",
            "schedule",
        )


def _moves(picks: pl.DataFrame, study: Study) -> Iterator[_Notice]:
    distance = (pl.col("epoch") - pl.col("asked_epoch")).abs()
    # Half an epoch is only rounding.
    if not (moved := picks.filter(distance > 0.5 + 1e-9)).is_empty():
        asked, epoch = moved.select(pl.col("asked_epoch", "epoch").get(distance.arg_max())).row(0)
        move = f"the asked {study.unit} was not evaluated, and the nearest one stands in"
        farthest = f"The farthest is {epoch} for {round(asked, 2):.12g}."
        yield _Notice(WARNING, f"for {_whose(moved)}, {move}. {farthest}", "moved")


def mixed_metrics(study: Study) -> str | None:
    """What to say where the languages are not all reported in one metric."""
    each = [f"{part.reported} for {some(own, 4)}" for part, own in study.parts() if own]
    return f"means over languages mix metrics: {'; '.join(each)}." if len(each) > 1 else None


def _mixed_selection(replayed: Replayed) -> Iterator[_Notice]:
    study = replayed.study
    metrics = sorted({str(scoring.selected) for scoring in study.scorings.values()})
    if len(metrics) < 2:
        return
    searched = replayed.picks["config"].ne("").any()
    averaging = [
        policy.label
        for policy in study.request.policies
        if Trait.MEAN_OF_LANGUAGES in policy.file.traits
        or (searched and Trait.MEAN_OF_LANGUAGES in policy.tuning.rule.file.traits)
    ]
    if averaging:
        yield _Notice(
            WARNING, f"for {some(averaging, 4)}, dev means over languages mix metrics: {some(metrics)}."
        )


def how_to_extend(replayed: Replayed, censored: pl.DataFrame) -> str:
    """The command that trains these runs on, or else what is missing."""
    record, epoch = replayed.study.record, censored.select(pl.col("needs_epoch").max()).item()
    if epoch is None:
        return "Scoring them needs longer runs, or runs that all reach one budget."
    if record.command is None:
        return f"Scoring them needs a recording up to {record.unit} {epoch}."
    languages = ",".join(censored["language"].unique().sort())
    numbers = sorted({*censored["seed"].drop_nulls(), *censored["seeds"].drop_nulls().list.explode()})
    seeds = [word for seed in numbers for word in ("--seed", str(seed))]
    if numbers == list(range(1, len(numbers) + 1)):
        seeds = ["--seeds", str(len(numbers))]
    root = replayed.study.request.warehouse
    # Without --grid, a sweep takes all the task's configs.
    options = ["--languages", languages, *seeds, "--train-to", str(epoch), "-w", str(root)]
    options += ["--defer-test"] * bool(replayed.study.deferred_phases)
    return f"Train those runs on with:\n  {shlex.join(['replay', 'sweep', *record.command, *options])}"


def _of_pairs(rows: pl.DataFrame, explained: Sequence[str]) -> Iterator[_Notice]:
    """What a task's comparison withheld or left out, and what its notes say."""
    is_explained = (pl.col("withheld") == withholding.GAPS) & pl.col("policy").is_in(list(explained))
    yield from _withheld(rows.filter(~is_explained))
    given = rows.filter(pl.col("withheld").is_null())
    counts = given.group_by("policy", maintain_order=True).agg(pl.col("left_out", "runs").sum())
    partial = counts.filter(pl.col("left_out") > 0)
    for (left_out, runs), alike in partial.group_by("left_out", "runs", maintain_order=True):
        yield _Notice(
            WARNING, f"{left_out} of {left_out + runs} runs are left out for {_some(alike['policy'])}."
        )
    if "language" not in rows.columns:
        # A policy without runs has just been named.
        yield from _notes(given.filter(pl.col("runs") > 0))


def announce_withheld(task: str, rows: pl.DataFrame) -> None:
    _log({task: _withheld(rows)})


def _withheld(rows: pl.DataFrame) -> Iterator[_Notice]:
    """One example for each kind of cause. `rows` have `policy`, `withheld` and `note`."""
    own = rows.filter(pl.col("withheld") != withholding.BASELINE)
    for (cause,), alike in own.group_by("withheld", maintain_order=True):
        yield _Notice(WARNING, f"no comparison for {_some(alike['policy'])}: {alike['note'][0]}.", cause)


def _count(picks: pl.DataFrame) -> int:
    """A search counts as one run, whichever configs the policies choose, unless each config has its row."""
    place = pl.int_range(pl.len()).over("language", "seed", "policy")
    return picks.select("language", "seed", place).unique().height


def _whose(rows: pl.DataFrame) -> str:
    runs = _count(rows)
    each = (
        rows.group_by("policy", maintain_order=True).len().sort("len", descending=True, maintain_order=True)
    )
    if (each["len"] < runs).any():
        counts = each.select(pl.format("{} in {}", "policy", "len")).to_series()
        return f"{_some(counts)}, {counted(runs, 'run')} in all ({_some(rows['language'])})"
    return f"{_some(rows['policy'])} in {counted(runs, 'run')} ({_some(rows['language'])})"


def _some(names: pl.Series) -> str:
    return some(names.unique(maintain_order=True).to_list(), 4)
