"""DVCLive's file for each metric, such as `dvclive/plots/metrics/eval/acc.tsv`."""

from ..delimited import named, rows
from ..log_file import Format, LogFile
from ..table import Table


def _depth(file: LogFile) -> int | None:
    """How many folders lie between the run's and the file."""
    folders = file.path.absolute().parent.parts[::-1]
    return next((n + 2 for n in range(4) if folders[n : n + 2] == ("metrics", "plots")), None)


def recognises(file: LogFile) -> bool:
    return file.path.suffix == ".tsv" and bool(_depth(file)) and "step" in file.first_text.partition("\n")[0]


def read(file: LogFile) -> Table:
    (_, header), *lines = rows(file, lambda cells: "step" in cells)
    depth = _depth(file) or 0
    if "/" not in header[-1] and depth > 2:
        # The column is named after the file alone, and the folders hold the rest of the metric's name.
        header[-1] = "/".join([*file.path.absolute().parent.parts[2 - depth :], header[-1]])
    records = ((line, named(file, line, header, cells)) for line, cells in lines)
    return Table.of_records(file.path, "DVCLive", records, own_folders=depth, is_named=False)


FORMAT = Format((), recognises, read)
