"""Reading `patience:5,min_delta=0.01`, `fixed:10..400:10` and `./mine.sql:k=3`."""

import difflib
import itertools
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple, cast

from warehouse.errors import ReplayError

from ..sql_text import Value
from . import headers, sandbox
from .headers import PolicyFile, Trait
from .parameters import COMMON, Parameter

Spec = str | os.PathLike[str]

MAX_POLICIES = 2000
_POOLS = ("vote", "average", "soup")  # what `tune=` may name beside the rules
_USUAL_ORDERS = 50  # as in parts/trials.sql

_USERS_FILE = re.compile(r"(?P<name>.*?\.sql)(?::(?P<arguments>.*))?", re.IGNORECASE | re.DOTALL)
_ARGUMENT = re.compile(r'\s*(?:(?P<key>[A-Za-z_][\w-]*)\s*=\s*)?(?P<value>"(?:[^"]|"")*"|[^,]*?)\s*(?:,|\Z)')
_NUMBER = r"-?\d+(?:\.\d+)?"
_RANGE = re.compile(rf"({_NUMBER})\.\.({_NUMBER})(?::({_NUMBER}))?")
[_CONFIG] = (parameter for parameter in COMMON if parameter.name == "config")


class Tuning(NamedTuple):
    """How a policy chooses among configs."""

    rule: "Policy"
    config: str | None = None
    trials: int | None = None
    by_name: bool = False  # Of configs that tie, the first by name wins.
    lacks_dev_set: bool = False  # Nothing named the rule: it is the usual one of a policy without a dev set.

    @property
    def name(self) -> str:
        """As the column `tune` gives it."""
        return {"config=": "config", "one-model": "dev"}.get(self.rule.label, self.rule.label)

    @property
    def drawn(self) -> int | None:
        """How many configs are drawn to choose from. None stands for all."""
        return 1 if Trait.AT_RANDOM in self.rule.file.traits else self.trials


class Pooling(NamedTuple):
    """How the picks of several runs become one. None leaves them apart."""

    configs: str | None = None  # vote, average or soup
    seeds: str | None = None  # vote or average
    runs: int | None = None  # how many of the seeds take part at a time


@dataclass(frozen=True)
class Policy:
    """A policy file with values for its parameters."""

    label: str  # as the user wrote it, with one value in place of a range
    file: PolicyFile
    given: Mapping[str, Value]
    asked_tuning: tuple[tuple[str, Value], ...] = ()  # those of parameters.COMMON that were given
    rule_without_dev: str = "devlang"  # its default rule, if it has no dev set and its file names none

    @cached_property
    def tuning(self) -> Tuning:
        return _tuning(self)

    @cached_property
    def pooling(self) -> Pooling:
        asked = dict(self.asked_tuning)
        tune = str(asked.get("tune")).lower()
        seeds, runs = cast(str | None, asked.get("seeds")), cast(int | None, asked.get("runs"))
        return Pooling(tune if tune in _POOLS else None, seeds, runs)

    @property
    def combines(self) -> bool:
        """Whether its picks may have several members."""
        return bool(self.file.method) or any(self.pooling)

    @property
    def subsamples(self) -> bool:
        return self.file.own_dev_set and self.given.get("size") is not None

    @property
    def follows_rule(self) -> bool:
        """Whether it selects among the epochs that training had, with no budget or dev set of its own."""
        ruled = any(one.default == "$rule_extend" for one in self.file.parameters + self.file.inherited)
        own = self.subsamples or "budget" in self.given or "extend" in self.given
        return ruled and self.file.built_in and self.file.reads_own_dev and not own

    @property
    def takes_budgets_end(self) -> bool:
        """Whether it ends where `last` does, and nothing was said of that."""
        has_end = any(parameter.name == "of" for parameter in self.file.parameters)
        return has_end and self.file.built_in and "of" not in self.given and self.given.get("at") is None

    def also(self, values: Mapping[str, Value]) -> "Policy":
        """With more values, under the same label."""
        names = {parameter.name for parameter in self.file.parameters if self.file.built_in}
        own = {name: value for name, value in values.items() if name in names}
        common = (item for item in values.items() if item[0] not in names)
        return replace(self, given={**self.given, **own}, asked_tuning=(*self.asked_tuning, *common))

    def seed_by_seed(self) -> "Policy":
        kept = tuple(item for item in self.asked_tuning if item[0] not in ("seeds", "runs"))
        return replace(self, asked_tuning=kept)

    def to_the_runs_end(self) -> "Policy":
        """For whoever wants the model and no comparison: a window without `at` ends where the run does."""
        open_ended = self.file.method and self.takes_budgets_end
        return self.also({"of": "run"}) if open_ended else self

    @property
    def draws(self) -> int:
        """How many picks it makes in each run, at most."""
        if self.file.built_in and Trait.COMPARES_CONFIGS in self.file.traits and not self.subsamples:
            return 1 if self.tuning.by_name else cast(int, self.given.get("orders") or _USUAL_ORDERS)
        samplers = [name for need in self.file.needs if "draws" in need.if_given for name in need.one_of]
        if all(self.given.get(name) is None for name in samplers):
            return 1
        return cast(int, self.values(dict.fromkeys(headers.TASK_VALUES, 1))["draws"])

    def values(self, of_task: Mapping[str, Value]) -> dict[str, Value]:
        """Every parameter's value. `of_task` has those of headers.TASK_VALUES."""
        values = dict(of_task)
        for parameter in self.file.inherited + self.file.parameters:
            default = parameter.default
            if parameter.name in self.given:
                values[parameter.name] = given = self.given[parameter.name]
                if parameter.name == "budget" and default == "$rule_epochs" and isinstance(given, int):
                    # A budget is a number of epochs. The SQL needs the epoch at which it is spent.
                    values["budget"] = given - 1 + cast(int, of_task["first_epoch"])
            elif default == "$rule_extend" and "budget" in self.given:
                # The task's extension belongs to the task's budget: `devset:50` is a plain budget.
                values[parameter.name] = None
            elif default is not None and default.removeprefix("$") in of_task and default.startswith("$"):
                values[parameter.name] = of_task[default[1:]]
            elif default is not None:
                values[parameter.name] = _convert(self.label, parameter, default.strip("'\""))
        for need in self.file.needs:
            if need.applies(self.given) and all(values[name] is None for name in need.one_of):
                needed = " or ".join(f"{name}=VALUE" for name in need.one_of)
                raise ReplayError(
                    f"{self.label}: {need.why}." if need.why else f"{self.label} needs {needed}."
                )
        return values


def parse(specs: Iterable[Spec]) -> tuple[Policy, ...]:
    """The policies in order, with ranges spelled out and repeats dropped."""
    policies = {policy.label: policy for spec in specs for policy in _family(_text(spec))}
    if not policies:
        raise ReplayError("Name at least one policy, such as devset. `replay policies` lists them.")
    if len(policies) > MAX_POLICIES:
        raise ReplayError(f"That is {len(policies):,} policies, and the limit is {MAX_POLICIES:,}.")
    return tuple(policies.values())


def names_policy(spec: str) -> bool:
    return spec.partition(":")[0].lower() in headers.built_in_names() or bool(_USERS_FILE.fullmatch(spec))


def _text(spec: Spec) -> str:
    if not isinstance(spec, str | os.PathLike):
        raise ReplayError(
            f'Give each policy as an argument of its own, as in pick("devset", "last"), not {spec!r}.'
        )
    return os.fspath(spec).strip()


def _family(spec: str) -> list[Policy]:
    name, _, rest = spec.partition(":")
    names = headers.built_in_names()
    if name.lower() in names:
        file = headers.built_in(name.lower())
    elif found := _USERS_FILE.fullmatch(spec):
        name, rest = found["name"], found["arguments"] or ""
        file = sandbox.checked(headers.users(name))
    else:
        close = difflib.get_close_matches(name.lower(), names, n=1)
        raise ReplayError(
            f"There is no policy {name!r}.{f' Did you mean {close[0]}?' if close else ''} "
            f"The policies are {', '.join(names)}, or a file of your own whose name ends in .sql."
        )
    arguments = _arguments(rest)
    choices = [_spell_out(spec, value) for _, value in arguments]
    combinations = list(itertools.islice(itertools.product(*choices), MAX_POLICIES + 1))
    if len(combinations) > MAX_POLICIES:
        raise ReplayError(f"{spec} stands for more than {MAX_POLICIES:,} policies. Use a larger step.")
    policies = []
    for values in combinations:
        chosen = [(key, value) for (key, _), value in zip(arguments, values, strict=True)]
        written = ",".join(f"{key}={value}" if key else value for key, value in chosen)
        policies.append(_bind(f"{name}:{written}" if written else name, file, chosen))
    return policies


def _spell_out(spec: str, value: str) -> list[str]:
    if not (found := _RANGE.fullmatch(value)):
        return [value]
    first, last, step = (Decimal(number or 1) for number in found.groups())
    if step <= 0 or last < first:
        raise ReplayError(f"{spec}: a range runs upwards, as FIRST..LAST or FIRST..LAST:STEP.")
    if found[3] is None and (first % 1 or last % 1):
        raise ReplayError(f"{spec}: a range of fractions needs a step, as in 0..0.05:0.01.")
    count = min(int((last - first) / step), MAX_POLICIES) + 1
    return [f"{(first + index * step).normalize():f}" for index in range(count)]


def _bind(label: str, file: PolicyFile, arguments: list[tuple[str | None, str]]) -> Policy:
    variants = [(key, value) for key, value in arguments if key and key.lower() == file.variants]
    if (
        len(variants) == 1
        and (variant := f"{file.name}.{variants[0][1].lower()}") in headers.built_in_files()
    ):
        arguments = [argument for argument in arguments if argument not in variants]
        file = headers.built_in(variant)
    given: dict[str, Value] = {}
    parameter = None
    for position, (key, text) in enumerate(arguments):
        text = text[1:-1].replace('""', '"') if re.fullmatch(r'".*"', text, re.DOTALL) else text
        if key is None and parameter and isinstance(listed := given[parameter.name], list):
            listed.append(text)
            continue
        # The name of a grid's config has commas: dropout=0.3,learning_rate=0.001.
        if parameter is _CONFIG and not (key and _named(file, key)):
            given["config"] = f"{given['config']},{f'{key}=' if key else ''}{text}"
            continue
        if key is None and position > 0:
            raise ReplayError(f"{label}: only the first value may go without a name. Write NAME={text}.")
        parameter = _named(file, key) if key else next(iter(file.parameters), None)
        if parameter is None:
            takes = ", ".join(dict.fromkeys(parameter.name for parameter in file.parameters + COMMON))
            raise ReplayError(f"{label}: there is no parameter {key or f'for {text}'}. It takes: {takes}.")
        if parameter.name in given:
            raise ReplayError(f"{label} gives {parameter.name} twice.")
        given[parameter.name] = _convert(label, parameter, text)
    own = {parameter.name for parameter in file.parameters}
    asked_tuning = tuple((name, given.pop(name)) for name in list(given) if name not in own)
    return _complete(Policy(label, file, given, asked_tuning))


def _complete(policy: Policy) -> Policy:
    label, file = policy.label, policy.file
    joined = "," if ":" in label.removeprefix(file.name) else ":"
    for parameter in file.parameters:
        if parameter.default is None and parameter.name not in policy.given:
            meaning = f" ({parameter.help})" if parameter.help else ""
            raise ReplayError(f"{label} needs a value{meaning}. Write {label}{joined}{parameter.name}=VALUE.")
    # Refuses now what no task could make up for.
    policy.values(dict.fromkeys(headers.TASK_VALUES, 1))
    if policy.asked_tuning:
        _ = policy.tuning
    if any(policy.pooling):
        _require_poolable(policy)
    return policy


def _require_poolable(policy: Policy) -> None:
    label, pooling = policy.label, policy.pooling
    if pooling.runs and not pooling.seeds:
        raise ReplayError(f"{label}: runs=K says how many seeds are combined. Add seeds=vote.")
    if policy.file.upper_bound:
        raise ReplayError(f"{label}: a combination of upper bounds is neither a bound nor a usable policy.")
    if policy.subsamples or policy.tuning.trials is not None:
        raise ReplayError(
            f"{label}: size= and trials= do not work where runs are combined, since every draw would be "
            "another model to score."
        )


def _tuning(policy: Policy) -> Tuning:
    label, asked = policy.label, dict(policy.asked_tuning)
    trials = cast(int | None, asked.get("trials"))
    if "config" in asked:
        if "tune" in asked or trials is not None:
            raise ReplayError(
                f"{label}: config=NAME leaves nothing to choose, so it takes no tune or trials."
            )
        named = Policy("config=", headers.built_in("tuning/named"), {"config": asked["config"]})
        return Tuning(named, config=str(asked["config"]))
    if policy.pooling.configs:  # No rule is run. As under tune=dev, all of one search is trained.
        rule = replace(_built_in_rule("dev"), label=policy.pooling.configs)
        return Tuning(rule, trials=trials, by_name=asked.get("order") == "name")
    values = policy.values(dict.fromkeys(headers.TASK_VALUES, 1))
    defaults = policy.file.default_rules
    default = next(
        (rule for rule, name, value in defaults if not name or str(values.get(name)) == value), None
    )
    usual = "dev" if policy.file.reads_own_dev or policy.file.own_dev_set else policy.rule_without_dev
    if (
        usual == "none" and trials is not None
    ):  # A choice among trials was asked for, and only one rule can make it.
        usual = "dev"
    rule = _asked_rule(label, str(asked["tune"])) if "tune" in asked else _built_in_rule(default or usual)
    if trials is not None and Trait.AT_RANDOM in rule.file.traits:
        raise ReplayError(f"{label}: tune={rule.label} chooses nothing, so it takes no trials.")
    if rule.label == default:
        # The rule that goes with a policy reads the languages that the policy reads, draw by draw.
        shared = {parameter.name for parameter in rule.file.parameters} & values.keys()
        rule = replace(rule, given={name: values[name] for name in sorted(shared)})
    unasked = "tune" not in asked and default is None
    order = asked.get("order", values.get("order") if policy.file.built_in else None)
    if order == "name" and rule.file.built_in:
        rule = replace(rule, given={**rule.given, "order": order})
    return Tuning(rule, trials=trials, by_name=order == "name", lacks_dev_set=unasked and usual != "dev")


def _built_in_rule(name: str) -> Policy:
    return Policy(name, headers.built_in(f"tuning/{name}"), {})


def _asked_rule(label: str, text: str) -> Policy:
    if text.lower() in headers.TUNING_RULES:
        return _built_in_rule(text.lower())
    if not (found := _USERS_FILE.fullmatch(text)):
        known = ", ".join(headers.TUNING_RULES + _POOLS)
        raise ReplayError(f"{label}: tune must be {known} or a .sql file, not {text!r}.")
    file = sandbox.checked(headers.users(found["name"]), "tuning rule", ("picks", "curves"))
    return _bind(text, file, _arguments(found["arguments"] or ""))


def _arguments(text: str) -> list[tuple[str | None, str]]:
    return [(found["key"], found["value"]) for found in _ARGUMENT.finditer(text) if found[0].strip(", ")]


def _named(file: PolicyFile, key: str) -> Parameter | None:
    name = key.lower().replace("-", "_")
    return next((parameter for parameter in file.parameters + COMMON if parameter.name.lower() == name), None)


def _convert(label: str, parameter: Parameter, text: str) -> Value:
    try:
        value = parameter.convert(text)
    except ValueError as expected:
        raise ReplayError(f"{label}: {parameter.name} must be {expected}, not {text!r}.") from None
    if parameter.limit is not None and isinstance(value, int | float) and value > parameter.limit:
        raise ReplayError(f"{label}: the limit is {parameter.limit:,} {parameter.name}.")
    return value
