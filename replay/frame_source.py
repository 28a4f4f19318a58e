"""Frames in place of files. With `data=`, one is imported into a warehouse that lasts for one call."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from warehouse.errors import ReplayError
from warehouse.storage.layout import Location

if TYPE_CHECKING:
    import polars as pl

_NAME = "data"  # of the task and the language, where the frame names none
_OPTIONS = (
    "task", "language", "seed", "phase", "config", "mapping", "higher_is_better", "lower_is_better", "rule",
    "shared_model", "unit", "replace",
)  # fmt: skip
_IMPORT_FLAGS = ("replay import", "--map", "--unit", "--rule", "--shared-model", "--replace")
_HOW_TO_PASS = (
    "\nWith data=, give the options of `replay import` as keywords of `import_logs`, as in "
    'data_options={"lower_is_better": "slips", "mapping": {"it": "step"}}.'
)


@contextmanager
def warehouse_for(warehouse: Location, data: Any, options: Mapping[str, Any] | None) -> Iterator[Location]:
    """`warehouse` itself where there is no `data`."""
    if data is None:
        if options:
            raise ReplayError("data_options says how to read data=, which is missing.")
        yield warehouse
        return
    if warehouse is not None:
        raise ReplayError("Give data= or warehouse=, not both.")
    if unknown := [name for name in options or {} if name not in _OPTIONS]:
        raise ReplayError(f"data_options has no {unknown[0]!r}. It takes: {', '.join(_OPTIONS)}.")
    from warehouse import import_logs

    with tempfile.TemporaryDirectory(prefix="replay-") as folder:
        file, root = _written(data, Path(folder, _NAME)), Path(folder, "warehouse")
        try:
            import_logs(file, warehouse=root, **options or {})
            yield root
        except ReplayError as error:
            message = str(error).replace(str(file), "data=")
            advice = _HOW_TO_PASS * any(flag in message for flag in _IMPORT_FLAGS)
            raise ReplayError(message + advice) from None


def _written(data: Any, folder: Path) -> Path:
    """As CSV, which keeps every digit. The importer reads the most shapes in it, and it needs no PyArrow."""
    import polars as pl

    folder.mkdir()
    path = folder / f"{_NAME}.csv"
    data = data.collect() if isinstance(data, pl.LazyFrame) else data
    if isinstance(data, pl.DataFrame):
        # No score or label is a list or an object.
        data.select(~(pl.selectors.nested() | pl.selectors.object())).write_csv(path)
    elif hasattr(data, "to_csv") and hasattr(data, "columns"):
        if data.columns.nlevels > 1:
            raise ReplayError("data= has several levels of column names. Join them, as in dev_accuracy.")
        labels = [name for name in data.index.names if name is not None and name not in data.columns]
        (data.reset_index(labels) if labels else data).to_csv(path, index=False)
    else:
        raise ReplayError(
            f"data= takes a Polars or pandas DataFrame, not a {type(data).__name__}. For files, use "
            "`import_logs`."
        )
    _require_one_metric(data)
    return path


def _require_one_metric(data: Any) -> None:
    """The importer takes the `dev` and `test` of `replay.curves` for the metric that `metric` names."""
    if {"metric", "select_on"} <= set(data.columns):
        for metric, selected in set(zip(data["metric"], data["select_on"], strict=True)):
            if str(metric).partition("/")[2] != str(selected).partition("/")[2]:
                raise ReplayError(
                    f"data= holds {selected} and {metric}. Drop the columns metric and select_on, and name "
                    "the scores like dev_loss and test_accuracy."
                )


def as_table(table: Any) -> "Path | pl.DataFrame":
    """What `fit` and `predict` read: a file, or a Polars frame."""
    import polars as pl

    if isinstance(table, str | os.PathLike):
        return Path(table)
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return table.lazy().collect()
    if hasattr(table, "to_csv") and hasattr(table, "columns"):  # Polars would need PyArrow to take it.
        if table.columns.nlevels > 1:
            raise ReplayError("The frame's columns have several levels of names. Give each column one name.")
        # A named index is a column that `set_index` has moved.
        keeps_index = any(name is not None and name not in table.columns for name in table.index.names)
        return pl.read_csv(table.to_csv(index=keeps_index).encode(), infer_schema=False, raise_if_empty=False)
    raise ReplayError(f"Give a file's path, or a Polars or pandas frame, not a {type(table).__name__}.")
