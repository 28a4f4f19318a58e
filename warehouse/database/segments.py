"""The files of runs that have no journal, such as imported ones.

A segment is a folder with a Parquet file for each table, and holds the whole of every run that one command
added or altered in one task. It is never edited. Where segments have the same run, the later one counts.
"""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import duckdb

from ..errors import DamagedFile
from ..keys import IS_KEY, RunKey
from ..storage.layout import IMPORTS, literal, segment_folder
from . import repository

Segments = Mapping[int, Mapping[str, str]]  # number -> table -> checksum


def write(db: duckdb.DuckDBPyConnection, task: str, number: int, folder: Path) -> dict[str, str]:
    """Write the runs that are assigned to this segment. Returns the files' checksums."""
    folder.mkdir()
    checksums = {}
    runs = "FROM run_index WHERE task = $task AND segment = $number"
    queries = {"run_index": runs} | {
        table: f"SELECT *, $number AS segment FROM {table} WHERE run_id IN (SELECT run_id {runs})"
        for table in repository.RUN_TABLES
    }
    for table, query in queries.items():
        path = folder / f"{table}.parquet"
        copy = f"COPY ({query}) TO $path (FORMAT parquet, COMPRESSION snappy)"
        [(rows,)] = db.execute(copy, {"task": task, "number": number, "path": str(path)}).fetchall()
        if rows:
            checksums[table] = _checksum(path)
        else:
            path.unlink()
    return checksums


def load(db: duckdb.DuckDBPyConnection, root: Path, task: str, segments: Segments) -> None:
    """Add all the task's segments to a database that has none of its runs."""
    _require_sound(root, task, segments)
    if segments:
        tables = ("run_index", *repository.RUN_TABLES)
        repository.load_segments(db, {table: _files(root, task, segments, table) for table in tables})


def problems(root: Path, task: str, segments: Segments) -> Iterator[str]:
    for number, checksums in segments.items():
        for table, checksum in checksums.items():
            path = segment_folder(root, task, number) / f"{table}.parquet"
            if not path.exists() or _checksum(path) != checksum:
                fault = "fails its checksum" if path.exists() else "is missing"
                yield f"{path}, which holds imported runs of task {task!r}, {fault}."


def strays(task_folder: Path, segments: Segments) -> Iterator[str]:
    for folder in sorted(task_folder.glob(f"{IMPORTS}/[0-9]*")):
        if folder.name.isdigit() and int(folder.name) not in segments:
            yield f"The imported runs in {folder} are not read: their task's journal is cut short or gone."


def look_up(root: Path, key: RunKey, segments: Segments) -> tuple[str | None, str | None]:
    """Without the database: the run's origin, and the hyperparameters of its config."""
    if not segments:
        return None, None
    indexes = {number: {"run_index": tables["run_index"]} for number, tables in segments.items()}
    _require_sound(root, key.task, indexes)
    with duckdb.connect() as db:
        [found] = db.execute(
            f"""SELECT arg_max(origin, segment) FILTER ({IS_KEY}),
                       arg_max(hyperparameters, segment)
                           FILTER (config = ? AND hyperparameters::VARCHAR <> '{{}}')
                FROM read_parquet(?, hive_partitioning = false)""",
            [*key, key.config, _files(root, key.task, segments, "run_index")],
        ).fetchall()
    return found


def _require_sound(root: Path, task: str, segments: Segments) -> None:
    if problem := next(problems(root, task, segments), None):
        raise DamagedFile(
            f"{problem} Restore it from a copy, or delete the task's folder and import it again."
        )


def _files(root: Path, task: str, segments: Segments, table: str) -> list[str]:
    holding = [number for number, tables in segments.items() if table in tables]
    return [literal(segment_folder(root, task, number) / f"{table}.parquet") for number in holding]


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
