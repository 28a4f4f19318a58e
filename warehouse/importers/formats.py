"""Which reader a file needs, and the readers of Parquet, JSON and JoeyNMT logs."""

import json
import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from ..errors import ReplayError
from .delimited import open_text, read_delimited
from .names import Vocabulary
from .source import LINE, NotALog, Table
from .trainer_state import history_records

log = logging.getLogger(__name__)

Record = tuple[int, Mapping[str, Any]]  # the line, and its cells

_CHUNK_ROWS = 250_000
_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".pq"}
_OTHER_FORMATS = {
    b"PK\x03\x04": "a workbook or an archive. Save or unpack it as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook. Save it as CSV",
    b"\x1f\x8b": "compressed. Unpack it first",
}


def may_be_log(path: Path) -> bool:
    """Whether a file found in a folder is worth opening."""
    name = path.name.lower()
    return path.suffix.lower() in _SUFFIXES or "tfevents" in name or name.endswith("validations.txt")


def read_table(path: Path, encoding: str | None, vocabulary: Vocabulary) -> Table:
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1":
        return _read_parquet(path)
    if "tfevents" in path.name:
        from .event_files import read_events  # Needs an extra.

        return read_events(path)
    for signature, what in _OTHER_FORMATS.items():
        if start.startswith(signature):
            raise NotALog(f"{path} is {what}.")
    with open_text(path, encoding) as file:
        opening = file.read(4096).lstrip()
    if re.match(r"\{|\[\s*[{\]]", opening):
        return _read_json(path, encoding)
    if re.match(r"steps:\s*\d", opening, re.IGNORECASE):
        return _from_records(path, "JoeyNMT", _joeynmt_records(path, encoding))
    return read_delimited(path, encoding, vocabulary)


def _read_parquet(path: Path) -> Table:
    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    rows = scan.select(pl.len()).collect().item()
    numbered = scan.with_row_index(LINE, 1)
    chunks = (numbered.slice(start, 4 * _CHUNK_ROWS).collect() for start in range(0, rows, 4 * _CHUNK_ROWS))
    return Table(path, "Parquet", scan.collect_schema().names(), chunks, "row")


def _read_json(path: Path, encoding: str | None) -> Table:
    with open_text(path, encoding) as file:
        try:
            first = json.loads(next(line for line in file if line.strip()))
        except json.JSONDecodeError:
            first = None
        if first is not None and any(line.strip() for line in file):
            return _from_records(path, "JSON Lines", _json_lines(path, encoding))
        file.seek(0)
        try:
            document = json.load(file)
        except json.JSONDecodeError as error:
            raise ReplayError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    if isinstance(document, dict) and isinstance(document.get("log_history"), list):
        return _from_records(path, "transformers", history_records(path, document), "entry")
    entries = document if isinstance(document, list) else [document]
    records = ((number, entry) for number, entry in enumerate(entries, 1) if isinstance(entry, dict))
    return _from_records(path, "JSON", records, "entry")


def _json_lines(path: Path, encoding: str | None) -> Iterator[Record]:
    with open_text(path, encoding) as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                record = json.loads(line)
            except json.JSONDecodeError as error:
                if line.endswith("\n"):
                    raise ReplayError(
                        f"{path}, line {number}: not valid JSON ({error.msg}). Mend or remove that line."
                    ) from None
                log.warning("%s ends in a line that is cut short, which is left out.", path)
                return
            if not isinstance(record, dict):
                raise NotALog(f"{path}, line {number}: each line must be a JSON object.")
            yield number, record


def _joeynmt_records(path: Path, encoding: str | None) -> Iterator[Record]:
    """Lines such as `Steps: 1000  Loss: 7.1  bleu: 1.3  *`. Every score is of the validation set."""
    with open_text(path, encoding) as file:
        for number, line in enumerate(file, 1):
            cells = {name.lower(): value for name, value in re.findall(r"([^\s:]+):\s*(\S+)", line)}
            step = cells.pop("steps", None)
            record = {"step": step, **{f"validation/{name}": value for name, value in cells.items()}}
            if (path.parent / f"{step}.ckpt").is_file():
                record["checkpoint"] = str(path.parent.absolute() / f"{step}.ckpt")
            yield number, record


def _from_records(path: Path, format: str, records: Iterable[Record], row_name: str = "line") -> Table:
    chunks, remaining = [], iter(records)
    while batch := [(line, _flat(record)) for line, record in islice(remaining, _CHUNK_ROWS // 10)]:
        names = dict.fromkeys(name for _, record in batch for name in record)
        cells = {name: [record.get(name) for _, record in batch] for name in names}
        lines = pl.Series(LINE, [line for line, _ in batch], pl.UInt32)
        chunks.append(pl.DataFrame([lines, *(pl.Series(n, cells[n], pl.String) for n in names)]))
    rows = pl.concat(chunks, how="diagonal") if chunks else pl.DataFrame()
    columns = [name for name in rows.columns if name != LINE]
    return Table(path, format, columns, rows.iter_slices(_CHUNK_ROWS), row_name)


def _flat(record: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Cells as text, which keeps labels as they are. `{"dev": {"loss": 1}}` gives `dev/loss`."""
    cells: dict[str, str] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            cells |= _flat(value, f"{prefix}{name}/")
        elif value is not None:
            cells[prefix + name] = str(value)
    return cells
