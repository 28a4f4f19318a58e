"""Comparing policies with a baseline."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import duckdb
import polars as pl
import polars.selectors as cs

from warehouse.errors import ReplayError

from ..checkpoints.opening import opened
from ..engine.frames import legend
from ..engine.study import PARTLY_SCORED, Study, for_each
from ..own import comparison, statistics, withholding
from ..policies import specs
from ..policies.specs import Policy
from ..request import Request
from ..sql_text import literal
from . import defaults, evidence, notices, outcomes
from .evidence import comparable
from .replayed import Replayed

_NO_REGRET = f"there is no regret: {PARTLY_SCORED}"


def compare(request: Request, by: str) -> pl.DataFrame:
    if by not in ("task", "language"):
        raise ReplayError(f"`by` is 'task' or 'language', not {by!r}.")
    with opened(request, defaults=defaults.uncombined) as (db, found):
        replayed = replay_all(db, found)
        table = pl.concat(summary(one) if by == "task" else by_language(db, one) for one in replayed)
    notices.announce_all(request, replayed, summary=table)
    is_partial = pl.col("task").is_in([one.study.task for one in replayed if one.study.partly_scored])
    no_regret = pl.when(is_partial & ~pl.col("upper_bound")).then(pl.lit(_NO_REGRET))
    note = pl.concat_str("note", no_regret, separator="; ", ignore_nulls=True)
    return table.with_columns(note=note.replace("", None))


def replay_all(db: duckdb.DuckDBPyConnection, studies: Iterable[Study]) -> list[Replayed]:
    """The picks that the other functions here take. They have the column `oracle`: the best of any config."""
    return for_each(studies, lambda study: _replay_with_best(db, study))


def _replay_with_best(db: duckdb.DuckDBPyConnection, study: Study) -> Replayed:
    if not study.request.policies:
        return defaults.answerable(_replay_with_best(db, defaults.proposed(db, study)))
    [bound] = specs.parse(["oracle"])  # Regret is measured from it.
    asked = {policy.label: policy for policy in study.request.policies}
    replayed = evidence.replay_to_compare(db, study.with_policies((asked | {bound.label: bound}).values()))
    best = replayed.picks.filter(policy=pl.lit(bound.label)).select("language", "seed", oracle="value")
    picks = replayed.picks.filter(pl.col("policy").is_in(list(asked)))
    if picks["language"].n_unique() < statistics.MIN_LANGUAGES:
        picks = outcomes.added(db, picks, study)
    return replace(
        replayed,
        study=study,
        remarks=(*replayed.remarks, *[f"{_NO_REGRET}."] * study.partly_scored),
        picks=picks.join(best, on=["language", "seed"], how="left", maintain_order="left"),
    )


def summary(
    replayed: Replayed, labels: Sequence[str] = (), confidence: float = statistics.CONFIDENCE
) -> pl.DataFrame:
    """A row per policy, as `replay compare` gives it. The first of `labels` is the baseline."""
    study, labels = replayed.study, labels or replayed.labels
    table = comparison.summarize(
        comparable(replayed),
        labels,
        study.higher_is_better,
        shared_model=evidence.is_one_model(replayed),
        bounds=_bounds(study),
        confidence=confidence,
    )
    table = labelled(table.insert_column(0, pl.lit(study.task).alias("task")), study)
    return described(table, replayed)


def points(
    db: duckdb.DuckDBPyConnection,
    replayed: Replayed,
    more: Iterable[Policy],
    labels: Sequence[str],
    alike: Sequence[str] = (),
) -> pl.DataFrame:
    """A summary row for each of `labels`, as a figure may draw it. Of `more`, the new ones are replayed.

    A run that any policy of `alike` leaves out, without that being a gap, is left out of every row.
    """
    study, picks = replayed.study, comparable(replayed)
    if new := [policy for policy in more if policy.label not in replayed.labels]:
        others = comparable(evidence.replay_to_compare(db, study.with_policies(new)))
        picks = pl.concat([picks, others], how="diagonal_relaxed")
    left_out = pl.col("policy").is_in(list(alike)) & pl.col("value").is_null() & pl.col("gap").is_null()
    picks = picks.filter(~left_out.any().over("language", "seed"))
    table = comparison.summarize(picks, labels, study.higher_is_better, infer=False)
    return table.with_columns(withholding.beside_others("value"))


def by_language(
    db: duckdb.DuckDBPyConnection, replayed: Replayed, labels: Sequence[str] = ()
) -> pl.DataFrame:
    """A row per language and policy, as `replay compare --by language` gives it."""
    picks, tables = outcomes.added(db, comparable(replayed), replayed.study), []
    for part, languages in replayed.study.parts():
        study = part.within(languages or [])
        own = picks if languages is None else picks.filter(pl.col("language").is_in(languages))
        table = comparison.by_language(own, labels or replayed.labels, study.higher_is_better)
        tables.append(labelled(table.insert_column(0, pl.lit(study.task).alias("task")), study))
    table = pl.concat(tables).sort("language", maintain_order=True)
    return described(table.select(pl.exclude("note"), "note"), replayed, ["language"])


def described(table: pl.DataFrame, replayed: Replayed, within: Sequence[str] = ()) -> pl.DataFrame:
    """Adds `tune` and `uses_dev`, and to `note` how a row's score is to be read."""
    keys = [*within, "policy"]
    about = replayed.picks.group_by(keys).agg(pl.col("tune").first(), pl.col("uses_dev").any())
    for part in (about, evidence.readings(replayed, within)):
        table = table.join(part, on=keys, how="left", maintain_order="left")
    notes = [pl.col("reading"), pl.col("note")]
    if replayed.study.request.remaining_runs and "left_out" in table.columns:
        remaining = pl.format("on {} of {} runs", "runs", pl.col("runs") + pl.col("left_out"))
        notes.insert(0, pl.when(pl.col("left_out") > 0).then(remaining))
    note = pl.concat_str(notes, separator="; ", ignore_nulls=True).replace("", None)
    newer = cs.by_name("withheld", "over", require_all=False)  # last, so that the others keep their places
    return table.with_columns(note=note).select(
        cs.all() - newer - cs.by_name("reading", require_all=False), newer
    )


def count_configs(db: duckdb.DuckDBPyConnection, task: str) -> int:
    """How many its largest search has. Random searches may each try others. 1 where there was no search."""
    [(count,)] = db.execute(
        f"""SELECT coalesce(max(configs), 0) FROM (
                SELECT count(*) AS configs FROM run_index WHERE task = {literal(task)}
                GROUP BY language, seed, phase
            )"""
    ).fetchall()
    return int(count)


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
