"""What `pick` and `compare` give for a request, with their notices."""

from typing import TYPE_CHECKING

from warehouse.database.opening import reading
from warehouse.errors import ReplayError
from warehouse.keys import RunKey

from ..checkpoints.opening import opened, withholding
from ..engine import picks
from ..engine.study import for_each, studies
from ..request import Request

if TYPE_CHECKING:
    import polars as pl

    from ..checkpoints.combining.dispatch import Dispatcher
    from ..checkpoints.combining.scoring import ScoringFunction

_STORED_ONLY = (
    "-- Combined models get their stored scores. One that `replay pick` has not scored is `unscored` here.\n"
)


def pick(request: Request, dispatcher: "Dispatcher | None" = None) -> "pl.DataFrame":
    with opened(request, dispatcher=dispatcher) as (db, found):
        replayed = for_each(found, lambda study: picks.replay(db, study))
    import polars as pl  # Only now, as in picks.replay.

    from . import notices

    for one in replayed:
        notices.announce(one)
    return pl.concat(one.picks.select(picks.PICK_COLUMNS) for one in replayed)


def score(request: Request, function: "ScoringFunction", again: bool) -> "pl.DataFrame":
    from ..checkpoints.combining.dispatch import Dispatcher
    from ..checkpoints.combining.scoring_again import score_again

    if not callable(function):
        raise ReplayError(
            f'The scoring function comes first, as in score(evaluate, "average:5"), not {function!r}.'
        )
    with Dispatcher(function) as dispatcher:
        left = score_again(request, dispatcher) if again else {}
        picked = pick(request, dispatcher)
    for row in picked.drop_nulls("members").iter_rows(named=True) if left else ():
        key = RunKey(row["task"], row["language"], row["seed"], "main", row["config"] or "")
        if why := left.get((key, tuple(row["members"]))):
            raise ReplayError(
                f"{row['policy']} of {key} cannot be scored again: {why}. Its stored score stays."
            )
    return picked


def compare(request: Request, by: str) -> "pl.DataFrame":
    import polars as pl

    from . import comparisons, notices  # Loading the statistics would slow every `pick`.

    if by not in ("task", "language"):
        raise ReplayError(f"`by` is 'task' or 'language', not {by!r}.")
    with opened(request) as (db, found):
        replayed = comparisons.replay_all(db, found)
        table = pl.concat(
            comparisons.summary(one) if by == "task" else comparisons.by_language(db, one) for one in replayed
        )
    for one in replayed:
        notices.announce(one, comparing=True)
    notices.announce_pairs(table)
    return table


def sql(request: Request) -> str:
    with reading(request.warehouse) as db:
        query = picks.show_sql(db, studies(db, withholding(db, request)))
    return _STORED_ONLY * request.combines + query
