"""The `loss.tsv` of Flair up to 0.4.1. Later versions write a plain table.

`_` stands for a missing score, and a set that was not scored begins with an empty cell too many.
"""

import re

from ..delimited import named, rows
from ..log_file import Format, LogFile
from ..names import plain
from ..table import Table

_HEADER = re.compile(r"(?i)TIMESTAMP\W.*TRAIN_(F-SCORE|SPEARMAN).*DEV_LOSS")


def read(file: LogFile) -> Table:
    (_, header), *lines = rows(file, lambda cells: "timestamp" in map(plain, cells))
    records = []
    for line, cells in lines:
        row = named(file, line, list(filter(None, header)), list(filter(None, cells)))
        records.append((line, {name: cell for name, cell in row.items() if cell != "_"}))
    return Table.of_records(file.path, "Flair", records)


FORMAT = Format(("loss.tsv",), lambda file: bool(_HEADER.search(file.first_text)), read)
