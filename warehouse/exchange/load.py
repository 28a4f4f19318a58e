"""Loading an export file into the database."""

import json
import logging
import time
from collections.abc import Mapping
from dataclasses import replace as with_fields
from pathlib import Path

import duckdb

from ..compatibility import join_copies, require_hyperparameters
from ..database import repository
from ..database.records import read_definition, read_tasks
from ..errors import ReplayError
from ..keys import IS_KEY, KEY, RunKey
from ..storage.layout import has_journal
from ..storage.task_record import Definition
from ..summary import ImportSummary
from . import bits, files
from .overlap import Overlap, drop_incoming, incoming_keys, overlaps

log = logging.getLogger(__name__)

# Their copy of a run may go further than ours.
_FITTING_COMBINATIONS = f"""
SELECT run_id, * EXCLUDE (run_id, files, corrected_at), coalesce(files, []) AS files,
       coalesce(corrected_at, 0) AS corrected_at
FROM (SELECT run_id, combination.* FROM arrived JOIN run_index USING ({KEY})
      WHERE list_max(combination.epochs)
            <= (SELECT max(epoch) FROM score_values WHERE run_id = run_index.run_id))
"""


def load_file(
    db: duckdb.DuckDBPyConnection,
    root: Path,
    path: Path,
    summary: ImportSummary,
    task: str | None,
    renamed: dict[str, str],
    *,
    replace: bool,
) -> None:
    """`task` renames the file's task. `renamed` remembers which that was, from one file to the next."""
    definition = files.open_file(db, path)
    if task:
        if (first := renamed.setdefault(task, definition.record.task)) != definition.record.task:
            raise ReplayError(
                f"The export holds several tasks ({first}, {definition.record.task}), and --task would give "
                "them one name. Leave --task out, or name only the files of one task."
            )
        db.execute("UPDATE incoming SET task = ?", [task])
        definition = definition._replace(record=with_fields(definition.record, task=task))
    adopt(db, definition, str(path), "Import it under another name with --task.")
    shared, unchanged = overlaps(db), []
    for key in incoming_keys(db):
        is_owned = has_journal(root, key)
        if not make_way(db, key, shared.get(key), summary, path, is_owned=is_owned, replace=replace):
            unchanged.append(key)
    with files.reading_file(path):
        insert_incoming(db, unchanged, shared, path, summary, replace=replace)


def adopt(db: duckdb.DuckDBPyConnection, definition: Definition, source: str, remedy: str) -> Definition:
    """Store the task, joined with the warehouse's task of that name."""
    task = definition.record.task
    if task in read_tasks(db):
        ours = read_definition(db, task)
        definition = join_copies(ours, definition, ("the warehouse", source), remedy)
        before, after = ours.record.dev_languages, definition.record.dev_languages
        if after is not None and before != after:
            log.warning("The development languages of %s are now %s.", task, ", ".join(after))
    repository.set_task(db, definition.record)
    repository.set_directions(db, task, definition.higher_is_better)
    return definition


def make_way(
    db: duckdb.DuckDBPyConnection,
    key: RunKey,
    overlap: Overlap | None,
    summary: ImportSummary,
    source: Path,
    *,
    is_owned: bool,
    replace: bool,
) -> bool:
    """Whether the incoming run has anything to add. A run with a journal `is_owned`, and never altered."""
    if overlap and overlap.difference:
        if is_owned or not replace:
            remedy = "" if is_owned else ", or pass --replace to keep the second"
            raise ReplayError(
                f"{overlap.describe(key, source)} Import it into another task or warehouse{remedy}."
            )
        repository.reset_run(db, overlap.run_id)
    elif overlap and (is_owned or not (overlap.only_theirs or overlap.they_know_more)):
        if overlap.only_theirs:
            log.warning("%s has more of %s, which was trained here and stays as it is.", source, key)
        summary.note_run(key, "unchanged")
        return False
    summary.note_run(key, "updated" if overlap and overlap.ours else "added")
    return True


def insert_incoming(
    db: duckdb.DuckDBPyConnection,
    unchanged: list[RunKey],
    shared: Mapping[RunKey, Overlap],
    source: Path,
    summary: ImportSummary,
    *,
    replace: bool,
) -> None:
    """Add what the warehouse lacks of the runs in `incoming`. The `unchanged` gain only combinations."""
    drop_incoming(db, [key for key in unchanged if key in shared and shared[key].difference])
    _require_same_configs(db)
    keep = f"""CREATE OR REPLACE TEMP TABLE arrived AS
                SELECT {KEY}, unnest(combinations) AS combination FROM incoming"""
    [(combinations,)] = db.execute(keep).fetchall()
    for key, overlap in shared.items():
        if overlap.disputes and not overlap.difference:
            if not replace:
                raise ReplayError(f"{overlap.describe(key, source)} To keep the second, pass --replace.")
            db.execute(
                f"""UPDATE arrived SET combination = struct_update(combination, corrected_at := ?::DOUBLE)
                    WHERE {IS_KEY} AND list_contains(?, combination.digest)""",
                [time.time(), *key, [digest for digest, *_ in overlap.disputes]],
            )
        if not overlap.difference and (overlap.they_combined_more or overlap.disputes):
            summary.note_new_combinations(key)
    drop_incoming(db, unchanged)
    repository.add_incoming(db)
    if combinations:
        repository.add_combinations(db, _FITTING_COMBINATIONS)
    for run_id, split, epochs, examples, flips in db.execute(
        "SELECT run_id, unnest(outcomes, max_depth := 2) FROM arriving"
    ).fetchall():
        repository.add_outcomes(db, run_id, split, epochs, bits.unpack(flips, len(epochs), examples))


def _require_same_configs(db: duckdb.DuckDBPyConnection) -> None:
    """Logs may give each seed its own trial 3, as a random search does, but no run has two."""
    for task, config, ours, theirs in db.execute(
        """SELECT DISTINCT task, config, ours.hyperparameters, theirs.hyperparameters
           FROM run_index ours JOIN incoming theirs USING (task, config)
           WHERE config <> '' AND ours.hyperparameters::VARCHAR <> theirs.hyperparameters
             AND (theirs.origin <> 'import' OR (ours.language, ours.seed) = (theirs.language, theirs.seed))"""
    ).fetchall():
        require_hyperparameters(task, config, json.loads(ours), json.loads(theirs))
