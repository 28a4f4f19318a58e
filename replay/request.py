"""What a user asks for, as it travels from the command line or the API down to the compiler."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from warehouse.errors import ReplayError
from warehouse.keys import RunKey
from warehouse.storage.layout import locate

from .options import ComparingOptions

if TYPE_CHECKING:
    from .policies.specs import Policy, Spec

Label = TypeVar("Label", str, int)


@dataclass(frozen=True)
class Request:
    policies: tuple["Policy", ...]  # in a comparison, the first is the baseline
    warehouse: Path
    tasks: tuple[str, ...] = ()  # none stands for every task, each by itself
    metric: str | None = None  # what is reported
    select_on: str | None = None  # what policies see
    # Whether unfinished runs count, in comparisons and as development runs. They get picks either way.
    include_unfinished: bool = False
    remaining_runs: bool = False  # compare on the runs that have scores, although others lack them
    same_scale: bool = False  # scores above and below 1 are not percentages and fractions
    metric_for: Mapping[str, str] = field(default_factory=dict)  # language -> what stands in for `metric`
    languages: tuple[str, ...] = ()  # those that get picks; none stands for all. Policies see the others too.
    excluded: tuple[str, ...] = ()  # each study turns these two into its own `languages`
    excludes_dev_languages: bool = False
    each_config: bool = False  # stop before a config is chosen
    # What could not be scored just now: run, digest (for a deferred score, the epoch), status and reason.
    unscorable: tuple[tuple[RunKey, str, str, str], ...] = ()
    withheld: tuple[tuple[int, str], ...] = ()  # run id and digest, where a member's file was written over

    @property
    def combines(self) -> bool:
        return any(policy.combines for policy in self.policies)

    def for_models(self) -> "Request":
        """As `pick`, `checkout` and `prune` read it. They want a model wherever there is one."""
        return replace(self, policies=tuple(policy.to_the_runs_end() for policy in self.policies))

    @classmethod
    def parse(
        cls,
        policies: Iterable["Spec"] | None,
        *,
        each_config: bool = False,
        **options: Unpack[ComparingOptions],
    ) -> "Request":
        """From the arguments as a user writes them. None leaves the policies to results/defaults.py."""
        from .policies import specs  # It loads DuckDB, which `import replay` does not.

        return cls.of(() if policies is None else specs.parse(policies), options, each_config)

    @classmethod
    def of(
        cls, policies: tuple["Policy", ...], options: Mapping[str, Any], each_config: bool = False
    ) -> "Request":
        return cls(
            policies,
            warehouse=locate(options.get("warehouse")),
            tasks=listed(options.get("task")),
            metric=options.get("metric"),
            select_on=options.get("select_on"),
            include_unfinished=options.get("include_unfinished", False),
            remaining_runs=options.get("remaining_runs", False),
            same_scale=options.get("same_scale", False),
            metric_for=_by_language(options.get("metric_for") or {}),
            languages=listed(options.get("language")),
            excluded=listed(options.get("exclude_language")),
            excludes_dev_languages=options.get("exclude_dev_languages", False),
            each_config=each_config,
        )


def listed(given: Label | Iterable[Label] | None) -> tuple[Label, ...]:
    """None, one label or several, each once."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        return () if given is None else (given,)
    return tuple(dict.fromkeys(given))


def _by_language(given: Mapping[str, str] | Iterable[str]) -> dict[str, str]:
    """From a mapping, or from texts such as cola=mcc."""
    if isinstance(given, Mapping):
        return dict(given)
    metrics: dict[str, str] = {}
    for text in [given] if isinstance(given, str) else given:
        language, _, metric = (part.strip() for part in text.rpartition("="))
        if not language or not metric:
            raise ReplayError(f"--metric-for takes LANGUAGE=METRIC, such as cola=mcc, not {text!r}.")
        if metrics.setdefault(language, metric) != metric:
            raise ReplayError(f"--metric-for gives {language} both {metrics[language]} and {metric}.")
    return metrics
