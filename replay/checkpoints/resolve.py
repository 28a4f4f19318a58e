"""From a policy and a language to the checkpoints of one run."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import duckdb

from warehouse.database.opening import reading
from warehouse.database.records import require_task
from warehouse.errors import NoWeights, ReplayError
from warehouse.keys import KEY, RunKey, by_key
from warehouse.storage.journals.run_log import RunHistory
from warehouse.storage.layout import run_folder
from warehouse.wording import some

from ..engine.combination import AVERAGE, Combination
from ..engine.study import Study, for_each
from ..policies.headers import Trait
from ..policies.specs import Policy
from ..request import Request
from ..results import notices
from ..results.replayed import Replayed, replay
from .combining.averaging import Weights, average
from .combining.sources import RunWeights, SavedNames, saved_names
from .opening import opened

_LISTED = 12
_MEANINGS = {
    "tune": "the config is chosen on the language's own dev set",
    "order": "names settle the ties and the order of configs",
}


@dataclass(frozen=True)
class Choice:
    root: Path
    key: RunKey
    combination: Combination  # of one epoch, for most policies
    pick: dict[str, Any]  # its row of `replay pick`
    history: RunHistory
    names: SavedNames  # of the checkpoints that the run's own loop saved

    def __str__(self) -> str:
        epochs, unit = self.combination.epochs, self.pick["unit"]
        what = f"{unit} {epochs[0]}"
        if self.is_combined:
            span = f"{unit}s {epochs[0]} to {epochs[-1]}"
            what = f"the {self.combination.method} of {len(epochs)} checkpoints ({span})"
        return f"{self.pick['policy']} picks {what} of {self.key}"

    @property
    def is_combined(self) -> bool:
        return len(self.combination.epochs) > 1

    @property
    def has_weights(self) -> bool:
        """Whether the warehouse holds them."""
        return self.history.frames.keys() >= set(self.combination.epochs)

    def weights(self) -> Weights:
        """The very weights that were scored."""
        source = RunWeights(run_folder(self.root, self.key), self.history.frames, self.names)
        try:
            return average(source, self.combination)
        except NoWeights as problem:
            raise ReplayError(f"{self}, but {problem}.") from None

    def require_model(self) -> None:
        if not self.history.model:
            raise ReplayError(
                f"{self}, but `replay sweep` did not train that run here, so only your own code can run it. "
                "`replay checkout` gives its weights or their name, where the run has either."
            )
        if not self.has_weights:
            raise self.no_weights()

    def no_weights(self) -> ReplayError:
        if self.history.frames:
            stored = some([str(epoch) for epoch in sorted(self.history.frames)], _LISTED)
            why = "its weights were pruned or not kept" + ", at least in part" * self.is_combined
            why += f". Weights are stored for: {stored}. Ask with fixed:N."
        elif self.history.model:
            why = (
                "the run has no weights: they were pruned, or it was trained with checkpoints=none. "
                "To get them, sweep again under another --name."
            )
        else:
            which = "for each of them" if self.is_combined else "there"
            why = f"the warehouse has no weights for it, and its log names no checkpoint {which}."
        return ReplayError(f"{self}, but {why}")


def choose(request: Request, policy: str, language: str, seed: int | None) -> Choice:
    """`policy` is the request's, as the user wrote it."""
    root, policies = request.warehouse, request.policies
    if len(policies) > 1:
        raise ReplayError(
            f"{policy} stands for {len(policies)} policies. Name one, such as {policies[0].label}."
        )
    with reading(root) as db:
        key = _main_run(db, request.tasks, language, seed)
    with opened(replace(request.for_models(), tasks=(key.task,), languages=(language,))) as (db, found):
        [replayed] = for_each(found, lambda study: _of_one_config(db, study, key.seed))
        policies = replayed.study.request.policies
        names = saved_names(db, key.task)
        [(configs,)] = db.execute(
            "SELECT count(DISTINCT config) FROM runs WHERE task = ?", [key.task]
        ).fetchall()
    picks = replayed.picks.filter(seed=key.seed)
    pick = picks.row(0, named=True)
    key = key._replace(config=pick["config"] or "")
    if pick["status"] == "censored" and pick["epoch"] is None:
        remedy = notices.how_to_extend(replayed, picks)
        raise ReplayError(f"The pick of {policy} in {key} is censored: {pick['reason']}. {remedy}")
    if pick["epoch"] is None and pick["status"] in ("ok", "exhausted"):
        if pick["draws"]:
            raise ReplayError(
                f"{policy} picks different epochs in its {pick['draws']} draws. Name a policy that picks one."
            )
        raise ReplayError(
            f"{policy} gives a mean over several configs, and no one model. Name one with config=NAME, or "
            "let tune=dev or tune=devlang choose."
        )
    # Such a row names a config that must be scored before any can win.
    chooses = configs > 1 and Trait.TRAINS_ONE not in policies[0].tuning.rule.file.traits
    undecided = chooses and pick["status"] == "unscored" and pick["dev"] is None
    # A pick without a test score is still a pick, so it is the epoch that counts here, not the status.
    if pick["epoch"] is None or pick["status"] == "no_weights" or undecided:
        raise ReplayError(f"{policy} picks nothing in {key}: {pick['reason']}.")
    notices.announce(replace(replayed, picks=picks))
    members = tuple(pick["members"])
    combination = Combination(policies[0].file.method or AVERAGE, members, tuple(pick["weights"] or [1.0]))
    return Choice(root, key, combination, pick, RunHistory.read(run_folder(root, key)), names[key])


def _of_one_config(db: duckdb.DuckDBPyConnection, study: Study, seed: int) -> Replayed:
    """The policy's picks. Where its defaults leave this seed without one model, the nearest that give one."""

    def has_model(replayed: Replayed) -> bool:
        return replayed.picks.filter(seed=seed)["epoch"][0] is not None

    usual = replay(db, study)
    if not has_model(usual) and usual.picks["tune"][0] is not None:
        [policy] = study.request.policies
        for values in _ways_to_one_config(policy, study):
            if has_model(other := replay(db, study.with_policies([policy.also(values)]))):
                ways = " and ".join(f"{_MEANINGS[name]} ({name}={value})" for name, value in values.items())
                remark = f"one model is needed, so for {policy.label} {ways}."
                return replace(other, remarks=(*other.remarks, remark))
    return usual


def _ways_to_one_config(policy: Policy, study: Study) -> Iterator[dict[str, str]]:
    """None overrules what the user wrote."""
    stated = {*policy.given, *dict(policy.asked_tuning)}
    if stated & {"config", "trials"}:
        return
    by_name = {} if "order" in stated else {"order": "name"}
    if by_name and policy.tuning.name != "none":
        yield by_name
    if policy.tuning.lacks_dev_set and not study.selection_problem:
        yield {"tune": "dev"}
        if by_name:
            yield {"tune": "dev"} | by_name


def _main_run(
    db: duckdb.DuckDBPyConnection, named: tuple[str, ...], language: str, seed: int | None
) -> RunKey:
    for task in named:
        require_task(db, task)
    query = f"SELECT {KEY} FROM run_index WHERE phase = 'main' ORDER BY ALL"
    # The config is the policy's to choose.
    keys = dict.fromkeys(run._replace(config="") for run in by_key(db.execute(query).fetchall()))
    runs = [run for run in keys if not named or run.task in named]
    matching = [run for run in runs if run.language == language]
    if not matching:
        known = some(sorted({run.language for run in runs}), _LISTED) or "none"
        raise ReplayError(
            f"{some(named) or 'The warehouse'} has no main run for {language!r}. Its languages: {known}."
        )
    tasks = sorted({run.task for run in matching})
    if len(tasks) > 1:
        raise ReplayError(f"Several tasks have {language}: {some(tasks, _LISTED)}. Choose one with --task.")
    chosen = [run for run in matching if seed in (None, run.seed)]
    if len(chosen) != 1:
        seeds = some([str(run.seed) for run in matching], _LISTED)
        problem = "has several seeds" if chosen else f"has no seed {seed}, only"
        raise ReplayError(f"{tasks[0]}/{language} {problem}: {seeds}. Choose one with --seed.")
    return chosen[0]
