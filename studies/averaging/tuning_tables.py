"""What choosing a config without a dev set costs, and what pruning a search saves."""

from functools import cache
from pathlib import Path

import polars as pl

import replay

from ..pages import Row, percent
from .grid import TASK
from .paired import against, epochs, picks_of, score

PRUNERS = ["asha", "median:n_startup_trials=2"]
RULES = ["devset", "devset:tune=devlang", "devset:tune=none", "devlang", *PRUNERS]
# On the development languages it ties with the config that `tune=devlang` takes.
TIED = "config=dropout=0.5,learning_rate=0.001"


@cache
def _picks(root: Path) -> dict[str, pl.DataFrame]:
    return picks_of(root, TASK, *RULES, f"devset:{TIED}", f"devlang:{TIED}")


def configs(root: Path) -> list[Row]:
    each = replay.pick("devset", *PRUNERS, warehouse=root, task=TASK, each_config=True)
    development = replay.sql(
        f"""SELECT config, max(value) AS dev FROM scores
            WHERE task = '{TASK}' AND phase = 'selection' AND split = 'dev' AND metric = 'accuracy'
            GROUP BY language, config""",
        root,
    )
    rows: list[Row] = []
    for config in each["config"].unique().sort():
        own = pl.col("config") == config
        runs = {policy: each.filter(own, policy=pl.lit(policy)) for policy in ("devset", *PRUNERS)}
        dev = development.filter(own).select(pl.mean("dev")).item()
        rows.append(
            {"Config": config, "Dev, elsewhere": percent(dev)}
            | score(runs["devset"])
            | {"Chosen by tune=dev": _picks(root)["devset"].filter(own).height}
            | {f"Epochs, {one.partition(':')[0]}": epochs(runs[one])["Epochs"] for one in PRUNERS}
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
    for both, config_alone in (("devlang", "devset:tune=devlang"), (f"devlang:{TIED}", f"devset:{TIED}")):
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
