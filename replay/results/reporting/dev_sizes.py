"""`devset` on ever larger samples of the dev set, where per-example outcomes are recorded."""

import duckdb
import polars as pl

from ...own import report
from ...policies import specs
from ...sql_text import literal
from .. import comparisons
from ..replayed import Replayed

SIZES = (2, 5, 10, 20, 50, 100, 200, 500, 1000)
MAX_SIZES = 4
MIN_DRAWS, MAX_DRAWS = 10, 200
# Evaluations times sizes times draws. Shuffling one example costs about as much as SHUFFLE_COST of them.
USUAL_WORK, MAX_WORK = 400_000, 30_000_000
SHUFFLE_COST = 3


def gather(db: duckdb.DuckDBPyConnection, replayed: Replayed, thinned: list[str]) -> report.DevSizes | None:
    """Adds to `thinned` if there is too much to draw from."""
    study = replayed.study
    if study.partly_scored:
        return None
    if any(part.selection_problem or not part.selected.is_accuracy for part, _ in study.parts()):
        return None
    dev_sets = db.execute(
        f"""SELECT bit_length(correct), count(*) FROM outcome_bits JOIN run_index USING (run_id)
            WHERE task = {literal(study.task)} AND phase = 'main' AND split = {literal(study.selected.split)}
            GROUP BY ALL"""
    ).fetchall()
    # Every dev set must be able to give every size, or the points would be means over different languages.
    lengths = [examples for examples, _ in dev_sets] or [0]
    possible = [size for size in SIZES if size <= min(lengths) and size < max(lengths)]
    if not possible:
        return None
    sizes = report.spread(possible[1:] if len(possible) > MAX_SIZES else possible, MAX_SIZES)
    work = len(sizes) * sum(SHUFFLE_COST * examples + evaluations for examples, evaluations in dev_sets)
    if work * MIN_DRAWS > MAX_WORK:
        thinned.append("Dev-set sizes would take too long. Try `replay compare devset devset:size=20`.")
        return None
    draws = min(MAX_DRAWS, max(MIN_DRAWS, USUAL_WORK // work // 10 * 10))

    # Extended on a sample's say, a run would outlast its recording, which the whole dev set ended.
    whole = f"devset:{study.record.rule_epochs}" if study.record.rule_extend else "devset"
    drawn = [f"{whole}{',' if ':' in whole else ':'}size={size},draws={draws}" for size in sizes]
    labels = list(dict.fromkeys([*drawn, whole, *replayed.labels]))
    summary = comparisons.points(db, replayed, specs.parse([*drawn, whole]), labels, alike=drawn)
    points = summary.head(len(sizes)).with_columns(size=pl.Series(sizes))
    if not points["runs"].sum():
        return None
    return report.DevSizes(draws, points, summary.slice(len(sizes)), whole)
