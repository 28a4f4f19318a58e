"""The `.log.json` of mmcv 1, as MMDetection 2 and its kin write it. `mode` names each row's split.

A validation's `iter` is mostly the number of its own batches, and so says nothing about when it ran.
"""

import re
from itertools import pairwise

from ..cells import unquoted
from ..log_file import Format, LogFile
from ..table import Record, Table

_PLACE = ("mode", "epoch", "iter", "memory")


def recognises(file: LogFile) -> bool:
    text = file.first_text
    if not text.startswith("{") or file.vocabulary.maps("mode"):
        return False  # With --map, the user has said what its columns are.
    is_named = file.path.name.lower().endswith(".log.json")
    if '"env_info"' in text or (is_named and '"config"' in text):  # Long settings open the file.
        return file.is_json_lines
    return all(f'"{name}"' in text for name in _PLACE[:3]) and (is_named or '"data_time"' in text)


def read(file: LogFile) -> Table:
    lines = unquoted(file.json_lines())
    rows = [(line, row) for line, row in lines if row.keys() >= {"mode", "epoch", "iter"}]
    for line, row in rows:
        if not all(isinstance(row[name], int | float) for name in ("epoch", "iter")):
            raise file.error(line, "this row's epoch or iter is no number. Mend or remove it.")
    trained = [row for _, row in rows if row["mode"] == "train"]
    by_epoch = _is_by_epoch(str(lines[0][1].get("config")) if lines else "", rows)
    counts_batches = len({row["iter"] for _, row in rows if row["mode"] != "train"}) == 1
    of_training = {name for row in trained for name in row}
    records: list[Record] = []
    step = 0
    for line, row in rows:
        scores = {name: value for name, value in row.items() if name not in _PLACE and type(value) is not str}
        # Some versions add the validation's scores to the row of its training step.
        is_joint = not by_epoch and row["mode"] != "train" and "data_time" in row and "memory" in row
        if row["mode"] == "train" or is_joint or not counts_batches:
            step = row["iter"]
        if is_joint:
            scores = {name: value for name, value in scores.items() if name not in of_training}
        place = {"epoch": row["epoch"]} if by_epoch else {}
        if row["mode"] == "train" or not by_epoch:
            place["step"] = step
        saved = file.path.absolute().with_name(
            f"epoch_{row['epoch']}.pth" if by_epoch else f"iter_{step}.pth"
        )
        if row["mode"] != "train" and saved.is_file():
            place["checkpoint"] = saved
        records.append((line, place | {"split": row["mode"], **scores}))
    claims = ["tf_logs/*", file.path.stem]
    return Table.of_records(file.path, "mmcv", records, claims=claims)


def _is_by_epoch(config: str, rows: list[Record]) -> bool:
    if runner := re.search(r"(Epoch|Iter)BasedRunner", config):
        return runner[1] == "Epoch"
    trained = [row for _, row in rows if row["mode"] == "train"]
    if turns := [b["iter"] <= a["iter"] for a, b in pairwise(trained) if b["epoch"] > a["epoch"]]:
        return all(turns)  # Within epochs, `iter` starts again in each.
    validated = [row["epoch"] for _, row in rows if row["mode"] != "train"]
    return len(set(validated)) == len(validated)


FORMAT = Format(("*.log.json",), recognises, read)
