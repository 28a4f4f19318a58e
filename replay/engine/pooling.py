"""The last step: the picks of a search's configs, and then those of a language's seeds, become one pick."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations, islice, product
from statistics import fmean, stdev
from typing import Any, Literal, NamedTuple

import duckdb
import polars as pl

from warehouse.keys import fold_number
from warehouse.run_facts import FACTS
from warehouse.wording import counted

from ..policies.headers import Trait
from ..policies.specs import Policy
from . import frames, soup
from .combination import AVERAGE, VOTE, Combination
from .stored_sets import Scored, StoredSets
from .study import NotInTask, Study, among
from .tuning import WORST_FIRST

MAX_SUBSETS = 300

Row = dict[str, Any]
Axis = Literal["config", "seed"]

_SCORED = ("ok", "exhausted")
_OF_ONE_PICK = (
    "epoch", "stopped_at", "checkpoint", "run_id", "members", "weights", "digest", "member_runs",
    "scored_in", "combined_by", "tied",
)  # fmt: skip
_OF_DRAWS = ("draws", "draw_values", "epoch_sd", "score_sd")


class Unscored(NamedTuple):
    """A set whose members are at hand, and whose scores could be worked out."""

    combination: Combination
    soup: soup.Soup | None  # the search that goes on from it
    swept: bool
    lacks_dev: bool
    lacks_value: bool


@dataclass
class _Pool:
    """The picks that are to become one."""

    policy: Policy
    axis: Axis
    rows: list[Row]
    subsets: list[Sequence[Row]] = field(default_factory=list)  # Its score is the mean of theirs.
    sets: list[Combination | None] = field(default_factory=list)  # None for a subset that is a pick already
    undecided: soup.Soup | None = None
    fault: tuple[str, str] | None = None  # the status and the reason

    @property
    def way(self) -> str | None:
        return self.policy.pooling.configs if self.axis == "config" else self.policy.pooling.seeds

    @property
    def method(self) -> str:
        return VOTE if self.way == VOTE else AVERAGE

    @property
    def size(self) -> int:
        return (self.axis == "seed" and self.policy.pooling.runs) or len(self.rows)

    def name(self, row: Row) -> str:
        return f"the config {row['config']}" if self.axis == "config" else f"seed {row['seed']}"


def require_fit(db: duckdb.DuckDBPyConnection, study: Study) -> None:
    """Refuses what no score could make sense of, before any is worked out."""
    [(folds, swept_seeds)] = db.execute(
        f"""SELECT bool_or(folds AND runs > 1), max(swept_seeds) > 1 FROM (
                SELECT bool_or({FACTS}.is_fold) AS folds, count(*) AS runs,
                       count(DISTINCT seed) FILTER (origin = 'sweep') AS swept_seeds
                FROM run_index WHERE task = ? AND phase = 'main' AND {among(study.request.languages)}
                GROUP BY language)""",
        [study.task],
    ).fetchall()
    for policy in study.request.policies:
        if any(policy.pooling) and folds:
            raise NotInTask(
                f"{study.task}: {policy.label} is refused, because these runs are folds. One has trained on "
                "what another is scored on, so they are never combined."
            )
        if policy.pooling.seeds == AVERAGE and swept_seeds:
            raise NotInTask(
                f"{study.task}: {policy.label} is refused. A sweep's seeds begin from different weights, so "
                "their mean is no model. Use seeds=vote."
            )
        if policy.pooling.configs == "soup" and study.selection_problem:
            raise NotInTask(f"{study.selection_problem} {policy.label} needs them for its soup.")


def pooled(
    db: duckdb.DuckDBPyConnection, study: Study, picks: pl.DataFrame, each_config: pl.DataFrame
) -> tuple[pl.DataFrame, list[Unscored]]:
    """`picks` has a row for each seed, and for each config too where the policy combines those.

    `each_config` has those of the configs that are `tied` in it.
    """
    pooler = _Pooler(db, study)
    policies = {policy.label: policy for policy in study.request.policies if any(policy.pooling)}
    is_pooled = pl.col("policy").is_in(list(policies))
    rows = picks.filter(is_pooled).with_columns(note="method").to_dicts()
    own = {(row["policy"], row["run_id"]): row for row in each_config.to_dicts()}
    for row in (*rows, *own.values()):
        row["combined_by"] = policies[row["policy"]].file.method
        row["choices"] = [own[row["policy"], one] for one in row["tied"] or ()] if not row["draws"] else []
    if not study.request.each_config:
        rows = pooler.over("config", rows, policies)
    made = pl.DataFrame(pooler.over("seed", rows, policies), schema=picks.schema)
    return pl.concat([picks.filter(~is_pooled), frames.with_notes(made, study)]), pooler.unscored


class _Pooler:
    def __init__(self, db: duckdb.DuckDBPyConnection, study: Study) -> None:
        self._db, self._study, self._stored = db, study, StoredSets(db, study)
        self._folded = {(key.language, key.seed) for key in self._stored.run_ids if fold_number(key.phase)}
        self.unscored: list[Unscored] = []

    def over(self, axis: Axis, rows: list[Row], policies: dict[str, Policy]) -> list[Row]:
        apart = "seed" if axis == "config" else "config" if self._study.request.each_config else "task"
        groups: dict[tuple[str, str, object], list[Row]] = defaultdict(list)
        for row in rows:
            groups[row["policy"], row["language"], row[apart]].append(row)
        pools, others = [], []
        for (label, *_), group in groups.items():
            pool = _Pool(policies[label], axis, group)
            if pool.way and (axis == "seed" or any(row["config"] for row in group)):
                pools.append(self._planned(pool))
            else:
                others += group
        sets = {one: bool(pool.undecided) for pool in pools for one in pool.sets if one}
        lacking = self._stored.lacking(sets)
        for pool in pools:
            for one in filter(None, pool.sets):
                if parts := lacking.get(one):
                    worst = min(parts, key=lambda part: WORST_FIRST.index(part["status"]))
                    pool.fault = pool.fault or (worst["status"], worst["why"])
                    if worst["status"] == "unscored":
                        swept = all(part["origin"] == "sweep" for part in parts)
                        lacks = (any(part[name] for part in parts) for name in ("lacks_dev", "lacks_value"))
                        self.unscored.append(Unscored(one, pool.undecided, swept, *lacks))
        return [*others, *map(self._row, pools)]

    def _planned(self, pool: _Pool) -> _Pool:
        faults = [fault for row in pool.rows if (fault := self._fault(pool, row))]
        count = len(pool.rows)
        if faults:
            pool.fault = min(faults, key=lambda fault: WORST_FIRST.index(fault[0]))
        elif pool.size > count:
            pool.fault = "no_data", f"the language has only {counted(count, 'seed')}"
        elif pool.way == "soup":
            self._walk(pool)
        else:
            subsets = (some for rows in _settled(pool) for some in combinations(rows, pool.size))
            pool.subsets = list(islice(subsets, MAX_SUBSETS + 1))
            if not pool.subsets:
                pool.fault = "no_data", "its seeds have other configs to choose from. Add tune=dev"
            elif len(pool.subsets) > MAX_SUBSETS:
                pool.subsets, pool.fault = [], ("no_data", f"it is a mean over more than {MAX_SUBSETS} sets")
        for first, *others in pool.subsets:
            alone = not others and (len(first["members"]) == 1 or first["combined_by"] == pool.method)
            picks = map(self._members, [first, *others])
            pool.sets.append(None if alone else Combination.across(pool.method, picks))
        return pool

    def _fault(self, pool: _Pool, row: Row) -> tuple[str, str] | None:
        """Why this pick cannot take part. To go on without it would answer another question."""
        name, status = pool.name(row), row["status"]
        if not (row["finished"] or self._study.request.include_unfinished):
            return "no_data", f"{name} is unfinished"
        if status in _SCORED and row["members"] is None and not row["choices"]:
            return "no_data", f"{name} has a mean over draws, and no one model. For a pruner, add order=name"
        # A pick without a finite score of its own is still a pick, and a soup passes over a run with none.
        if status in _SCORED or (status == "no_data" and (row["members"] or pool.way == "soup")):
            return None
        # Nor need its own mean be scored, if its rule has fired and no choice waits for that score.
        is_settled = row["stopped_at"] is not None and row["tune"] in (None, "config") and pool.way != "soup"
        if status in ("unscored", "no_weights") and row["members"] and is_settled and pool.size > 1:
            return None
        return status, f"for {name}, {row['reason']}"

    def _walk(self, pool: _Pool) -> None:
        """Best first. Of equals, the one that got there sooner, and then the one that did better so far."""
        study, ranked = self._study, []
        direction, where = study.direction(study.selected), study.selected.condition
        for row in (row for row in pool.rows if row["members"]):
            [(dev, so_far)] = self._db.execute(
                f"""SELECT if($digest IS NULL, any_value(value) FILTER (epoch = $last),
                              (SELECT value FROM combination_scores
                               WHERE run_id = $run AND digest = $digest AND {where})),
                           round(coalesce(avg(value) FILTER (isfinite(value)), 0), 12)
                    FROM score_values WHERE run_id = $run AND epoch <= $last AND {where}""",
                {"run": row["run_id"], "digest": row["digest"], "last": row["members"][-1]},
            ).fetchall()
            if dev is not None and math.isfinite(dev):
                ranked.append(((-direction * dev, row["members"][-1], -direction * so_far), dev, row))
        if not ranked:
            pool.fault = "no_data", "no config has a finite dev score at its pick"
            return
        _, scores, rows = zip(*sorted(ranked, key=lambda one: one[0]), strict=True)
        picks = [*map(self._members, rows)]
        reached = soup.walk(
            direction, list(range(len(rows))), scores[0], lambda one: self._stored.scores(one).dev, picks
        )
        pool.undecided = reached if reached.waiting else None
        pool.subsets = [[rows[at] for at in (*reached.kept, *reached.waiting[:1])]]

    def _members(self, row: Row) -> Combination:
        count = len(row["members"])
        runs = (self._stored.keys[run_id] for run_id in row["member_runs"] or [row["run_id"]] * count)
        members = zip(runs, row["members"], row["weights"] or [1.0], strict=True)
        return Combination.of_members(row["combined_by"] or AVERAGE, members)

    def _row(self, pool: _Pool) -> Row:
        rows, study = pool.rows, self._study

        def known(name: str, among: Sequence[Row] = rows) -> list[Any]:
            return [row[name] for row in among if row[name] is not None]

        made = rows[0] | dict.fromkeys(("asked_epoch", "dev", "test", "value", *_OF_ONE_PICK, *_OF_DRAWS))
        made |= {name: max(known(name), default=None) for name in ("last_epoch", "needs_epoch", "schedule")}
        finished = [row["finished"] for row in rows]
        made |= self._cost(pool) | {
            "config": rows[0]["config"] if len({row["config"] for row in rows}) == 1 else None,
            # So that an unfinished member leaves a gap beside the finished ones.
            "finished": all(finished) if study.request.include_unfinished else any(finished),
            "uses_dev": pool.way == "soup" or any(known("uses_dev")),
            "note": "; ".join([*sorted(set(known("note"))), *[_note(pool)] * bool(pool.subsets)]) or None,
        }
        made |= {"tune": pool.way} if pool.axis == "config" else {"seed": None, "seeds": known("seed")}
        if pool.subsets and not pool.undecided:
            asked = known("asked_epoch", [row for subset in pool.subsets for row in subset])
            made["asked_epoch"] = fmean(asked) if asked else None
            made["set_size"] = max(sum(len(row["members"]) for row in subset) for subset in pool.subsets)
            if len(pool.subsets) == 1:
                made |= self._one_pick(pool.subsets[0][0], pool.sets[0])
        if pool.fault:
            return made | dict(zip(("status", "reason"), pool.fault, strict=True))
        return made | self._scores(pool)

    def _cost(self, pool: _Pool) -> Row:
        """The epochs of every run in it. Folds that several seeds read are trained once."""
        if pool.size > len(pool.rows) or any(row["trained"] is None for row in pool.rows):
            return {"trained": None}

        def of_folds(rows: Sequence[Row]) -> float:
            own, borrowed = list[float](), list[float]()
            for row in rows:
                has_own = pool.axis == "config" or (row["language"], row["seed"]) in self._folded
                (own if has_own else borrowed).append(row["fold_epochs"] or 0.0)
            # What a seed borrows is the others' own.
            return max([math.fsum(own), *borrowed])

        folds = fmean(map(of_folds, islice(combinations(pool.rows, pool.size), MAX_SUBSETS)))
        runs = fmean(row["trained"] - (row["fold_epochs"] or 0) for row in pool.rows) * pool.size
        return {"trained": runs + folds, "fold_epochs": folds}

    def _one_pick(self, first: Row, one: Combination | None) -> Row:
        if one is None:
            return {name: first[name] for name in ("config", *_OF_ONE_PICK)}
        scored = self._stored.scores(one)
        epochs, runs, weights = zip(*sorted(zip(one.epochs, one.runs, one.weights, strict=True)), strict=True)
        return {
            "members": list(epochs),
            "member_runs": [self._stored.run_ids[run] for run in runs],
            "weights": list(weights),
            "combined_by": one.method,
            "scored_in": scored.run_id,
            "digest": scored.digest,
        }

    def _scores(self, pool: _Pool) -> Row:
        study = self._study
        each = [
            self._stored.scores(one) if one else Scored(dev=subset[0]["dev"], value=subset[0]["value"])
            for subset, one in zip(pool.subsets, pool.sets, strict=True)
        ]
        devs = [one.dev for one in each if one.dev is not None]
        values = [one.value for one in each if one.value is not None and math.isfinite(one.value)]
        made: Row = {"dev": sum(devs) / len(devs) if len(devs) == len(each) and not study.dev_only else None}
        if len(values) < len(each):
            return made | {
                "status": "no_data",
                "reason": f"the combined model has no finite {study.reported}",
            }
        made |= dict.fromkeys(("value", "dev" if study.dev_only else "test"), fmean(values))
        if len(values) > 1:
            made |= {"draws": len(values), "score_sd": stdev(values)}
        exhausted = next((row for row in pool.rows if row["status"] == "exhausted"), None)
        return made | {
            "status": "exhausted" if exhausted else "ok",
            "reason": exhausted and exhausted["reason"],
        }


def _settled(pool: _Pool) -> Iterable[Sequence[Row]]:
    """The rows, for each way to settle the configs that tie. Most rules give all seeds the same config."""
    if not any(row["choices"] for row in pool.rows):
        return [pool.rows]
    choices = [row["choices"] or [row] for row in pool.rows]
    if Trait.ONE_SEARCH in pool.policy.tuning.rule.file.traits:
        return product(*choices)
    choices = [sorted(own, key=lambda row: row["config"]) for own in choices]
    is_alike = len({tuple(row["config"] for row in own) for own in choices}) == 1
    return zip(*choices, strict=True) if is_alike else []


def _note(pool: _Pool) -> str:
    note = f"one {pool.way} over {counted(pool.size, pool.axis)}"
    if pool.size < len(pool.rows):
        note += f", as the mean over every {pool.size} of {len(pool.rows)}"
    if any(row["combined_by"] not in (None, pool.method) for row in pool.rows):
        note += ", checkpoint by checkpoint"
    return note
