"""Other policies without a dev set, on morph: the one task with languages besides development languages."""

from functools import cache
from pathlib import Path

import polars as pl

import replay
from trainers.spec import load_spec

from ..pages import Row, interval_of, percent, points

# `last` is fixed:300. Some runs lack any later epoch.
FAMILIES = {
    "DevLang's median": ["devlang:average=median"],
    "The languages' mean curve": ["devlang-curve"],
    "A fixed epoch": ["fixed:50..300:50"],
    "A training loss": [f"train-loss:threshold={loss}" for loss in (0.3, 0.2, 0.1, 0.05, 0.03, 0.02)],
    "A training-loss plateau": [f"train-loss:patience={epochs}" for epochs in (5, 10, 20, 40)],
}

IS_DEVELOPMENT = pl.col("language").is_in(load_spec("morph").dev_languages or [])


def without_a_dev_set(root: Path) -> list[Row]:
    """Each family's best member by dev accuracy on the development languages, tested on the others."""
    devlang = _devlang_on_others(root)
    rows = []
    for family, policies in {"DevLang": ["devlang"], **FAMILIES}.items():
        picks = replay.pick(*policies, warehouse=root, task="morph")
        candidates = (
            picks.group_by("policy", maintain_order=True)
            .agg(
                pl.col("dev").filter(IS_DEVELOPMENT).mean().round(9),
                always_fires=(pl.col("status") == "ok").all(),
            )
            .filter("always_fires")
        )
        if candidates.height:
            policy, dev, _ = candidates.sort("dev", descending=True, maintain_order=True).row(0)
            chosen = {"Family": family, "Its best": policy, "Dev, development languages": percent(dev)}
            rows.append(chosen | _against(devlang, picks.filter(policy=policy)))
    return rows


def neighbouring_epochs(root: Path) -> list[Row]:
    """How much of a difference to DevLang is the luck of one epoch."""
    devlang = _devlang_on_others(root)
    epoch = devlang["epoch"][0]
    picks = replay.pick(f"fixed:{epoch - 2}..{epoch + 2}", warehouse=root, task="morph")
    return [
        {"Epoch": at_epoch["epoch"][0]} | _against(devlang, at_epoch)
        for at_epoch in picks.sort("epoch").partition_by("epoch")
    ]


@cache
def _devlang_on_others(root: Path) -> pl.DataFrame:
    return replay.pick("devlang", warehouse=root, task="morph").filter(~IS_DEVELOPMENT)


def _against(devlang: pl.DataFrame, picks: pl.DataFrame) -> Row:
    paired = picks.join(devlang.select("language", devlang="test"), on="language")
    paired = paired.drop_nulls(["test", "devlang"]).sort("language")
    differences = paired["test"] - paired["devlang"]
    return {
        "Other languages": paired.height,
        "Test": percent(paired.select(pl.mean("test")).item()),
        "Δ to DevLang": points(float(differences.to_numpy().mean())),
        "95% interval": interval_of(differences),
    }
