"""JoeyNMT's lines such as `Steps: 1000  Loss: 7.1  bleu: 1.3  *`. Every score is of the validation set."""

import re

from ..log_file import Format, LogFile
from ..table import Table


def read(file: LogFile) -> Table:
    records = []
    for number, line in file.lines():
        cells = {name.lower(): value for name, value in re.findall(r"([^\s:]+):\s*(\S+)", line)}
        step = cells.pop("steps", None)
        record = {"step": step, **{f"validation/{name}": value for name, value in cells.items()}}
        if (checkpoint := file.path.parent.absolute() / f"{step}.ckpt").is_file():
            record["checkpoint"] = checkpoint
        records.append((number, record))
    return Table.of_records(file.path, "JoeyNMT", records)


FORMAT = Format(("*validations.txt",), lambda file: bool(re.match(r"(?i)steps:\s*\d", file.first_text)), read)
