"""Results as people read them: the same numbers, without the columns that say nothing."""

import polars as pl


def picks(frame: pl.DataFrame) -> pl.DataFrame:
    unfinished = pl.when("finished").then(pl.lit("")).otherwise(pl.lit(", unfinished"))
    shown = frame.with_columns(
        pl.col("asked_epoch", "epoch_sd").round(2), status=pl.col("status") + unfinished
    )
    columns = (
        "task", "language", "seed", "policy", "asked_epoch", "epoch_sd", "epoch", "stopped_at", "dev", "test",
        "score_sd", "draws", "status", "checkpoint", "reason",
    )  # fmt: skip
    return _tidied(shown, columns, always=("epoch", "status"))


def comparison(frame: pl.DataFrame) -> pl.DataFrame:
    """For a table by task or by language."""
    shown = frame.with_columns(
        pl.col("epochs").round(1),
        *(pl.when(pl.col(name) > 0).then(name) for name in ("left_out", "exhausted")),
    )
    if "language" in frame.columns:
        shown = shown.with_columns(pl.col("epoch").round(2))
        columns = (
            "task", "language", "policy", "runs", "dev", "test", "seed_sd", "draw_sd", "epoch", "delta", "gained",
            "lost", "mcnemar_p", "regret", "left_out", "exhausted",
        )  # fmt: skip
        against = ["delta"]
    else:
        columns = (
            "task", "policy", "runs", "dev", "test", "draw_sd", "delta", "ci_low", "ci_high", "p_value", "max_delta",
            "better", "equal", "worse", "regret", "epochs", "left_out", "exhausted",
        )  # fmt: skip
        against = ["delta", "max_delta", "better", "equal", "worse"]
    shown = shown.with_columns(pl.when(pl.col("policy") != pl.col("baseline")).then(name) for name in against)
    return _tidied(shown, columns, always=("runs",))


def _tidied(frame: pl.DataFrame, columns: tuple[str, ...], always: tuple[str, ...]) -> pl.DataFrame:
    """Marks upper bounds, drops empty columns, and says in headings what is measured and counted."""
    frame = frame.with_columns(
        policy=pl.when("upper_bound").then(pl.col("policy") + " (upper bound)").otherwise("policy")
    )
    kept = [name for name in columns if name in (*always, "task", "policy") or frame[name].count()]
    headings = {}
    # In a study with test scores, a pick's `dev` is what it selected on; in one without, what is reported.
    dev_series = pl.when(
        pl.col("metric")
        .str.split("/")
        .list.first()
        .is_in(pl.concat_list(pl.lit("dev"), pl.col("select_on").str.split("/").list.first()))
    )
    series = (
        frame.select("metric", "select_on")
        .unique()
        .select(test="metric", dev=dev_series.then("metric").otherwise("select_on"))
    )
    if series.height == 1:
        headings = {name: series[name][0].replace("/", " ", 1) for name in ("dev", "test") if name in kept}
    elif series.height > 1:
        kept += (
            ["metric"] if series["dev"].n_unique() == 1 or "language" not in kept else ["metric", "select_on"]
        )
    if frame["unit"].n_unique() > 1:
        kept.append("unit")
    elif frame.height and frame["unit"][0] != "epoch":
        headings |= {name: name.replace("epoch", frame["unit"][0]) for name in kept if "epoch" in name}
    return frame.select(kept).rename(headings)
