"""The Python API. Each function loads what it needs when called, so that `import replay` stays quick."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Unpack

from warehouse.storage.layout import Location, locate

from .frame_source import as_table, warehouse_for
from .options import CompareOptions, CurveOptions, Names, Options, RunOptions, ScoreOptions, spelled_out
from .request import Request, listed

if TYPE_CHECKING:
    import polars as pl
    from plotly.graph_objects import Figure
    from transformers import Trainer

    from .checkpoints.combining.scoring import ScoringFunction
    from .policies.specs import Spec

    Table = str | os.PathLike[str] | pl.DataFrame  # or a pandas frame

DEFAULT_PAIR = ("devset", "devlang")
DEFAULT_OUTPUT = "report.html"


def fit(
    labels: "Table",
    output: str | os.PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    model: str | None = None,
    seeds: int | None = None,
    folds: int | None = None,
    settings: Mapping[str, object] | None = None,
    name: str | None = None,
    workers: int | None = None,
    device: str = "cpu",
    warehouse: Location = None,
) -> "pl.DataFrame":
    """Trains a model on a file or frame of labels, and writes it to the folder `output`.

    Returns one row: `examples`, `policy`, and the estimated `accuracy` with `ci_low` and `ci_high`.
    `settings` are those of `replay fit --set`, and the other arguments are its options.
    """
    from .fitting.fit import FitOptions, fit

    overrides = [f"{key}={value}" for key, value in (settings or {}).items()]
    asked = FitOptions(columns, model, seeds, folds, overrides, name, workers, device)
    return fit(as_table(labels), Path(output), locate(warehouse), asked).row


@spelled_out
def predict(
    model: str | os.PathLike[str],
    inputs: "Table",
    *,
    doubtful_first: bool = False,
    columns: Sequence[str] | None = None,
    language: str | None = None,
    task: str | None = None,
    seed: int | None = None,
    device: str = "cpu",
    **options: Unpack[ScoreOptions],
) -> "pl.DataFrame":
    """The columns of a file or frame, then `prediction`, and for a model that `fit` wrote `confidence`.

    `model` is a folder that `fit` or `replay checkout` wrote, or a policy.
    The other arguments are the options of `replay predict`.
    """
    from .checkpoints.predict import predict

    return predict(
        os.fspath(model), as_table(inputs), language, task, seed, columns, device, doubtful_first, options
    ).table


@spelled_out
def pick(*policies: "Spec", each_config: bool = False, **options: Unpack[Options]) -> "pl.DataFrame":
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
    from .results import picks

    with _request(policies, options, each_config) as request:
        return picks.pick(request)


@spelled_out
def compare(
    *policies: "Spec", by: Literal["task", "language"] = "task", **options: Unpack[CompareOptions]
) -> "pl.DataFrame":
    """Each policy against the first: one row per task and policy, or per language too with `by="language"`.

    With no policies, each task gets a few that it can answer at once, with a dev set and without.
    Where a difference would mislead, it is empty and `note` says why. `remaining_runs` compares on the runs
    that are left where some lack a score, and `same_scale` says that scores above and below 1 are alike.
    Unfinished runs count only with `include_unfinished`. `exclude_language` and `exclude_dev_languages` leave
    languages out of the means; policies still learn from them.
    The other arguments are those of `pick`.
    """
    from .results import comparisons

    with _request(policies or None, options) as request:
        return comparisons.compare(request, by)


@spelled_out
def rank(*policies: "Spec", **options: Unpack[CompareOptions]) -> "pl.DataFrame":
    """Tasks as rival systems, on the languages that they share: one row per policy and task, best first.

    `task` lists the systems (default: every task), and differences are from the first.
    The other arguments are those of `compare`.
    """
    from .results import rankings

    with _request(policies, options) as request:
        return rankings.rank(request)


@spelled_out
def table(
    *policies: "Spec",
    format: str = "latex",
    by: Literal["policy", "system"] = "policy",
    names: Mapping[str, str] | None = None,
    percent: bool | None = None,
    decimals: int | None = None,
    side_by_side: int | None = None,
    **options: Unpack[CompareOptions],
) -> str:
    """A paper's table, as text: languages by policies with the scores of `compare`, or by systems as `rank`.

    `format` is latex, markdown, table, csv or json. `names` renames policies, tasks and languages.
    `percent` and `decimals` overrule how numbers are printed, and `side_by_side` how many parts of a long
    LaTeX table share a page. The other arguments are those of `compare`.
    """
    from .results.reporting import score_tables

    look = score_tables.Look(str(format).lower(), names or {}, percent, decimals, side_by_side)
    with _request(policies, options) as request:
        return score_tables.table(request, by, look)


@spelled_out
def score(
    function: "ScoringFunction | Trainer",
    *policies: "Spec",
    again: bool = False,
    **options: Unpack[RunOptions],
) -> "pl.DataFrame":
    """Scores the averages that these policies need of your own runs, stores the scores, and gives `pick`.

    `function` may be a transformers `Trainer` with the runs' `eval_dataset` and `compute_metrics`. Otherwise,
    `function(weights, split, run)` returns scores such as `{"accuracy": 0.8}`, and may add `"outcomes"`: one
    True or False an example. `weights` maps names to NumPy arrays, and `weights.folder` holds the model as
    `checkout` writes it, for `from_pretrained`. `run` has `task`, `language`, `seed` and `config`.

    The function is first tried on single checkpoints, and refused unless it gives back their recorded scores.
    Then it is called for each score that is not stored; `again` first discards those of every policy in these
    tasks and languages. The other arguments are those of `pick`.
    """
    from .results import picks

    request = Request.parse(policies, **options)
    return picks.score(request, function, again)


@spelled_out
def curves(
    task: Names = None,
    language: Names = None,
    *,
    seed: int | Iterable[int] | None = None,
    config: Names = None,
    phase: Names = "main",
    **options: Unpack[CurveOptions],
) -> "pl.DataFrame":
    """The recorded curves: one row per run and evaluated epoch, with `epoch`, `dev` and `test`.

    Each label takes one value or several, and None for all. The other arguments are those of `pick`.
    """
    from .results import recorded

    with _located({**options, "task": task, "language": language}) as located:
        return recorded.curves(
            Request.of((), located), {"seed": listed(seed), "config": listed(config), "phase": listed(phase)}
        )


def sql(query: str, warehouse: Location = None) -> "pl.DataFrame":
    """One read-only query over the views runs, scores, checkpoints, predictions and outcomes."""
    from warehouse.database.opening import reading

    from .results import user_query

    with reading(warehouse) as db:
        return user_query.run(db, query)


@spelled_out
def report(
    *policies: "Spec", output: str | os.PathLike[str] = DEFAULT_OUTPUT, **options: Unpack[CompareOptions]
) -> Path:
    """Writes one HTML file that works offline, and returns its path.

    The policies default to those of `compare`, and the first is the baseline.
    The other arguments are those of `compare`.
    """
    from .results.reporting import pages

    with _request(policies or None, options) as request:
        return pages.write_report(request, output)


@spelled_out
def figure(
    name: str,
    *policies: "Spec",
    seed: int | Literal["all"] | None = None,
    output: str | os.PathLike[str] | None = None,
    width: str | None = None,
    **options: Unpack[CompareOptions],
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

    with _request(policies or DEFAULT_PAIR, options) as request:
        return Figure(pages.figure(request, name, seed, output, width))


@contextmanager
def _located(options: Options) -> Iterator[Options]:
    """The same options, with a temporary warehouse where they have `data`."""
    with warehouse_for(options.get("warehouse"), options.get("data"), options.get("data_options")) as root:
        yield {**options, "warehouse": root}


@contextmanager
def _request(
    policies: Iterable["Spec"] | None, options: Options, each_config: bool = False
) -> Iterator[Request]:
    from .policies import specs

    with _located(options) as located:
        yield Request.of(() if policies is None else specs.parse(policies), located, each_config)
