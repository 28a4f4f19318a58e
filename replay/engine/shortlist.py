"""A shortcut through a large search: a run that plainly lost needs no pick of its own.

It plainly lost if it finished, its rule fired, and a rival has a better dev score. It then causes no notice,
and adds only its epochs to the result.
"""

from ..policies.headers import Trait
from ..sql_text import nested, with_steps
from .compiler import Queries


def applies(queries: Queries) -> bool:
    if not queries.has_one_pick_a_run or queries.study.selection_problem:
        return False
    [policy] = queries.policies.values()
    by_dev_alone = Trait.BEST_DEV_WINS in policy.tuning.rule.file.traits and policy.tuning.drawn is None
    return by_dev_alone and not policy.file.method


def query(queries: Queries) -> str:
    """What the table `shortlist` holds. Reads `asked`."""
    return queries.step("shortlist", direction=queries.study.direction(queries.study.selected))


def narrowed(run_picks: str) -> str:
    kept = "WHERE run_id IN (SELECT unnest(kept) FROM shortlist)"
    steps = {name: f"FROM {name} {kept}" for name in ("task_runs", "asked")}
    return with_steps(steps.items(), f"FROM ({nested(run_picks)})", once=steps)


def with_all_epochs(tuned: str) -> str:
    return (
        "SELECT tuned.* REPLACE (trained + others_trained AS trained)\n"
        f"FROM ({nested(tuned)}) AS tuned JOIN shortlist USING (language, seed)"
    )
