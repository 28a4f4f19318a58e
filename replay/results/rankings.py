"""Tasks as rival systems: what `rank` gives for a request, with its notices."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import duckdb
import polars as pl

from warehouse.errors import ReplayError
from warehouse.wording import counted, some

from ..checkpoints.opening import opened
from ..engine.study import Study, for_each
from ..own import ranking
from ..request import Request
from . import comparisons, evidence, notices
from .replayed import Replayed

log = logging.getLogger(__name__)

_LEADING = ("policy", "task", "rank", "test", "delta", "ci_low", "ci_high", "p_value")
_COLUMNS = (
    "task",
    "language",
    "seed",
    "policy",
    "value",
    "status",
    "gap",
    "own_work",
    "scale",
    "model",
    "is_fold",
    "seedless",
)


class Ranked(NamedTuple):
    table: pl.DataFrame
    study: Study  # of the first system, within the shared languages
    warnings: list[str]
    kept: pl.DataFrame  # the picks that the table rests on


def rank(request: Request) -> pl.DataFrame:
    return ranked(request).table


def ranked(request: Request) -> Ranked:
    # A task that was named may not drop out: the first is the baseline.
    every = bool(request.tasks)
    with opened(request, every) as (db, found):
        systems = for_each(found, lambda study: evidence.replay_to_compare(db, study), every)
        notices.announce_all(request, systems)
        result = of_systems(db, [system for system in systems if every or system.picks.height])
    for warning in result.warnings:
        log.warning("%s", warning)
    _announce_notes(result.table)
    return result


def of_systems(db: duckdb.DuckDBPyConnection, systems: Sequence[Replayed]) -> Ranked:
    tasks = [system.study.task for system in systems]
    if len(tasks) < 2:
        raise ReplayError(
            f"Ranking takes two tasks or more, one for each system, and there is {'only ' if tasks else ''}"
            f"{some(tasks) or 'none'}. `replay compare` compares policies within a task."
        )
    picks = pl.concat(evidence.comparable(system, as_system=True).select(_COLUMNS) for system in systems)
    kept = ranking.comparable(picks)
    if kept["task"].n_unique() < len(tasks):
        raise ReplayError(_nothing_shared(picks, tasks))
    rivals = [system.study.within(kept["language"].unique().to_list()) for system in systems]
    _require_one_measure(rivals, kept)
    shared = [system.study.task for system in systems if evidence.is_one_model(system)]
    table = ranking.rank(kept, tasks, rivals[0].higher_is_better, shared)
    configs = {task: comparisons.count_configs(db, task) for task in tasks}
    warnings = [*_left_out(picks, kept), *_unequal_budgets(rivals[0].request, configs), *_other_orders(table)]
    table = comparisons.labelled(table, rivals[0]).drop("select_on", "unit")
    order = table.select("policy", "task")
    each = (comparisons.described(table.filter(task=pl.lit(one.study.task)), one) for one in systems)
    table = order.join(pl.concat(each), on=order.columns, maintain_order="left")
    return Ranked(table.select(*_LEADING, pl.exclude(_LEADING)), rivals[0], warnings, kept)


def _nothing_shared(picks: pl.DataFrame, tasks: Sequence[str]) -> str:
    def scored(task: str) -> str:
        own = ranking.comparable(picks.filter(pl.col("task") == task))
        return some(own["language"].unique().sort().to_list(), 4) or "none"

    listing = "".join(f"\n  {task}: {scored(task)}" for task in tasks)
    return (
        "No language was scored in every task under every policy. Choose rival systems with --task, "
        f"or leave out a policy. Scored under every policy:{listing}"
    )


def _require_one_measure(rivals: Sequence[Study], kept: pl.DataFrame) -> None:
    first = rivals[0]
    for language in kept["language"].unique().sort():
        ours = first.of_language(language)
        for study in (rival.of_language(language) for rival in rivals[1:]):
            if (study.reported, study.dev_only) != (ours.reported, ours.dev_only):
                raise ReplayError(
                    f"{first.task} reports {ours.reported} and {study.task} {study.reported}, which do not "
                    "compare. Name one that all have with --metric SPLIT/METRIC, or choose with --task."
                )
            if study.direction(study.reported) != ours.direction(ours.reported):
                raise ReplayError(
                    f"{first.task} and {study.task} disagree on whether higher {ours.reported.metric} is "
                    "better. Correct one with `replay import --task TASK --higher-is-better METRIC` "
                    "(or --lower-is-better)."
                )


def _left_out(picks: pl.DataFrame, kept: pl.DataFrame) -> Iterator[str]:
    languages = set(kept["language"])
    if lost := sorted(set(picks["language"]) - languages):
        yield (
            f"{len(lost)} of {counted(len(lost) + len(languages), 'language')} are left out, because not "
            f"every system scored them under every policy: {some(lost)}."
        )
    runs = (
        picks.filter(pl.col("language").is_in(languages))
        .select("task", "language", "seed")
        .unique(maintain_order=True)
    )
    missing = runs.join(kept, on=runs.columns, how="anti", maintain_order="left")
    for (task,), rows in missing.group_by("task", maintain_order=True):
        names = rows.select(pl.format("{} seed {}", "language", "seed")).to_series().to_list()
        yield f"{task}: left out under every policy, as unfinished or unscored under one: {some(names, 4)}."


def _unequal_budgets(request: Request, configs: Mapping[str, int]) -> Iterator[str]:
    whole = [
        policy for policy in request.policies if not policy.tuning.drawn and policy.tuning.config is None
    ]
    if whole and len(set(configs.values())) > 1:
        each = some([f"{task} {count}" for task, count in configs.items()])
        yield (
            f"The systems tried different numbers of configs ({each}), which favours the larger searches. "
            f"trials={min(configs.values())} gives all the same number."
        )


def _other_orders(table: pl.DataFrame) -> Iterator[str]:
    orders = ranking.orders(table)
    if len(orders) > 1:
        listing = "".join(f"\n  {some(policies, 4)}: {order}" for order, policies in orders.items())
        yield f"The policies order the systems differently (best first):{listing}"


def _announce_notes(table: pl.DataFrame) -> None:
    is_ranked = pl.col("rank").is_not_null()
    notices.announce_withheld("rank", table)
    for (note,), rows in table.filter(is_ranked).drop_nulls("note").group_by("note", maintain_order=True):
        log.info("For %s, %s.", some(rows["task"].unique(maintain_order=True).to_list(), 4), note)
    orders = ranking.orders(table)
    if len(orders) == 1 and table["policy"].n_unique() > 1 and not table["rank"].has_nulls():
        log.info("Every policy gives the same order (best first): %s.", *orders)
