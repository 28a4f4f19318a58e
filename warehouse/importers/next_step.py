"""A command that works on what was just imported."""

import re
import shlex

import duckdb

from ..database.records import read_directions
from ..run_facts import kept_metrics

_USUAL = re.compile("bleu|f1|wer|map|spearman|top_?1")


def next_command(db: duckdb.DuckDBPyConnection, task: str) -> str | None:
    """None if the task has nothing to select on."""
    curves = db.execute(
        """SELECT split, metric, count(DISTINCT run_id) FROM score_values JOIN run_index USING (run_id)
           WHERE task = ? AND phase = 'main' AND split <> 'train' AND NOT starts_with(split, 'final_')
           GROUP BY ALL ORDER BY ALL""",
        [task],
    ).fetchall()
    directions = read_directions(db, task)
    tested = {metric for split, metric, _ in curves if split == "test"}

    def preference(curve: tuple[str, str, int]) -> tuple[object, ...]:
        split, metric, runs = curve
        unfit = split != "dev", directions[metric] is None, -runs, metric not in tested
        return *unfit, metric != "accuracy", "loss" in metric, not _USUAL.search(metric), len(metric)

    if not (selectable := [curve for curve in curves if curve[0] != "test"]):
        return None
    if kept := kept_metrics(db).get(task):  # It is the default, and --metric would overrule it.
        has_test = tested & {kept, "accuracy"}
        words = ["compare"] if has_test else ["pick", "devset"]
        return shlex.join(["replay", *words, "--task", task])
    split, metric, _ = min(selectable, key=preference)
    if directions[metric] is None:
        return shlex.join(["replay", "import", "--task", task, "--higher-is-better", metric])
    words = ["compare"] if metric in tested else ["pick", "devset"]
    words += ["--task", task]
    if split != "dev":
        words += ["--select-on", f"{split}/{metric}"]
    if metric != "accuracy":
        words += ["--metric", metric]
    return shlex.join(["replay", *words])
