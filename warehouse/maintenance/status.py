"""How far each run is."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..database.opening import reading
from ..database.records import require_task
from ..errors import ReplayError
from ..keys import KEY, RunKey
from ..storage.journals.run_log import is_busy
from ..wording import some

STATUSES = ("complete", "running", "interrupted", "failed", "pending")


class RunStatus(NamedTuple):
    task: str
    language: str
    seed: int
    phase: str
    status: str
    evaluations: int
    last_epoch: int | None
    checkpoints: int
    bytes: int
    error: str | None
    config: str

    @property
    def key(self) -> RunKey:
        return RunKey(*(getattr(self, name) for name in RunKey._fields))


def run_statuses(root: Path, tasks: Sequence[str] = (), languages: Sequence[str] = ()) -> list[RunStatus]:
    """Of these tasks and languages. None stands for all."""
    with reading(root) as db:
        for task in tasks:
            require_task(db, task)
        rows = db.execute(
            f"""WITH scored AS (
                   SELECT run_id, count(DISTINCT epoch) AS evaluations, max(epoch) AS last_epoch
                   FROM score_values GROUP BY run_id
               ),
               stored AS (
                   SELECT run_id, count(*) AS files, sum(bytes) AS bytes FROM checkpoint_files GROUP BY run_id
               )
               SELECT task, language, seed, phase, status, coalesce(evaluations, 0), last_epoch,
                      coalesce(files, 0), coalesce(bytes, 0), error, config
               FROM run_index LEFT JOIN scored USING (run_id) LEFT JOIN stored USING (run_id)
               WHERE $tasks = [] OR list_contains($tasks, task) ORDER BY task, phase DESC, {KEY}""",
            {"tasks": list(tasks)},
        ).fetchall()
    runs = list(map(RunStatus._make, rows))
    known = sorted({run.language for run in runs})
    if unknown := [language for language in languages if language not in known]:
        raise ReplayError(f"There is no language {unknown[0]!r}. The languages are: {some(known, 20)}.")
    # A killed process cannot say that it stopped, but it does let go of its run's lock.
    return [
        run._replace(status="interrupted") if run.status == "running" and not is_busy(root, run.key) else run
        for run in runs
        if run.language in languages or not languages
    ]
