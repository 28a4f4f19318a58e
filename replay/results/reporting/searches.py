"""Each policy in ever larger searches, as `trials=K` gives them."""

import re
from dataclasses import replace

import duckdb
import numpy as np
import polars as pl

from ...own import report
from ...policies.headers import Trait
from ...policies.specs import Policy
from .. import comparisons
from ..replayed import Replayed

MAX_CURVES = 4
MAX_SIZES = 12
# Runs of all configs, times policies, draws and sizes. Only the page has this limit.
MAX_PICKS = 300_000


def gather(
    db: duckdb.DuckDBPyConnection, replayed: Replayed, task: report.TaskResults, limited: bool
) -> pl.DataFrame | None:
    """Adds to `task.thinned` what it leaves out."""
    if task.configs < 2:
        return None
    policies = replayed.study.request.policies
    # devset:trials=2 and devset:trials=5 lie on one curve.
    curves: dict[str, Policy] = {}
    for policy in filter(_takes_trials, policies):
        curves.setdefault(_without_trials(policy), policy)
    if len(curves) > MAX_CURVES:
        task.thinned.append(f"Smaller searches are shown for the first {MAX_CURVES} policies that tune.")
        curves = dict(list(curves.items())[:MAX_CURVES])
    sizes = _sizes(task.configs)
    picks_each = task.runs * task.configs * sum(policy.draws for policy in curves.values())
    if limited and picks_each * len(sizes) > MAX_PICKS:
        task.thinned.append("Smaller searches would take too long here. `--figure trials` draws them.")
        return None

    points, tried = [], {}
    for name, policy in curves.items():
        named = {one.tuning.trials for one in policies if _without_trials(one) == name}
        for trials in sorted({*sizes, *filter(None, named)}):
            smaller = _with_trials(policy, name, trials)
            tried[smaller.label] = smaller
            points.append((smaller.label, policy.label, name, trials))
    points += [
        (policy.label, policy.label, policy.label, _configs_tried(policy, task.configs))
        for policy in policies
        if not _takes_trials(policy)
    ]
    labels = list(dict.fromkeys([replayed.labels[0], *(label for label, *_ in points)]))
    summary = comparisons.points(db, replayed, tried.values(), labels)
    return pl.DataFrame(points, schema=["policy", "like", "curve", "trials"], orient="row").join(
        summary.select("policy", "runs", "value", "epochs", "exhausted", "note"),
        on="policy",
        maintain_order="left",
    )


def _sizes(configs: int) -> list[int]:
    """Closer together at the start, where the curve bends."""
    if configs <= MAX_SIZES:
        return list(range(1, configs + 1))
    return sorted({round(size) for size in np.geomspace(1, configs, MAX_SIZES)})


def _takes_trials(policy: Policy) -> bool:
    """A pruner would stop runs as in the whole search, so it gets no curve."""
    return (
        policy.tuning.config is None
        and not any(policy.pooling)
        and Trait.AT_RANDOM not in policy.tuning.rule.file.traits
        and Trait.COMPARES_CONFIGS not in policy.file.traits
        and all(parameter.name.lower() != "trials" for parameter in policy.file.parameters)
    )


def _configs_tried(policy: Policy, configs: int) -> int:
    return 1 if policy.tuning.config is not None else policy.tuning.drawn or configs


def _without_trials(policy: Policy) -> str:
    if policy.tuning.trials is None:
        return policy.label
    return re.sub(r"(?i)(?<=[:,])trials=[^,]*(,|$)", "", policy.label).rstrip(":,")


def _with_trials(policy: Policy, name: str, trials: int) -> Policy:
    joined = "," if ":" in name.removeprefix(policy.file.name) else ":"
    asked = dict(policy.asked_tuning) | {"trials": trials}
    return replace(policy, label=f"{name}{joined}trials={trials}", asked_tuning=tuple(asked.items()))
