"""Sockeye's `metrics`: a line for each checkpoint, such as `3  epoch=1  perplexity-val=9.2`."""

import re

from ....run_facts import Ending
from ...log import Facts
from ..log_file import Format, LogFile
from ..names import metric_name
from ..table import Record, Table

_SIGN = re.compile(r"\d+\t(\S+=\S+\t)*\S+-val=")
_SCORE = re.compile(r"(?!avg-sec|decode-walltime)(.+)-(train|val)")


def read(file: LogFile) -> Table:
    records: list[Record] = []
    cells: dict[str, str] = {}
    for line, text in file.lines():
        if not text.endswith("\n") and len(text.split()) <= len(cells):
            file.warn("ends in a line that is cut short, which is left out.")
            break
        number, *pairs = text.split()
        if not number.isdecimal():
            raise file.error(line, "it does not start with a checkpoint's number. Mend or remove that line.")
        cells = dict(pair.partition("=")[::2] for pair in pairs)
        named = filter(None, map(_SCORE.fullmatch, cells))
        record = {"step": number, "lr": cells.get("learning-rate")}
        record |= {f"{found[2]}/{found[1]}": cells[found[0]] for found in named}
        if (weights := file.path.absolute().with_name(f"params.{int(number):05d}")).is_file():
            record["checkpoint"] = str(weights)
        records.append((line, record))
    ending: Ending | None = "dev rule" if cells.get("converged") == "True" else None
    facts = Facts(ending=ending, kept_by=_optimized(file))
    claims = ["tensorboard/*", "vocab.*.json", "symbol.json"]
    return Table.of_records(file.path, "Sockeye", records, facts=facts, claims=claims)


def _optimized(file: LogFile) -> str | None:
    settings = file.path.with_name("args.yaml")
    text = settings.read_text(errors="replace") if settings.is_file() else ""
    return metric_name(found[1]) if (found := re.search(r"(?m)^optimized_metric: (\S+)", text)) else None


FORMAT = Format(("metrics",), lambda file: bool(_SIGN.match(file.first_text)), read)
