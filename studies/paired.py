"""One policy's picks against another's, language by language."""

from pathlib import Path

import polars as pl

import replay

from .pages import Row, interval_of, percent, points


def picks_of(root: Path, task: str, *policies: str) -> dict[str, pl.DataFrame]:
    """Refuses a pick that is not plainly scored, so that no table rests on fewer languages than it says."""
    picks = replay.pick(*dict.fromkeys(policies), warehouse=root, task=task)
    if (faulty := picks.filter((pl.col("status") != "ok") | ~pl.col("finished"))).height:
        raise ValueError(f"{task}: {faulty.select('language', 'policy', 'status', 'reason').row(0)}")
    return {policy: picks.filter(policy=pl.lit(policy)) for policy in policies}


def differences(picks: pl.DataFrame, baseline: pl.DataFrame) -> pl.DataFrame:
    paired = picks.join(baseline.select("language", baseline="test"), on="language", validate="1:1")
    return paired.select("language", delta=(pl.col("test") - pl.col("baseline")).round(9)).sort("language")


def score(picks: pl.DataFrame) -> Row:
    return {"Test": percent(picks.select(pl.mean("test")).item())}


def against(picks: pl.DataFrame, baseline: pl.DataFrame) -> Row:
    paired = differences(picks, baseline)
    delta = paired["delta"]
    language, worst = paired.row(delta.arg_min() or 0)
    row = {
        "Δ": points(float(delta.to_numpy().mean())),
        "95% interval": interval_of(delta),
        "Better / equal / worse": " / ".join(str((delta.sign() == sign).sum()) for sign in (1, 0, -1)),
        "Worst language": f"{language}, {points(worst)}",
    }
    return dict.fromkeys(row, "") if picks is baseline else dict(row)


def epochs(picks: pl.DataFrame) -> Row:
    return {"Epochs": round(picks.select(pl.mean("stopped_at")).item())}
