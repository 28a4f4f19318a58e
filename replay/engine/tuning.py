"""The second step: from a pick in each run to one config for each language and seed."""

from collections.abc import Mapping

import duckdb

from warehouse.wording import counted, some

from ..policies.headers import Trait
from ..policies.specs import Policy
from ..sql_text import Expression, literal, nested, table, with_steps
from . import shortlist
from .compiler import Queries
from .executor import blamed, store
from .study import NotInTask

WORST_FIRST = ["no_weights", "unscored", "no_data", "censored", "exhausted", "ok"]
NO_DEV_SCORE = "it has no finite dev score at its pick"


def is_needed(queries: Queries) -> bool:
    """Whether there is a choice to make. Refuses a request for configs that the task does not have."""
    task, configs = queries.study.task, queries.configs
    for policy in queries.policies.values():
        named, trials = policy.tuning.config, policy.tuning.trials
        if named is not None and named not in configs:
            has = f"It has: {some(configs, 20)}" if any(configs) else "Its runs are not part of a search"
            raise NotInTask(f"{task} has no config {named!r} for {policy.label}. {has}.")
        if trials is not None and trials > max(1, len(configs)):
            raise NotInTask(f"{task} has only {counted(len(configs), 'config')}, too few for {policy.label}.")
    return len(configs) > 1 and not queries.study.request.each_config


def steps(queries: Queries) -> dict[str, str]:
    """What `tuned` reads, for a query that stands alone."""
    config_scores = "\nUNION ALL\n".join(f"({nested(query)})" for query in _config_scores(queries))
    return _inputs(queries) | {"config_scores": config_scores}


def judge(db: duckdb.DuckDBPyConnection, queries: Queries) -> None:
    """Fills the temporary tables that `tuned` reads."""
    for name, query in _inputs(queries).items():
        store(db, name, query)
    for number, (query, policies) in enumerate(_config_scores(queries).items()):
        with blamed(f"The tuning rule {policies[0].tuning.rule.label}"):
            store(db, "config_scores", query, append=number > 0)


def tuned(queries: Queries) -> str:
    rows = (
        (position, policy.tuning.drawn, _trains_one(policy, queries), policy.tuning.by_name)
        for position, policy in queries.policies.items()
    )
    listed = table("listed", ["position", "trials", "trains_one", "by_name"], rows)
    tunings = f"SELECT * REPLACE (trials::BIGINT AS trials) {listed}"
    query = queries.step("tuned", worst_first=WORST_FIRST, no_dev_score=NO_DEV_SCORE)
    query = with_steps([("tunings", tunings)], f"FROM ({nested(query)})")
    return shortlist.with_all_epochs(query) if shortlist.applies(queries) else query


def _trains_one(policy: Policy, queries: Queries) -> bool:
    """Where the languages share a model, a rule gets the scores of others only by training every config."""
    traits = policy.tuning.rule.file.traits
    return Trait.TRAINS_ONE in traits and (Trait.NO_SCORES in traits or not queries.study.record.shared_model)


def _inputs(queries: Queries) -> dict[str, str]:
    first, run_picks = {}, queries.run_picks()
    if shortlist.applies(queries):
        first, run_picks = {"shortlist": shortlist.query(queries)}, shortlist.narrowed(run_picks)
    entries = f"FROM ({nested(queries.step('entries'))})"
    return first | {
        "entries": with_steps([("run_picks", run_picks)], entries, once={"run_picks"}),
        "candidates": queries.step("candidates"),
    }


def _config_scores(queries: Queries) -> dict[str, list[Policy]]:
    """A query for each rule, which scores the configs for all the policies that it tunes."""
    groups: dict[str, dict[int, Policy]] = {}
    for position, policy in queries.policies.items():
        rule = policy.tuning.rule
        groups.setdefault(f"{rule.file.name} {rule.given}", {})[position] = policy
    return {_rule_over_picks(queries, group): list(group.values()) for group in groups.values()}


def _rule_over_picks(queries: Queries, policies: Mapping[int, Policy]) -> str:
    study, first = queries.study, next(iter(policies.values()))
    rule, source, direction = first.tuning.rule, "candidates", 1
    if rule.file.upper_bound:
        reported = "dev" if study.dev_only else "test"
        source = f"(SELECT * REPLACE ({reported} AS dev) FROM entries)"
        direction = study.direction(study.reported)
    elif Trait.NO_SCORES not in rule.file.traits:
        if study.selection_problem:
            raise NotInTask(
                f"{study.selection_problem} {first.label} needs them to choose a config, "
                "unless it has config=NAME or tune=none."
            )
        direction = study.direction(study.selected)
    return queries.step(
        "config_scores",
        candidates=Expression(source),
        positions=Expression(", ".join(map(literal, policies))),
        direction=direction,
        rule=Expression(nested(queries.over_curves(rule))),
    )
