"""LightGBM's and XGBoost's `evals_result` as JSON: for each set and metric, one value a boosting round."""

import re
from typing import Any

from ....directions import known_direction
from ....errors import ReplayError
from ....wording import some
from ..log_file import Format, LogFile
from ..names import SPLITS, plain
from ..table import Table

# What each library calls the sets that it is given no names for.
_LIGHTGBM, _XGBOOST = re.compile(r"valid_\d+"), re.compile(r"validation_\d+")


def _is_scores(value: Any) -> bool:
    return isinstance(value, dict) and bool(value) and all(type(one) is list for one in value.values())


def recognises(file: LogFile) -> bool:
    sets = file.json_object
    if not sets or not all(map(_is_scores, sets.values())):
        return False
    metrics = {metric for scores in sets.values() for metric in scores}
    if any(map(file.vocabulary.counts_time, metrics)):
        return False
    names = [plain(name) for name in sets]
    return any(_LIGHTGBM.fullmatch(name) or _XGBOOST.fullmatch(name) for name in names) or (
        any(name in SPLITS for name in names) and any(known_direction(one) is not None for one in metrics)
    )


def read(file: LogFile) -> Table:
    sets = file.json_object
    if len(lengths := {len(values) for scores in sets.values() for values in scores.values()}) > 1:
        raise ReplayError(
            f"{file.path} has lists of {min(lengths)} and of {max(lengths)} values, so their rounds cannot "
            "be matched. Put null where a round has no value."
        )
    dev = _unnamed_dev(file, list(sets))
    records = (
        (round, {"epoch": round, "split": "dev" if name == dev else name, "metric": metric, "value": value})
        for name, scores in sets.items()
        for metric, values in scores.items()
        for round, value in enumerate(values, 1)
    )
    return Table.of_records(file.path, "LightGBM or XGBoost", records, "round")


def _unnamed_dev(file: LogFile, names: list[str]) -> str | None:
    splits = {name: file.vocabulary.split(name) for name in names}
    open_ = [
        name for name, split in splits.items() if _LIGHTGBM.fullmatch(split) or _XGBOOST.fullmatch(split)
    ]
    if "dev" in splits.values() or not open_:
        return None
    if len(open_) == len(names) == 2 and _XGBOOST.fullmatch(splits[open_[1]]):
        file.warn(
            f"has two sets. As in XGBoost's early stopping the last, {open_[1]}, is read as dev. If it is "
            f"the test set, pass --map {open_[0]}=dev --map {open_[1]}=test."
        )
    elif len(open_) > 1:
        raise ReplayError(
            f"{file.path} does not say which of {some(open_)} is the dev set. Name it, and any test set, as "
            f"in --map {open_[-2]}=dev --map {open_[-1]}=test."
        )
    return open_[-1]


FORMAT = Format(("evals_result.json", "evals_results.json"), recognises, read)
