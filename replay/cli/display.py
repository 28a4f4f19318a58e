"""Results as people read them: the same numbers, without the columns that say nothing."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from .narrowing import fits, narrowed

_MOST_POLICIES_SIDE_BY_SIDE = 4

_PICKS = (
    "task", "language", "seed", "policy", "config", "asked_epoch", "epoch_sd", "epoch", "members",
    "stopped_at", "dev", "test", "score_sd", "draws", "status", "checkpoint", "reason",
)  # fmt: skip
_BY_TASK = (
    "task", "policy", "runs", "dev", "test", "draw_sd", "baseline_score", "delta", "ci_low", "ci_high",
    "over", "p_uncorrected", "p_value", "max_delta", "better", "equal", "worse", "regret", "epochs",
    "left_out", "exhausted", "withheld",
)  # fmt: skip
_BY_LANGUAGE = (
    "task", "language", "policy", "runs", "dev", "test", "seed_sd", "draw_sd", "epoch", "baseline_score",
    "delta", "gained", "lost", "mcnemar_p", "regret", "left_out", "exhausted", "withheld",
)  # fmt: skip
_AGAINST_BASELINE = ("delta", "max_delta", "better", "equal", "worse")
_ALWAYS_SHOWN = ("task", "policy", "runs", "epoch", "status")


def picks(frame: pl.DataFrame) -> pl.DataFrame:
    status = pl.when("finished").then("status").otherwise(pl.col("status") + ", unfinished")
    frame = frame.with_columns(
        pl.col("asked_epoch", "epoch_sd").round(2), pl.col("config").replace("", None), status=status
    )
    members = pl.col("members").list
    span = pl.format("{} in {}..{}", members.len(), members.first(), members.last())
    frame = frame.with_columns(members=pl.when(members.len() > 1).then(span))
    return _tidied(_whole_if_possible(frame, "asked_epoch"), _PICKS)


def comparison(frame: pl.DataFrame, narrow: bool = False) -> pl.DataFrame:
    """For a table by task or by language."""
    is_compared = pl.col("policy") != pl.col("baseline")
    # Over fewer runs, `delta` is not the difference from the score in the baseline's own row.
    group = [name for name in ("task", "language") if name in frame.columns]
    fewer_runs = pl.col("runs") < pl.col("runs").max().over(group)
    frame = frame.with_columns(
        pl.when(fewer_runs).then("baseline_score"),
        pl.col("epochs").round(1),
        *(pl.when(pl.col(name) > 0).then(name) for name in ("left_out", "exhausted")),
        *(pl.when(is_compared).then(name) for name in _AGAINST_BASELINE if name in frame.columns),
    )
    if "language" not in frame.columns:
        frame = frame.with_columns(pl.when((pl.col("over") != "languages").any()).then("over"))
        return _tidied(_whole_if_possible(with_own_p(frame), "epochs"), _BY_TASK)
    frame = frame.with_columns(pl.col("epoch").round(2))
    if 0 < frame["policy"].n_unique() <= _MOST_POLICIES_SIDE_BY_SIDE:
        beside = _side_by_side(frame)
        if not narrow or fits(narrowed(beside)[0]):
            return beside
    return _tidied(_whole_if_possible(frame, "epoch"), _BY_LANGUAGE)


def with_own_p(frame: pl.DataFrame) -> pl.DataFrame:
    """An interval goes with the uncorrected p. That is emptied only where the correction changes none."""
    differs = (pl.col("p_uncorrected") != pl.col("p_value")).any()
    return frame.with_columns(pl.when(differs).then("p_uncorrected"))


def _whole_if_possible(frame: pl.DataFrame, name: str) -> pl.DataFrame:
    """Epoch 1.0 would otherwise be printed as a score is."""
    whole = frame[name].cast(pl.Int64, strict=False)
    return frame.with_columns(whole) if whole.eq_missing(frame[name]).all() else frame


def _marked(frame: pl.DataFrame) -> pl.DataFrame:
    bound = pl.col("policy") + " (upper bound)"
    return frame.with_columns(policy=pl.when("upper_bound").then(bound).otherwise("policy"))


def _tidied(frame: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    """Drops empty columns, and says what is measured and counted: in headings, or in columns if it varies."""
    kept = [name for name in columns if name in _ALWAYS_SHOWN or frame[name].count()]
    headings: dict[str, str] = {}
    series = frame.select(
        test="metric", dev=pl.when("dev_only").then("metric").otherwise("select_on")
    ).unique()
    if series.height == 1:
        headings = {name: series[name][0].replace("/", " ", 1) for name in ("dev", "test") if name in kept}
    elif series.height > 1:
        kept += ["metric", "select_on"] if "status" in kept else ["metric"]
    if frame["unit"].n_unique() > 1:
        kept.append("unit")
    elif frame.height:
        headings |= {name: name.replace("epoch", frame["unit"][0]) for name in kept if "epoch" in name}
    return _marked(frame).select(kept).rename(headings)


def _side_by_side(frame: pl.DataFrame) -> pl.DataFrame:
    """As in the paper's detailed tables: a row per language, and `score ± spread (epoch)` per policy."""
    one_rival = frame["policy"].n_unique() == 2
    unit = " or ".join(frame["unit"].unique().sort())
    rows = []
    for (task, language), group in _marked(frame).group_by("task", "language", maintain_order=True):
        row, remarks = {"task": task, "language": language, "metric": group["metric"][0]}, []
        for position, pick in enumerate(group.iter_rows(named=True)):
            policy = pick["policy"]
            row[f"{policy} ({unit})"] = _score_cell(pick)
            if position > 0:
                which = "" if one_rival else f" {policy}"
                row |= {f"delta{which}": pick["delta"], f"mcnemar_p{which}": pick["mcnemar_p"]}
            flagged = {"left out": pick["left_out"], "exhausted": pick["exhausted"]}
            remarks += [f"{policy}: {runs} {flag}" for flag, runs in flagged.items() if runs]
            if pick["baseline_score"] is not None:
                remarks.append(f"{pick['baseline']} has {pick['baseline_score']:.4g} on the runs of {policy}")
        rows.append(row | {"remarks": "; ".join(remarks) or None})
    return pl.DataFrame([column for column in pl.DataFrame(rows, infer_schema_length=None) if column.count()])


def _score_cell(pick: dict[str, Any]) -> str:
    score = pick["dev"] if pick["dev_only"] else pick["test"]
    if score is None:
        return "withheld" if pick["runs"] else "no score"
    digits = ".4f" if abs(score) >= 0.001 or score == 0 else ".2e"
    spread = "" if pick["seed_sd"] is None else f" ± {pick['seed_sd']:{digits}}"
    draws = "" if pick["draw_sd"] is None else f", sd of draws {pick['draw_sd']:{digits}}"
    return f"{score:{digits}}{spread}{draws} ({pick['epoch']:.12g})"
