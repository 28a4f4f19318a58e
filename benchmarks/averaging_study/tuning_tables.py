"""What choosing a config without a dev set costs, and what pruning a search saves."""

from functools import cache
from pathlib import Path

import polars as pl

import replay

from ..pages import Row, percent
from .grid import TASK
from .paired import against, picks_of, score

RULES = ["devset", "devset:tune=devlang", "devset:tune=none", "devlang", "asha", "median:n_startup_trials=2"]
# Each pair differs in one thing, but for the last.
STEPS = {
    "the config": ("devset:tune=devlang", "devset"),
    "the epoch, in that config": ("devlang", "devset:tune=devlang"),
    "both": ("devlang", "devset"),
}


@cache
def _picks(root: Path) -> dict[str, pl.DataFrame]:
    return picks_of(root, TASK, *RULES)


def configs(root: Path) -> list[Row]:
    each = replay.pick("devset", warehouse=root, task=TASK, each_config=True)
    picks = _picks(root)
    return [
        {"Config": config}
        | score(runs)
        | {"Best epoch": round(runs.select(pl.mean("epoch")).item())}
        | {
            f"Chosen by tune={rule}": picks[policy].filter(config=pl.lit(config)).height
            for rule, policy in (("dev", "devset"), ("devlang", "devset:tune=devlang"))
        }
        for (config,), runs in each.sort("config").group_by("config", maintain_order=True)
    ]


def rules(root: Path) -> list[Row]:
    picks = _picks(root)
    cost = dict(replay.compare(*RULES, warehouse=root, task=TASK).select("policy", "epochs").rows())
    return [
        {"Policy": policy}
        | score(picks[policy])
        | against(picks[policy], picks["devset"])
        | {"Epochs": round(cost[policy]), "Saved, %": percent(1 - cost[policy] / cost["devset"])}
        for policy in RULES
    ]


def steps(root: Path) -> list[Row]:
    picks = _picks(root)
    return [
        {"Chosen without a dev set": step} | against(picks[policy], picks[baseline])
        for step, (policy, baseline) in STEPS.items()
    ]
