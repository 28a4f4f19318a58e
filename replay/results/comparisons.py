"""Comparing policies with a baseline."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import duckdb
import polars as pl

from warehouse.errors import ReplayError

from ..checkpoints.opening import opened
from ..engine.frames import legend
from ..engine.study import Study, for_each
from ..own import comparison
from ..policies import specs
from ..request import Request
from ..sql_text import literal
from . import notices
from .replayed import Replayed, replay


def compare(request: Request, by: str) -> pl.DataFrame:
    if by not in ("task", "language"):
        raise ReplayError(f"`by` is 'task' or 'language', not {by!r}.")
    with opened(request) as (db, found):
        replayed = replay_all(db, found)
        table = pl.concat(summary(one) if by == "task" else by_language(db, one) for one in replayed)
    for one in replayed:
        notices.announce(one, comparing=True)
    notices.announce_pairs(table)
    return table


def replay_all(db: duckdb.DuckDBPyConnection, studies: Iterable[Study]) -> list[Replayed]:
    """The picks that the other functions here take. They have the column `oracle`: the best of any config."""
    return for_each(studies, lambda study: _replay_with_best(db, study))


def _replay_with_best(db: duckdb.DuckDBPyConnection, study: Study) -> Replayed:
    [bound] = specs.parse(["oracle"])  # Regret is measured from it.
    asked = {policy.label: policy for policy in study.request.policies}
    replayed = replay(db, study.with_policies((asked | {bound.label: bound}).values()))
    best = replayed.picks.filter(policy=pl.lit(bound.label)).select("language", "seed", oracle="value")
    picks = replayed.picks.filter(pl.col("policy").is_in(list(asked)))
    return replace(
        replayed,
        study=study,
        picks=picks.join(best, on=["language", "seed"], how="left", maintain_order="left"),
    )


def summary(replayed: Replayed, labels: Sequence[str] = ()) -> pl.DataFrame:
    """A row per policy, as `replay compare` gives it. The first of `labels` is the baseline."""
    study, labels = replayed.study, labels or replayed.labels
    table = comparison.summarize(
        comparable(replayed),
        labels,
        study.higher_is_better,
        shared_model=study.record.shared_model,
        bounds=_bounds(study),
    )
    return labelled(table.insert_column(0, pl.lit(study.task).alias("task")), study)


def by_language(
    db: duckdb.DuckDBPyConnection, replayed: Replayed, labels: Sequence[str] = ()
) -> pl.DataFrame:
    """A row per language and policy, as `replay compare --by language` gives it."""
    picks, tables = comparable(replayed), []
    for part, languages in replayed.study.parts():
        study = part.within(languages or [])
        own = picks if languages is None else picks.filter(pl.col("language").is_in(languages))
        table = comparison.by_language(
            _with_outcomes(db, own, study), labels or replayed.labels, study.higher_is_better
        )
        tables.append(labelled(table.insert_column(0, pl.lit(study.task).alias("task")), study))
    return pl.concat(tables).sort("language", maintain_order=True)


def count_configs(db: duckdb.DuckDBPyConnection, task: str) -> int:
    """How many its largest search has. Random searches may each try others. 1 where there was no search."""
    [(count,)] = db.execute(
        f"""SELECT coalesce(max(configs), 0) FROM (
                SELECT count(*) AS configs FROM run_index WHERE task = {literal(task)}
                GROUP BY language, seed, phase
            )"""
    ).fetchall()
    return int(count)


def comparable(replayed: Replayed) -> pl.DataFrame:
    """The picks, with no `value` where they do not count."""
    counts = pl.col("finished") | replayed.study.request.include_unfinished
    return replayed.picks.with_columns(value=pl.when(counts).then("value"))


def _with_outcomes(db: duckdb.DuckDBPyConnection, picks: pl.DataFrame, study: Study) -> pl.DataFrame:
    """Adds each pick's per-example outcomes, as text of 0 and 1. They speak only of accuracy."""
    # One checkpoint goes by its epoch, and a combination by its digest.
    picks = picks.with_columns(model=pl.coalesce("digest", pl.col("epoch").cast(pl.String)))
    wanted = picks.filter(pl.col("draws").is_null()).select("run_id", "model").drop_nulls().unique()
    if not study.reported.is_accuracy or wanted.is_empty():
        return picks.with_columns(outcomes=pl.lit(None, pl.String))
    found = db.sql(
        f"""SELECT run_id::BIGINT AS run_id, model, correct::VARCHAR AS outcomes
            FROM (SELECT run_id, epoch::VARCHAR AS model, split, correct FROM outcome_bits
                  UNION ALL
                  SELECT run_id, digest, split, correct FROM combination_outcomes)
            SEMI JOIN (
                SELECT unnest('{wanted["run_id"].to_list()}'::BIGINT[]) AS run_id,
                       unnest(string_split({literal(",".join(wanted["model"]))}, ',')) AS model
            ) USING (run_id, model)
            WHERE split = {literal(study.reported.split)}"""
    )
    joined = picks.join(pl.DataFrame(found), on=["run_id", "model"], how="left", maintain_order="left")
    return joined.with_columns(outcomes=pl.when(pl.col("draws").is_null()).then("outcomes"))


def _bounds(study: Study) -> list[str]:
    return [policy.label for policy in study.request.policies if policy.file.upper_bound]


def labelled(table: pl.DataFrame, study: Study) -> pl.DataFrame:
    """Names the scores. Dev scores never appear under the name `test`."""
    nothing = pl.lit(None, pl.Float64)
    leading = table.columns[: table.columns.index("value")]
    selected, reported = study.name("selected"), study.name("reported")
    return table.select(
        *leading,
        (pl.col("value") if study.dev_only else nothing).alias("dev"),
        (nothing if study.dev_only else pl.col("value")).alias("test"),
        pl.exclude(*leading, "value"),
        upper_bound=pl.col("policy").is_in(_bounds(study)),
        **legend(study) | {"metric": pl.lit(str(reported)), "select_on": pl.lit(str(selected))},
    )
