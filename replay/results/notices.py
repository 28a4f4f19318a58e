"""What a user must hear beside the numbers: how they came about, and which picks are not to be trusted."""

import logging
import shlex

import polars as pl

from warehouse.wording import counted, some

from ..engine.frames import within_schedule
from ..engine.study import Study
from ..own import withholding
from ..policies.headers import Trait
from .replayed import Replayed

log = logging.getLogger(__name__)


def announce(replayed: Replayed, *, comparing: bool = False) -> None:
    study, picks = replayed.study, replayed.picks
    task, include_unfinished = study.task, study.request.include_unfinished
    if picks.is_empty():
        log.warning("%s has no main runs, so there is nothing to pick.", task)
    if study.dev_only:
        flaw = "They flatter a policy that selects on them." * (not comparing)
        _warn(task, f"these are {study.reported} scores, not test scores. {flaw}".strip())
    _announce_notes(task, picks.with_columns(note="method"))
    _announce_schedules(picks, study)
    for remark in replayed.remarks:
        _warn(task, remark)
    if not (bounds := picks.filter("upper_bound")).is_empty():
        names = _some(bounds["policy"])
        log.info(
            "%s: %s picks by the reported scores. It is an upper bound, not a usable policy.", task, names
        )
    if unfinished := _count(picks.filter(~pl.col("finished"))):
        advice = "Their picks may still change."
        if comparing and not include_unfinished:
            advice = "They are left out; --include-unfinished lets them in."
        _warn(task, f"{unfinished} of {_count(picks)} runs are unfinished. {advice}")
    elif include_unfinished:
        log.info("%s: development runs count even if they are unfinished.", task)

    finished = picks.filter("finished")
    _announce_moves(finished, study)
    if comparing and (mixture := mixed_metrics(study)):
        _warn(task, mixture)
    _announce_mixed_selection(replayed)
    for (reason,), rows in finished.filter(status="no_data").group_by("reason", maintain_order=True):
        hint = ""
        if reason.startswith(f"no finite {study.reported} at") and not study.dev_only:
            hint = f" To compare on dev scores instead, add --metric {shlex.quote(str(study.selected))}."
        _warn(task, f"no score for {_whose(rows)}: {reason}.{hint}")
    for (status,), rows in finished.filter(pl.col("status").is_in(["no_weights", "unscored"])).group_by(
        "status", maintain_order=True
    ):
        # A reason may name a file, and so differ in every run.
        others = " `replay pick` gives each run's reason." * (rows["reason"].n_unique() > 1)
        _warn(task, f"{status}: {_whose(rows)}: {rows['reason'][0]}.{others}")
    if not (exhausted := finished.filter(status="exhausted")).is_empty():
        meaning = "The rule had not fired when training ended, so the pick is made on what there is."
        _warn(task, f"exhausted: {_whose(exhausted)}. {meaning}")
    if not (censored := finished.filter(status="censored")).is_empty():
        meaning = "The policy would have trained past the recording, so there is no score."
        _warn(task, f"censored: {_whose(censored)}. {meaning} {how_to_extend(replayed, censored)}")
        to_the_end = [
            one.label
            for one in study.request.policies
            if one.takes_budgets_end and not (one.file.method and study.record.rule_epochs)
        ]
        if (short := censored.filter(pl.col("policy").is_in(to_the_end))).height:
            _warn(task, f"for {_some(short['policy'])}, of=run takes each run's own end, whatever chose it.")


def _warn(task: str, message: str) -> None:
    log.warning("%s: %s", task, message)


def _announce_notes(task: str, rows: pl.DataFrame) -> None:
    for (note,), alike in rows.drop_nulls("note").group_by("note", maintain_order=True):
        log.info("%s: for %s, %s.", task, _some(alike["policy"]), note)


def _announce_schedules(picks: pl.DataFrame, study: Study) -> None:
    early = picks.drop_nulls(["schedule", "epoch"])
    if early.height:
        policy, words = early.select("policy", within_schedule(study.unit, pl.col("epoch"))).row(0)
        log.info(
            "%s: the learning rate was still falling at the picks of %s. One of %s is %s, which is not the "
            "model of a shorter training.",
            *(study.task, _some(early["policy"]), policy, words),
        )


def _announce_moves(picks: pl.DataFrame, study: Study) -> None:
    distance = (pl.col("epoch") - pl.col("asked_epoch")).abs()
    # Half an epoch is only rounding.
    if not (moved := picks.filter(distance > 0.5 + 1e-9)).is_empty():
        asked, epoch = moved.select(pl.col("asked_epoch", "epoch").get(distance.arg_max())).row(0)
        move = f"the asked {study.unit} was not evaluated, and the nearest one stands in"
        _warn(study.task, f"for {_whose(moved)}, {move}. The farthest is {epoch} for {round(asked, 2):.12g}.")


def mixed_metrics(study: Study) -> str | None:
    """What to say where the languages are not all reported in one metric."""
    each = [f"{part.reported} for {some(own, 4)}" for part, own in study.parts() if own]
    return f"means over languages mix metrics: {'; '.join(each)}." if len(each) > 1 else None


def _announce_mixed_selection(replayed: Replayed) -> None:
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
        _warn(study.task, f"for {some(averaging, 4)}, dev means over languages mix metrics: {some(metrics)}.")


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
    return f"Train those runs on with:\n  {shlex.join(['replay', 'sweep', *record.command, *options])}"


def announce_comparison(tasks: list[Replayed], summary: pl.DataFrame) -> None:
    for one in tasks:
        announce(one, comparing=True)
    _announce_pairs(summary)


def _announce_pairs(summary: pl.DataFrame) -> None:
    """What each comparison withheld or left out, and what its note says."""
    for (task,), rows in summary.group_by("task", maintain_order=True):
        announce_withheld(task, rows)
        given = rows.filter(pl.col("withheld").is_null())
        counts = given.group_by("policy", maintain_order=True).agg(pl.col("left_out", "runs").sum())
        partial = counts.filter(pl.col("left_out") > 0)
        for (left_out, runs), alike in partial.group_by("left_out", "runs", maintain_order=True):
            whom = _some(alike["policy"])
            _warn(task, f"{left_out} of {left_out + runs} runs are left out for {whom}.")
        if "language" not in rows.columns:
            # A policy without runs has just been named.
            _announce_notes(task, given.filter(pl.col("runs") > 0))


def announce_withheld(task: str, rows: pl.DataFrame) -> None:
    """One example for each kind of cause. `rows` have `policy`, `withheld` and `note`."""
    own = rows.filter(pl.col("withheld") != withholding.BASELINE)
    for _, alike in own.group_by("withheld", maintain_order=True):
        _warn(task, f"no comparison for {_some(alike['policy'])}: {alike['note'][0]}.")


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
