"""Holding what `fit` says of a model against a test set."""

import numpy as np
import polars as pl
from scipy.stats import rankdata


def auroc(confidence: np.ndarray, right: np.ndarray) -> float | None:
    """The chance that a right prediction is more confident than a wrong one. Ties count half."""
    rights, wrongs = int(right.sum()), int((~right).sum())
    if not rights or not wrongs:
        return None
    return float((rankdata(confidence)[right].sum() - rights * (rights + 1) / 2) / (rights * wrongs))


def judgement(fitted: pl.DataFrame, confidence: pl.Series, right: pl.Series) -> dict[str, float | None]:
    found = {
        "test": float(right.to_numpy().mean()),
        **fitted.select("accuracy", "ci_low", "ci_high").row(0, named=True),
        "confidence": float(confidence.to_numpy().mean()),
        "auroc": auroc(confidence.to_numpy(), right.to_numpy()),
    }
    return {name: None if value is None else round(value, 4) for name, value in found.items()}


def summary(judgements: pl.DataFrame) -> dict[str, float]:
    test, error = pl.col("test"), pl.col("accuracy") - pl.col("test")
    width = pl.col("ci_high") - pl.col("ci_low")
    return judgements.select(
        sets=pl.len(),
        covered=test.is_between("ci_low", "ci_high").sum(),
        bias=error.mean(),
        error=error.abs().mean(),
        width=width.mean(),
        widest=width.max(),
        auroc=pl.mean("auroc"),
        miscalibration=(pl.col("confidence") - test).abs().mean(),
    ).row(0, named=True)
