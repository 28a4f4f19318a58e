"""A Weights & Biases chart exported as CSV: the x axis, then a column `RUN - METRIC` for each line."""

import re
from collections import defaultdict
from collections.abc import Iterator

from ..delimited import SEPARATORS, named, rows
from ..log_file import Format, LogFile
from ..table import NotALog, Record, Table

_CHART = re.compile(rf"(?m)^[^{SEPARATORS}\n]+[{SEPARATORS}].+ - .")
# From the site, or from the API's summaries.
_RUNS = re.compile(rf"""(?im)(^"?Name|\b_wandb)["' ]*[{SEPARATORS}]""")
_BOUND = re.compile(r"(?i)__(MIN|MAX)$")
_SEED = re.compile(r"(?i)(?:^|[-_ .,])seed[-_= ]?(\d+)(?=$|[-_ .,])")


def recognises(file: LogFile) -> bool:
    if not file.path.name.lower().startswith("wandb_export"):
        return bool(re.search(r"(?i) - .*__MIN\b", file.first_text) and _CHART.search(file.first_text))
    return bool(_RUNS.search(file.first_text) or _CHART.search(file.first_text))


def read(file: LogFile) -> Table:
    if _RUNS.search(file.first_text):
        raise NotALog(f"{file.path} is W&B's table of runs, with one score a run. Export a chart instead.")
    return Table.of_records(file.path, "W&B chart", _records(file))


def _is_header(cells: list[str]) -> bool:
    axis, *lines = cells
    return bool(axis) and not set(axis) & set(SEPARATORS) and any(" - " in name for name in lines)


def _records(file: LogFile) -> Iterator[Record]:
    (_, header), *lines = rows(file, _is_header)
    axis, *others = filter(None, header)
    columns = {name: name.rpartition(" - ")[::2] for name in others if not _BOUND.search(name)}
    if repeated := [name for name in columns if header.count(name) > 1]:
        raise file.error(1, f"two runs have the column {repeated[0]!r}. Rename one of them.")
    labels = _labels(file, list(dict.fromkeys(run for run, _ in columns.values())))
    series = file.vocabulary.series((None, metric) for _, metric in columns.values())
    evaluated = {metric for (_, metric), (split, _) in series.items() if split != "train"}
    for line, cells in lines:
        row = named(file, line, header, cells)
        bounds = {name.lower(): cell for name, cell in row.items()}
        runs: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for name, (run, metric) in columns.items():
            if (
                metric in evaluated
                and len({bounds.get(f"{name.lower()}__{end}") for end in ("min", "max")}) > 1
            ):
                raise file.error(
                    line,
                    f"{name!r} is a mean of several runs or steps, as its __MIN and __MAX differ. Export the "
                    "chart with grouping off, over an x axis that has one evaluation a point.",
                )
            if name in row and metric != "_step":
                runs[run][metric] = row[name]
        yield from ((line, {**scores, axis: row.get(axis), **labels[run]}) for run, scores in runs.items())


def _labels(file: LogFile, runs: list[str]) -> dict[str, dict[str, str]]:
    """A chart holds no settings, so a run's name is all there is to go by."""
    role = next(iter(file.vocabulary.roles(["run"])), None)
    labels = {}
    for run in runs:
        seed = _SEED.search(run) or (re.search(r"(\d+)$", run) if role == "seed" else None)
        rest = _SEED.sub("", run, count=1).strip("-_ .,")
        if role == "seed":
            labels[run] = {"run": seed[1] if seed else run}
        else:
            labels[run] = {"run" if role else "config": rest} | ({"seed": seed[1]} if seed else {})
    if len({own.get("config") for own in labels.values()}) > 1:
        file.warn("has runs that are read as configs. If they are not, pass --map run=seed or run=language.")
    return labels


FORMAT = Format(("wandb_export*.csv",), recognises, read)
