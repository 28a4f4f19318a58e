"""SpeechBrain's lines such as `epoch: 1, lr: 1.00e-03 - train loss: 6.00 - valid WER: 9.00`."""

import re
from typing import Any

from ...points import FINAL
from ..log_file import Format, LogFile
from ..table import Record, Table

_SIGN = re.compile(r"(?im)^(epoch|step)s?: \d.* - (train|valid) [^:\n]+: \S")
_CELL = re.compile(r"(?:^|, | - )([^:,]+?): ([^\s,]+)")


def read(file: LogFile) -> Table:
    records: list[Record] = []
    for line, text in file.lines():
        cells: dict[str, Any] = {name.lower(): value for name, value in _CELL.findall(text.strip())}
        if "epoch loaded" in cells:  # The weights may be an average, and each test set has such a line.
            cells = {"split": FINAL + "test"} | {
                name.removeprefix("test "): value for name, value in cells.items() if name.startswith("test ")
            }
            records.append((line, cells))
            continue
        scores = {
            name: name.split(" ", 1) for name in cells if name.startswith(("train ", "valid ", "test "))
        }
        place: dict[str, Any] = {
            name: cells[name] for name in ("epoch", "step", "steps", "lr") if name in cells
        }
        for split in dict.fromkeys(split for split, _ in scores.values()):
            own = {metric: cells[name] for name, (of, metric) in scores.items() if of == split}
            records.append((line, {"split": split, **place, **own}))
    return Table.of_records(file.path, "SpeechBrain", records, claims=["save/*", "log.txt", "env.log"])


FORMAT = Format(("train_log.txt",), lambda file: bool(_SIGN.search(file.first_text)), read)
