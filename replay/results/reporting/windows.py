"""The combining policies of a request, by how many checkpoints they combine.

Scoring a combined model can take minutes, so only those that the user named are shown.
"""

import re

import duckdb
import polars as pl

from ...policies.specs import Policy
from .. import comparisons
from ..replayed import Replayed


def gather(db: duckdb.DuckDBPyConnection, replayed: Replayed) -> pl.DataFrame | None:
    study = replayed.study
    if not any(policy.file.method for policy in study.request.policies):
        return None
    picks = replayed.counted
    size = pl.coalesce("set_size", pl.col("members").list.len())
    members = dict(picks.drop_nulls("value").group_by("policy").agg(size.mean()).rows())
    families = {policy.label: _family(policy) for policy in study.request.policies if policy.file.method}
    firsts = {family: label for label, family in reversed(families.items())}
    rows = [
        (policy.label, firsts[family], family, _window(policy, members.get(policy.label)))
        for policy in study.request.policies
        if (family := families.get(policy.label))
    ]
    schema = dict.fromkeys(("policy", "like", "curve"), pl.String) | {"window": pl.Float64}
    summary = comparisons.points(db, replayed, [], replayed.labels)
    return pl.DataFrame(rows, schema=schema, orient="row").join(
        summary.select("policy", "runs", "value", "epochs", "exhausted", "note"),
        on="policy",
        maintain_order="left",
    )


def _family(policy: Policy) -> str:
    """The label with N for its first parameter: average:20,at=300 becomes average:N,at=300."""
    if not policy.file.parameters:
        return policy.label
    first = policy.file.parameters[0].name
    stand_in = "D (window 1/(1−D))" if first == "decay" else "N"
    return re.sub(
        rf"(?i)(:|[:,]{re.escape(first)}=)[\d.]+(?=,|$)", rf"\g<1>{stand_in}", policy.label, count=1
    )


def _window(policy: Policy, members: float | None) -> float | None:
    """A moving average has every evaluation as a member, so it goes by its time constant."""
    decay = policy.given.get("decay")
    if isinstance(decay, int | float) and 0 <= decay < 1:
        return round(1 / (1 - decay), 6)
    # A mean over configs has no members of its own.
    stated = policy.given.get("window", policy.given.get("best"))
    return members or (stated if isinstance(stated, int) else None)
