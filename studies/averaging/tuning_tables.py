"""What choosing a config without a dev set costs, and what pruning a search saves."""

from functools import cache
from pathlib import Path

import polars as pl

import replay

from ..pages import Row, percent
from ..paired import against, picks_of, score
from .grid import TASK

PRUNERS = ["asha", "median:n_startup_trials=2", "asha:order=name"]
RULES = ["devset", "devset:tune=devlang", "devset:tune=none", "devlang", *PRUNERS]
# They have the same mean dev score on the development languages.
TIED = [f"config=dropout={dropout},learning_rate=0.001" for dropout in (0.3, 0.5)]


@cache
def _picks(root: Path) -> dict[str, pl.DataFrame]:
    return picks_of(root, TASK, *RULES, *(f"{name}:{one}" for name in ("devset", "devlang") for one in TIED))


def configs(root: Path) -> list[Row]:
    each = replay.pick("devset", warehouse=root, task=TASK, each_config=True)
    development = replay.sql(
        f"""SELECT config, max(value) AS dev FROM scores
            WHERE task = '{TASK}' AND phase = 'selection' AND split = 'dev' AND metric = 'accuracy'
            GROUP BY language, config""",
        root,
    )
    rows: list[Row] = []
    for config in each["config"].unique().sort():
        own = pl.col("config") == config
        dev = development.filter(own).select(pl.mean("dev")).item()
        rows.append(
            {"Config": config, "Dev, elsewhere": percent(dev)}
            | score(each.filter(own))
            | {"Chosen by tune=dev": _picks(root)["devset"].filter(own).height}
        )
    return rows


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
    rows: list[Row] = []
    for both, config_alone in ((f"devlang:{one}", f"devset:{one}") for one in TIED):
        [config] = {*picks[both]["config"], *picks[config_alone]["config"]}
        pairs = {
            "the config": (config_alone, "devset"),
            "the epoch": (both, config_alone),
            "both": (both, "devset"),
        }
        rows += [
            {"Config": config, "Without a dev set": step} | against(picks[policy], picks[baseline])
            for step, (policy, baseline) in pairs.items()
        ]
    return rows
