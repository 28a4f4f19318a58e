"""Asking the engine for all that the report shows of one task, within limits that keep the page usable."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import duckdb
import polars as pl

from warehouse.errors import ReplayError
from warehouse.interrupts import watched
from warehouse.wording import some

from ...engine.picks import show_sql
from ...engine.study import PARTLY_SCORED
from ...own import report, verdict
from ...policies.headers import Trait
from ...sql_text import literal
from .. import comparisons, evidence, notices, outcomes, verdicts
from ..replayed import NO_TEST_SET, Replayed
from . import dev_sizes, fixed_epochs, fold_curves, searches, series, windows

MAX_BASELINES = 6
# Rows of per-language tables, over all pairs of policies.
MAX_PAIR_ROWS = 50_000
MAX_CURVES = 600
MAX_SEEDS_WHEN_THINNED = 5
MAX_CONFIGS_DRAWN = 5
MAX_CURVE_POINTS = 400_000
MIN_POINTS_PER_CURVE = 1000
MAX_PANELS = 24

Seed = int | str | None  # the text is "all"


def gather_all(
    db: duckdb.DuckDBPyConnection, tasks: Sequence[Replayed]
) -> tuple[list[report.TaskResults], list[verdict.Answer]]:
    gatherers = [Gatherer(db, task, tasks) for task in tasks]
    # Drawing dev sets keeps DuckDB busy for as long as the rest keeps Python, so the two run side by side.
    with watched(db.cursor()) as second, ThreadPoolExecutor(1) as pool:
        second.execute("SET enable_progress_bar = false")
        sizes = pool.map(lambda gatherer: gatherer.dev_sizes(second), gatherers)
        answers = [verdicts.answer(db, task) for task in tasks]
        results = [one.all_but_dev_sizes(answer.pair) for one, answer in zip(gatherers, answers, strict=True)]
        return [replace(task, dev_sizes=drawn) for task, drawn in zip(results, sizes, strict=True)], answers


class Gatherer:
    """One task. Each part adds to `thinned` what it leaves out."""

    def __init__(
        self, db: duckdb.DuckDBPyConnection, replayed: Replayed, page: Sequence[Replayed] = ()
    ) -> None:
        """A policy has one look in all the tasks of a `page`."""
        self.db, self.replayed = db, replayed
        policies = (policy for task in page or [replayed] for policy in task.study.request.policies)
        self.looks = report.looks({policy.label: policy.file.upper_bound for policy in policies})
        self.study, self.labels = replayed.study, replayed.labels
        self.runs = self.replayed.picks.select("language", "seed").unique().sort("language", "seed")
        self.thinned: list[str] = []
        if self.study.partly_scored:
            self.thinned.append(f"Test curves, fixed stops and dev-set sizes are left out: {PARTLY_SCORED}.")

    def all_but_dev_sizes(self, pair: Sequence[str]) -> report.TaskResults:
        """The page opens on the verdict's `pair`, if that is one."""
        opening = sorted(pair, key=self.labels.index) if len(pair) == 2 else self.labels[:2]
        task = self._basics(self._baselines(opening[0]))
        curves = self._curves(task, self._runs_to_draw(task))
        task = replace(task, opening=opening, curves=curves, sql=show_sql(self.db, [self.study]))
        if task.lacks_test_set:
            return task
        return replace(
            task,
            fixed=fixed_epochs.gather(self.db, self.replayed, task),
            searches=searches.gather(self.db, self.replayed, task, limited=True),
            windows=windows.gather(self.db, self.replayed),
        )

    def for_figure(self, needs: str | None, seed: Seed) -> report.TaskResults:
        task = self._basics(self.labels[:1])
        parts: dict[str, Callable[[], Any]] = {
            "curves": lambda: self._curves(task, self._named_runs(task, seed)),
            "fixed": lambda: fixed_epochs.gather(self.db, self.replayed, task),
            "dev_sizes": lambda: self.dev_sizes(self.db),
            "searches": lambda: searches.gather(self.db, self.replayed, task, limited=False),
            "windows": lambda: windows.gather(self.db, self.replayed),
        }
        return task if needs is None else replace(task, **{needs: parts[needs]()})

    def dev_sizes(self, db: duckdb.DuckDBPyConnection) -> report.DevSizes | None:
        return dev_sizes.gather(db, self.replayed, self.thinned)

    def _basics(self, baselines: list[str]) -> report.TaskResults:
        study, record = self.study, self.study.record
        return report.TaskResults(
            name=study.task,
            unit=study.unit,
            reported=series.measure(self.db, study, "reported"),
            selected=series.measure(self.db, study, "selected"),
            own_measures=self._own_measures(),
            mixture=notices.mixed_metrics(study),
            shared_model=evidence.is_one_model(self.replayed),
            readings=dict(evidence.readings(self.replayed).rows()),
            configs=comparisons.count_configs(self.db, study.task),
            remarks=self.replayed.remarks,
            dev_only=study.dev_only,
            lacks_test_set=study.lacks_test_set,
            higher_is_better=study.higher_is_better,
            include_unfinished=study.request.include_unfinished,
            remaining_runs=study.request.remaining_runs,
            looks={label: self.looks[label] for label in self.labels},
            picks=self._picks(),
            comparisons=self._against(baselines),
            facts={
                "Original rule": _rule(record.rule_epochs, record.rule_extend, study.unit),
                "Development languages": record.dev_languages,
                "Settings": record.settings,
                "Trained with": record.versions,
                "Data checksums": record.data,
            },
            thinned=self.thinned,
            partly_scored=f"It needs whole test curves, and {PARTLY_SCORED}." * study.partly_scored,
        )

    def _picks(self) -> pl.DataFrame:
        """A pick of all seeds is shown with each one's run. `mean_of` says why a pick lies on no curve."""
        main = f"task = {literal(self.study.task)} AND phase = 'main'"
        runs = self.db.sql(
            f"SELECT language, seed, config, run_id::BIGINT AS own FROM run_index WHERE {main}"
        )
        folded = [one.label for one in self.study.request.policies if Trait.FOLDS in one.file.traits]
        is_sound = pl.col("reason") == NO_TEST_SET
        return (
            self.replayed.picks.join(
                pl.DataFrame(runs), on=["language", "seed", "config"], how="left", maintain_order="left"
            )
            .with_columns(
                run_id=pl.when("seedless").then("own").otherwise("run_id"),
                mean_of=pl.when("seedless").then(pl.lit("seeds together"))
                .when(pl.col("run_id").is_null(), pl.col("value").is_not_null())
                .then(pl.lit("mean over configs"))
                .when(pl.col("policy").is_in(folded) & (pl.col("draws") > 1)).then(pl.lit("mean over folds")),
                # The page says so once, and not at every pick.
                status=pl.when(is_sound).then(pl.lit("ok")).otherwise("status"),
                reason=pl.when(~is_sound).then("reason"),
            )
            .drop("own")
        )  # fmt: skip

    def _against(self, baselines: list[str]) -> dict[str, report.Comparison]:
        # Looked up once for all the baselines. The summary goes without, so that its tests are `compare`'s.
        replayed = replace(self.replayed, picks=outcomes.added(self.db, self.replayed.picks, self.study))
        orders = {first: list(dict.fromkeys([first, *self.labels])) for first in baselines}
        return {
            first: report.Comparison(
                comparisons.summary(self.replayed, labels), comparisons.by_language(self.db, replayed, labels)
            )
            for first, labels in orders.items()
        }

    def _baselines(self, opening: str) -> list[str]:
        rows_each = self.runs["language"].n_unique() * max(1, len(self.labels) - 1)
        first = self.labels[: max(1, min(MAX_BASELINES, MAX_PAIR_ROWS // rows_each))]
        baselines = list(dict.fromkeys([*first, opening]))
        if len(baselines) < len(self.labels):
            self.thinned.append(
                f"Only {', '.join(baselines)} can be the baseline. For another, name it first in the command."
            )
        return baselines

    def _own_measures(self) -> dict[str, tuple[report.Measure, report.Measure]]:
        measures: dict[str, tuple[report.Measure, report.Measure]] = {}
        for part, languages in self.study.parts():
            if languages is not None:
                own = part.within(languages)
                measures |= dict.fromkeys(
                    languages,
                    (series.measure(self.db, own, "selected"), series.measure(self.db, own, "reported")),
                )
        return measures

    def _runs_to_draw(self, task: report.TaskResults) -> pl.DataFrame:
        if self.runs.height <= MAX_CURVES:
            return self.runs
        few_seeds = self.runs.group_by("language", maintain_order=True).head(MAX_SEEDS_WHEN_THINNED)
        seeds = few_seeds["language"].value_counts().select(pl.col("count").max()).item()
        runs = few_seeds.filter(pl.col("language").is_in(task.telling_languages(MAX_CURVES // seeds)))
        self.thinned.append(
            f"Curves are kept for {runs.height:,} of {self.runs.height:,} runs: the languages with the "
            f"largest differences and a spread of the rest, with at most {MAX_SEEDS_WHEN_THINNED} seeds each."
        )
        return runs

    def _named_runs(self, task: report.TaskResults, seed: Seed) -> pl.DataFrame:
        """One language alone stands for its first seed, and several for all their seeds."""
        languages = self.study.request.languages or task.telling_languages(1)
        if len(languages) > MAX_PANELS:
            raise ReplayError(f"That is {len(languages)} languages, and curves draws at most {MAX_PANELS}.")
        if not self.study.request.languages and len(task.languages) > 1:
            # In print, the figure has no title to say so.
            self.thinned.append(f"These are the curves of {languages[0]}. `--language` chooses others.")
        named = []
        for language in languages:
            runs = self.runs.filter(language=pl.lit(language))
            if runs.is_empty():
                raise ReplayError(f"{task.name}/{language} has no main runs.")
            if seed not in (None, "all"):
                if seed not in runs["seed"]:
                    seeds = some(runs["seed"].cast(pl.String).to_list(), 20)
                    raise ReplayError(f"{task.name}/{language} has no seed {seed}. It has: {seeds}.")
                runs = runs.filter(seed=seed)
            elif seed is None and len(languages) == 1 and runs.height > 1:
                self.thinned.append(f"This is the first of {runs.height} seeds. `--seed all` draws a band.")
                runs = runs.head(1)
            named.append(runs)
        return pl.concat(named)

    def _curves(self, task: report.TaskResults, runs: pl.DataFrame) -> pl.DataFrame:
        """For each language and seed, the curves of the configs that the policies chose."""
        keys = ["language", "seed"]
        chosen = task.picks.select(*keys, "run_id", "config").drop_nulls("run_id")
        chosen = chosen.unique(maintain_order=True).filter(
            pl.int_range(pl.len()).over(keys) < MAX_CONFIGS_DRAWN
        )
        runs = runs.join(chosen, on=keys, how="left", maintain_order="left_right")
        run_ids = runs["run_id"].drop_nulls().to_list()
        wanted = f"FROM score_values WHERE run_id IN (SELECT unnest({run_ids}::BIGINT[]))"
        selected, reported = (self.study.condition(which) for which in ("selected", "reported"))
        if self.study.partly_scored:  # A line through the picks would pass for the curve.
            reported = "false"
        points = pl.DataFrame(
            self.db.sql(
                f"""SELECT run_id::BIGINT AS run_id, epoch, selected, reported
                    FROM (SELECT run_id, epoch, value AS selected {wanted} AND {selected})
                    FULL JOIN (SELECT run_id, epoch, value AS reported {wanted} AND {reported})
                    USING (run_id, epoch)
                    ORDER BY run_id, epoch"""
            )
        )
        heldout = fold_curves.gather(self.db, self.study).filter(pl.col("run_id").is_in(run_ids))
        points = points.join(heldout, on=["run_id", "epoch"], how="full", coalesce=True).sort(
            "run_id", "epoch"
        )
        limit = max(MIN_POINTS_PER_CURVE, MAX_CURVE_POINTS // runs.height)
        if points.select((pl.len().over("run_id") > limit).any()).item():
            points = self._fewer_points(points, limit)
        return runs.join(points, on="run_id", how="left", maintain_order="left_right")

    def _fewer_points(self, points: pl.DataFrame, limit: int) -> pl.DataFrame:
        self.thinned.append(
            f"Long curves are drawn through about {limit:,} evenly spaced points and every pick."
        )
        picked = self.replayed.picks.select("run_id", "epoch", picked=True).unique()
        kept = pl.col("picked").is_not_null()
        for scores in map(pl.col, ("selected", "reported", "heldout")):
            place, count = scores.cum_count(), scores.count()
            spaced = ((place - 1) % (count / limit).ceil() == 0) | (place == count)
            finite = scores.is_finite().forward_fill()
            turns = (finite != finite.shift()).fill_null(False)
            kept |= scores.is_not_null() & (spaced | turns).over("run_id")
        return points.join(picked, on=["run_id", "epoch"], how="left", maintain_order="left").filter(kept)


def _rule(budget: int | None, extend: int | None, unit: str) -> str:
    if budget is None:
        return "None: devset sees the whole curve."
    more = f", then {extend} more for as long as the best one is fewer than {extend} back" if extend else ""
    return f"Train {budget} {unit}s{more}."
