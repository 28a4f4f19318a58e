"""MLflow's two local stores: the `mlruns` folder and the SQLite file. An experiment is a task."""

import json
import math
import sqlite3
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ....errors import ReplayError
from ....wording import some
from ...log import Facts
from ...points import FINAL
from ..kept_by import dev_metric
from ..log_file import Format, LogFile, Together, Turn
from ..names import plain
from ..table import NotALog, Table

_UNFINISHED = {"1", "2", "4", "5", "RUNNING", "SCHEDULED", "FAILED", "KILLED"}  # The folder has numbers.


class _Point(NamedTuple):
    time: int
    step: int
    value: float


@dataclass
class _Run:
    file: LogFile
    id: str
    name: str
    experiment: str
    status: str
    started: int
    params: dict[str, str] = field(default_factory=dict)
    metrics: defaultdict[str, list[_Point]] = field(default_factory=lambda: defaultdict(list))


def _is_database(file: LogFile) -> bool:
    return file.first_bytes == b"SQLite format 3\0"


def recognises(file: LogFile) -> bool:
    # Experiments, datasets, inputs and models each have a meta.yaml too.
    marks = ("experiment_id:", "source_id:", "digest:", "creation_timestamp:")
    return _is_database(file) or (file.path.name == "meta.yaml" and any(m in file.first_text for m in marks))


def read(files: list[LogFile]) -> Iterator[Table]:
    runs: list[_Run] = []
    for file in files:
        with file.reading():
            runs += _of_database(file) if _is_database(file) else _of_folder(file)
    # A store that was migrated to SQLite may still lie beside it.
    runs = sorted({run.id: run for run in runs}.values(), key=lambda run: run.id)
    for run in runs:
        # `log_model` logs its step's scores again, with the times that they had.
        for name, points in run.metrics.items():
            run.metrics[name] = list({(p.time, p.step, repr(p.value)): p for p in points}.values())
    # People may give all their runs one name.
    names = Counter((run.experiment, run.name) for run in runs)
    for run in runs:
        if names[run.experiment, run.name] > 1:
            run.name += f"-{run.id[:8]}"
    if not (trained := [run for run in runs if any(len(points) > 1 for points in run.metrics.values())]):
        raise NotALog(f"{files[0].path} is of no MLflow run that logged a metric more than once.")
    if others := [run for run in runs if run not in trained]:
        listed = some([run.name for run in others], 3)
        others[0].file.warn(
            f"is of MLflow runs that logged no metric more than once, and are left out: {listed}."
        )
    return map(_table, trained)


def _of_database(file: LogFile) -> list[_Run]:
    try:
        with closing(sqlite3.connect(f"{file.path.absolute().as_uri()}?mode=ro", uri=True)) as db:
            if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'latest_metrics'").fetchone():
                raise NotALog(f"{file.path} is an SQLite file, but not MLflow's.")
            listed = db.execute(
                """SELECT run_uuid, coalesce(nullif(runs.name, ''), run_uuid), experiments.name, status,
                          coalesce(start_time, 0)
                   FROM runs JOIN experiments USING (experiment_id)
                   WHERE runs.lifecycle_stage = 'active' AND experiments.lifecycle_stage = 'active'"""
            )
            runs = {row[0]: _Run(file, *row) for row in listed}
            for id, name, value in db.execute("SELECT run_uuid, key, value FROM params"):
                if id in runs:
                    runs[id].params[name] = value
            for id, name, time, step, value, is_nan in db.execute(
                "SELECT run_uuid, key, timestamp, step, value, is_nan FROM metrics ORDER BY timestamp, rowid"
            ):
                # SQL holds neither NaN nor infinity, for which the largest number stands.
                value = value * math.inf if abs(value) == sys.float_info.max else value
                if id in runs:
                    runs[id].metrics[name].append(_Point(time, step, math.nan if is_nan else value))
    except sqlite3.Error as error:
        raise ReplayError(f"Cannot read {file.path}: {error}.") from None
    return list(runs.values())


def _meta(path: Path) -> dict[str, Any]:
    try:
        meta = yaml.safe_load(path.read_bytes()) if path.is_file() else None
    except yaml.YAMLError as error:
        raise ReplayError(f"Cannot read {path}: {str(error).splitlines()[0]}.") from None
    return meta if isinstance(meta, dict) else {}


def _files(folder: Path) -> dict[str, Path]:
    """A name with a slash, such as `val/loss`, lies in a folder."""
    paths = sorted(path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path for path in paths}


def _of_folder(file: LogFile) -> list[_Run]:
    meta, folder = _meta(file.path), file.path.absolute().parent
    if not (id := meta.get("run_id") or meta.get("run_uuid")) or meta.get("lifecycle_stage") == "deleted":
        return []
    experiment = str(_meta(folder.parent / "meta.yaml").get("name") or folder.parent.name)
    name, status = str(meta.get("run_name") or id), str(meta.get("status"))
    if not (started := str(meta.get("start_time") or 0)).isdecimal():
        raise ReplayError(f"{file.path} has start_time {started}, where MLflow writes milliseconds.")
    run = _Run(file, str(id), name, experiment, status, int(started))
    run.params = {name: path.read_text("utf-8") for name, path in _files(folder / "params").items()}
    for name, path in _files(folder / "metrics").items():
        metric = LogFile(path, file.encoding, file.vocabulary)
        for line, text in metric.lines():
            try:
                time, value, step, *_ = [*text.split(), "0"]  # Before MLflow 1.0 there were no steps.
                run.metrics[name].append(_Point(int(time), int(step), float(value)))
            except ValueError:
                raise metric.error(
                    line, "this is not a time, a value and a step. Mend or remove it."
                ) from None
    return [run]


def _table(run: _Run) -> Table:
    vocabulary = run.file.vocabulary
    metrics = {name: points for name, points in run.metrics.items() if not name.startswith("system/")}
    if "train_runtime" in metrics:
        metrics.pop("train_loss", None)  # transformers' mean over the whole of training
    series = {name: found for (_, name), found in vocabulary.series((None, name) for name in metrics).items()}
    clock = vocabulary.roles(metrics).get("epoch")
    metrics = _with_steps(run, metrics, [name for name in series if series[name][0] != "train"])
    epochs = defaultdict(list)
    for point in metrics.pop(clock or "", []):
        epochs[point.step].append(point)
    rows = []
    for name, points in metrics.items():
        split, metric = series.get(name, ("train", name))
        for index, point in enumerate(points):
            row = {"step": point.step, "metric": name, "value": point.value}
            if beside := epochs.get(point.step):
                row["epoch"] = min(beside, key=lambda epoch: abs(epoch.time - point.time)).value
            if _is_after_training(run, points, index):
                if split == "train":
                    continue
                row |= {"split": FINAL + split, "metric": metric}
            rows.append((point.time, row))
    params = {name: _typed(value) for name, value in run.params.items()}
    mapped = {r: params.pop(name) for r, name in vocabulary.roles(params).items() if _is_mapped(run, r, name)}
    rows.sort(key=lambda row: row[0])
    records = enumerate((row | mapped for _, row in rows), 1)
    best = "eval_" + str(params.get("metric_for_best_model")).removeprefix("eval_")  # transformers'
    facts = Facts(
        zero_is_untrained="train_runtime" in metrics,
        tracker_name=run.name,
        tracker_time=run.started,
        ending="unfinished" if run.status in _UNFINISHED else "finished",
        kept_by=dev_metric(vocabulary, None, best) if best in metrics else None,
        started=run.started / 1000,
        resumes_as_new_run=True,
        resume_advice="Give each its seed as a parameter in MLflow, as by "
        "MlflowClient().log_param(run_id, 'seed', 1).",
    )
    return replace(
        Table.of_records(run.file.path, "MLflow", records, f"run {run.name}, value", facts=facts),
        hyperparameters=params,
        labels={"task": run.experiment, "language": "default"},
        claims=["mlruns/*/artifacts/*", "mlartifacts/*"] if _is_database(run.file) else ["artifacts/*"],
    )


def _is_mapped(run: _Run, role: str, param: str) -> bool:
    return role in ("task", "language", "seed", "config") and run.file.vocabulary.maps(plain(param))


def _with_steps(run: _Run, metrics: dict[str, list[_Point]], evaluated: list[str]) -> dict[str, list[_Point]]:
    """`log_metric` without a step logs step 0. Only where no metric has steps can their order stand in."""
    stepless = [
        name for name, points in metrics.items() if len(points) > 1 and not any(p.step for p in points)
    ]
    counts = {len(metrics[name]) for name in stepless if name in evaluated}
    if len(counts) == 1 and not any(point.step for name in evaluated for point in metrics[name]):
        ordered = [name for name in stepless if len(metrics[name]) in counts]
        run.file.warn(
            f"(run {run.name}) has no steps, so its evaluations are numbered from 0 in their order."
        )
        numbered = {name: [p._replace(step=n) for n, p in enumerate(metrics[name])] for name in ordered}
        metrics = {name: points for name, points in metrics.items() if len(points) == 1} | numbered
    else:
        metrics = {name: points for name, points in metrics.items() if name not in stepless}
    if lost := [name for name in run.metrics if name not in metrics and name in stepless]:
        run.file.warn(f"(run {run.name}) has metrics without steps, which are left out: {some(lost)}.")
    return metrics


def _is_after_training(run: _Run, points: list[_Point], index: int) -> bool:
    """Such a score may be of the best weights or the last, whatever its step."""
    point = points[index]
    if any(end.step == point.step and end.time < point.time for end in run.metrics.get("train_runtime", [])):
        return True
    # Keras's autologging repeats the scores of the restored epoch, one step after the last.
    if "restored_epoch" in run.metrics and any(
        point.step > stop.value for stop in run.metrics.get("stopped_epoch", [])
    ):
        return True
    if index < len(points) - 1:
        return False
    return point.step in (0, points[index - 1].step) if index else point.step == 0


def _typed(param: str) -> Any:
    """MLflow keeps every parameter as text."""
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(param, param))
    except (ValueError, RecursionError):
        return param


FORMAT = Format(
    ("meta.yaml", "mlflow*.db", "mlruns*.db", "mlflow*.sqlite*"), recognises, Together(read), Turn.BINARY
)
