"""Ray Tune's trial folders. Each has the same results in `result.json`, `progress.csv` and events."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ....errors import ReplayError
from ....wording import some
from ...log import Facts
from ..delimited import named, rows
from ..log_file import Format, LogFile, Together
from ..names import plain
from ..table import Record, Table

_HEADER = re.compile(r"""(?i)training_iteration["' ]*[,;\t|].*time_this_iter_s""")
_STATE = re.compile(r"(experiment_state|basic-variant-state|search_gen_state)-.*\.json")
# What Tune adds to every result.
_ADDED = re.compile(
    r"(config|perf)(/.*)?|done|date|timestamp|pid|hostname|node_ip|trial_id|experiment_(id|tag)|should_checkpoint"
    r"|time_(this_iter|total)_s|\w+_since_restore|(timesteps|episodes)_total|warmup_time|training_iteration"
    r"|checkpoint_dir_name|neg_mean_loss"
)


def recognises(file: LogFile) -> bool:
    if _STATE.fullmatch(file.path.name) or _HEADER.search(file.first_text):
        return True
    first = next(file.lines(), (0, ""))[1] if file.first_text.startswith("{") else ""
    return '"training_iteration"' in first and '"time_this_iter_s"' in first


def read(files: list[LogFile]) -> Iterator[Table]:
    paths = {file.path for file in files}
    for file in files:
        is_copy = file.path.name == "progress.csv" and file.path.with_name("result.json") in paths
        if not is_copy and not _STATE.fullmatch(file.path.name):
            with file.reading():
                table = _trial(file, list(_results(file)))
            yield table


def _results(file: LogFile) -> Iterator[Record]:
    if file.first_text.startswith("{"):
        return file.json_lines()
    (_, header), *lines = rows(file, lambda cells: "training_iteration" in map(plain, cells))
    return ((line, named(file, line, header, cells)) for line, cells in lines)


def _trial(file: LogFile, results: list[Record]) -> Table:
    folder = file.path.absolute().parent
    reported = list(
        dict.fromkeys(n for _, result in results for n in result if not _ADDED.fullmatch(n.lower()))
    )
    clocks = file.vocabulary.roles(reported).keys() & {"epoch", "step"}
    records = []
    for line, result in results:
        # Tune's encoder writes a NumPy NaN as the text "null".
        record: dict[str, Any] = {n: "nan" if result.get(n) == "null" else result.get(n) for n in reported}
        added = {name.lower(): value for name, value in result.items()}
        if "step" not in clocks:
            record["step" if clocks else "epoch"] = added.get("training_iteration")
        if saved := added.get("checkpoint_dir_name"):
            record["checkpoint"] = folder / str(saved)
        records.append((line, record))
    table = Table.of_records(file.path, "Ray Tune", records)
    _require_a_split(file, [name for name in table.columns if name not in ("epoch", "step", "checkpoint")])
    configs = [result["config"] for _, result in results if isinstance(result.get("config"), dict)]
    if any(config != configs[0] for config in configs):
        file.warn("changes its hyperparameters as it trains, so its last ones name the config.")
    facts = Facts(started=_started(results[0][1]) if results else None)
    table = replace(table, hyperparameters=configs[-1] if configs else None, facts=facts)
    if file.path.name not in FORMAT.files:
        return table
    labels = {"task": folder.parent.parent.name or "default", "language": folder.parent.name or "default"}
    return replace(table, facts=replace(facts, tracker_name=folder.name), claims=["*"], labels=labels)


def _started(first: Mapping[str, Any]) -> float | None:
    try:
        return float(first["timestamp"]) - float(first["time_this_iter_s"])
    except (KeyError, TypeError, ValueError):
        return None


def _require_a_split(file: LogFile, names: list[str]) -> None:
    """People report a bare `loss` for the dev set as often as for the training set."""
    series = file.vocabulary.series((None, name) for name in names)
    if names and all(name == "loss" for _, name in series) and not file.vocabulary.maps("loss"):
        example = next((name for name in names if re.search("acc|loss", name)), names[0])
        raise ReplayError(
            f"{file.path} reports {some(names)}, which name no split. Say which are dev scores, as in "
            f"--map {example}=dev_{example.removeprefix('mean_')}."
        )


FORMAT = Format(("result.json", "progress.csv"), recognises, Together(read))
