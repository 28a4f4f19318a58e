"""The Python API. Each function loads what it needs when called, so that `import replay` stays quick."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from warehouse.storage.layout import Location, locate

from .frame_source import warehouse_for
from .request import Request, by_language, listed

if TYPE_CHECKING:
    import polars as pl
    from plotly.graph_objects import Figure

    from .checkpoints.combining.scoring import ScoringFunction
    from .policies.specs import Spec

Names = str | Iterable[str] | None
Frame = Any  # of Polars or pandas
Options = Mapping[str, Any] | None

DEFAULT_PAIR = ("devset", "devlang")
DEFAULT_OUTPUT = "report.html"


def pick(
    *policies: "Spec",
    warehouse: Location = None,
    data: Frame = None,
    data_options: Options = None,
    task: Names = None,
    language: Names = None,
    metric: str | None = None,
    metric_for: Mapping[str, str] | None = None,
    select_on: str | None = None,
    include_unfinished: bool = False,
    each_config: bool = False,
) -> "pl.DataFrame":
    """The epoch that each policy picks, and its scores: one row per task, language, seed and policy.

    Policies are written as on the command line: `pick("devset", "patience:5", "./mine.sql")`.
    `metric` is reported and `select_on` is what policies see; either may be `SPLIT/METRIC`.
    `metric_for={"cola": "mcc"}` gives some languages another metric.
    `include_unfinished` lets DevLang learn from development runs that are unfinished.
    `language` keeps the rows of one language or several; policies still learn from the others.
    `data` is a Polars or pandas frame of curves, to use in place of a warehouse. `data_options` are the
    keywords of `import_logs` to read it with.
    `each_config` gives a row for every config of a search, in place of the winner's.
    """
    from .results import answers

    with warehouse_for(warehouse, data, data_options) as root:
        return answers.pick(
            Request.parse(
                policies,
                root,
                task,
                metric,
                select_on,
                include_unfinished,
                metric_for,
                language,
                each_config,
            )
        )


def compare(
    *policies: "Spec",
    warehouse: Location = None,
    data: Frame = None,
    data_options: Options = None,
    task: Names = None,
    language: Names = None,
    metric: str | None = None,
    metric_for: Mapping[str, str] | None = None,
    select_on: str | None = None,
    by: Literal["task", "language"] = "task",
    include_unfinished: bool = False,
) -> "pl.DataFrame":
    """Each policy against the first: one row per task and policy, or per language too with `by="language"`.

    Only runs that both policies scored are paired, and unfinished runs only with `include_unfinished`.
    The other arguments are those of `pick`.
    """
    from .results import answers

    with warehouse_for(warehouse, data, data_options) as root:
        request = Request.parse(
            policies, root, task, metric, select_on, include_unfinished, metric_for, language
        )
        return answers.compare(request, by)


def rank(
    *policies: "Spec",
    warehouse: Location = None,
    data: Frame = None,
    data_options: Options = None,
    task: Names = None,
    language: Names = None,
    metric: str | None = None,
    metric_for: Mapping[str, str] | None = None,
    select_on: str | None = None,
    include_unfinished: bool = False,
) -> "pl.DataFrame":
    """Tasks as rival systems, on the languages that they share: one row per policy and task, best first.

    `task` lists the systems (default: every task), and differences are from the first.
    The other arguments are those of `compare`.
    """
    from .results import rankings

    with warehouse_for(warehouse, data, data_options) as root:
        request = Request.parse(
            policies, root, task, metric, select_on, include_unfinished, metric_for, language
        )
        return rankings.rank(request)


def table(
    *policies: "Spec",
    format: str = "latex",
    by: Literal["policy", "system"] = "policy",
    names: Mapping[str, str] | None = None,
    percent: bool | None = None,
    decimals: int | None = None,
    side_by_side: int | None = None,
    warehouse: Location = None,
    data: Frame = None,
    data_options: Options = None,
    task: Names = None,
    language: Names = None,
    metric: str | None = None,
    metric_for: Mapping[str, str] | None = None,
    select_on: str | None = None,
    include_unfinished: bool = False,
) -> str:
    """A paper's table, as text: languages by policies with the scores of `compare`, or by systems as `rank`.

    `format` is latex, markdown, table, csv or json. `names` renames policies, tasks and languages.
    `percent` and `decimals` overrule how numbers are printed, and `side_by_side` how many parts of a long
    LaTeX table share a page. The other arguments are those of `compare`.
    """
    from .results.reporting import score_tables

    look = score_tables.Look(str(format).lower(), names or {}, percent, decimals, side_by_side)
    with warehouse_for(warehouse, data, data_options) as root:
        request = Request.parse(
            policies, root, task, metric, select_on, include_unfinished, metric_for, language
        )
        return score_tables.table(request, by, look)


def score(
    function: "ScoringFunction",
    *policies: "Spec",
    warehouse: Location = None,
    task: Names = None,
    language: Names = None,
    metric: str | None = None,
    metric_for: Mapping[str, str] | None = None,
    select_on: str | None = None,
    again: bool = False,
) -> "pl.DataFrame":
    """Scores the averages that these policies need of your own runs, stores the scores, and gives `pick`.

    `function(weights, split, run)` returns scores such as `{"accuracy": 0.8}`, and may add `"outcomes"`: one
    True or False an example. `weights` maps names to NumPy arrays, and `weights.folder` holds the model as
    `checkout` writes it, for `from_pretrained`. `run` has `task`, `language`, `seed` and `config`.

    The function is first tried on single checkpoints, and refused unless it gives back their recorded scores.
    Then it is called for each score that is not stored; `again` first discards those of every policy in these
    tasks and languages. The other arguments are those of `pick`.
    """
    from .results import answers

    request = Request.parse(policies, warehouse, task, metric, select_on, False, metric_for, language)
    return answers.score(request, function, again)


def curves(
    task: Names = None,
    language: Names = None,
    *,
    seed: int | Iterable[int] | None = None,
    config: Names = None,
    phase: Names = "main",
    warehouse: Location = None,
    data: Frame = None,
    data_options: Options = None,
    metric: str | None = None,
    metric_for: Mapping[str, str] | None = None,
    select_on: str | None = None,
) -> "pl.DataFrame":
    """The recorded curves: one row per run and evaluated epoch, with `epoch`, `dev` and `test`.

    Each label takes one value or several, and None for all. The other arguments are those of `pick`.
    """
    from .results import recorded

    with warehouse_for(warehouse, data, data_options) as root:
        request = Request(
            (), locate(root), listed(task), metric, select_on,
            metric_for=by_language(metric_for or {}), languages=listed(language),
        )  # fmt: skip
        return recorded.curves(
            request, {"seed": listed(seed), "config": listed(config), "phase": listed(phase)}
        )


def sql(query: str, warehouse: Location = None) -> "pl.DataFrame":
    """One read-only query over the views runs, scores, checkpoints, predictions and outcomes."""
    from warehouse.database.opening import reading

    from .results import user_query

    with reading(warehouse) as db:
        return user_query.run(db, query)


def report(
    *policies: "Spec",
    output: str | os.PathLike[str] = DEFAULT_OUTPUT,
    warehouse: Location = None,
    data: Frame = None,
    data_options: Options = None,
    task: Names = None,
    language: Names = None,
    metric: str | None = None,
    metric_for: Mapping[str, str] | None = None,
    select_on: str | None = None,
    include_unfinished: bool = False,
) -> Path:
    """Writes one HTML file that works offline, and returns its path.

    The policies default to devset and devlang, and the first is the baseline.
    The other arguments are those of `compare`.
    """
    from .results.reporting import pages

    with warehouse_for(warehouse, data, data_options) as root:
        request = Request.parse(
            policies or DEFAULT_PAIR, root, task, metric, select_on, include_unfinished, metric_for, language
        )
        return pages.write_report(request, output)


def figure(
    name: str,
    *policies: "Spec",
    language: Names = None,
    seed: int | Literal["all"] | None = None,
    output: str | os.PathLike[str] | None = None,
    width: str | None = None,
    warehouse: Location = None,
    data: Frame = None,
    data_options: Options = None,
    task: Names = None,
    metric: str | None = None,
    metric_for: Mapping[str, str] | None = None,
    select_on: str | None = None,
    include_unfinished: bool = False,
) -> "Figure":
    """One of the report's figures, as a Plotly figure. All but ranking show one task.

    The names are differences, epochs, cost, curves, fixed-mean, fixed-differences, regret, dev-size, trials,
    search-cost, window and ranking. The first two show the second policy against the first.
    `language` keeps one language or several. Their curves have a band over the seeds; one language alone
    has its first seed, unless `seed` names another or is "all".
    `output` also writes the figure, as .pdf, .svg, .png or .html. The first three have the `width` "column",
    "page", or a length such as "12cm".
    """
    from plotly.graph_objects import Figure

    from .results.reporting import pages

    with warehouse_for(warehouse, data, data_options) as root:
        request = Request.parse(
            policies or DEFAULT_PAIR, root, task, metric, select_on, include_unfinished, metric_for, language
        )
        return Figure(pages.figure(request, name, seed, output, width))
