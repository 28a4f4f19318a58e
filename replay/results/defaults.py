"""The policies that are compared where the user names none. No score has a say in which they are."""

from dataclasses import replace

import duckdb
import polars as pl

from warehouse.keys import HELDOUT
from warehouse.storage.journals.combination_log import WEIGHTS_FOLLOW

from ..checkpoints.opening import withholding
from ..engine.study import Study, among
from ..policies import specs
from ..sql_text import literal
from .evidence import comparable
from .replayed import NO_TEST_SET, Replayed

# They stay even without a score, so that the verdict can say why.
_ALWAYS = ("devset", "last")
_ON_FOLDS = ("holdout", "refit", "cv")
_FOLD = "SELECT 1 FROM run_index WHERE task = ? AND phase = 'fold1' LIMIT 1"
# The combinations that every language has a score of. One across runs counts if all seeds vote in it.
_STORED = """
WITH runs AS (
    SELECT run_id, language, seed, count(DISTINCT seed) OVER (PARTITION BY language) AS seeds
    FROM run_index WHERE task = {task} AND phase = 'main' AND {languages}
),
scored AS (
    SELECT language, method, len(epochs) AS size, epochs[-1] AS last, contains(digest, {across}) AS across,
           round(weights[-2] / weights[-1], 6) AS decay
    FROM combinations JOIN runs USING (run_id)
    SEMI JOIN (FROM combination_scores WHERE {reported}) USING (run_id, digest)
    WHERE len(epochs) > 1 AND list_unique(epochs) = len(epochs)
    QUALIFY NOT across
         OR method = 'vote' AND seeds > 1
            AND count(DISTINCT seed) OVER (PARTITION BY language, digest) = seeds
)
SELECT CASE WHEN across THEN 'seeds' WHEN decay < 1 THEN 'ema' ELSE method END AS kind, last, size, decay
FROM scored GROUP BY GROUPING SETS ((kind, last, size, decay), (kind, size, decay))
HAVING count(DISTINCT language) = (SELECT count(DISTINCT language) FROM runs)
ORDER BY last, size, decay
"""


def proposed(db: duckdb.DuckDBPyConnection, study: Study) -> Study:
    """The study with more policies than `answerable` will keep."""
    labels = ["last"]
    if not study.selection_problem:
        labels = ["devset", "devlang", *["devmean"] * study.record.shared_model, "last"]
    if study.dev_only:  # Nothing may be compared with devset on the scores that it selected on.
        labels.reverse()
    if study.reported.split != HELDOUT and db.execute(_FOLD, [study.task]).fetchall():
        # Without scores, only a pick that can be checked out is of use.
        labels += ["cv"] if study.lacks_test_set else _ON_FOLDS
    study = study.with_policies(specs.parse([*labels, *_stored(db, study)]))
    return replace(study, request=withholding(db, study.request))


def uncombined(db: duckdb.DuckDBPyConnection, study: Study) -> Study:
    """The `proposed` policies that pick one checkpoint. The others count only with stored scores."""
    return study.with_policies(one for one in proposed(db, study).request.policies if not one.combines)


def _stored(db: duckdb.DuckDBPyConnection, study: Study) -> list[str]:
    """The widest stored window of each kind, and the combinations that a dev set may have chosen."""
    query = _STORED.format(
        task=literal(study.task),
        languages=among(study.request.languages),
        reported=study.reported.condition,
        across=literal(WEIGHTS_FOLLOW),
    )
    rows = db.execute(query).fetchall()
    windows = [row for row in rows if row[1] is not None]
    budget = study.record.rule_epochs
    # Later rows are wider, and take the place of earlier ones.
    widest = {
        (kind, last): f"{kind}:{decay if kind == 'ema' else size},at={last}"
        if kind != "seeds"
        else f"vote:{size}{f',at={last}' * (last != budget)},seeds=vote"
        for kind, last, size, decay in windows
    }
    votes, averages, emas, of_seeds = (
        [label for (own, _), label in widest.items() if own == kind]
        for kind in ("vote", "average", "ema", "seeds")
    )
    labels = [*(averages or emas)[-1:], *votes[-2:], *of_seeds[-1:]]
    if study.selection_problem:
        return labels
    longest = max((last for _, last in widest), default=0)
    # Lest a combination win only because it trains for longer.
    as_long = [f"devset:{longest}"] if budget and longest > budget else []
    # Which policy chose an average's members is not stored, so `top` is tried at each size.
    sizes = sorted({size for kind, last, size, _ in rows if kind == "average" and last is None})
    return [*as_long, *(f"top:{size}" for size in sizes[:3]), *labels]


def answerable(replayed: Replayed) -> Replayed:
    """Without the policies that lack a score in some run, and with only the widest `top`."""
    picks = comparable(replayed).filter(pl.col("gap").is_null().all().over("policy"))
    whole = set(picks.filter(pl.col("value").is_not_null() | (pl.col("reason") == NO_TEST_SET))["policy"])
    tops = [label for label in replayed.labels if label in whole and label.startswith("top:")]
    return only(replayed, [label for label in replayed.labels if label in {*whole, *_ALWAYS} - {*tops[:-1]}])


def only(replayed: Replayed, labels: list[str]) -> Replayed:
    kept = [policy for policy in replayed.study.request.policies if policy.label in labels]
    picks = replayed.picks.filter(pl.col("policy").is_in(labels))
    return replace(replayed, study=replayed.study.with_policies(kept), picks=picks)
