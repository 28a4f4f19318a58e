"""The words of a paper's table: what policies are called, and how its scores came about."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from string import Template

import polars as pl

from warehouse.wording import counted, some

from ...engine.study import Study
from ...policies.headers import TASK_VALUES, Trait, built_in
from ...policies.specs import Policy
from .. import evidence
from ..replayed import Replayed

_POOLED = {"vote": "votes over", "average": "averages the weights of", "soup": "makes a greedy soup of"}


def policy_name(policy: Policy) -> str:
    """Such as DevSet or Patience (5). A policy without a title goes by its file's name."""
    file = policy.file
    written = policy.label.partition(":")[0] if file.built_in else file.name
    name = _worded(policy, "title") or Path(written).stem
    arguments = policy.label.removeprefix(written).removeprefix(":")
    return f"{name} ({arguments})" if arguments else name


def _worded(policy: Policy, kind: str, **more: str) -> str | None:
    """That line of its header, with values in place of $names. A variant falls back on its policy's."""
    file, values = policy.file, policy.values(dict.fromkeys(TASK_VALUES, 1)) | more
    if not file.built_in:
        return None  # An adapted copy would pass for the policy that it was copied from.
    lines = file.wordings + built_in(file.name.partition(".")[0]).wordings
    texts = (line.text for line in lines if line.kind == kind and line.applies(values))
    return next((Template(text).safe_substitute(values) for text in texts), None)


def title(study: Study, subject: str, percent: bool) -> str:
    metrics = study.metrics("reported")
    measure = f"{study.name('reported').split.capitalize()} {' or '.join(metrics).replace('_', ' ')}"
    lower = {part.reported.metric for part, _ in study.parts() if part.direction(part.reported) < 0}
    which = "" if len(lower) == len(metrics) else f"{some(sorted(lower))} "
    return f"{measure}{' (%)' * percent} {subject}{f'; lower {which}is better' * bool(lower)}."


def method(
    systems: Sequence[Replayed], named: Mapping[str, Policy], configs: Mapping[str, tuple[int, int]]
) -> Iterator[str]:
    """`named` has the policies by their names in the table.

    `configs` has the sizes of each task's smallest search and its largest.
    """
    studies = [system.study for system in systems]
    unit = " or ".join(sorted({study.unit for study in studies}))
    if studies[0].dev_only:
        yield "These are not test scores."
    deeds: dict[str, list[str]] = {}
    for name, policy in named.items():
        deeds.setdefault(deed(policy, unit), []).append(name)
    for words, names in deeds.items():
        families = dict.fromkeys(name.partition(" (")[0] for name in names)
        members = [name for name in named if name.partition(" (")[0] in families]
        yield f"{' or '.join(families if len(names) > 1 and members == names else names)} {words}."
    blind = {Trait.NO_SCORES, Trait.UPPER_BOUND}
    if any(not policy.file.traits & blind for policy in named.values()):
        selected = {
            f"{study.name('selected').split} {' or '.join(study.metrics('selected'))}" for study in studies
        }
        yield f"Selection is on {' or '.join(sorted(selected)).replace('_', ' ')}."
    if rules := sorted({study.record.rule for study in studies} - {""}):
        yield f"The training budget is {' or '.join(_budget(rule, unit) for rule in rules)}."
    if any(most > 1 for _, most in configs.values()):
        yield from _search(named, configs)
    for name, policy in named.items():
        if policy.draws > 1:
            yield f"{name} is a mean over {counted(policy.draws, 'draw')}."
    if any(study.record.shared_model for study in studies):
        yield "A seed's languages share one model."
    if studies[0].request.include_unfinished:
        yield "Unfinished runs count."
    yield from _notes(systems, named)


def deed(policy: Policy, unit: str) -> str:
    configs, seeds, runs = policy.pooling
    steps = [f"{_POOLED[configs]} the configs"] if configs else []
    steps += [f"{_POOLED[seeds]} {counted(runs, 'seed') if runs else 'the seeds'}"] if seeds else []
    return ", then ".join([_in_one_run(policy, unit), *steps])


def _in_one_run(policy: Policy, unit: str) -> str:
    file = policy.file
    if caption := _worded(policy, "caption", unit=unit):
        return caption
    if file.built_in:
        return f"picks as follows: {file.summary.removesuffix('.')}"
    return f"is the policy in {Path(file.name).name}"


def _budget(rule: str, unit: str) -> str:
    budget, _, more = rule.partition("+")
    return f"{budget} {unit}s" + f", extended by {more} while the best is among the last {more}" * bool(more)


def _search(named: Mapping[str, Policy], configs: Mapping[str, tuple[int, int]]) -> Iterator[str]:
    counts = {task: f"{least} to " * (least < most) + str(most) for task, (least, most) in configs.items()}
    sizes = ", ".join(f"{count} in {task}" for task, count in counts.items())
    among = min(counts.values()) if len(set(counts.values())) == 1 else f"all ({sizes})"
    ways: dict[str, list[str]] = {}
    for name, policy in named.items():
        trials = policy.tuning.trials
        if policy.tuning.config is None and not policy.pooling.configs:
            drawn = f"{trials} drawn from " * bool(trials)
            ways.setdefault(f"{_way(policy)}, among {drawn}{among}", []).append(name)
    for way, names in ways.items():
        yield f"For {some(names, 4)}, the config is chosen {way}."


def _way(policy: Policy) -> str:
    rule = policy.tuning.rule
    return _worded(policy, "tune caption", tune=rule.label) or _worded(rule, "caption") or f"by {rule.label}"


def _notes(systems: Sequence[Replayed], named: Mapping[str, Policy]) -> Iterator[str]:
    """What policies say of their own method."""
    names = {policy.label: name for name, policy in named.items()}
    notes = pl.concat(
        part.select("policy", note=pl.col(column).cast(pl.String))
        for system in systems
        for part, column in ((system.picks, "method"), (evidence.readings(system), "reading"))
    )
    notes = notes.drop_nulls().filter(pl.col("policy").is_in(list(names))).unique(maintain_order=True)
    for (note,), rows in notes.group_by("note", maintain_order=True):
        yield f"For {some([names[label] for label in rows['policy']], 4)}, {note}."
