"""Putting a policy's SQL between the steps that feed it curves and the step that scores its picks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import cast

from warehouse.keys import HELDOUT, KEY, RunKey
from warehouse.run_facts import DEFERRED, FACTS
from warehouse.wording import some

from ..policies.headers import Trait
from ..policies.specs import Policy, parse
from ..sql_text import Expression, Value, fill, literal, mentions, nested, table, with_steps
from .study import PARTLY_SCORED, NotInTask, Study

# What a policy may return beside run_id and epoch.
_OPTIONAL = {
    "stopped_at": "DOUBLE",
    "draw": "BIGINT",
    "reason": "VARCHAR",
    "note": "VARCHAR",
    "needs_epoch": "BIGINT",
    "fold_run": "BIGINT",  # the fold whose model is scored in the run's place
    "fold_epochs": "BIGINT",  # what the folds that it read were trained for
}
# What combined.py adds to the row of a policy that combines checkpoints.
_COMBINATION = """STRUCT(members BIGINT[], weights DOUBLE[], digest VARCHAR, dev DOUBLE, value DOUBLE,
    status VARCHAR, why VARCHAR, asked_epoch DOUBLE)"""
_NO_ENDINGS = "SELECT 0 AS run_id, NULL::VARCHAR AS ended_by, NULL::BIGINT AS budget_ends_at WHERE false"
_NONE_DEFERRED = "SELECT 0 AS run_id, 0::BIGINT AS epoch, '' AS status, '' AS why WHERE false"
_NO_RULE_ENDS = "SELECT 0 AS run_id, NULL::BIGINT AS stopped_at WHERE false"
_NONE_STOPPED = "SELECT 0 AS run_id, NULL::BOOLEAN AS by_patience WHERE false"
TOO_EARLY = "the run is first evaluated after the asked "  # epoch, or step
# A built-in policy with one of these reads each run by itself.
_RUN_BY_RUN = {Trait.OWN_DEV_SET, Trait.UPPER_BOUND, Trait.NO_SCORES, Trait.FOLDS}


@cache
def _step(name: str) -> str:
    return (Path(__file__).parent / "steps" / f"{name}.sql").read_text(encoding="utf-8")


def _may_read_other_runs(policy: Policy) -> bool:
    traits = policy.file.traits
    return not policy.file.built_in or Trait.OTHER_LANGUAGES in traits or not traits & _RUN_BY_RUN


def _for_each(columns: Sequence[str], query: str, *, lean: bool) -> str:
    """`query` once for each value of these columns, over the runs that have it."""
    values = ", ".join(f"{column} AS this_{column}" for column in columns)
    same = " AND ".join(f"{column} = this_{column}" for column in columns)
    steps = {"task_runs": f"FROM task_runs WHERE {same}", "curves": f"FROM curves WHERE {same}"}
    if lean:
        steps["curves"] = "SELECT curves.* FROM curves JOIN task_runs USING (run_id)"
    within = with_steps(steps.items(), f"FROM ({nested(query)})")
    return f"SELECT each.* FROM (SELECT DISTINCT {values} FROM task_runs), LATERAL ({nested(within)}) AS each"


@dataclass(frozen=True)
class Queries:
    """The SQL for one study. Each query reads the results of those above it under their names.

    With `shortcuts`, a policy gets lean curves if its header asks, and `dev_orders` is a table that the
    caller fills. Without, every policy runs exactly as a user's would.
    """

    study: Study
    targets: Sequence[str] = ()  # languages to answer for although they have no run yet
    shortcuts: bool = True
    languages: Sequence[str] = ()  # those of the task
    configs: Sequence[str] = ()  # those of the task
    runs: int = 0  # how many it has
    run_span: tuple[int, int] | None = None  # its first and last run_id, if no other task's lie between
    first_epoch: int = 1  # 0 where most of its runs number their epochs from there
    is_uneven: bool = True  # whether its dev curves may differ in length
    positions: Sequence[int] | None = None  # only these of the request's policies
    draws: range | None = None  # only these draws of a dev set

    @property
    def policies(self) -> dict[int, Policy]:
        """By position."""
        policies = self.study.request.policies
        return {at: policies[at] for at in self.positions or range(len(policies))}

    @property
    def has_one_pick_a_run(self) -> bool:
        """Whether shortcuts may count on that. A user's policy may draw unannounced."""
        first, *others = self.policies.values()
        is_single = first.draws == 1 and Trait.FOLDS not in first.file.traits
        return self.shortcuts and not others and is_single and first.file.built_in

    def step(self, name: str, **more: Value) -> str:
        """steps/NAME.sql, with the study's values in place."""
        study = self.study
        values: dict[str, Value] = {
            "key": Expression(KEY),
            "task": study.task,
            "unit": study.unit,
            "select_split": study.selected.split,
            "select_metric": study.selected.metric,
            "ending_split": "dev" if study.selected.split == "train" else study.selected.split,
            "report_split": study.reported.split,
            "report_metric": study.reported.metric,
            "loss_metric": study.loss_metric,
            "dev_only": study.dev_only,
            "include_unfinished": study.request.include_unfinished,
            "shared_model": study.record.shared_model,
            "targets": list(self.targets),
        }
        sql = fill(_step(name), more | values)
        if not ((study.scorings or study.defers) and mentions(sql, "score_values")):
            return sql
        scores = "FROM main.score_values"
        if study.scorings:
            scores = fill(_step("own_metrics"), values | {"selected": self._selected_by_language()})
        if study.defers:
            more = {"stored": Expression(nested(scores)), "lacking": self._lacking}
            scores = fill(_step("awaited_scores"), values | more)
        return with_steps([("score_values", scores)], f"FROM ({nested(sql)})")

    @property
    def unscorable(self) -> Expression:
        """A table of what could not be scored just now."""
        problems = [(*key, name, status, why) for key, name, status, why in self.study.request.unscorable]
        nobody = [(*RunKey("", "", 0, ""), "", "", "")]
        return Expression(table("listed", [*RunKey._fields, "digest", "status", "why"], problems or nobody))

    @property
    def deferred(self) -> Expression:
        """The rows of steps/deferred.sql."""
        if not self.study.defers:
            return Expression(_NONE_DEFERRED)
        values = {"key": Expression(KEY), "lacking": self._lacking, "unscorable": self.unscorable}
        return Expression(nested(fill(_step("deferred"), values)))

    @property
    def _lacking(self) -> Expression:
        return Expression(nested(fill(DEFERRED, {"task": self.study.task})))

    @property
    def reads_endings(self) -> bool:
        """Whether a policy asks how runs ended, which takes a pass over their scores to tell."""
        files = [policy.file for policy in self.study.request.policies]
        if self.study.record.rule_epochs is None:
            files = [file for file in files if Trait.ENDINGS_UNDER_A_RULE not in file.traits]
        return any(mentions(file.sql, "ended_by", "budget_ends_at") for file in files)

    def task_runs(self, *, endings: bool) -> str:
        """Stand-ins are made only if something may look for them, since they can far outnumber the runs."""
        looked_for = any(
            _may_read_other_runs(policy) or mentions(policy.tuning.rule.file.sql, "curves")
            for policy in self.study.request.policies
        )
        return self.step(
            "task_runs",
            stand_ins=looked_for,
            facts=Expression(FACTS),
            endings=Expression(nested(self._endings() if endings else _NO_ENDINGS)),
        )

    def _endings(self) -> str:
        """Steps that can find nothing are left out, since planning them is much of a small replay."""
        study, rule, extended, stopped = self.study, self._rule(), _NO_RULE_ENDS, _NONE_STOPPED
        if rule["rule_extend"] is not None:
            [devset] = parse(["devset"])
            extended = fill(devset.file.sql, devset.values(rule))
        elif self.is_uneven:
            stopped = self.step("stopped_early")
        return self.step(
            "endings",
            **rule,
            devset=Expression(nested(extended)),
            stopped=Expression(nested(stopped)),
            rule_metric="accuracy" if "accuracy" in study.directions else study.selected.metric,
        )

    def _rule(self) -> dict[str, Value]:
        """The task's rule, with its budget as the epoch at which that is spent."""
        record = self.study.record
        last = record.rule_epochs and record.rule_epochs - 1 + self.first_epoch
        return {"rule_epochs": last, "rule_extend": record.rule_extend, "first_epoch": self.first_epoch}

    def answers(self, policy: Policy, **overrides: Expression) -> str:
        """The policy over its curves. Unless it compares configs, it meets each as if there were no other."""
        return self.over_curves(policy, self._kept_apart(policy), **overrides)

    def over_curves(self, policy: Policy, apart: Sequence[str] = (), **overrides: Expression) -> str:
        """The query runs once for each value of the columns `apart`."""
        file, traits, direction = policy.file, policy.file.traits, self._direction(policy)
        values = self._values(policy, direction) | overrides
        self._require_fit(policy, values)
        split, metric = self.study.reported if file.upper_bound else self.study.selected
        lean = self.shortcuts and Trait.LEAN_CURVES in traits
        steps = {"series": self.step("series", split=split, metric=metric)}
        steps["evaluations"] = "FROM series" if lean else self.step("evaluations")
        steps["points"] = (
            self.step("with_train_loss") if Trait.TRAINING_LOSS in traits else "FROM evaluations"
        )
        sql = file.sql
        if policy.subsamples:
            self._require_accuracy(policy)
            steps["whole_curves"] = self.step("curves", direction=direction)
            if not self.shortcuts:
                steps["dev_orders"] = self.dev_orders(policy)
            steps["dev_samples"] = self.step("dev_samples", **values | self._draw_span(policy))
            steps["curves"] = self.step("subsampled_curves", **values)
        elif Trait.FOLDS in traits:
            steps = {"curves": self.step("fold_curves", direction=direction, facts=Expression(FACTS))}
        elif lean:
            sql = file.lean_sql
            steps["curves"] = self.step("lean_curves", direction=direction, in_task=self._in_task())
        else:
            steps["curves"] = self.step("curves", direction=direction)
        if Trait.COMPARES_CONFIGS in traits and (policy.subsamples or not lean):
            steps["runs_apart"] = steps.pop("curves")
            steps["curves"] = self.step("searched_curves", draws=values["draws"] if policy.subsamples else 1)
        sql = fill(sql, values)
        if apart:
            sql = _for_each(apart, sql, lean=lean and not policy.subsamples)
        if policy.subsamples and len(self.configs) > 1:
            steps["answers"], sql = sql, self.step("sampled_scores", **values)
        return with_steps(steps.items(), f"FROM ({nested(sql)})", once={"dev_samples"})

    def batch_answers(self, batch: Mapping[int, Policy]) -> str:
        """The answers of policies that differ only in their values, with their positions as `member`."""
        first = next(iter(batch.values()))
        columns = {name: Expression(f"member_{name}") for name in first.given}
        rows = ([at, *map(self._values(policy).get, columns)] for at, policy in batch.items())
        members = table("batch", ["member", *columns.values()], rows)
        return f"{members}, LATERAL ({nested(self.answers(first, **columns))})"

    def dev_orders(self, policy: Policy) -> str:
        """What `policy` samples from. It is the same query for all policies with its seed and draws."""
        own = self._values(policy)
        others = (self._values(other) for other in self.study.request.policies if other.subsamples)
        alike = [other for other in others if all(other[name] == own[name] for name in ("seed", "draws"))]
        size = max(cast(int, other["size"]) for other in alike)
        return self.step("dev_orders", **own | self._draw_span(policy) | {"size": size})

    def asked(self, position: int | Expression, policy: Policy, answers: str, columns: Sequence[str]) -> str:
        """A policy's answers in the one shape that `picks` reads."""
        selected = {"position": literal(position), "run_id": "run_id::BIGINT", "asked_epoch": "epoch::DOUBLE"}
        # Half up. Rounding to 9 places first keeps a mean that is exactly a half from falling short of it.
        selected["wanted"] = "try_cast(floor(round(epoch::DOUBLE, 9) + 0.5) AS BIGINT)"
        if Trait.FOLDS not in policy.file.traits:
            columns = [name for name in columns if not name.startswith("fold_")]
        selected |= {
            name: f"{name if name in columns else 'NULL'}::{kind}" for name, kind in _OPTIONAL.items()
        }
        # NaN, unlike NULL, keeps tuning from looking up the run's own dev score instead.
        tuned_by_own = "chosen_by" in columns and len(self.configs) > 1
        selected["chosen_by"] = "coalesce(chosen_by::DOUBLE, 'NaN')" if tuned_by_own else "NULL::DOUBLE"
        selected["can_stop"] = literal("stopped_at" in columns)
        if self.study.request.combines:
            selected["combination"] = "combination" if policy.file.method else f"NULL::{_COMBINATION}"
        if policy.subsamples:
            draws = self._values(policy)["draws"]
            selected |= {"run_id": f"run_id::BIGINT // {draws}", "draw": f"run_id::BIGINT % {draws}"}
        listed = ",\n       ".join(f"{expression} AS {name}" for name, expression in selected.items())
        # The best of the epochs that happen to be scored is no upper bound.
        withheld = "\nWHERE false" * (policy.file.upper_bound and self.study.partly_scored)
        return f"SELECT {listed}\nFROM ({nested(answers)}){withheld}"

    def run_picks(self) -> str:
        """The first step: a row for each main run, policy and draw. Reads `asked`."""
        described = {position: self._described(policy) for position, policy in self.policies.items()}
        rows = ([position, *values.values()] for position, values in described.items())
        listed = table("listed", ["position", *next(iter(described.values()))], rows)
        exact = self.step("exact_scores.single" if self.has_one_pick_a_run else "exact_scores")
        steps = {"policies": listed}
        last = self.step(
            "picks",
            exact_scores=Expression(nested(exact)),
            too_early=TOO_EARLY,
            deferred=self.deferred,
            partly_scored=PARTLY_SCORED if self.study.partly_scored else None,
        )
        if self.study.request.combines:
            steps["single_picks"], last = last, self.step("combined_picks")
        return with_steps(steps.items(), f"FROM ({nested(last)})", once=steps)

    def _described(self, policy: Policy) -> dict[str, Value]:
        """Its row of `policies` in steps/picks.sql."""
        study, file, rule = self.study, policy.file, policy.tuning.rule
        tunes = len(self.configs) > 1 and not study.request.each_config
        values = self._values(policy)
        uses_dev = study.dev_only if file.upper_bound else file.reads_own_dev
        takes_end = file.built_in and values.get("of") == "run" and values.get("at") is None
        uses_dev |= takes_end and not file.method
        pool: Value = []
        if Trait.SHARED_MODEL in file.traits:  # Its mean dev score is all that a rule sees, too.
            uses_dev, pool = values["others"] != "true", values["languages"] or []
        elif tunes and not rule.file.upper_bound:
            uses_dev |= rule.file.reads_own_dev
        return {
            "policy": policy.label,
            "upper_bound": file.upper_bound,
            "fallback_reason": self._why_no_pick(policy),
            "tune": policy.tuning.name if tunes else Expression("NULL::VARCHAR"),
            "follows_rule": policy.follows_rule,
            "takes_end": takes_end,
            "scores_exhausted": dict(policy.asked_tuning).get("exhausted") == "score",
            "reads_dev": uses_dev,
            "reads_dev_of": pool,  # where that holds for some languages only
        }

    def _draw_span(self, policy: Policy) -> dict[str, Value]:
        draws = self.draws or range(policy.draws)
        return {"first_draw": draws.start, "end_draw": draws.stop}

    def _kept_apart(self, policy: Policy) -> list[str]:
        if Trait.COMPARES_CONFIGS in policy.file.traits or not _may_read_other_runs(policy):
            return []
        learns = Trait.OTHER_LANGUAGES in policy.file.traits
        return ["config"] * (len(self.configs) > 1) + ["seed"] * (learns and self.study.record.shared_model)

    def _selected_by_language(self) -> Expression:
        study = self.study
        rows = (
            (language, *own.selected, -1 if study.oppose(own.selected, study.selected) else 1)
            for language, own in study.scorings.items()
        )
        return Expression(table("selected", ["language", "split", "metric", "sign"], rows))

    def _in_task(self) -> Expression:
        if self.run_span is None:
            return Expression("run_id IN (SELECT run_id FROM task_runs)")
        return Expression(f"run_id BETWEEN {self.run_span[0]} AND {self.run_span[1]}")

    def _direction(self, policy: Policy) -> int:
        study, file = self.study, policy.file
        if file.upper_bound:
            return study.direction(study.reported)
        if Trait.NO_SCORES in file.traits:
            return 1
        if study.selection_problem is None or Trait.FOLDS in file.traits:
            return study.direction(study.selected)
        if mentions(file.sql, "score", "dev"):
            raise NotInTask(study.selection_problem)
        return 1

    def _values(self, policy: Policy, direction: int = 1) -> dict[str, Value]:
        shared_model = self.study.record.shared_model
        values = policy.values({"direction": direction, "shared_model": shared_model, **self._rule()})
        return {
            name: self._known_languages(policy, value) if isinstance(value, list) else value
            for name, value in values.items()
        }

    def _require_fit(self, policy: Policy, values: Mapping[str, Value]) -> None:
        study, traits = self.study, policy.file.traits
        if Trait.FOLDS in traits and study.reported.split == HELDOUT:
            raise NotInTask(f"{study.task}: {policy.label} selects on {HELDOUT}, so it has no score there.")
        if Trait.SHARED_MODEL in traits and not study.record.shared_model:
            raise NotInTask(
                f"{study.task}: {policy.label} is for languages that are scores of one model. If these are, "
                "say so with `replay import --task TASK --shared-model`. If not, see devlang-curve."
            )
        if Trait.MEAN_OF_LANGUAGES in traits and study.scorings:
            averaged = cast(list[str] | None, values["languages"]) or study.scorings
            study.require_one_direction(study.scorings[language].selected for language in averaged)

    def _require_accuracy(self, policy: Policy) -> None:
        if not self.study.selected.is_accuracy:
            raise NotInTask(
                f"{self.study.task}: {policy.label} draws from per-example outcomes, which give accuracy, "
                f"not {self.study.selected.metric}. Add --select-on accuracy."
            )

    def _why_no_pick(self, policy: Policy) -> str:
        if policy.subsamples:
            size = policy.given["size"]
            return f"the dev set has fewer than {size} examples, or an evaluation lacks their outcomes"
        if not policy.file.built_in:
            return "the policy returned no epoch"
        series = self.study.reported if policy.file.upper_bound else self.study.selected
        if Trait.FOLDS in policy.file.traits:
            series = series._replace(split=HELDOUT)
        return f"the policy saw no finite {series}"

    def _known_languages(self, policy: Policy, names: list[str]) -> list[str]:
        task, known = self.study.task, self.languages
        found = [part for name in names for part in ([name] if name in known else name.split("+"))]
        if unknown := [name for name in found if name not in known]:
            raise NotInTask(
                f"{task} has no language {unknown[0]!r} for {policy.label}. It has: {some(known, 20)}."
            )
        return found
