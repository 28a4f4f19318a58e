"""The export format: a Parquet file of one task's runs, one row a run."""

import base64
import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import duckdb
import zstandard

from ..database.connections import is_damage, lack_of_room
from ..database.records import COMBINATIONS, read_overwritten
from ..errors import DamagedFile, ReplayError
from ..keys import KEY
from ..storage.layout import literal
from ..storage.task_record import Definition, TaskRecord
from . import bits

VERSION = 3
_MARK = "checkpoint_replay_export"
_PRIVATE_PROVENANCE = {"files", "host", "hostname", "user", "command", "pid"}
_LOCAL_PATH = re.compile(r"""(^|[\s"'=])(~?/[^\s/]|[A-Za-z]:\\|\\\\)""")
_PARQUET = f"FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 9, KV_METADATA {{{_MARK}: '{VERSION}'}}"

_COMBINATIONS = """STRUCT(
    digest VARCHAR, method VARCHAR, epochs BIGINT[], weights DOUBLE[],
    scores STRUCT(split VARCHAR, metric VARCHAR, value DOUBLE)[],
    outcomes STRUCT(split VARCHAR, bits VARCHAR)[], mark VARCHAR,
    files STRUCT(epoch BIGINT, path VARCHAR, stamp VARCHAR, sha256 VARCHAR)[], corrected_at DOUBLE
)[]"""
_SINCE_FORMAT_2 = (
    "config VARCHAR DEFAULT ''",
    "hyperparameters VARCHAR DEFAULT '{}'",
    "untrained_epoch BIGINT",
    f"combinations {_COMBINATIONS}",
)

_ROWS = f"""
WITH chosen AS (
    FROM read_json($staged, format = 'newline_delimited', hive_partitioning = false,
                   maximum_object_size = 268435456, columns = {{
        run_id: 'INTEGER', provenance: 'VARCHAR',
        outcomes: 'STRUCT(split VARCHAR, epochs BIGINT[], examples INTEGER, flips VARCHAR)[]'
    }})
),
curves AS (
    SELECT run_id, list_sort(list({{split: split, metric: metric, epoch: epoch, value: value}})) AS scores
    FROM score_values SEMI JOIN chosen USING (run_id)
    GROUP BY run_id
),
names AS (
    SELECT run_id, list_sort(list(struct_pack(epoch, name, path, stamp, sha256))) AS checkpoint_names
    FROM checkpoint_names SEMI JOIN chosen USING (run_id)
    WHERE $private
    GROUP BY run_id
),
combined AS (
    SELECT run_id,
           list(struct_pack(
               digest, method, epochs, weights, scores, outcomes, mark,
               files := [{{epoch: f.epoch, path: if($private, f.path, NULL),
                          stamp: if($private, f.stamp, NULL), sha256: f.sha256}} FOR f IN files],
               corrected_at
           ) ORDER BY digest) AS combinations
    FROM ({COMBINATIONS}) SEMI JOIN chosen USING (run_id)
    GROUP BY run_id
)
SELECT {KEY}, status, origin, chosen.provenance, $definition AS definition, scores,
       [{{split: o.split, epochs: o.epochs, examples: o.examples, flips: from_base64(o.flips)}}
        FOR o IN outcomes] AS outcomes,
       checkpoint_names, hyperparameters::VARCHAR AS hyperparameters, untrained_epoch, combinations
FROM chosen JOIN run_index USING (run_id)
LEFT JOIN curves USING (run_id) LEFT JOIN names USING (run_id) LEFT JOIN combined USING (run_id)
ORDER BY phase, {KEY}
"""


def is_export(path: Path) -> bool:
    """Whether `replay export` wrote the file. Refuses one in a newer format."""
    with path.open("rb") as file:
        if file.read(4) != b"PAR1":
            return False
    with reading_file(path), duckdb.cursor() as db:
        query = "SELECT decode(value) FROM parquet_kv_metadata(?) WHERE key = encode(?)"
        found = db.execute(query, [literal(path), _MARK]).fetchall()
    if found and found[0][0] not in map(str, range(1, VERSION + 1)):
        raise ReplayError(
            f"{path} has export format {found[0][0]}, from a newer version of replay; this one reads "
            f"formats up to {VERSION}. Upgrade checkpoint-replay to read it."
        )
    return bool(found)


@contextmanager
def reading_file(path: Path) -> Iterator[None]:
    try:
        yield
    except (duckdb.OutOfMemoryException, duckdb.InterruptException):
        raise
    except (duckdb.Error, zstandard.ZstdError, ValueError, LookupError, TypeError, RecursionError) as error:
        if lack_of_room(error) or is_damage(error):
            raise
        reason = str(error).splitlines()[0]
        raise DamagedFile(
            f"Cannot read {path}, which seems damaged. Copy or write it again. ({reason})"
        ) from None


def open_file(db: duckdb.DuckDBPyConnection, path: Path) -> Definition:
    """Put the file's rows in the temporary table `incoming`, and return their task."""
    with reading_file(path):
        db.execute(
            "CREATE OR REPLACE TEMP TABLE incoming AS FROM read_parquet(?, hive_partitioning = false)",
            [literal(path)],
        )
        for column in _SINCE_FORMAT_2:
            db.execute(f"ALTER TABLE incoming ADD COLUMN IF NOT EXISTS {column}")
        db.execute(f"ALTER TABLE incoming ALTER combinations TYPE {_COMBINATIONS}")  # Format 3 added fields.
        [(task, definition)] = db.execute("SELECT DISTINCT task, definition FROM incoming").fetchall()
        fields = json.loads(definition)
        directions = fields.pop("higher_is_better")
        return Definition(TaskRecord(**fields | {"task": task}), directions)


def leave_out_overwritten(db: duckdb.DuckDBPyConnection) -> None:
    """This connection no longer sees the scores that a pick would withhold, so they do not travel."""
    db.execute(
        """CREATE TEMP TABLE combinations AS FROM combinations
           WHERE [run_id::VARCHAR, digest] NOT IN (SELECT unnest(?::JSON::VARCHAR[][]))""",
        [json.dumps(read_overwritten(db, "true"))],
    )


def write_incoming(db: duckdb.DuckDBPyConnection, path: Path) -> None:
    db.execute(f"COPY incoming TO $path ({_PARQUET})", {"path": str(path)})


def write_runs(
    db: duckdb.DuckDBPyConnection,
    definition: Definition,
    run_ids: Sequence[int],
    path: Path,
    *,
    private: bool,
) -> None:
    """`private` keeps what must not leave this machine: local paths and the names of checkpoints."""
    chosen = "run_id IN (SELECT unnest(?::JSON::INTEGER[]))"
    ids = [json.dumps(list(run_ids))]
    runs = db.execute(f"SELECT run_id, language, provenance FROM run_index WHERE {chosen}", ids).fetchall()
    outcomes: dict[int, list[dict[str, Any]]] = {run_id: [] for run_id in run_ids}
    db.execute(
        f"""SELECT run_id, split, bit_length(correct),
                   list(epoch ORDER BY epoch), list(correct::VARCHAR ORDER BY epoch)
            FROM outcome_bits WHERE {chosen} GROUP BY ALL ORDER BY 1, 2, 3""",
        ids,
    )
    while row := db.fetchone():
        run_id, split, examples, epochs, rows = row
        flips = base64.b64encode(bits.pack(rows)).decode()
        outcomes[run_id].append({"split": split, "epochs": epochs, "examples": examples, "flips": flips})
    record = definition.record
    if not private:
        # The command holds local paths.
        languages = {language for _, language, _ in runs}
        data = {language: checksum for language, checksum in record.data.items() if language in languages}
        record = replace(record, command=None, data=data)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        staged = Path(folder, "runs.jsonl")
        with staged.open("w", encoding="utf-8") as file:
            for run_id, _, provenance in runs:
                kept = provenance if private else json.dumps(_shareable(json.loads(provenance)))
                run = {"run_id": run_id, "provenance": kept, "outcomes": outcomes[run_id]}
                print(json.dumps(run), file=file)
        db.execute(
            f"COPY ({_ROWS}) TO $path ({_PARQUET})",
            {
                "staged": literal(staged),
                "private": private,
                "definition": json.dumps(asdict(record) | {"higher_is_better": definition.higher_is_better}),
                "path": str(path),
            },
        )


def _shareable(value: Any) -> Any:
    if isinstance(value, dict):
        kept = {name: _shareable(item) for name, item in value.items() if name not in _PRIVATE_PROVENANCE}
        return {name: item for name, item in kept.items() if item is not None}
    if isinstance(value, list):
        return [_shareable(item) for item in value]
    return None if isinstance(value, str) and _LOCAL_PATH.search(value) else value
