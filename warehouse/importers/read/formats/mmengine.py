"""mmengine's `vis_data/scalars.json`, as MMDetection 3 and its kin write it.

No row names its split. In a training row `step` is the iteration. In a validation row it is the epoch, or
with `log_metric_by_epoch=False` the iteration.
"""

import re
from collections.abc import Mapping
from typing import Any

from ...log import Facts
from ..cells import unquoted
from ..log_file import Format, LogFile
from ..table import Record, Table

_PLACE = ("epoch", "iter", "step", "memory")
_OF_TRAINING = re.compile(r"iter|(.*[_/.])?lr")


def recognises(file: LogFile) -> bool:
    first = file.first_text.partition("\n")[0]
    if not first.startswith("{") or '"step"' not in first:
        return False
    is_timed = all(f'{name}":' in first for name in ("data_time", '"time', '"iter'))
    return is_timed or file.path.absolute().parent.name == "vis_data"


def _is_training(row: Mapping[str, Any]) -> bool:
    return any(map(_OF_TRAINING.fullmatch, row))


def read(file: LogFile) -> Table:
    rows = unquoted(file.json_lines())
    before: dict[int, Mapping[str, Any]] = {}  # a validation's line -> the training row before it
    trained: Mapping[str, Any] = {}
    for line, row in rows:
        if type(row.get("step")) is not int:
            raise file.error(line, "this row has no whole step. Mend or remove it.")
        if _is_training(row):
            trained = row
        elif trained:
            before[line] = trained
    validated = [(row["step"], before[line]) for line, row in rows if line in before]
    # A loop over iterations stays in epoch 0.
    unplaced = bool(validated) and not any(step for step, _ in validated)
    if unplaced:
        file.warn("gives every validation the step 0, so each is read as of the iteration logged before it.")
    by_epoch = not unplaced and (
        any(step < row["step"] or step == row.get("epoch") for step, row in validated)
        if validated
        else "epoch" in trained
    )
    records: list[Record] = []
    for line, row in rows:
        # With `log_with_hierarchy`, names begin with the split.
        scores = {re.sub("^(train|val)/", "", name): row[name] for name in row if name not in _PLACE}
        if _is_training(row):
            place = {"split": "train", "step": row["step"], "epoch": row.get("epoch") if by_epoch else None}
        else:
            at = before.get(line, row)["step"] if unplaced else row["step"]
            place = {"split": "val", "epoch" if by_epoch else "step": at}
            saved = file.path.absolute().parent.parent.parent / f"{'epoch' if by_epoch else 'iter'}_{at}.pth"
            place["checkpoint"] = saved if saved.is_file() else None
        records.append((line, place | scores))
    # That folder holds the same rows under the launch's time, and as events.
    claims = ["*"] if file.path.absolute().match("vis_data/scalars.json") else []
    return Table.of_records(
        file.path, "mmengine", records, facts=Facts(zero_is_untrained=True), claims=claims
    )


FORMAT = Format(("scalars.json",), recognises, read)
