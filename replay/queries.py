"""Putting a policy's SQL between the steps that feed it curves and the step that scores its picks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import duckdb

from warehouse.errors import ReplayError

from .specs import Policy
from .sql_text import Value, fill, literal, nested, with_steps
from .study import NotInTask, Study

# What a policy may return beside run_id and epoch.
_OPTIONAL = {
    "stopped_at": "DOUBLE",
    "draw": "BIGINT",
    "reason": "VARCHAR",
    "note": "VARCHAR",
    "needs_epoch": "BIGINT",
}


@cache
def _step(name: str) -> str:
    return (Path(__file__).parent / "steps" / f"{name}.sql").read_text(encoding="utf-8")


@dataclass(frozen=True)
class Queries:
    """The SQL for one study. Each query reads the results of those above it under their names."""

    study: Study
    include_unfinished: bool = False
    targets: Sequence[str] = ()  # languages to answer for although they have no run yet

    def task_runs(self) -> str:
        return self._filled("task_runs")

    def answers(self, policy: Policy, languages: Sequence[str]) -> str:
        """The policy over its curves. `languages` are those of the task."""
        study = self.study
        if policy.file.upper_bound:
            source, direction = "test_evaluations", study.direction(study.reported)
        elif policy.file.reads("score") or not policy.file.built_in:
            if study.selection_problem and policy.file.reads("score", "dev"):
                raise NotInTask(study.selection_problem)
            source = "evaluations"
            direction = 1 if study.selection_problem else study.direction(study.selected)
        else:
            source, direction = "evaluations", 1
        values = policy.values(
            {
                "direction": direction,
                "rule_epochs": study.record.rule_epochs,
                "rule_extend": study.record.rule_extend,
            }
        )
        for name, value in values.items():
            if isinstance(value, list):
                values[name] = self._known_languages(policy, value, languages)

        if policy.file.reads("train_loss"):
            steps = [("evaluations", self._filled(source)), ("points", self._filled("with_train_loss"))]
        else:
            steps = [("points", self._filled(source))]
        curves = self._filled("curves", direction=direction)
        if policy.subsamples:
            if not study.selects_on_accuracy:
                raise NotInTask(
                    f"{study.task}: {policy.label} draws from per-example outcomes, which give accuracy, not "
                    f"{study.selected.metric}. Add --select-on accuracy."
                )
            steps += [("whole_curves", curves), ("curves", self._filled("subsampled_curves", **values))]
        else:
            steps += [("curves", curves)]
        return with_steps(steps, f"FROM ({nested(fill(policy.file.sql, values))})")

    def asked(self, position: int, policy: Policy, answers: str, columns: Sequence[str]) -> str:
        """A policy's answers in the one shape that `picks` reads."""
        selected = {"position": str(position), "run_id": "run_id::BIGINT", "asked_epoch": "epoch::DOUBLE"}
        selected |= {
            name: f"{name if name in columns else 'NULL'}::{kind}" for name, kind in _OPTIONAL.items()
        }
        # Half up. Rounding to 9 places first keeps a mean that is exactly a half from falling just short of it.
        selected["wanted"] = "try_cast(floor(round(epoch::DOUBLE, 9) + 0.5) AS BIGINT)"
        selected["can_stop"] = literal("stopped_at" in columns)
        if policy.subsamples:
            draws = policy.values(dict.fromkeys(("direction", "rule_epochs", "rule_extend"), 1))["draws"]
            selected |= {"run_id": f"run_id::BIGINT // {draws}", "draw": f"run_id::BIGINT % {draws}"}
        listed = ", ".join(f"{expression} AS {name}" for name, expression in selected.items())
        return f"SELECT {listed}\nFROM ({nested(answers)})"

    def policies(self, policies: Sequence[Policy]) -> str:
        rows = ",\n    ".join(
            f"({position}, {literal(policy.label)}, {literal(policy.file.upper_bound)}, "
            f"{literal(self._why_no_pick(policy))})"
            for position, policy in enumerate(policies)
        )
        return f"FROM (VALUES\n    {rows}\n) AS listed(position, policy, upper_bound, fallback_reason)"

    def picks(self) -> str:
        return self._filled("picks")

    def _why_no_pick(self, policy: Policy) -> str:
        if policy.subsamples:
            return (
                f"the run lacks outcomes of {policy.given['size']} or more dev examples at every evaluation"
            )
        if not policy.file.built_in:
            return "the policy returned no epoch"
        series = self.study.reported if policy.file.upper_bound else self.study.selected
        return f"the policy saw no finite {series}"

    def _known_languages(self, policy: Policy, names: list[str], languages: Sequence[str]) -> list[str]:
        found = [part for name in names for part in ([name] if name in languages else name.split("+"))]
        if unknown := [name for name in found if name not in languages]:
            shown = ", ".join(languages[:20]) + (", ..." if len(languages) > 20 else "")
            raise NotInTask(
                f"{self.study.task} has no language {unknown[0]!r} for {policy.label}. It has: {shown}."
            )
        return found

    def _filled(self, step: str, **more: Value) -> str:
        study = self.study
        values: dict[str, Value] = {
            "task": study.task,
            "unit": study.unit,
            "select_split": study.selected.split,
            "select_metric": study.selected.metric,
            "report_split": study.reported.split,
            "report_metric": study.reported.metric,
            "loss_metric": study.loss_metric,
            "dev_only": study.dev_only,
            "include_unfinished": self.include_unfinished,
            "targets": list(self.targets),
        }
        return fill(_step(step), more | values)


_built_in_columns: dict[str, list[str]] = {}


def returned_columns(db: duckdb.DuckDBPyConnection, policy: Policy, answers: str) -> list[str]:
    """The columns that a policy returns. Refuses one that lacks run_id or epoch."""
    if policy.file.built_in and policy.file.name in _built_in_columns:
        return _built_in_columns[policy.file.name]
    columns = [name.lower() for name in db.sql(answers).columns]
    if not {"run_id", "epoch"} <= set(columns):
        raise ReplayError(
            f"{policy.label} is refused: it must return columns named run_id and epoch, "
            f"but returns {', '.join(columns)}."
        )
    if policy.file.built_in:
        _built_in_columns[policy.file.name] = columns
    return columns
