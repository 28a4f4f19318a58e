"""Our results beside the paper's. Means of the paper are over the languages that we have too."""

from functools import cache
from pathlib import Path

import polars as pl

import replay

from ..pages import Row, interval, interval_of, percent, points

TASKS = ["morph", "norm", "transl"]
# The paper does not say which corpus is which; this is the likely order.
_OUR_NAMES = {
    "german-1": "german-anselm",
    "german-2": "german-ridges",
    "slovene-1": "slovene-bohoric",
    "slovene-2": "slovene-gaj",
}
_PUBLISHED = pl.read_csv(Path(__file__).with_name("published.csv"), infer_schema_length=None).with_columns(
    pl.col("language").replace(_OUR_NAMES), delta=pl.col("devlang_test") - pl.col("devset_test")
)


def counts(root: Path) -> list[Row]:
    rows: list[Row] = []
    for task, ours, theirs in _comparisons(root):
        signs = theirs["delta"].sign().to_list()
        rows.append(
            {
                "Task": task,
                "Ours": f"{ours['better']} / {ours['equal']} / {ours['worse']}",
                "Paper, same languages": " / ".join(str(signs.count(sign)) for sign in (1, 0, -1)),
            }
        )
    return rows


def means(root: Path) -> list[Row]:
    rows: list[Row] = []
    for task, ours, theirs in _comparisons(root):
        # With few languages, `compare` gives an interval over examples, which says less.
        over_languages = ours["over"] == "languages"
        rows += [
            {
                "Task": f"{task}, ours",
                "DevSet": percent(ours["baseline_score"]),
                "DevLang": percent(ours["test"]),
                "Δ": points(ours["delta"]),
                "95% interval": interval(ours["ci_low"], ours["ci_high"]) if over_languages else "",
                "Largest Δ": points(ours["max_delta"]),
            },
            {
                "Task": f"{task}, paper",
                "DevSet": percent(theirs.select(pl.mean("devset_test")).item()),
                "DevLang": percent(theirs.select(pl.mean("devlang_test")).item()),
                "Δ": points(theirs.select(pl.mean("delta")).item()),
                "95% interval": interval_of(theirs["delta"]),
                "Largest Δ": points(max(theirs["delta"], key=abs)),
            },
        ]
    return rows


def agreement(root: Path) -> list[Row]:
    rows: list[Row] = []
    for task in TASKS:
        both = beside(root, task)
        of_scores, of_deltas, *epochs = both.select(
            pl.corr("test", "devset_test"),
            pl.corr("delta", pl.col("test_devlang") - pl.col("test")),
            pl.mean("asked_epoch", "devset_epoch", "asked_epoch_devlang", "devlang_mean_epoch"),
        ).row(0)
        rows.append(
            {
                "Task": task,
                "r, DevSet scores": f"{of_scores:.3f}".replace("-", "−"),
                "r, Δ": f"{of_deltas:.2f}".replace("-", "−"),
                "DevSet's epoch, ours / paper": "{:.1f} / {:.1f}".format(*epochs[:2]),
                "DevLang's epoch, ours / paper": "{:.1f} / {:.1f}".format(*epochs[2:]),
            }
        )
    return rows


def by_language(root: Path, task: str) -> list[Row]:
    def cell(score: float | None, epoch: float | None) -> str:
        return "" if score is None else f"{percent(score)} ({round(epoch or 0, 2):g})"

    return [
        {
            "Language": row["language"],
            "DevSet": cell(row["test"], row["asked_epoch"]),
            "DevLang": cell(row["test_devlang"], row["asked_epoch_devlang"]),
            "Paper's DevSet": cell(row["devset_test"], row["devset_epoch"]),
            "Paper's DevLang": cell(row["devlang_test"], row["devlang_mean_epoch"]),
        }
        for row in beside(root, task).iter_rows(named=True)
    ]


@cache
def beside(root: Path, task: str) -> pl.DataFrame:
    picks = replay.pick("devset", "devlang", warehouse=root, task=task)
    devset, devlang = (
        picks.filter(policy=policy).select("language", "test", "asked_epoch")
        for policy in ("devset", "devlang")
    )
    ours = devset.join(devlang, on="language", suffix="_devlang")
    return ours.join(_PUBLISHED.filter(task=task), on="language").sort("language")


@cache
def _comparisons(root: Path) -> list[tuple[str, dict, pl.DataFrame]]:
    compared = replay.compare("devset", "devlang", warehouse=root, task=TASKS).filter(
        pl.col("runs") > 0, policy="devlang"
    )
    return [
        (row["task"], row, beside(root, row["task"]).drop_nulls("test_devlang").select(_PUBLISHED.columns))
        for row in compared.iter_rows(named=True)
    ]
