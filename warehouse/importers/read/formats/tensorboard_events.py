"""TensorBoard event files. The library is an extra, and is imported only when one is met."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from ...log import Facts, Position
from ..kept_by import dev_metric
from ..log_file import Format, LogFile, Turn
from ..names import ROLES, SPLITS, plain, split_and_metric
from ..schedules import ends_at_the_budget
from ..table import LINE, NotALog, Record, Table
from ..trainer_history import Score, ending_of, scores, table_of

_KERAS_EVALUATION = "^evaluation_(.+)_vs_iterations$"
_FRAMING_BYTES = 16  # A length and two checksums around each record.


_Scalar = tuple[int, int, str, float]  # the number of its event, its step, tag and value


def read(file: LogFile) -> Table:
    scalars, purged_from, arguments = _scalars(file)
    if not scalars:
        raise NotALog(f"{file.path} holds no scalars.")
    tags = {tag for _, _, tag, _ in scalars}
    is_trainers = any(
        re.fullmatch(r"(train|eval|test)/(.*_)?samples_per_second", tag) for tag in tags
    ) and all(tag.startswith(("train/", "eval/", "test/")) for tag in tags)
    if is_trainers:
        entries = _trainer_entries(scalars)
        rows = list(scores(entries))
        facts = _trainer_facts(file, [entry for _, entry in entries], rows, arguments)
        table = table_of(file.path, "TensorBoard", "event", rows, {}, facts)
    else:
        table = _table(file.path, scalars, tags)
    opened = re.search(r"tfevents\.(\d+)", file.path.name)
    facts = replace(
        table.facts,
        single_precision=True,
        file_per_call=True,
        purges_from=purged_from,
        opened_at=int(opened[1]) if opened else 0,
        started=int(opened[1]) if opened else None,
        host_in_folder=is_trainers,
    )
    return replace(table, facts=facts)


def _scalars(file: LogFile) -> tuple[list[_Scalar], int | None, dict[str, Any]]:
    """Those that stand, the first step that `purge_step` abandoned, and transformers' arguments."""
    from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
    from tensorboard.compat.proto.event_pb2 import Event, SessionLog

    scalars: list[_Scalar] = []
    purges, read_bytes, arguments = [], 0, {}
    for number, record in enumerate(RawEventFileLoader(str(file.path.absolute())).Load(), 1):
        read_bytes += len(record) + _FRAMING_BYTES
        event = Event.FromString(record)
        if event.HasField("session_log") and event.session_log.status == SessionLog.START:
            purges.append(event.step)
            scalars = [scalar for scalar in scalars if scalar[1] < event.step]
        for summary in event.summary.value:
            if (value := _scalar(summary)) is not None:
                scalars.append((number, event.step, summary.tag, value))
            elif summary.tag == "args/text_summary" and summary.tensor.string_val:
                with suppress(ValueError, TypeError, RecursionError):
                    arguments = dict(json.loads(summary.tensor.string_val[0]))
    if scalars and read_bytes < file.path.stat().st_size:
        file.warn(f"is cut short or damaged at byte {read_bytes}. What follows is left out.")
    return scalars, min(purges, default=None), arguments


def _trainer_facts(
    file: LogFile, entries: list[Mapping[str, Any]], rows: list[Score], arguments: dict[str, Any]
) -> Facts:
    """Training writes its arguments first, and its totals last. A later evaluate() writes neither."""
    steps, epochs = arguments.get("max_steps"), arguments.get("num_train_epochs")
    last_epoch = max(entry.get("epoch", 0) for entry in entries)
    if type(steps) is int and steps > 0:
        budget, is_spent = Position(step=steps), entries[-1]["step"] >= steps
    elif isinstance(epochs, int | float) and 0 < epochs < math.inf:
        # With gradient accumulation, older versions end a little short of the last epoch.
        has_totals = any("train_runtime" in entry for entry in entries)
        is_spent = epochs - last_epoch < (min(0.05 * epochs, 1) if has_totals else 1e-4)
        budget = Position(math.ceil(epochs), entries[-1]["step"] if is_spent else None)
    else:
        return Facts(ending="finished" if any("train_runtime" in entry for entry in entries) else None)
    best = "eval_" + str(arguments.get("metric_for_best_model")).removeprefix("eval_")
    beside = next((entry for entry in entries if best in entry), None)
    return Facts(
        ending="budget" if is_spent else ending_of(entries, rows),
        budget=budget,
        kept_by=dev_metric(file.vocabulary, *split_and_metric(best, beside)) if beside else None,
        rate_is_scheduled=ends_at_the_budget(str(arguments.get("lr_scheduler_type"))),
    )


def _trainer_entries(scalars: list[_Scalar]) -> list[Record]:
    """transformers writes an entry of its history a scalar at a time, and the epoch last."""
    entries: list[Record] = []
    entry: dict[str, float] = {}
    for number, step, tag, value in scalars:
        key = tag.removeprefix("train/") if tag.startswith("train/") else tag.replace("/", "_", 1)
        if entry.get("step") != step or key in entry or "epoch" in entry:
            entries.append((number, entry := {"step": step}))
        entry[key] = value
    return entries


def _table(path: Path, scalars: list[_Scalar], tags: set[str]) -> Table:
    place = {LINE: pl.UInt32, "step": pl.Int64}
    rows = pl.DataFrame(scalars, schema={**place, "tag": pl.String, "value": pl.Float64}, orient="row")
    if epoch_tags := [tag for tag in tags if plain(tag) in ROLES["epoch"]]:
        # The epoch is a scalar like the others, written just after those of its step.
        is_epoch = rows["tag"].is_in(epoch_tags)
        stated = rows.filter(is_epoch).drop("tag").rename({"value": "epoch"})
        rows = rows.filter(~is_epoch).join_asof(
            stated, on=LINE, by="step", strategy="nearest", check_sortedness=False
        )
    own_folders = 0
    folder = path.absolute().parent
    if len(tags) == 1 and (added := _of_add_scalars(folder, *tags)):
        rows, own_folders = rows.with_columns(tag=pl.lit(added[0])), added[1]
    elif folder.name.lower() in SPLITS:
        rows = _with_folder_split(rows, folder.name, has_epochs=bool(epoch_tags))
    columns = [name for name in rows.columns if name != LINE]
    return Table(path, "TensorBoard", columns, [rows], "event", own_folders=own_folders)


def _of_add_scalars(folder: Path, tag: str) -> tuple[str, int] | None:
    """The full name, and the number of folders that spell it.

    `add_scalars("Loss", {"val": ...})` writes the tag `Loss` to `Loss_val`, or in tensorboardX to `Loss/val`.
    """
    if folder.name.startswith(prefix := tag.replace("/", "_") + "_"):
        key, depth = folder.name.removeprefix(prefix), 1
    elif folder.parent.as_posix().endswith(f"/{tag}"):
        key, depth = folder.name, tag.count("/") + 2
    else:
        return None
    # The writer itself keeps a file above them. Without one, the folder is a run's, and its name is chance.
    if not any(folder.parents[depth - 1].glob("*tfevents*")):
        return None
    if plain(key) in SPLITS:  # The tag may be a title, such as `Training vs. Validation Loss`.
        return "_".join(
            [key, *(word for word in plain(tag).split("_") if word not in (*SPLITS, "vs"))]
        ), depth
    return key if SPLITS.keys() & plain(key).split("_") else f"{tag}/{key}", depth


def _scalar(summary: Any) -> float | None:
    if summary.HasField("simple_value"):
        return float(summary.simple_value)
    if summary.HasField("tensor") and not summary.tensor.tensor_shape.dim:
        from tensorboard.util.tensor_util import make_ndarray

        array = make_ndarray(summary.tensor)
        return float(array) if array.dtype.kind in "fiu" else None
    return None


def _with_folder_split(rows: pl.DataFrame, folder: str, *, has_epochs: bool) -> pl.DataFrame:
    """Keras gives each split a folder of its own, and the same tags in each."""
    if any(set(plain(tag).split("_")) & {"train", "val", "eval", "test"} for tag in rows["tag"].unique()):
        return rows  # The tags name their splits, and the folder's name is chance.
    per_epoch = rows.filter(pl.col("tag").str.starts_with("epoch_"))
    if len(per_epoch) and not has_epochs:
        rows = per_epoch.rename({"step": "epoch"})  # Keras counts these in epochs.
    elif rows["tag"].str.contains(_KERAS_EVALUATION).all():
        # Within fit(), they would come with the epoch's scores. So these are evaluate()'s, at no epoch.
        metric = pl.col("tag").str.extract(_KERAS_EVALUATION)
        return rows.select(LINE, "value", tag=metric, split=pl.lit("final_dev"), step=pl.lit(None, pl.Int64))
    return rows.with_columns(tag=f"{folder}/" + pl.col("tag"))


FORMAT = Format(("*tfevents*",), lambda file: "tfevents" in file.path.name, read, Turn.BINARY)
