"""One task's picks, with what must be said about them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import duckdb

from ..engine import picks
from ..engine.study import Study
from . import tuning_notices

if TYPE_CHECKING:
    import polars as pl

PICK_COLUMNS = (
    "task", "language", "seed", "policy", "asked_epoch", "epoch", "stopped_at", "dev", "test", "status",
    "reason", "finished", "upper_bound", "draws", "epoch_sd", "score_sd", "checkpoint",
    "metric", "select_on", "dev_only", "unit", "config", "members", "tune", "uses_dev", "schedule", "note",
)  # fmt: skip
# The reason of a pick that is sound, and has nothing to be scored on.
NO_TEST_SET = "the task has no test set"


@dataclass(frozen=True)
class Replayed:
    """One task's picks: a row per language, seed and policy, and per config too if the request says so.

    Beside PICK_COLUMNS, `picks` has
      run_id       null, as is `config`, where no one config is the winner
      value        the reported score (test, or dev in a dev-only study); null unless the pick is scored
      draw_values  that score in each draw, for a policy that draws
      trained      the epochs that the policy would have trained, in all the configs that it tried
      fold_epochs  the part of those that its folds took
      last_epoch   where the recording ends, for a censored or exhausted pick
      needs_epoch  how far a censored or exhausted pick needs the run trained, where that is known
      weights      one for each of several members, whose scores are stored under `digest`; else null
      tied         the run_id of each config that the row is a mean over
      method       what the policy says of its method: `note` without the words on a schedule
    and, for a policy that combines runs,
      seeds        those that took part, where the pick has no `seed`
      member_runs  the run_id of each member, where the pick has no `run_id`
      scored_in    the run_id under which its `digest` is found
      combined_by  average or vote
      set_size     how many checkpoints it combines, also where it is a mean over sets
    """

    study: Study
    picks: "pl.DataFrame"
    remarks: tuple[str, ...] = ()  # warnings about how the configs were chosen

    @property
    def labels(self) -> list[str]:
        return [policy.label for policy in self.study.request.policies]

    @property
    def counted(self) -> "pl.DataFrame":
        """The picks that count in a comparison."""
        return self.picks if self.study.request.include_unfinished else self.picks.filter("finished")


def replay(db: duckdb.DuckDBPyConnection, study: Study) -> Replayed:
    remarks: list[str] = []
    rows = picks.run(
        db, study, lambda queries, wanted: remarks.extend(tuning_notices.on_tuning(db, queries, wanted))
    )
    if study.lacks_test_set:
        import polars as pl

        is_model = pl.col("reason").str.contains(f"no finite {study.reported}", literal=True)
        rows = rows.with_columns(reason=pl.when(is_model).then(pl.lit(NO_TEST_SET)).otherwise("reason"))
    return Replayed(study, rows, tuple(dict.fromkeys(remarks)))
