"""Whether the same languages lose under DevLang in the replication's seed and in this study's."""

import math
from functools import cache
from itertools import combinations
from pathlib import Path
from statistics import NormalDist

import polars as pl

from ..pages import Row, points
from ..paired import differences, picks_of
from ..replication.paper import beside
from ..replication.seeds import SEEDS

WORST = 10


@cache
def _losses(root: Path) -> pl.DataFrame:
    """DevLang minus DevSet in each language: a column for each seed, and one for the paper."""
    losses = beside(root, "morph").select("language", paper="delta")
    for seed, task in SEEDS.items():
        picks = picks_of(root, task, "devset", "devlang")
        own = differences(picks["devlang"], picks["devset"]).rename({"delta": seed})
        losses = losses.join(own, on="language")
    return losses.sort("language")


def agreement(root: Path) -> list[Row]:
    """The interval is Fisher's."""
    losses, rows = _losses(root), []
    margin = NormalDist().inv_cdf(0.975) / math.sqrt(losses.height - 3)
    for one, other in combinations([*SEEDS, "paper"], 2):
        r = losses.select(pl.corr(one, other)).item()
        low, high = (math.tanh(math.atanh(r) + side * margin) for side in (-1, 1))
        figures = {"r": f"{r:.2f}", "95% interval": f"{low:.2f} to {high:.2f}"}
        signed: Row = {name: text.replace("-", "−") for name, text in figures.items()}
        rows.append({"Between": f"{one} and {other}", "Languages": losses.height, **signed})
    return rows


def worst_again(root: Path) -> list[Row]:
    losses = _losses(root)
    sources = [*SEEDS, "paper"]
    groups = {f"the {WORST} worst in {one}": losses.sort(one, "language").head(WORST) for one in sources}
    return [
        {"Languages": name} | {f"Δ, {one}": points(group.select(pl.mean(one)).item()) for one in sources}
        for name, group in {"all": losses, **groups}.items()
    ]
