"""The table that `spacy train` prints, or its logger's `output_file`. Every score is of the dev set."""

import re
from typing import Any

from ....run_facts import Ending
from ...log import Facts
from ..console_logs import FILES, mentions, plain_lines
from ..log_file import Format, LogFile
from ..names import metric_name
from ..table import NotALog, Record, Table

_HEADER = re.compile(r"(?m)^ *E +# +(LOSS .*SCORE) *$")
_JSON = re.compile(r'\{"epoch": ?\d+, ?"step": ?\d+, ?"losses": ?\{.*"scores": ?\{')
_ROW = re.compile(r" *\d+ +(\d+)((?: +(?:-?\d+\.\d\d|nan|inf))+) *\n?")


def read(file: LogFile) -> Table:
    if _JSON.match(file.first_text):
        records = [(line, _of_json(entry)) for line, entry in file.json_lines()]
        return Table.of_records(file.path, "spaCy", records, facts=Facts(kept_by="weighted_score"))
    names: list[str] = []
    rows: list[tuple[int, str, dict[str, str]]] = []
    ending: Ending | None = None
    for line, text in plain_lines(file):
        if header := _HEADER.match(text):
            names = [name.rstrip(".").lower() for name in re.findall(r"(?:LOSS )?\S+", header[1])]
        elif (row := _ROW.fullmatch(text)) and len(values := row[2].split()) == len(names):
            rows.append((line, row[1], dict(zip(names, values, strict=True))))
            ending = None
        elif "Saved pipeline to output directory" in text:
            ending = "finished"
        elif "Aborting and saving" in text:
            ending = "unfinished"
    if not rows:
        raise NotALog(f"{file.path} ends before spaCy's first evaluation.")
    # SCORE has two digits, too few to choose by. It is left out, and may show which column it repeats.
    printed: list[Record] = [
        (line, {"step": step} | {_named(name): value for name, value in cells.items() if name != "score"})
        for line, step, cells in rows
    ]
    facts = Facts(ending=ending, kept_by=_deciding([cells for _, _, cells in rows]))
    return Table.of_records(file.path, "spaCy", printed, facts=facts, claims=["model-best/*", "model-last/*"])


def _named(column: str) -> str:
    return f"train/{column}" if column.startswith("loss ") else f"dev/{column}"


def _of_json(entry: Any) -> dict[str, Any]:
    losses = {f"loss_{name}": value for name, value in entry.get("losses", {}).items()}
    scores = entry.get("scores", {}) | {"weighted_score": entry.get("score")}
    return {"step": entry.get("step"), "train": losses, "dev": scores}


def _deciding(rows: list[dict[str, str]]) -> str | None:
    def is_the_score(name: str) -> bool:
        return all(name in row and abs(float(row[name]) - 100 * float(row["score"])) <= 0.51 for row in rows)

    fitting = [name for name in rows[0] if not name.startswith(("loss ", "score")) and is_the_score(name)]
    return metric_name(fitting[0]) if len(fitting) == 1 else None


FORMAT = Format(FILES, lambda file: bool(_JSON.match(file.first_text)) or mentions(file, _HEADER), read)
