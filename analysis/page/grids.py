"""The page's tables. A cell has `text`, and may have a `value` to sort by, a `note`, a swatch, `badges`."""

import re
from collections.abc import Sequence
from typing import Any

import polars as pl

from .. import withholding
from ..figures.curves import Run, members_text
from ..figures.measures import MISSING, Measure, counted, epoch_text, p_text
from ..figures.pairs import Pair
from ..figures.results import Ranking, TaskResults
from ..figures.style import Look
from ..tables import formats

Cell = dict[str, Any]
Table = dict[str, Any]

_PICK_COLUMNS = (
    "task", "language", "seed", "policy", "asked_epoch", "epoch", "stopped_at", "dev", "test", "status",
    "reason", "finished", "upper_bound", "metric", "select_on", "unit", "config",
)  # fmt: skip
_MOST_NOTES = 3
_CSV_LINE = re.compile(r'(?:[^"\n]+|"[^"]*")*\n')


def _summary_rows(task: TaskResults, baseline: str) -> list[list[Cell]]:
    measure, table, rows = task.reported, task.comparisons[baseline].summary, []
    for row in table.iter_rows(named=True):
        interval = MISSING
        if row["ci_low"] is not None:
            interval = f"{measure.difference(row['ci_low'])} to {measure.difference(row['ci_high'])}"
            interval += f" over {row['over']}" * (row["over"] != "languages")
        elif row["delta"] is not None and not row["upper_bound"]:
            interval = "too few seeds" if task.shared_model else "too few languages"
        # Over fewer runs, the baseline's mean is not the one in its own row.
        other_mean = (
            row["delta"] is not None
            and row["runs"] < table["runs"][0]
            and f"from {measure.score(row['baseline_score'])}"
        )
        tally = MISSING if row["withheld"] else f"{row['better']:,} / {row['equal']:,} / {row['worse']:,}"
        against = [
            _cell(measure.difference(row["delta"]), row["delta"], note=other_mean),
            _cell(interval, row["ci_low"]),
            _cell(p_text(row["p_uncorrected"]), row["p_uncorrected"]),
            _cell(tally, row["better"]),
        ]
        score, spread = row[task.score_column], row["draw_sd"]
        rows.append(
            [
                _policy(task.looks[row["policy"]]) | _given(badges=_status_counts(task, row["policy"])),
                _cell(measure.score(score), score, note=spread is not None and f"± {measure.number(spread)}"),
                *(against if row["policy"] != baseline else [_cell("", note="baseline"), *[_cell("")] * 3]),
                _cell(measure.number(row["regret"]), row["regret"]),
                _cell(MISSING if row["epochs"] is None else f"{row['epochs']:,.1f}", row["epochs"]),
                _cell(f"{row['runs']:,}", row["runs"], note=row["left_out"] and f"of {task.runs:,}"),
            ]
        )
    return rows


def summaries(tasks: Sequence[TaskResults], baseline: str) -> Table:
    """A row per task and policy."""
    only_task = len(tasks) == 1
    tasks = [task for task in tasks if baseline in task.comparisons and not task.lacks_test_set]
    alike = len({task.reported.title for task in tasks}) == 1
    units = " or ".join(sorted({f"{task.unit}s" for task in tasks}))
    points = " (points)" * all(task.reported.percent for task in tasks)
    headings = (
        f"Mean {tasks[0].reported.name}" if alike else "Mean score",
        f"Minus {tasks[0].looks[baseline].name}{points}", "95% interval", "p alone",
        "Languages better / equal / worse",
        f"Regret{points}", f"{units.capitalize()} trained", "Runs paired",
    )  # fmt: skip
    rows = [
        [_cell(task.name, note=not alike and task.reported.name), *row]
        for task in tasks
        for row in _summary_rows(task, baseline)
    ]
    columns = [_heading("Task", numeric=False), _heading("Policy", numeric=False), *map(_heading, headings)]
    frame = pl.concat([_saved_summary(task, baseline) for task in tasks], how="diagonal_relaxed")
    frame = _without_empty(frame, "draw_sd", "baseline_score", "flags", "dev", "test")
    notes = [
        f"{task.name}: " * (not only_task) + note
        for task in tasks
        for note in _why_withheld(task.comparisons[baseline].summary)
    ]
    notes += ["± is the standard deviation over random draws, folds or sets of seeds."] * (
        "draw_sd" in frame.columns
    )
    notes = [*_lower_is_better(tasks), *notes]
    if only_task:
        return _table(columns[1:], [row[1:] for row in rows], frame, notes, sortable=len(rows) > 2)
    return _table(columns, rows, frame, notes)


def _lower_is_better(tasks: Sequence[TaskResults]) -> list[str]:
    lower = [task.name for task in tasks if not task.higher_is_better]
    where = f" in {', '.join(lower)}" * (len(lower) < len(tasks))
    return [f"Lower is better{where}."] if lower else []


def _why_withheld(rows: pl.DataFrame) -> list[str]:
    notes = rows.filter(pl.col("withheld") != withholding.BASELINE)["note"].unique(maintain_order=True)
    more = len(notes) - _MOST_NOTES
    return [f"{note}." for note in notes[:_MOST_NOTES]] + [f"And {more:,} more such."] * (more > 0)


def _saved_summary(task: TaskResults, baseline: str) -> pl.DataFrame:
    """The columns of `replay compare` that the table shows."""
    table = task.comparisons[baseline].summary
    flags = [", ".join(_status_counts(task, policy)) or None for policy in table["policy"]]
    return table.select(
        "task", "policy", pl.Series("flags", flags, pl.String),
        *(pl.when(score == task.score_column).then(score) for score in ("dev", "test")),
        "draw_sd", "delta", pl.when(pl.col("runs") < pl.col("runs").first()).then("baseline_score"),
        "ci_low", "ci_high", "p_value", "p_uncorrected", "better", "equal", "worse", "regret", "epochs",
        "runs",
    )  # fmt: skip


def _without_empty(frame: pl.DataFrame, *optional: str) -> pl.DataFrame:
    return frame[[name for name in frame.columns if name not in optional or frame[name].count()]]


def counts(pairs: Sequence[Pair]) -> Table:
    """The paper's Table 2."""
    ours, theirs = pairs[0].ours.name, pairs[0].theirs.name
    names = {"better": f"{ours} better", "equal": "equal", "worse": f"{theirs} better"}
    rows = []
    for key, name in names.items():
        numbers = [pair.summary[key] for pair in pairs]
        rows.append([_cell(name), *(_cell(MISSING if one is None else f"{one:,}", one) for one in numbers)])
    return _by_task(pairs, "Languages", rows)


def means(pairs: Sequence[Pair]) -> Table:
    """The paper's Table 3."""

    def row(name: Cell, key: str | None, show: Any) -> list[Cell]:
        values = [(pair.task.reported, pair.summary[key or pair.task.score_column]) for pair in pairs]
        return [name, *(_cell(show(measure, value), value) for measure, value in values)]

    rows = [
        row(_policy(pairs[0].theirs), "baseline_score", Measure.score),
        row(_policy(pairs[0].ours), None, Measure.score),
        row(_cell(pairs[0].minus), "delta", Measure.difference),
        row(_cell("largest in one language"), "max_delta", Measure.difference),
    ]
    names = {pair.task.reported.name for pair in pairs}
    corner = f"Mean {names.pop()}" if len(names) == 1 else "Mean score"
    return _by_task(pairs, corner, rows) | {"notes": _lower_is_better([pair.task for pair in pairs])}


def languages(pair: Pair) -> Table:
    """The paper's Tables 4 to 7."""
    task, measure, frame = pair.task, pair.task.reported, pair.languages
    seeds, tested = task.runs > len(task.languages), frame["mcnemar_p"].count() > 0
    alone = task.comparisons[pair.baseline].languages.filter(pl.col("policy") == pair.baseline)
    rows, saved = [], []
    for row, own in zip(frame.iter_rows(named=True), alone.iter_rows(named=True), strict=True):
        if row["baseline_score"] is None:
            row["baseline_score"], row["baseline_sd"] = own[task.score_column], own["seed_sd"]
            row["baseline_epoch"] = own["epoch"]
        theirs, ours = (
            sd is not None and f"± {measure.number(sd)}" for sd in (row["baseline_sd"], row["seed_sd"])
        )
        cells = [
            _cell(row["language"], note=task.mixture and task.of_language(row["language"]).reported.metric),
            _cell(
                measure.number(row["baseline_score"]),
                row["baseline_score"],
                note=theirs,
                badges=row["baseline_flags"],
            ),
            _cell(epoch_text(row["baseline_epoch"]), row["baseline_epoch"]),
            _cell(measure.number(row["score"]), row["score"], note=ours, badges=row["flags"]),
            _cell(epoch_text(row["epoch"]), row["epoch"]),
            _cell(measure.difference(row["delta"]), row["delta"]),
        ]
        cells += [_cell(p_text(row["mcnemar_p"]), row["mcnemar_p"])] if tested else []
        cells += [_cell(str(row["runs"]), row["runs"])] if seeds else []
        rows.append(cells)
        saved.append(_saved_language(pair, row))
    columns = [_heading("Language", numeric=False)]
    for look in (pair.theirs, pair.ours):
        columns += [_heading(look.name) | _policy(look), _heading(f"asked {task.unit}")]
    columns += [_heading(pair.minus + " (points)" * measure.percent)]
    columns += [_heading("McNemar p")] * tested + [_heading("Seeds paired")] * seeds
    notes = _lower_is_better([task])
    notes += [f"Scores are {measure.title}. An asked {task.unit} may lie between evaluations."]
    notes += ["Both are means over seeds; ± is the standard deviation."] * seeds
    notes += ["McNemar's p is not corrected for the number of languages."] * tested
    notes += _why_withheld(
        task.comparisons[pair.baseline].summary.filter(pl.col("policy").is_in([pair.baseline, pair.policy]))
    )
    exact = pl.DataFrame(saved, infer_schema_length=None).drop(["runs"] * (not seeds))
    exact = _without_empty(exact, "metric", "baseline_seed_sd", "seed_sd", "mcnemar_p", "flags")
    return _table(columns, rows, exact, notes, sortable=True, by_language=True)


def _saved_language(pair: Pair, row: dict[str, Any]) -> dict[str, Any]:
    task, baseline, policy = pair.task, pair.baseline, pair.policy
    flags = [f"{baseline}: {flag}" for flag in row["baseline_flags"]]
    flags += [f"{policy}: {flag}" for flag in row["flags"]]
    return {
        "language": row["language"],
        "metric": task.mixture and task.of_language(row["language"]).reported.metric,
        f"{baseline} {task.score_column}": row["baseline_score"],
        "baseline_seed_sd": row["baseline_sd"],
        f"{baseline} asked {task.unit}": row["baseline_epoch"],
        f"{policy} {task.score_column}": row["score"],
        "seed_sd": row["seed_sd"],
        f"{policy} asked {task.unit}": row["epoch"],
        f"{policy} minus {baseline}": row["delta"],
        "mcnemar_p": row["mcnemar_p"],
        "runs": row["runs"],
        "flags": "; ".join(flags) or None,
    }


def picks(task: TaskResults, run: Run) -> Table:
    """One run's picks."""
    task, unit, rows = task.of_language(run.language), task.unit, []
    searched = task.configs > 1
    measures = {"value": task.reported} if task.dev_only else {"dev": task.selected, "test": task.reported}
    if not task.picks["dev"].count():
        measures.pop("dev", None)
    if task.lacks_test_set:
        measures.clear()
    for pick in run.picks:
        flags = [pick["status"].replace("_", " ")] * (pick["status"] != "ok") + ["unfinished"] * (
            not pick["finished"]
        )
        kind = {"mean over folds": "fold", "seeds together": "set"}.get(pick["mean_of"], "draw")
        draws = pick["draws"] and f"means of {counted(pick['draws'], kind)}"
        note = pick["reason"] or draws or members_text(task, pick)
        rows.append(
            [
                _policy(task.looks[pick["policy"]]) | _given(badges=flags),
                *[_cell(pick["config"] or MISSING)] * searched,
                *(_cell(epoch_text(pick[key])) for key in ("asked_epoch", "epoch", "stopped_at")),
                *(_cell(measure.score(pick[column])) for column, measure in measures.items()),
                _cell("", note=note),
            ]
        )
    headings = [
        f"Asked {unit}",
        f"Picked {unit}",
        "Stopped at",
        *(_capital(measure.name) for measure in measures.values()),
    ]
    names = [_heading(name, numeric=False) for name in ["Policy"] + ["Config"] * searched]
    columns = [*names, *map(_heading, headings), _heading("", numeric=False)]
    return _table(
        columns, rows, notes=[f"Lower {task.reported.name} is better."] * (not task.higher_is_better)
    )


def ranks(ranked: Ranking) -> Table:
    """The rows of `replay rank`."""
    measure, first, rows = ranked.measure, ranked.table["baseline"][0], []
    score = "dev" if ranked.table["dev_only"][0] else "test"
    for row in ranked.table.iter_rows(named=True):
        interval = row["delta"] is not None and "too few to say"
        if row["ci_low"] is not None:
            interval = f"{measure.difference(row['ci_low'])} to {measure.difference(row['ci_high'])}"
        against = [measure.difference(row["delta"]), interval or MISSING, p_text(row["p_uncorrected"])]
        own = [
            ranked.names[row["policy"]],
            row["task"],
            str(row["rank"] or MISSING),
            measure.score(row[score]),
        ]
        rows.append([*map(_cell, own + (against if row["task"] != first else [""] * 3))])
    minus = f"Minus {first}" + " (points)" * measure.percent
    columns = [_heading("Policy", numeric=False), _heading("System", numeric=False)]
    columns += map(_heading, ("Rank", f"Mean {measure.name}", minus, "95% interval", "p alone"))
    saved = ranked.table[
        "policy", "task", "rank", score, "delta", "ci_low", "ci_high", "p_value", "p_uncorrected"
    ]
    notes = ["Lower is better."] * (not ranked.higher_is_better)
    return _table(
        columns, rows, saved, [*notes, *_why_withheld(ranked.table), *map(_capital, ranked.remarks)]
    )


def picks_csv(task: TaskResults) -> str:
    return formats.render(task.picks.select(_PICK_COLUMNS), "csv")


def _status_counts(task: TaskResults, policy: str) -> list[str]:
    """Such as "3 censored"."""
    flagged = task.counted.filter(pl.col("policy") == policy, pl.col("status") != "ok")
    return [
        f"{count:,} {status.replace('_', ' ')}"
        for status, count in sorted(flagged["status"].value_counts().rows())
    ]


def _by_task(pairs: Sequence[Pair], corner: str, rows: list[list[Cell]]) -> Table:
    columns = [_heading(corner, numeric=False)]
    columns += [_heading(pair.task.name) | _given(note=pair.task.dev_only and "dev only") for pair in pairs]
    names = [pair.task.name for pair in pairs]
    saved = {corner + " " * (corner in names): [row[0]["text"] for row in rows]}
    saved |= {name: [row[at].get("value") for row in rows] for at, name in enumerate(names, 1)}
    return _table(columns, rows, pl.DataFrame(saved))


def _table(
    columns: list[Cell],
    rows: list[list[Cell]],
    saved: pl.DataFrame | None = None,
    notes: Sequence[str] = (),
    **options: bool,
) -> Table:
    """`saved` is what the CSV button gives: unrounded, and in the metric's own units."""
    # Line by line, so that the page can save the rows that it shows.
    csv = None if saved is None else _CSV_LINE.findall(formats.render(saved, "csv"))
    return {"columns": columns, "rows": rows, "csv": csv, "notes": notes, **options}


def _heading(text: str, numeric: bool = True) -> Cell:
    return {"text": text, "numeric": numeric}


def _policy(look: Look) -> Cell:
    return {"text": look.name, "colour": look.colour, "symbol": look.symbol}


def _cell(text: str, value: float | None = None, **extras: Any) -> Cell:
    return ({"text": text} if value is None else {"text": text, "value": value}) | _given(**extras)


def _given(**extras: Any) -> Cell:
    return {name: extra for name, extra in extras.items() if extra}


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
