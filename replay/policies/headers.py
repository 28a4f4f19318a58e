"""A policy's SQL file: the header that declares what it takes and needs, and the files that it includes."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import NamedTuple

from warehouse.errors import ReplayError

from .. import sql_text
from .parameters import SUBSAMPLING, SUBSAMPLING_NEED, Need, Parameter

FOLDER = Path(__file__).parent
# What the engine knows about the task. Any policy may use these without declaring them.
TASK_VALUES = ("direction", "rule_epochs", "rule_extend", "first_epoch", "shared_model")
# The files of tuning/ that `tune=` may name.
TUNING_RULES = ("dev", "dev-mean", "devlang", "none")
_DEFAULT_RULE = re.compile(r"([\w-]+)(?: if (\w+)=(\S+))?")
_WORDING = re.compile(r"-- (title|caption|tune caption)(?: if ([^:]+))?: (.+)")


class Trait(StrEnum):
    """What `-- trait: A, B` may declare. The last three change only the speed."""

    OWN_DEV_SET = "own dev set"  # it reads each run by itself, and so takes SUBSAMPLING
    UPPER_BOUND = "upper bound"  # its `score` is the reported one
    TRAINING_LOSS = "training loss"  # its `curves` has `train_loss`, and the epochs that have nothing else
    FOLDS = "folds"  # its `curves` is steps/fold_curves.sql: held-out scores, and no dev score
    NO_SCORES = "no scores"  # it works where dev scores or their direction are unknown
    OTHER_LANGUAGES = "other languages"  # it learns from them: from the same model, where they share one
    SHARED_MODEL = "shared model"  # it means nothing unless they do
    MEAN_OF_LANGUAGES = "mean of languages"  # it averages their scores, so their metrics need one direction
    COMPARES_CONFIGS = "compares configs"  # its `curves` has every config, and `search`
    AVERAGES = "averages"  # it returns several rows a run, whose weights are averaged
    VOTES = "votes"  # it returns several rows a run, whose predictions vote
    TRAINS_ONE = "trains one"  # of a tuning rule: it chooses without training the other configs
    ONE_SEARCH = "one search"  # of a tuning rule: other seeds and languages have no say
    BEST_DEV_WINS = "best dev wins"  # of a tuning rule: its score is the pick's own
    AT_RANDOM = "at random"  # of a tuning rule: every config has the same chance
    LEAN_CURVES = "lean curves"  # it needs no run without scores, and no column that describes a run
    ENDINGS_UNDER_A_RULE = "endings under a rule"  # in a task without one, it does not ask how runs ended
    BATCHED = "batched"  # it comes by the hundred, and its parameters may be columns of one query


class DefaultRule(NamedTuple):
    """`-- tune: RULE`, or `-- tune: RULE if NAME=VALUE`. The first line that applies counts."""

    rule: str
    parameter: str | None
    value: str | None


class Wording(NamedTuple):
    """Words for a paper's table: `-- KIND: TEXT`, or `-- KIND if NAME=VALUE NAME: TEXT`."""

    kind: str  # title, caption, or tune caption: how the config is chosen, in place of the rule's caption
    conditions: str | None  # a bare NAME asks that the parameter has any value
    text: str

    def applies(self, values: Mapping[str, object]) -> bool:
        conditions = (condition.partition("=") for condition in (self.conditions or "").split())
        return all(
            str(values.get(name)) == value if value else values.get(name) is not None
            for name, _, value in conditions
        )


@dataclass(frozen=True)
class PolicyFile:
    name: str
    summary: str
    sql: str  # with its includes in place, and its parameters still as $name
    lean_sql: str  # the same for lean curves, where NAME.lean.sql stands in for the part NAME
    parameters: tuple[Parameter, ...]  # the first may be given without its name
    inherited: tuple[Parameter, ...]  # those of included files, which keep their defaults
    needs: tuple[Need, ...]
    variants: str | None  # the parameter whose value chooses the file NAME.VALUE.sql in this one's place
    traits: frozenset[Trait]
    default_rules: tuple[DefaultRule, ...]
    wordings: tuple[Wording, ...]  # of each kind, the first that applies counts
    built_in: bool
    reads_own_dev: bool  # whether a run's pick may depend on its own dev scores

    @property
    def own_dev_set(self) -> bool:
        return Trait.OWN_DEV_SET in self.traits

    @property
    def upper_bound(self) -> bool:
        return Trait.UPPER_BOUND in self.traits

    @property
    def method(self) -> str | None:
        """How it combines several checkpoints, if it does."""
        return "vote" if Trait.VOTES in self.traits else "average" if Trait.AVERAGES in self.traits else None


def built_in_files() -> tuple[str, ...]:
    """Every policy and every variant of one."""
    return tuple(sorted(path.stem for path in FOLDER.glob("*.sql")))


@cache
def built_in_names() -> tuple[str, ...]:
    return tuple(name for name in built_in_files() if "." not in name)


@cache
def built_in(name: str) -> PolicyFile:
    return _parse(name, (FOLDER / f"{name}.sql").read_text(encoding="utf-8"), is_built_in=True)


def users(path: str) -> PolicyFile:
    try:
        text = Path(path).expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ReplayError(f"Cannot read the policy {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise ReplayError(f"The policy {path} is not UTF-8 text. Save it as UTF-8.")
    return _parse(path, text, is_built_in=False)


def _parse(name: str, text: str, *, is_built_in: bool) -> PolicyFile:
    comments = [line.strip() for line in text.splitlines() if line.lstrip().startswith("--")]
    declared = [parameter for line in comments if (parameter := Parameter.declared(name, line))]
    parts = {part: _included(name, part) for part in sql_text.find(text, "include")}
    sql = sql_text.replace(text, "include", lambda part: sql_text.nested(parts[part].sql))
    lean_sql = sql_text.replace(text, "include", lambda part: sql_text.nested(_lean(parts[part])))
    known = {parameter.name for parameter in declared} | set(TASK_VALUES)
    brought = {extra.name for extra in SUBSAMPLING if is_built_in and Trait.OWN_DEV_SET in text}
    undeclared = [used for used in sql_text.find(sql, "parameter") if used not in known | brought]
    # An included file's parameter keeps its default, or else becomes this file's own.
    inherited = (parameter for part in parts.values() for parameter in part.parameters + part.inherited)
    defaults = {parameter.name: parameter for parameter in inherited if parameter.default is not None}
    declared += [Parameter(used) for used in undeclared if used not in defaults]

    def stated(key: str) -> list[str]:
        return [line.removeprefix(f"-- {key}: ") for line in comments if line.startswith(f"-- {key}: ")]

    traits = [trait for line in stated("trait") for trait in line.split(", ")]
    needs = [Need.declared(line) for line in stated("needs") if is_built_in]
    if Trait.OWN_DEV_SET in traits:
        if taken := [extra.name for extra in SUBSAMPLING if extra.name in known]:
            raise ReplayError(
                f"{name} has the trait `own dev set`, which brings its own `{taken[0]}`. Rename yours."
            )
        declared += SUBSAMPLING
        needs.append(SUBSAMPLING_NEED)
    has = frozenset(map(Trait, traits)) if is_built_in else _users_traits(traits, sql)
    has |= {Trait.OTHER_LANGUAGES for part in parts.values() if Trait.OTHER_LANGUAGES in part.traits}
    rules = [
        DefaultRule(*found.groups()) for line in stated("tune") if (found := _DEFAULT_RULE.fullmatch(line))
    ]
    rules = [default for default in rules if is_built_in or default.rule in TUNING_RULES]
    if not rules and Trait.OWN_DEV_SET not in has:
        rules = [default for part in parts.values() for default in part.default_rules]
    return PolicyFile(
        name=name,
        summary=comments[0].lstrip("- ") if comments else "",
        sql=sql,
        lean_sql=lean_sql,
        parameters=tuple(declared),
        inherited=tuple(defaults[used] for used in undeclared if used in defaults),
        needs=tuple(needs),
        variants=next(iter(stated("variants")), None) if is_built_in else None,
        traits=has,
        default_rules=tuple(rules),
        wordings=tuple(Wording(*found.groups()) for line in comments if (found := _WORDING.fullmatch(line))),
        built_in=is_built_in,
        reads_own_dev=_reads_own_dev(text, has if is_built_in else frozenset(), parts.values()),
    )


def _reads_own_dev(text: str, traits: frozenset[Trait], parts: Iterable[PolicyFile]) -> bool:
    """Only a built-in file is taken at its word. A user's that names the scores may use a run's own."""
    if traits & {Trait.NO_SCORES, Trait.FOLDS, Trait.OTHER_LANGUAGES, Trait.TRAINS_ONE}:
        return Trait.SHARED_MODEL in traits
    named = Trait.OWN_DEV_SET in traits or sql_text.mentions(text, "score", "dev")
    return named or any(part.reads_own_dev for part in parts)


def _users_traits(stated: list[str], sql: str) -> frozenset[Trait]:
    """A user declares some traits and gets one by using it. Others would show test scores, or hide runs."""
    declarable = (Trait.OWN_DEV_SET, Trait.OTHER_LANGUAGES, Trait.COMPARES_CONFIGS, Trait.TRAINS_ONE)
    has = {trait: trait in stated for trait in (*declarable, Trait.AVERAGES, Trait.VOTES)} | {
        Trait.TRAINING_LOSS: sql_text.mentions(sql, "train_loss")
    }
    return frozenset(trait for trait in has if has[trait])


def _included(name: str, part: str) -> PolicyFile:
    if (
        FOLDER / f"{part}.sql" not in FOLDER.rglob("*.sql")
        or part.startswith("tuning/")
        or built_in(part).upper_bound
        or (Trait.FOLDS in built_in(part).traits and name not in built_in_files())
    ):
        raise ReplayError(f"{name} includes {{{{{part}}}}}, which is not a built-in policy that it may use.")
    return built_in(part)


def _lean(part: PolicyFile) -> str:
    lean = f"{part.name}.lean"
    return built_in(lean).sql if (FOLDER / f"{lean}.sql").exists() else part.lean_sql
