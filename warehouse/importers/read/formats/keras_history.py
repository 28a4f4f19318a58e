"""Keras's `history.history` as JSON: a list for each metric, with one value an epoch."""

from typing import Any

from ....directions import known_direction
from ....errors import ReplayError
from ..log_file import Format, LogFile
from ..table import Table


def _columns(file: LogFile) -> dict[str, list[Any]]:
    document = file.json_object
    if isinstance(document.get("history"), dict):  # The whole `History`, whose `epoch` lies beside it.
        document = {"epoch": document.get("epoch"), **document["history"]}
    columns = {}
    for name, values in document.items():
        if isinstance(values, dict) and list(values) == list(map(str, range(len(values)))):
            values = list(values.values())  # as pandas writes a column
        if isinstance(values, list) and values and not isinstance(values[0], dict):
            columns[name] = values
    return columns


def recognises(file: LogFile) -> bool:
    """Settings and the results of loads have lists too, but seldom of a dev score or a training loss."""
    columns = _columns(file)
    only_lists = len(columns) == len(file.json_object)
    return any(
        (split, metric) == ("train", "loss")
        or (split == "dev" and (only_lists or known_direction(metric) is not None))
        for split, metric in file.vocabulary.series((None, name) for name in columns).values()
    )


def read(file: LogFile) -> Table:
    columns = _columns(file)
    scores = [name for _, name in file.vocabulary.series((None, name) for name in columns)]
    clocks = [name for name in columns if file.vocabulary.counts_time(name)]
    shortest, *_, longest = sorted([*scores, *clocks] * 2, key=lambda name: len(columns[name]))
    if (epochs := len(columns[longest])) != len(columns[shortest]):
        raise ReplayError(
            f"{file.path} has {epochs} values of {longest!r} and {len(columns[shortest])} of {shortest!r}, "
            "as with validation_freq, so their epochs cannot be matched. Put null where an epoch has no "
            f"value, or leave out the lists of one length, as in --map '{longest}=ignore'."
        )
    columns = {name: values for name, values in columns.items() if len(values) == epochs}
    if not clocks:
        columns = {"epoch": list(range(epochs)), **columns}
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return Table.of_records(file.path, "Keras history", enumerate(rows, 1), "entry")


FORMAT = Format(("history.json",), recognises, read)
