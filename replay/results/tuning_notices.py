"""What a user must hear about how the configs were chosen."""

from collections.abc import Iterator

import duckdb

from warehouse.wording import counted, some

from ..engine.compiler import Queries
from ..engine.tuning import NO_DEV_SCORE
from ..policies.headers import Trait
from ..policies.specs import Policy

_SMALLER_SEARCHES = """
SELECT language, seed, count(*) OVER () FROM task_runs WHERE phase = 'main' AND run_id >= 0 AND {wanted}
GROUP BY language, seed
HAVING count(*) < (SELECT count(DISTINCT config) FROM task_runs WHERE phase = 'main' AND run_id >= 0)
ORDER BY language, seed LIMIT 1
"""
# Where no config can win, or one is censored or has yet to be scored, the pick itself says so.
_PASSED_OVER = """
SELECT position, run_id, language, seed, config, objection
FROM config_scores JOIN task_runs USING (run_id)
ANTI JOIN (FROM entries WHERE status = 'censored') USING (position, run_id)
ANTI JOIN (FROM entries WHERE status IN ('no_weights', 'unscored')) USING (position, language, config)
WHERE position IN (SELECT position FROM config_scores WHERE config_score IS NULL) AND {wanted}
QUALIFY config_score IS NULL AND count(config_score) OVER (PARTITION BY position, draw, language, seed) > 0
"""
_ALIKE = """
SELECT list(position ORDER BY position), runs, example FROM (
    SELECT position, count(DISTINCT run_id) AS runs, min((language, seed, config, objection)) AS example
    FROM ({runs}) WHERE list_contains({positions}::INTEGER[], position) GROUP BY position
) GROUP BY runs, example ORDER BY 1
"""


def on_tuning(db: duckdb.DuckDBPyConnection, queries: Queries, wanted: str) -> Iterator[str]:
    """Follows `tuning.judge`. `wanted` is the condition for the languages that get picks."""
    policies = queries.policies

    def alike(runs: str, positions: list[int]) -> Iterator[tuple[str, str, str, str | None]]:
        """The policies, how many of those runs they have, one of them, and the rule's objection to it."""
        query = _ALIKE.format(runs=runs.format(wanted=wanted), positions=positions)
        for some_of_them, count, (language, seed, config, objection) in db.execute(query).fetchall():
            whom = some([policies[at].label for at in some_of_them], 4)
            yield whom, counted(count, "run"), f"{config} in {language} (seed {seed})", objection

    if labels := [policy.label for policy in policies.values() if _stops_among_too_many(policy)]:
        yield f"for {some(labels, 4)}, runs stop as they do in the whole search, not in a smaller one."
    rules = {at: policy.tuning.rule.file for at, policy in policies.items()}
    if any(policy.tuning.config is None for policy in policies.values()):
        for language, seed, searches in db.execute(_SMALLER_SEARCHES.format(wanted=wanted)).fetchall():
            yield (
                f"some configs are missing from {searches:,} of the searches, "
                f"such as {language} (seed {seed}). `replay pick --each-config` shows what there is."
            )
    by_dev = [at for at, rule in rules.items() if not rule.upper_bound]
    for whom, runs, example, objection in alike(_PASSED_OVER, by_dev):
        yield f"for {whom}, {runs} could not win, such as {example}: {objection or NO_DEV_SCORE}."


def _stops_among_too_many(policy: Policy) -> bool:
    fewer = policy.tuning.trials is not None or Trait.TRAINS_ONE in policy.tuning.rule.file.traits
    return fewer and Trait.COMPARES_CONFIGS in policy.file.traits
