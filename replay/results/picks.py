"""What `pick`, `score` and `--show-sql` give for a request, with their notices."""

from typing import TYPE_CHECKING

from warehouse.database.opening import reading
from warehouse.errors import ReplayError
from warehouse.keys import RunKey

from ..checkpoints.opening import opened, withholding
from ..engine.finding import studies
from ..engine.picks import show_sql
from ..engine.study import for_each
from ..request import Request
from .replayed import PICK_COLUMNS, replay

if TYPE_CHECKING:
    import polars as pl

    from ..checkpoints.combining.dispatch import Dispatcher
    from ..checkpoints.combining.scoring import ScoringFunction

_STORED_ONLY = (
    "-- Combined models get their stored scores. One that `replay pick` has not scored is `unscored` here.\n"
)


def pick(request: Request, dispatcher: "Dispatcher | None" = None) -> "pl.DataFrame":
    with opened(request.for_models(), dispatcher=dispatcher) as (db, found):
        replayed = for_each(found, lambda study: replay(db, study))
    import polars as pl  # Only now, as in engine/picks.py.

    from . import notices

    notices.announce_all(request, replayed, comparing=False)
    return pl.concat(one.picks.select(PICK_COLUMNS) for one in replayed)


def score(request: Request, function: "ScoringFunction", again: bool) -> "pl.DataFrame":
    from ..checkpoints.combining import single_outcomes
    from ..checkpoints.combining.dispatch import Dispatcher
    from ..checkpoints.combining.scoring_again import score_again
    from ..checkpoints.combining.trainer_function import TrainerFunction, is_trainer

    if is_trainer(function):
        function = TrainerFunction(function)
    if not callable(function):
        raise ReplayError(
            f'The scoring function or Trainer comes first, as in score(evaluate, "average:5"), '
            f"not {function!r}."
        )
    with Dispatcher(function) as dispatcher:
        left = score_again(request.for_models(), dispatcher) if again else []
        picked = pick(request, dispatcher)
        singles = [
            (RunKey(row["task"], row["language"], row["seed"], "main", row["config"] or ""), row["epoch"])
            for row in picked.iter_rows(named=True)
            if len(row["members"] or ()) == 1
        ]
        if singles:
            single_outcomes.add(request.for_models(), singles, dispatcher, again)
    for key, combination, why in left:
        runs = combination.parts(key)
        own_labels = {name: {getattr(run, name) for run in runs} for name in key._fields if name != "phase"}
        for row in picked.iter_rows(named=True):
            # A pick across seeds or configs names none.
            is_there = all(
                {row[name]} == own or (row[name] is None and len(own) > 1) for name, own in own_labels.items()
            )
            if is_there and row["members"] == sorted(combination.epochs):
                raise ReplayError(
                    f"{row['policy']} of {key} cannot be scored again: {why}. Its stored score stays."
                )
    return picked


def sql(request: Request) -> str:
    with reading(request.warehouse) as db:
        query = show_sql(db, studies(db, withholding(db, request.for_models())))
    return _STORED_ONLY * request.combines + query
