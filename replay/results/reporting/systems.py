"""The ranking of tasks as rival systems."""

from collections.abc import Sequence

import duckdb

from warehouse.database.opening import reading
from warehouse.errors import ReplayError

from ...own import report
from ...request import Request
from .. import rankings
from ..replayed import Replayed
from . import series


def if_rivals(
    db: duckdb.DuckDBPyConnection, systems: Sequence[Replayed], thinned: list[str]
) -> report.Ranking | None:
    """Tasks count as rivals where all of them have most of the languages, in one metric."""
    languages = [set(system.picks["language"]) for system in systems]
    if len(systems) < 2 or 2 * len(set.intersection(*languages)) <= len(set.union(*languages)):
        return None
    try:
        return _for_report(db, rankings.of_systems(db, systems))
    except ReplayError as reason:
        thinned.append(f"The tasks are not ranked. {reason}")
        return None


def of_request(request: Request) -> report.Ranking:
    """What `replay rank` gives."""
    ranked = rankings.ranked(request)
    with reading(request.warehouse) as db:
        return _for_report(db, ranked)


def _for_report(db: duckdb.DuckDBPyConnection, ranked: rankings.Ranked) -> report.Ranking:
    study, table = ranked.study, ranked.table
    measure = series.measure(db, study, "reported", table["task"].unique().to_list())
    looks = report.looks({policy.label: policy.file.upper_bound for policy in study.request.policies})
    names = {policy: look.name for policy, look in looks.items()}
    return report.Ranking(table, measure, names, study.higher_is_better, ranked.warnings)
