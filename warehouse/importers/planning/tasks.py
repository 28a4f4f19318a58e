"""What a log cannot say about its task, and the user can: directions, the stopping rule, a shared model."""

from collections.abc import Mapping
from dataclasses import replace

from ...compatibility import require_may_share
from ...directions import known_direction
from ...errors import ReplayError
from ...storage.task_record import Definition, TaskRecord
from ..options import Options
from ..read.names import metric_name
from ..stored import Stored


def define_tasks(
    names: list[str],
    units: Mapping[str, str],
    metrics: Mapping[str, set[str]],
    options: Options,
    stored: Stored,
) -> dict[str, Definition]:
    """`units` and `metrics` are those of the logs."""
    tasks = {}
    for task in dict.fromkeys(names):
        record = stored.tasks.get(task) or TaskRecord(task, units[task])
        directions = {metric: known_direction(metric) for metric in metrics.get(task, ())}
        tasks[task] = Definition(_as_stated(record, options), directions | stored.directions(task))
    every = {metric for task in tasks.values() for metric in task.higher_is_better}
    for name, higher in options.directions.items():
        meant = every & {name} or {metric for metric in every if metric_name(metric) == metric_name(name)}
        if not meant:
            raise ReplayError(
                f"There is no metric {name!r} to give a direction to. The metrics are: "
                f"{', '.join(sorted(every))}."
            )
        for _, directions in tasks.values():
            directions |= dict.fromkeys(meant & directions.keys(), higher)
    return tasks


def _as_stated(record: TaskRecord, options: Options) -> TaskRecord:
    if rule := options.rule:
        if rule != (record.rule_epochs, record.rule_extend) and record.settings:
            raise ReplayError(
                f"Task {record.task!r} was trained by `replay sweep`, and its rule is the one it ran under."
            )
        record = replace(record, rule_epochs=rule[0], rule_extend=rule[1])
    if options.shared_model:
        require_may_share(record)
    return record if options.shared_model is None else replace(record, shared_model=options.shared_model)
