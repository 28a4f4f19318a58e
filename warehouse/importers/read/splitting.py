"""Splitting a table, wide or long, into a log for each run."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from ...errors import ReplayError
from ...keys import PHASES, RunKey
from ...wording import some
from ..log import Log, Origin
from ..points import Points, Series, with_epochs
from ..precedence import Labels, Source
from . import ultralytics
from .cells import Numbers
from .conventions import is_ultralytics
from .names import SPLITS, Name, Vocabulary, plain
from .paths import run_folders
from .schedules import falls, is_learning_rate
from .table import LINE, NotALog, Table

log = logging.getLogger(__name__)

_LABELS = (*RunKey._fields, "split", "metric")
_FEW_ROWS = 2_000  # Below this, starting a Polars query costs more than it saves.
_SELF_EVIDENT = ("split", "metric", "value")
_SUMMARIES = {"total", "grand total", "sum", "mean", "average"}
_SUMMED_OVER = ("task", "language", "seed", "phase")  # A config may well be named `mean`.

Cells = Mapping[str, str]  # what a row has in the columns that label it, by role


@dataclass
class _Draft:
    """A log, while its rows are being gathered."""

    labels: Labels
    series: dict[Series, Points] = field(default_factory=dict)
    checkpoints: list[tuple[float, float, str]] = field(default_factory=list)
    rate_falls: bool = False


class Splitter:
    """`given` labels come from the user. `of_path(has_language=...)` fills in the rest."""

    def __init__(
        self,
        table: Table,
        vocabulary: Vocabulary,
        given: Labels,
        of_path: Callable[..., tuple[Labels, Origin]],
    ) -> None:
        self.table, self.vocabulary, self.given = table, vocabulary, given.chosen
        self.roles = vocabulary.roles(table.columns)
        of_file, self.origin = of_path(has_language="language" in self.roles or "language" in self.given)
        self.of_file = of_file.given(*self.given.values())
        if "epoch" not in self.roles and "step" not in self.roles:
            raise NotALog(
                f"{table.path} has no epoch or step among {some(table.columns, 20) or 'its columns'}. "
                "If it has another name, pass --map NAME=epoch."
            )
        self.labels = [role for role in _LABELS if role in self.roles]
        self.values = self._value_columns()
        self.clocks = [self.roles[role] for role in ("epoch", "step") if role in self.roles]
        rates = (name for name in table.columns if is_learning_rate(name) and name not in self.roles.values())
        self.rate = next(rates, None)
        rate = [self.rate] if self.rate and self.rate not in self.values else []
        self.numbers = Numbers(table, self.clocks + self.values + rate)
        self.understood: dict[str, str] = {}
        self.unused: list[str] = []
        self._filled: set[Name] = set()

    def _value_columns(self) -> list[str]:
        if "value" in self.roles:
            return [self.roles["value"]]
        others = [name for name in self.table.columns if name not in self.roles.values()]
        others = [name for name in others if not self.vocabulary.is_ignored(name)]
        if "split" in self.roles or "metric" in self.roles:
            return others
        return [
            name for _, name in self.vocabulary.series([(None, name) for name in others], self.table.columns)
        ]

    def read(self) -> list[Log]:
        rows = self._rows()
        groups = list(self._groups(rows))
        names = dict.fromkeys(self._name(labels, column) for labels, _ in groups for column in self.values)
        neighbours = [name for _, name in names] if "metric" in self.roles else self.table.columns
        series = self.vocabulary.series(names, neighbours)
        logs = self._logs(rows, groups, series)
        if not (found := {found for own in logs for found in own.series}):
            raise self._no_scores([_spelled(name) for name in names] if self.labels else [])
        understood = {column: role for role, column in self.roles.items() if rows[column].count()}
        understood = {column: role for column, role in understood.items() if column not in _SELF_EVIDENT}
        understood |= {_spelled(name): " ".join(series[name]) for name in series if series[name] in found}
        used = {*self.roles.values(), *self.values}
        unused = [name for name in self.table.columns if name not in used]
        unused += [
            _spelled(name) for name in names if name in self._filled and _spelled(name) not in understood
        ]
        lists = sorted(self.numbers.lists)
        if self.roles.get("value") in lists and (empty := [n for n in names if n not in self._filled]):
            lists = list(map(_spelled, empty))
        unused += [f"the lists in {name}" for name in lists]
        self.understood, self.unused = understood, unused
        return [ultralytics.as_meant(one, neighbours) for one in logs] if is_ultralytics(neighbours) else logs

    def _rows(self) -> pl.DataFrame:
        if not self.values:
            raise self._no_scores([])
        texts = [self.roles[role] for role in (*self.labels, "checkpoint") if role in self.roles]
        parts = []
        for chunk in self.table.chunks:
            labels = (chunk.get_column(name).cast(pl.String).cast(pl.Categorical) for name in texts)
            parts.append(pl.DataFrame([chunk.get_column(LINE), *self.numbers.convert(chunk), *labels]))
        if not sum(map(len, parts)):
            raise NotALog(f"{self.table.path} has a header and no rows.")
        rows = pl.concat(parts, rechunk=False)
        for column in self.clocks:
            self.numbers.refuse_unreadable(column)
        for column in self.values:
            # A column with no number in it, such as notes, is no score, unless its name says so.
            if rows[column].count() or not {"split", "metric"} & set(self.roles) or "value" in self.roles:
                self.numbers.refuse_unreadable(column)
        return rows

    def _groups(self, rows: pl.DataFrame) -> Iterator[tuple[Cells, np.ndarray]]:
        """Each combination of labels, and its rows."""
        if not (columns := [self.roles[role] for role in self.labels]):
            yield {}, np.arange(len(rows))
            return
        for labels, members in (_few_groups if len(rows) < _FEW_ROWS else _many_groups)(rows, columns):
            stripped = ((label or "").strip() for label in labels)
            yield dict(zip(self.labels, stripped, strict=True)), members

    def _name(self, labels: Cells, column: str) -> Name:
        if "metric" in labels and "value" not in self.roles:
            return column, labels["metric"]  # One column a split.
        return labels.get("split") or None, labels.get("metric", column)

    def _logs(
        self, rows: pl.DataFrame, groups: list[tuple[Cells, np.ndarray]], series: Mapping[Name, Series]
    ) -> list[Log]:
        epoch, step = (
            rows[name].to_numpy() if name else np.broadcast_to(np.nan, len(rows))
            for name in map(self.roles.get, ("epoch", "step"))
        )
        line = rows[LINE].to_numpy()
        values = {
            column.name: (column.to_numpy(), _present(column)) for column in map(rows.get_column, self.values)
        }
        checkpoints = (
            np.array(rows[self.roles["checkpoint"]].to_list(), object) if "checkpoint" in self.roles else None
        )
        runs: dict[RunKey, _Draft] = {}
        first_names: dict[tuple[RunKey, Series], Name] = {}
        known: dict[tuple[str | None, ...], Labels] = {}
        overridden: dict[str, str] = {}
        is_long = "split" in self.roles or "metric" in self.roles
        for labels, members in groups:
            # A slice is a view, and most tables keep a run's rows together.
            own = slice(members[0], members[-1] + 1) if members[-1] - members[0] < len(members) else members
            filled = [name for name, (_, present) in values.items() if present is None or present[own].any()]
            if not filled:
                continue
            place = line[own], epoch[own], step[own]
            if len(members) == 1 and _SUMMARIES & {labels.get(role, "").lower() for role in _SUMMED_OVER}:
                log.warning("%s sums up other rows, and is left out.", self.table.place(place[0][0]))
                continue
            if (stated := tuple(map(labels.get, RunKey._fields))) not in known:
                known[stated] = self._labels(labels, self.table.place(place[0][0]), overridden)
            run = runs.setdefault(key := known[stated].key, _Draft(known[stated]))
            if self.rate or is_learning_rate(labels.get("metric", "")):
                rate = rows[self.rate or self.values[0]].to_numpy()[own]
                if len((rates := Points(*place, rate).where(np.isfinite(rate))).line):
                    run.rate_falls |= falls(rates.clock, rates.value)
            for column in filled:
                self._filled.add(name := self._name(labels, column))
                if name in series:
                    value, present = values[column]
                    points = Points(*place, value[own])
                    points = points if present is None else points.where(present[own])
                    if not is_long and series[name][0] != "train" and math.isnan(points.epoch[0]):
                        points = with_epochs(points, Points(*place, place[1]).where(np.isfinite(place[1])))
                    first_name = first_names.setdefault((key, series[name]), name)
                    self._add(run, series[name], points, name, first_name)
            if checkpoints is not None:
                named = zip(place[1], place[2], checkpoints[own], strict=True)
                run.checkpoints += [(e, s, name.strip()) for e, s, name in named if name and name.strip()]
        table, home = self.table, run_folders(self.table.folder)[-1]
        of_file = table.path, table.format, table.row_name, table.facts, home, self.origin
        return [
            Log(*of_file, run.labels, run.series, tuple(run.checkpoints), is_long, run.rate_falls)
            for run in runs.values()
            if run.series
        ]

    def _add(self, run: _Draft, series: Series, points: Points, *names: Name) -> None:
        if series in run.series:
            earlier = run.series[series]
            spellings = [_spelled(name) for name in names]
            if plain(spellings[0]) != plain(spellings[1]) or np.isin(points.line, earlier.line).any():
                raise ReplayError(
                    f"{self.table.path}: both {spellings[1]!r} and {spellings[0]!r} read as "
                    f"{' '.join(series)}. Say what one of them is, as in "
                    f"--map '{spellings[0]}=test_{series[1]}' or --map '{spellings[0]}=ignore'."
                )
            order = np.argsort(np.concatenate([earlier.line, points.line]), kind="stable")
            points = Points.joined([earlier, points]).at(order)
        run.series[series] = points

    def _labels(self, labels: Cells, place: str, overridden: dict[str, str]) -> Labels:
        for role in RunKey._fields:
            label = labels.get(role)
            if role in self.given and label and overridden.setdefault(role, label) != label:
                raise ReplayError(
                    f"{place}: the table has more than one {role} ({overridden[role]}, {label}), and "
                    f"all would become {self.given[role].value!r}. Leave the {role} out of the options."
                )
            if label == "" and role not in self.given and role not in ("phase", "config"):
                raise ReplayError(f"{place}: the {role} is empty. Fill it in on every row.")
        cells = {role: labels[role] for role in RunKey._fields if role in labels}
        if cells.get("phase") == "":
            cells["phase"] = "main"
        found = self.of_file.given_by(Source.COLUMN, "a column", cells)
        seed, phase = found.chosen["seed"], found.chosen["phase"]
        if phase.value.lower() not in PHASES:
            is_split = plain(phase.value) in SPLITS
            hint = " If that column holds splits, pass --map phase=split." if is_split else ""
            raise ReplayError(f"{place}: the phase must be main or selection, not {phase.value!r}.{hint}")
        whole_seed = seed._replace(value=_seed(str(seed.value), place))
        return found.given(whole_seed, phase._replace(value=phase.value.lower()))

    def _no_scores(self, names: list[str]) -> NotALog:
        return NotALog(
            f"{self.table.path} has no scores that replay recognises among "
            f"{some(names or self.table.columns, 20)}. Name them like dev_accuracy and test_accuracy, "
            "or pass --map NAME=dev_accuracy."
        )


def _present(column: pl.Series) -> np.ndarray | None:
    """None where every cell is."""
    return column.is_not_null().to_numpy() if column.has_nulls() else None


def _few_groups(rows: pl.DataFrame, columns: list[str]) -> Iterator[tuple[tuple[str, ...], np.ndarray]]:
    groups = defaultdict(list)
    for index, labels in enumerate(zip(*(rows[name].to_list() for name in columns), strict=True)):
        groups[labels].append(index)
    return ((labels, np.array(members)) for labels, members in groups.items())


def _many_groups(rows: pl.DataFrame, columns: list[str]) -> Iterator[tuple[tuple[str, ...], np.ndarray]]:
    numbered = rows.select(*columns, pl.int_range(pl.len(), dtype=pl.UInt32).alias(LINE))
    groups = numbered.group_by(columns, maintain_order=True).agg(LINE)
    return zip(
        groups.select(columns).iter_rows(), (members.to_numpy() for members in groups[LINE]), strict=True
    )


def _seed(text: str, place: str) -> int:
    whole, _, fraction = text.replace(",", ".").partition(".")
    digits = whole.removeprefix("-")
    # `1.000` may be a thousand.
    if not digits.isdecimal() or fraction not in ("", "0", "00") or int(digits) >= 2**63:
        raise ReplayError(f"{place}: the seed must be a whole number below 2^63, not {text!r}.")
    return int(whole)


def _spelled(name: Name) -> str:
    return "_".join(part for part in name if part)
