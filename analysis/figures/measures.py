"""How scores, differences and counts read."""

import math
from dataclasses import dataclass
from typing import Self

import polars as pl

MISSING = "–"


@dataclass(frozen=True)
class Measure:
    """A recorded series. A rate that was recorded as a fraction reads as a percentage."""

    split: str
    metric: str
    percent: bool
    decimals: int

    @classmethod
    def of(cls, split: str, metric: str, low: float | None, high: float | None, share: bool) -> Self:
        """`low` and `high` are the extremes of its finite values. A mixture of metrics is joined by +."""
        if share:
            return cls(split, metric, True, 2)
        if low is None or high is None:
            return cls(split, metric, False, 4)
        size = min(abs(low), abs(high)) or max(abs(low), abs(high)) or 1
        return cls(split, metric, False, min(8, max(2, 3 - math.floor(math.log10(size)))))

    @property
    def name(self) -> str:
        return f"{self.split} {self.metric}"

    @property
    def title(self) -> str:
        return self.name + (" (%)" if self.percent else "")

    @property
    def difference_unit(self) -> str:
        return "points" if self.percent else self.metric

    @property
    def scale(self) -> int:
        return 100 if self.percent else 1

    def number(self, value: float | None, sign: str = "") -> str:
        """What is not zero never shows as zero."""
        if value is None:
            return MISSING
        if math.isnan(value):
            return "NaN"
        shown = value * self.scale
        if shown == 0:
            return f"{0:.{self.decimals}f}"
        ordinary = 0.5 * 10**-self.decimals <= abs(shown) < 1e9
        return _with_minus(f"{shown:{sign}.{self.decimals}f}" if ordinary else f"{shown:{sign}.2g}")

    def score(self, value: float | None) -> str:
        return self.number(value) + "%" * (self.percent and value is not None and math.isfinite(value))

    def difference(self, value: float | None) -> str:
        return self.number(value, "+")

    def gap(self, value: float | None, sign: str = "+") -> str:
        return self.number(value, sign) + (" points" if self.percent and value is not None else "")

    def plotted(self, values: pl.Series) -> list[float | None]:
        """In the axis's units, with gaps where a value is not finite."""
        scaled = pl.when(pl.first().is_finite()).then(pl.first() * self.scale).round_sig_figs(6)
        return values.cast(pl.Float64).to_frame().select(scaled).to_series().to_list()


def epoch_text(epoch: float | None) -> str:
    if epoch is None:
        return MISSING
    return _with_minus(f"{epoch:,.{0 if epoch % 1 == 0 else 2}f}")


def p_text(p: float | None) -> str:
    return MISSING if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _with_minus(number: str) -> str:
    return number.replace("-", "−")
