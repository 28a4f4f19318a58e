"""DVCLive's file for each metric, such as `dvclive/plots/metrics/eval/acc.tsv`."""

from dataclasses import replace

from ..log_file import Format, LogFile
from ..table import Table
from . import csv_table


def _depth(file: LogFile) -> int | None:
    """How many folders lie between the run's and the file."""
    folders = file.path.absolute().parent.parts[::-1]
    return next((n + 2 for n in range(4) if folders[n : n + 2] == ("metrics", "plots")), None)


def recognises(file: LogFile) -> bool:
    return file.path.suffix == ".tsv" and bool(_depth(file)) and "step" in file.first_text.partition("\n")[0]


def read(file: LogFile) -> Table:
    table = csv_table.read(file)
    if len(table.columns) <= 3 and (depth := _depth(file) or 0) > 2:
        # The column is named after the file alone, and the folders hold the rest of the metric's name.
        name, folders = table.columns[-1], file.path.absolute().parent.parts[2 - depth :]
        whole = name if "/" in name else "/".join([*folders, name])
        chunks = (chunk.rename({name: whole}) for chunk in table.chunks)
        table = replace(table, columns=[*table.columns[:-1], whole], chunks=chunks)
    return replace(table, format="DVCLive", own_folders=_depth(file) or 0, is_named=False)


FORMAT = Format((), recognises, read)
