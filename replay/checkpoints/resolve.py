"""From a policy and a language to the checkpoints that it picks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import duckdb

from warehouse.database.opening import reading
from warehouse.database.records import require_task
from warehouse.errors import NoWeights, ReplayError
from warehouse.keys import KEY, RunKey, by_key
from warehouse.storage.journals.run_log import RunHistory
from warehouse.wording import some

from ..engine.combination import AVERAGE, VOTE, Combination
from ..engine.study import Study, for_each
from ..policies.headers import Trait
from ..policies.specs import Policy
from ..request import Request
from ..results import notices
from ..results.replayed import Replayed, replay
from .combining.averaging import Weights
from .combining.members import Members
from .combining.sources import SavedNames, saved_names
from .opening import opened

if TYPE_CHECKING:
    import polars as pl

_LISTED = 12
_EXAMPLES = "SELECT split, max(bit_length(correct)) FROM outcome_bits WHERE run_id = ? GROUP BY split"
_MEANINGS = {
    "tune": "the config is chosen on the language's own dev set",
    "order": "names settle the ties and the order of configs",
}


@dataclass(frozen=True)
class Choice:
    policy: Policy
    key: RunKey  # of its last member
    combination: Combination  # of one epoch, for most policies
    pick: dict[str, Any]  # its row of `replay pick`
    members: Members
    examples: dict[str, int]  # how many each split has, where that is known
    fitted: dict[str, Any] | None = None  # what `fit` knows beside the pick, as its folder's settings hold it

    def __str__(self) -> str:
        epochs, unit, whose = self.combination.epochs, self.pick["unit"], str(self.key)
        what = f"{unit} {epochs[0]}"
        if self.is_combined:
            *earlier, last = sorted(set(epochs))
            span = f"{unit}s {', '.join(map(str, earlier))} and {last}" if earlier else f"{unit} {last}"
            if len(earlier) > 4:
                span = f"between {unit}s {earlier[0]} and {last}"
            what = f"the {self.combination.method} of {len(epochs)} checkpoints ({span})"
        if (runs := len(set(self.combination.runs))) > 1:
            whose = f"{runs} runs of {self.key.task}/{self.key.language}"
        return f"{self.pick['policy']} picks {what} of {whose}"

    @property
    def history(self) -> RunHistory:
        return self.members.run(self.key).history

    @property
    def names(self) -> SavedNames:
        """Of the checkpoints that the run's own loop saved."""
        return self.members.run(self.key).names

    @property
    def is_combined(self) -> bool:
        return len(self.combination.epochs) > 1

    @property
    def each_member(self) -> list["Choice"]:
        parts = self.combination.parts(self.key)
        return [self.member(key, epoch) for key, part in parts.items() for epoch in part.epochs]

    def member(self, key: RunKey, epoch: int) -> "Choice":
        pick = self.pick | {"seed": key.seed, "epoch": epoch, "dev": None, "test": None}
        return replace(
            self, key=key, combination=Combination(AVERAGE, (epoch,), (1.0,)), pick=pick, fitted=None
        )

    @property
    def has_weights(self) -> bool:
        """Whether the warehouse holds them."""
        return all(one.combination.epochs[0] in one.history.frames for one in self.each_member)

    def weights(self) -> Weights:
        """The very weights that were scored."""
        try:
            if self.pick["value"] is None:  # Or else that was seen to before it was scored.
                self.members.require_common_start(self.combination, swept=bool(self.history.model))
            return self.members.mean(self.combination, self.key)
        except NoWeights as problem:
            raise ReplayError(f"{self}, but {problem}.") from None

    def require_model(self) -> None:
        if not all(one.history.model for one in self.each_member):
            raise ReplayError(
                f"{self}, but `replay sweep` did not train that run here, so only your own code can run it. "
                "`replay checkout` gives its weights or their name, where the run has either."
            )
        if not self.has_weights:
            raise self.no_weights()

    def no_weights(self) -> ReplayError:
        if self.combination.runs:
            why = "the weights of some of them were pruned, or never kept."
        elif self.history.frames:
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


def choose(
    request: Request, policy: str, language: str | None, seed: int | None, *, quiet: bool = False
) -> Choice:
    """`policy` is the request's, as the user wrote it. A label may be left out where there is only one."""
    root, policies = request.warehouse, request.policies
    if len(policies) > 1:
        raise ReplayError(
            f"{policy} stands for {len(policies)} policies. Name one, such as {policies[0].label}."
        )
    with reading(root) as db:
        task, language, seeds = _main_runs(db, request.tasks, language)
    seed = _seed(policies[0], f"{task}/{language}", seeds, seed)
    with opened(replace(request.for_models(), tasks=(task,), languages=(language,))) as (db, found):
        [replayed] = for_each(found, lambda study: _of_one_config(db, study, seed))
        names = saved_names(db, task)
        runs = by_key(db.execute(f"SELECT {KEY}, run_id FROM run_index WHERE task = ?", [task]).fetchall())
        picks = _in_seed(replayed, seed)
        pick = picks.row(0, named=True)
        examples = dict(db.execute(_EXAMPLES, [(pick["member_runs"] or [pick["run_id"]])[0]]).fetchall())
    [used] = replayed.study.request.policies
    whose = (
        f"{task}/{language}" if seed is None else RunKey(task, language, seed, "main", pick["config"] or "")
    )
    _require_one_model(replayed, picks, whose, is_search=len({key.config for key in runs}) > 1)
    if not quiet:
        notices.announce(replace(replayed, picks=picks))
    keys = {run_id: key for key, (run_id,) in runs.items()}
    method, epochs = pick["combined_by"] or used.file.method or AVERAGE, tuple(pick["members"])
    if pick["member_runs"]:
        members = zip(map(keys.__getitem__, pick["member_runs"]), epochs, pick["weights"], strict=True)
        combination = Combination.of_members(method, members)
        key = combination.runs[-1]
    else:
        combination, key = Combination(method, epochs, tuple(pick["weights"] or [1.0])), keys[pick["run_id"]]
    return Choice(used, key, combination, pick, Members(root, key, names), examples)


def _in_seed(replayed: Replayed, seed: int | None) -> "pl.DataFrame":
    return replayed.picks if seed is None else replayed.picks.filter(seed=seed)


def _require_one_model(replayed: Replayed, picks: "pl.DataFrame", key: object, *, is_search: bool) -> None:
    pick, [used] = picks.row(0, named=True), replayed.study.request.policies
    policy, has_members = used.label, pick["members"] is not None
    if pick["status"] == "censored" and not has_members:
        remedy = notices.how_to_extend(replayed, picks)
        raise ReplayError(f"The pick of {policy} in {key} is censored: {pick['reason']}. {remedy}")
    if not has_members and pick["status"] in ("ok", "exhausted"):
        if pick["draws"] and used.pooling.runs:
            raise ReplayError(
                f"{policy} is a mean over {pick['draws']} sets of seeds, and no one model. Leave out runs=."
            )
        if pick["draws"] and not used.pooling.seeds:
            raise ReplayError(
                f"{policy} picks different epochs in its {pick['draws']} draws. Name a policy that picks one."
            )
        raise ReplayError(
            f"{policy} gives a mean over several configs, and no one model. Name one with config=NAME, or "
            "let tune=dev or tune=devlang choose."
        )
    # Such a row names a config that must be scored before any can win.
    chooses = is_search and Trait.TRAINS_ONE not in used.tuning.rule.file.traits and not pick["member_runs"]
    undecided = chooses and pick["status"] in ("unscored", "no_weights") and pick["dev"] is None
    # A vote that cannot be scored for want of predictions may still have its weights.
    is_gone = pick["status"] == "no_weights" and (pick["combined_by"] or used.file.method) != VOTE
    # A pick without a test score is still a pick, so it is the members that count here, not the status.
    if not has_members or is_gone or undecided:
        raise ReplayError(f"{policy} picks nothing in {key}: {pick['reason']}.")


def _of_one_config(db: duckdb.DuckDBPyConnection, study: Study, seed: int | None) -> Replayed:
    """The policy's picks. Where its defaults leave this seed without one model, the nearest that give one."""

    def has_model(replayed: Replayed) -> bool:
        return _in_seed(replayed, seed)["members"][0] is not None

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


def _main_runs(
    db: duckdb.DuckDBPyConnection, named: tuple[str, ...], language: str | None
) -> tuple[str, str, list[int]]:
    """The one task and language that fit, with their seeds."""
    for task in named:
        require_task(db, task)
    query = f"SELECT {KEY} FROM run_index WHERE phase = 'main' ORDER BY ALL"
    runs = [run for run in by_key(db.execute(query).fetchall()) if not named or run.task in named]
    matching = [run for run in runs if language in (None, run.language)]
    whose, known = some(named) or "The warehouse", some(sorted({run.language for run in runs}), _LISTED)
    if not matching:
        which = f" for {language!r}" * (language is not None)
        raise ReplayError(f"{whose} has no main run{which}. Its languages: {known or 'none'}.")
    if len({run.language for run in matching}) > 1:
        raise ReplayError(f"{whose} has several languages: {known}. Choose one with --language.")
    tasks, language = sorted({run.task for run in matching}), matching[0].language
    if len(tasks) > 1:
        raise ReplayError(f"Several tasks have {language}: {some(tasks, _LISTED)}. Choose one with --task.")
    return tasks[0], language, sorted({run.seed for run in matching})


def _seed(policy: Policy, whose: str, seeds: list[int], asked: int | None) -> int | None:
    """None for a pick of them all."""
    if policy.pooling.seeds:
        if asked is not None:
            raise ReplayError(f"{policy.label} combines the seeds. Leave out --seed.")
        return None
    chosen = [seed for seed in seeds if asked in (None, seed)]
    if len(chosen) != 1:
        problem = "has several seeds" if chosen else f"has no seed {asked}, only"
        way = "Choose one with --seed" + ", or add seeds=vote to the policy" * bool(chosen)
        raise ReplayError(f"{whose} {problem}: {some([*map(str, seeds)], _LISTED)}. {way}.")
    return chosen[0]
