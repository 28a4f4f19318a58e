"""What a user must hear beside the numbers: how they came about, and which picks are not to be trusted."""

import logging
import shlex
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from .engine import Replayed

log = logging.getLogger(__name__)

_NAMES_SHOWN = 4


def announce(
    replayed: Replayed, root: Path, *, comparing: bool = False, include_unfinished: bool = False
) -> None:
    study, picks = replayed.study, replayed.picks
    task = study.task
    if picks.is_empty():
        log.warning("%s has no main runs, so there is nothing to pick.", task)
    if study.dev_only:
        log.warning(
            "%s: these are %s scores, not test scores. They flatter a policy that selects on them.",
            task,
            study.reported,
        )
    for (note,), rows in picks.drop_nulls("note").group_by("note", maintain_order=True):
        log.info("%s: for %s, %s.", task, _some(rows["policy"]), note)
    if picks["upper_bound"].any():
        log.info("%s: oracle picks by the reported scores. It is an upper bound, not a usable policy.", task)
    if unfinished := picks.filter(~pl.col("finished"))["run_id"].n_unique():
        advice = "Their picks may still change."
        if comparing and not include_unfinished:
            advice = "They are left out; --include-unfinished lets them in."
        log.warning(
            "%s: %d of %d runs are unfinished. %s", task, unfinished, picks["run_id"].n_unique(), advice
        )
    elif include_unfinished:
        log.info("%s: development runs count even if they are unfinished.", task)

    finished = picks.filter("finished")
    for (reason,), rows in finished.filter(status="no_data").group_by("reason", maintain_order=True):
        hint = ""
        if reason.startswith(f"no finite {study.reported} at") and not study.dev_only:
            hint = f" To compare on dev scores instead, add --metric {shlex.quote(str(study.selected))}."
        log.warning("%s: no score for %s: %s.%s", task, _whose(rows), reason, hint)
    if not (exhausted := finished.filter(status="exhausted")).is_empty():
        log.warning(
            "%s: exhausted: %s. The rule had not fired when the recording ended, "
            "so the pick is made on what there is.",
            task,
            _whose(exhausted),
        )
    if not (censored := finished.filter(status="censored")).is_empty():
        log.warning(
            "%s: censored: %s. The asked %s lies past the recording, so there is no score. %s",
            task,
            _whose(censored),
            study.unit,
            how_to_extend(replayed, censored, root),
        )


def how_to_extend(replayed: Replayed, censored: pl.DataFrame, root: Path) -> str:
    """The command that trains these runs on, or else what is missing."""
    record, epoch = replayed.study.record, censored.select(pl.col("needs_epoch").max()).item()
    if record.command is None:
        return f"Scoring them needs a recording up to {record.unit} {epoch}."
    languages = ",".join(censored["language"].unique().sort())
    seeds = replayed.picks.filter(pl.col("language").is_in(censored["language"].implode()))["seed"].n_unique()
    options = ["--languages", languages, "--seeds", str(seeds), "--train-to", str(epoch), "-w", str(root)]
    return f"Train those runs on with:\n  {shlex.join(['replay', 'sweep', *record.command, *options])}"


def announce_pairs(summary: pl.DataFrame) -> None:
    """How many runs each comparison left out, and where there were too few languages for statistics."""
    for (task,), rows in summary.group_by("task", maintain_order=True):
        counts = rows.group_by("policy", maintain_order=True).agg(pl.col("left_out", "runs").sum())
        partial = counts.filter(pl.col("left_out") > 0)
        for (left_out, runs), alike in partial.group_by("left_out", "runs", maintain_order=True):
            log.warning(
                "%s: %d of %d runs are left out for %s. A run counts if it is finished and both the "
                "policy and the baseline scored it.",
                task,
                left_out,
                left_out + runs,
                _some(alike["policy"]),
            )
        if "note" in rows.columns:
            for note in rows["note"].drop_nulls().unique(maintain_order=True):
                log.info("%s: %s.", task, note)


def _whose(rows: pl.DataFrame) -> str:
    runs = rows["run_id"].n_unique()
    return f"{_some(rows['policy'])} in {runs} run{'s' * (runs != 1)} ({_some(rows['language'])})"


def _some(names: pl.Series) -> str:
    distinct: Sequence[str] = names.unique(maintain_order=True).to_list()
    more = len(distinct) - _NAMES_SHOWN
    return ", ".join(distinct[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
