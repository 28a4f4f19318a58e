"""Which checkpoints some policies pick, and so which may go."""

import logging
from collections.abc import Container
from dataclasses import replace
from typing import NamedTuple

import duckdb
import polars as pl

from warehouse.keys import KEY, RunKey, by_key, fold_number
from warehouse.run_facts import read_deferred
from warehouse.wording import counted

from ..engine.study import for_each
from ..policies.headers import Trait
from ..request import Request
from ..results import notices
from ..results.replayed import Replayed, replay
from .opening import opened

log = logging.getLogger(__name__)

Needed = dict[RunKey, set[int | None]]  # None among the epochs stands for all


class Pruning(NamedTuple):
    kept: dict[RunKey, set[int]]  # for the runs that lose any
    files: int
    bytes: int


def plan_pruning(request: Request) -> Pruning:
    with opened(request.for_models()) as (db, found):
        replayed = for_each(found, lambda study: replay(db, study))
        rows = db.execute(
            f"""SELECT {KEY}, list(epoch), list(bytes) FROM checkpoints JOIN runs USING ({KEY})
                WHERE status = 'complete' AND list_contains(?, task) GROUP BY ALL""",
            [[one.study.task for one in replayed if one.picks.height]],
        ).fetchall()
        runs = by_key(rows)
        picked: Needed = {}
        for one in replayed:
            needed = _needed(db, one)
            picked |= _for_all_languages(needed, runs) if one.study.record.shared_model else needed
            # A pick does not name the folds' models that it is scored by, so they stay until it is.
            waiting = {(one.study.task, name) for name in _waiting_for_folds(one)}
            picked |= {key: {None} for key in runs if fold_number(key.phase) and key[:2] in waiting}
        deferred = {key: own for one in replayed for key, own in read_deferred(db, one.study.task).items()}
    for one in replayed:
        notices.announce(one)
    kept, removed, undecided = {}, [], 0
    for key, (epochs, sizes) in runs.items():
        if request.languages and key.language not in request.languages:
            continue
        wanted = picked.get(key, {None} if key.phase == "main" else set())
        # A policy without a pick today may have one once more is trained.
        if None in wanted:
            undecided += 1
        elif going := [size for epoch, size in zip(epochs, sizes, strict=True) if epoch not in wanted]:
            kept[key] = {epoch for epoch in epochs if epoch in wanted}
            removed += going
    if undecided:
        log.warning(
            "%d runs keep all their checkpoints, because a policy names no one epoch there.", undecided
        )
    if lost := sum(
        deferred.get(key, {}).get(at, False) for key in kept for at in {*runs[key][0]} - kept[key]
    ):
        log.warning(
            "Pruning leaves %s without a test score for good, and `oracle` and `regret` need all of a main "
            "run's. To have them, first run the same sweep without --defer-test.",
            counted(lost, "epoch"),
        )
    return Pruning(kept, len(removed), sum(removed))


def _waiting_for_folds(replayed: Replayed) -> set[str]:
    """The languages in which a policy on folds has a pick without a score, which may be a deferred one."""
    labels = [one.label for one in replayed.study.request.policies if Trait.FOLDS in one.file.traits]
    rows = replayed.picks.filter(pl.col("policy").is_in(labels), pl.col("value").is_null())
    return set(rows["language"]) if replayed.study.deferred_phases else set()


def _needed(db: duckdb.DuckDBPyConnection, replayed: Replayed) -> Needed:
    """The epochs that the policies need of each main run.

    A config that has lost needs none: tuning reads scores, and those stay. Where there is no winner, as with
    tune=none, tune=soup or trials=, or it may still change, every config keeps its own pick. So does
    one that some language or seed still lacks, if the rule reads those: it may win once it is trained there.
    """
    study, picks = replayed.study, replayed.picks
    policies = study.request.policies
    if study.request.languages or any(policy.pooling.seeds for policy in policies):
        # What they must keep may depend on the other languages, and a pick of all seeds needs that of each.
        policies = tuple(policy.seed_by_seed() for policy in policies)
        study = replace(study, request=replace(study.request, languages=(), policies=policies))
        picks = replay(db, study).picks
    each = picks
    if picks["config"].ne_missing("").any():
        each = replay(db, replace(study, request=replace(study.request, each_config=True))).picks
    picks = picks.filter(~pl.col("policy").is_in([one.label for one in policies if one.pooling.configs]))
    settled = picks.filter("finished", pl.col("status").is_in(["no_weights", "unscored"]).not_())
    winners = settled.select("language", "seed", "policy", winner="config")
    rows = each.join(winners, on=["language", "seed", "policy"], how="left")
    searches = each.select("language", "seed").n_unique()
    wide = [
        one.label for one in study.request.policies if Trait.ONE_SEARCH not in one.tuning.rule.file.traits
    ]
    rows = rows.with_columns(
        open=pl.col("policy").is_in(wide) & (pl.len().over("config", "policy") < searches)
    )
    needed: Needed = {}
    for language, seed, config, members, winner, is_open in rows.select(
        "language", "seed", "config", "members", "winner", "open"
    ).rows():
        epochs = needed.setdefault(RunKey(study.task, language, seed, "main", config), set())
        if winner in (None, config) or is_open:
            epochs.update(members or [None])
    return needed


def _for_all_languages(needed: Needed, holders: Container[RunKey]) -> Needed:
    """A shared model's weights may be stored with just one language, which then keeps the others' picks."""
    homeless: Needed = {}
    for key, epochs in needed.items():
        if key not in holders:
            homeless.setdefault(key._replace(language=""), set()).update(epochs)
    return {key: epochs | homeless.get(key._replace(language=""), set()) for key, epochs in needed.items()}
