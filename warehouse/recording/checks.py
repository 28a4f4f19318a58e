"""What a new recorder checks first. It reads the files, so that no lock on the database can hide anything."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ..compatibility import require_directions, require_hyperparameters, require_may_share, require_unit
from ..database import segments
from ..database.opening import reading
from ..database.records import read_directions, read_tasks
from ..errors import ReplayError
from ..keys import IS_KEY, RunKey
from ..storage.journals import lines
from ..storage.journals.lines import Event
from ..storage.journals.task_log import TaskHistory
from ..storage.layout import DATABASE, RUN_JOURNAL, files_are_whole, run_folder, safe_name, task_folder

# Each recorder checked those before it, so a few speak for all.
_JOURNALS_READ = 20


class Claim(NamedTuple):
    """What a recorder says of its run and its task."""

    key: RunKey
    unit: str
    directions: Mapping[str, bool]
    hyperparameters: Mapping[str, Any]
    shared_model: bool


def check_against_old_database(root: Path, claim: Claim) -> None:
    """Opening one migrates it. Where a notebook prevents that, it still knows what the files do not."""
    if files_are_whole(root) or not (root / DATABASE).exists():
        return
    with reading(root) as db:
        for (origin,) in db.execute(f"SELECT origin FROM runs WHERE {IS_KEY}", claim.key).fetchall():
            _require_recorded(claim.key, origin)
        if record := read_tasks(db).get(claim.key.task):
            _require_fit(claim, record.unit, read_directions(db, record.task))


def check_against_files(root: Path, claim: Claim) -> list[Event]:
    """Returns what the task's journal has yet to be told. The caller holds the commit lock."""
    key, folder = claim.key, task_folder(root, claim.key.task)
    history = TaskHistory.read(root, key.task)
    own = list(_first_events([run_folder(root, key) / RUN_JOURNAL]))
    origin, hyperparameters = segments.look_up(root, key, history.segments)
    _require_recorded(
        key, own[0]["origin"] if own else origin or ("sweep" if key in history.planned else None)
    )

    others = list(_first_events(folder.glob(f"*/{RUN_JOURNAL}")))
    for event in own + others:
        _require_fit(claim, event["unit"], {})
    stated = {metric: higher for event in others for metric, higher in event["higher_is_better"].items()}
    stated |= {metric: higher for metric, higher in history.directions.items() if higher is not None}
    _require_fit(claim, history.record.unit if history.record else None, stated)

    if key.config and claim.hyperparameters:
        of_config = _first_events(folder.glob(f"*-{safe_name(key.config)}/{RUN_JOURNAL}"))
        for stored in (
            json.loads(hyperparameters or "{}"),
            *(e.get("hyperparameters", {}) for e in of_config),
        ):
            require_hyperparameters(key.task, key.config, stored, claim.hyperparameters)

    news: list[Event] = []
    if directions := dict(claim.directions.items() - history.directions.items()):
        news.append({"event": "directions", "higher_is_better": directions})
    if claim.shared_model and not history.shared_model:
        require_may_share(history.record)
        news.append({"event": "shared model"})
    return news


def _require_recorded(key: RunKey, origin: str | None) -> None:
    if origin not in (None, "recorder"):
        maker = "an import" if origin == "import" else "a sweep"
        raise ReplayError(f"{key} exists already, from {maker}. Record under another task, language or seed.")


def _require_fit(claim: Claim, unit: str | None, directions: Mapping[str, bool | None]) -> None:
    require_unit(claim.key.task, unit, claim.unit, "Record into another task.")
    require_directions(claim.key.task, directions, claim.directions)


def _first_events(paths: Iterable[Path]) -> Iterator[Event]:
    for path in islice(paths, _JOURNALS_READ):
        yield from islice(lines.read_events(path), 1)
