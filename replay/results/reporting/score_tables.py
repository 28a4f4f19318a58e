"""`replay table`: the scores of `compare` or `rank`, as a paper prints them."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import duckdb
import polars as pl

from warehouse.errors import ReplayError
from warehouse.wording import counted, some

from ...checkpoints.opening import opened
from ...engine.study import NotInTask, for_each
from ...own import tables, withholding
from ...policies.specs import Policy
from ...request import Request
from ...sql_text import literal
from .. import evidence, notices, rankings
from ..replayed import Replayed
from . import captions
from .series import is_share

log = logging.getLogger(__name__)

FORMATS = ("table", "latex", "markdown", "csv", "json")
_RUN = ["language", "seed"]
_RESERVED = ("task", "policy", "language", "metric")  # by CSV and JSON


@dataclass(frozen=True)
class Look:
    format: str
    names: Mapping[str, str] = field(default_factory=dict)  # of policies, tasks and languages
    percent: bool | None = None  # None: where the metric is a share
    decimals: int | None = None
    side_by_side: int | None = None

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise ReplayError(f"The format is one of {', '.join(FORMATS)}, not {self.format!r}.")
        if self.decimals not in (None, *range(tables.MAX_PLACES + 1)):
            raise ReplayError(f"A table has 0 to {tables.MAX_PLACES} decimals, not {self.decimals!r}.")
        if self.side_by_side not in (None, *range(1, 10)):
            raise ReplayError(f"A table has 1 to 9 parts side by side, not {self.side_by_side!r}.")

    def name(self, label: str) -> str:
        return self.names.get(label, label)


def table(request: Request, by: str, look: Look) -> str:
    """A table for each task, with a column for each policy. By system, it is the other way round."""
    if by not in ("policy", "system"):
        raise ReplayError(f"`by` is 'policy' or 'system', not {by!r}.")
    every = by == "system" and bool(request.tasks)
    with opened(request, every) as (db, found):
        replayed = for_each(found, lambda study: evidence.replay_to_compare(db, study), every)
        notices.announce_all(request, replayed)
        replayed = [one for one in replayed if every or one.picks.height]
        if not replayed:
            raise ReplayError("There are no main runs yet. `replay status` shows what is recorded.")
        _require_known_names(replayed, look)
        if by == "system":
            made = list(_of_systems(db, replayed, look))
        else:
            made = for_each(replayed, lambda one: _of_policies(db, one, look))
    return tables.render_scores(made, look.format, look.side_by_side)


def _of_policies(db: duckdb.DuckDBPyConnection, one: Replayed, look: Look) -> "tables.ScoreTable":
    study, named = one.study, _named(one.study.request.policies, look)
    scored = evidence.comparable(one).filter(pl.col("value").is_not_null() | pl.col("gap").is_not_null())
    if len(named) == 1:
        scored = scored.with_columns(own_work=False)  # Alone, it is compared with nothing.
    notices.announce_withheld(study.task, withholding.causes(scored, "policy"))
    baseline, first = scored.filter(pl.col("policy") == one.labels[0]), next(iter(named))
    if not baseline["value"].count():
        raise NotInTask(f"{study.task} has no score under {one.labels[0]}, which the others are paired with.")
    remarks = []
    if left_out := (total := one.picks.n_unique(_RUN)) - baseline.height:
        why = f"unfinished or without a score under {first}"
        remarks.append(f"Left out, as {why}: {left_out} of {counted(total, 'run')}.")
    columns = [tables.Column(policy.label, name, policy.file.upper_bound) for name, policy in named.items()]
    return _table(
        db, [one], named, look, remarks,
        labels={"task": look.name(study.task)},
        runs=_runs(scored.join(baseline, on=_RUN, how="semi"), "policy"),
        columns=columns,
        languages=one.picks["language"],
    )  # fmt: skip


def _of_systems(
    db: duckdb.DuckDBPyConnection, systems: Sequence[Replayed], look: Look
) -> Iterator["tables.ScoreTable"]:
    ranked = rankings.of_systems(db, systems)
    for warning in ranked.warnings:
        log.warning("%s", warning)
    notices.announce_withheld("rank", ranked.table)
    keys = ["task", *_RUN]
    everything = pl.concat(system.picks.select(keys) for system in systems)
    kept, languages = ranked.kept, ranked.kept["language"].unique()
    remarks = []
    if lost := sorted(set(everything["language"]) - set(languages)):
        remarks.append(f"Left out, as not every system has a score: {some(list(map(look.name, lost)))}.")
    total = everything.filter(pl.col("language").is_in(languages.implode())).n_unique(keys)
    if left_out := total - kept.n_unique(keys):
        remarks.append(f"Left out, as unfinished or without a score: {left_out} of {counted(total, 'run')}.")
    rivals = [replace(system, study=system.study.within(languages)) for system in systems]
    tasks = [system.study.task for system in systems]
    _require_distinct([look.name(task) for task in tasks])
    for name, policy in _named(ranked.study.request.policies, look).items():
        yield _table(
            db, rivals, {name: policy}, look, remarks,
            labels={"policy": name + " (upper bound)" * policy.file.upper_bound},
            runs=_runs(kept.filter(pl.col("policy") == policy.label), "task"),
            columns=[tables.Column(task, look.name(task), policy.file.upper_bound) for task in tasks],
            languages=languages,
        )  # fmt: skip


def _table(
    db: duckdb.DuckDBPyConnection, systems: Sequence[Replayed], named: Mapping[str, Policy], look: Look,
    remarks: Sequence[str], *, labels: Mapping[str, str], runs: pl.DataFrame,
    columns: Sequence["tables.Column"], languages: pl.Series,
) -> "tables.ScoreTable":  # fmt: skip
    studies = [system.study for system in systems]
    percent = look.percent
    if percent is None:
        percent = all(is_share(db, study, "reported") for study in studies)
    configs = {look.name(study.task): _search_sizes(db, study.task, languages) for study in studies}
    subject = (
        f"on {look.name(studies[0].task)}" if len(studies) == 1 else f"by system, under {next(iter(named))}"
    )
    rows = []
    for language in languages.unique().sort():
        own = studies[0].of_language(language)
        rows.append(tables.Language(language, look.name(language), str(own.reported), own.higher_is_better))
    method = [*captions.method(systems, named, configs), *remarks]
    title = captions.title(studies[0], subject, percent)
    made = tables.ScoreTable(
        labels, runs, columns, rows, len(systems) == 1, percent, look.decimals, title, method
    )
    if not any(score for row in made.body for score in row.scores):
        raise ReplayError(f"The table would be empty: {withholding.causes(runs, 'column')['note'][0]}.")
    return made


def _runs(picks: pl.DataFrame, column: str) -> pl.DataFrame:
    return picks.select(
        *_RUN,
        "value",
        "gap",
        "own_work",
        "scale",
        "seedless",
        column=column,
        exhausted=pl.col("status") == "exhausted",
    )


def _search_sizes(db: duckdb.DuckDBPyConnection, task: str, languages: pl.Series) -> tuple[int, int]:
    """The fewest configs of a search in these languages, and the most."""
    [(least, most)] = db.execute(
        f"""SELECT min(configs), max(configs) FROM (
                SELECT count(*) AS configs FROM run_index
                WHERE task = {literal(task)} AND phase = 'main'
                  AND list_contains({literal(languages.unique().to_list())}, language)
                GROUP BY language, seed
            )"""
    ).fetchall()
    return least, most


def _named(policies: Sequence[Policy], look: Look) -> dict[str, Policy]:
    names = [look.names.get(policy.label) or captions.policy_name(policy) for policy in policies]
    _require_distinct(names)
    return dict(zip(names, policies, strict=True))


def _require_distinct(names: Sequence[str]) -> None:
    [(name, times)] = Counter([*names, *_RESERVED]).most_common(1)
    if times > 1:
        raise ReplayError(f"Two columns would be named {name!r}. Rename one with --name OLD=NEW.")


def _require_known_names(replayed: Sequence[Replayed], look: Look) -> None:
    known = {label for one in replayed for label in (one.study.task, *one.labels, *one.picks["language"])}
    if unknown := [label for label in look.names if label not in known]:
        raise ReplayError(f"--name: the table has no policy, task or language {unknown[0]!r}.")
