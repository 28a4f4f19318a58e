"""The policies that are compared where the user names none. No score has a say in which they are."""

from dataclasses import replace

import duckdb
import polars as pl

from ..checkpoints.opening import withholding
from ..engine.study import Study, among
from ..policies import specs
from ..sql_text import literal
from .evidence import comparable
from .replayed import Replayed

# They stay even without a score, so that the verdict can say why.
_ALWAYS = ("devset", "last")
# The combinations that every language has a score of.
_STORED = """
WITH runs AS (SELECT run_id, language FROM run_index WHERE task = {task} AND phase = 'main' AND {languages}),
scored AS (
    SELECT language, method, len(epochs) AS size, epochs[-1] AS last,
           round(weights[-2] / weights[-1], 6) AS decay
    FROM combinations JOIN runs USING (run_id)
    SEMI JOIN (FROM combination_scores WHERE {reported}) USING (run_id, digest)
    WHERE len(epochs) > 1 AND list_unique(epochs) = len(epochs)
)
SELECT CASE WHEN decay < 1 THEN 'ema' ELSE method END AS kind, last, size, decay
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
    study = study.with_policies(specs.parse([*labels, *_stored(db, study)]))
    return replace(study, request=withholding(db, study.request))


def uncombined(db: duckdb.DuckDBPyConnection, study: Study) -> Study:
    """The `proposed` policies that pick one checkpoint. The others count only with stored scores."""
    return study.with_policies(one for one in proposed(db, study).request.policies if not one.combines)


def _stored(db: duckdb.DuckDBPyConnection, study: Study) -> list[str]:
    """The widest stored window of each kind, and the combinations that a dev set may have chosen."""
    query = _STORED.format(
        task=literal(study.task), languages=among(study.request.languages), reported=study.reported.condition
    )
    rows = db.execute(query).fetchall()
    windows = [row for row in rows if row[1] is not None]
    # Later rows are wider, and take the place of earlier ones.
    widest = {
        (kind, last): f"{kind}:{decay if kind == 'ema' else size},at={last}"
        for kind, last, size, decay in windows
    }
    votes, averages, emas = (
        [label for (own, _), label in widest.items() if own == kind] for kind in ("vote", "average", "ema")
    )
    labels = [*(averages or emas)[-1:], *votes[-2:]]
    if study.selection_problem:
        return labels
    longest, budget = max((last for _, last in widest), default=0), study.record.rule_epochs
    # Lest a combination win only because it trains for longer.
    as_long = [f"devset:{longest}"] if budget and longest > budget else []
    # Which policy chose an average's members is not stored, so `top` is tried at each size.
    sizes = sorted({size for kind, last, size, _ in rows if kind == "average" and last is None})
    return [*as_long, *(f"top:{size}" for size in sizes[:3]), *labels]


def answerable(replayed: Replayed) -> Replayed:
    """Without the policies that lack a score in some run, and with only the widest `top`."""
    picks = comparable(replayed).filter(pl.col("gap").is_null().all().over("policy"))
    whole = set(picks.drop_nulls("value")["policy"])
    tops = [label for label in replayed.labels if label in whole and label.startswith("top:")]
    return only(replayed, [label for label in replayed.labels if label in {*whole, *_ALWAYS} - {*tops[:-1]}])


def only(replayed: Replayed, labels: list[str]) -> Replayed:
    kept = [policy for policy in replayed.study.request.policies if policy.label in labels]
    picks = replayed.picks.filter(pl.col("policy").is_in(labels))
    return replace(replayed, study=replayed.study.with_policies(kept), picks=picks)
