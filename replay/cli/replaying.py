"""The commands pick, compare, sql and policies."""

import importlib
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from typing import Annotated, Unpack

import typer

from .. import api
from ..options import ComparingOptions, RequestOptions
from ..request import Request
from .options import Format, TableFormat, Warehouse, Wide, with_flags
from .output import print_answers, print_for_reading, print_table, print_text

commands = typer.Typer()


class By(StrEnum):
    task = "task"
    language = "language"


Policies = Annotated[
    list[str],
    typer.Argument(
        metavar="POLICY...", help="Such as devset, fixed:324 or ./mine.sql. See `replay policies`."
    ),
]
ShowSql = Annotated[
    bool,
    typer.Option("--show-sql", help="Print the query that gives the picks in DuckDB, and do not run it."),
]
_FOR_PROGRAMS = (TableFormat.csv, TableFormat.json)


@commands.command()
@with_flags()
def pick(
    policies: Policies,
    each_config: Annotated[
        bool, typer.Option("--each-config", help="Show the pick in every config, and choose none.")
    ] = False,
    wide: Wide = False,
    show_sql: ShowSql = False,
    format: Format = TableFormat.table,
    **options: Unpack[RequestOptions],
) -> None:
    """Show the epoch that each policy picks in each run, and its scores.

    \b
    Examples:
      replay pick devset devlang
      replay pick patience:5,min_delta=0.01,like=keras --select-on loss --format json
      replay pick devset:tune=dev-mean devset:trials=5
      replay pick ./mine.sql --show-sql
    """
    from ..results import picks

    request = Request.parse(policies, each_config=each_config, **options)
    if show_sql:
        return print_text(picks.sql(request) + "\n")
    # Polars takes as long to load as a large query takes to run, and is needed only for the result.
    with ThreadPoolExecutor(1) as loader:  # An error must not end the process in the midst of that.
        loader.submit(importlib.import_module, "polars")
        table = picks.pick(request)
    from . import display

    if format in _FOR_PROGRAMS:
        return print_table(table, format)
    print_for_reading(display.picks(table), format, wide)


@commands.command()
@with_flags()
def compare(
    policies: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[POLICY]...",
            help="The first is the baseline. Default: a few that each task can answer at once.",
        ),
    ] = None,
    by: Annotated[
        By, typer.Option(case_sensitive=False, help="One row per task, or per language.")
    ] = By.task,
    wide: Wide = False,
    show_sql: ShowSql = False,
    format: Format = TableFormat.table,
    **options: Unpack[ComparingOptions],
) -> None:
    """Say which way of choosing a model is best, and how surely.

    Each policy is compared with the first, run by run.

    \b
    Examples:
      replay compare
      replay compare devset devlang oracle
      replay compare devset fixed:10..400:10 --task morph
      replay compare devset devset:size=20,draws=200
      replay compare devset devlang --by language --format latex
    """
    from ..results import comparisons, picks
    from . import display

    if show_sql:
        return print_text(picks.sql(Request.parse(policies or [], **options)) + "\n")
    request = Request.parse(policies or None, **options)
    if by is By.task and format is TableFormat.table:
        from ..results import verdicts

        return print_answers(verdicts.compare(request), wide)
    table = comparisons.compare(request, by)
    if format in _FOR_PROGRAMS:
        return print_table(table, format)
    print_for_reading(display.comparison(table, format is TableFormat.table and not wide), format, wide)


@commands.command()
def sql(
    query: Annotated[str, typer.Argument(help="A query over the views, such as runs and scores.")],
    warehouse: Warehouse = None,
    format: Format = TableFormat.table,
) -> None:
    """Run one read-only SQL query on the warehouse.

    \b
    Examples:
      replay sql "SELECT task, count(*) AS runs FROM runs GROUP BY task"
      replay sql "FROM scores WHERE language = 'hindi' AND split = 'dev'" --format csv
    """
    print_table(api.sql(query, warehouse), format, decimals=None)


@commands.command()
def policies(
    name: Annotated[
        str | None, typer.Argument(help="Print this policy's SQL file, to read or to adapt.")
    ] = None,
    warehouse: Warehouse = None,
    format: Format = TableFormat.table,
) -> None:
    """List the stopping policies and their parameters.

    \b
    Examples:
      replay policies
      replay policies patience > mine.sql
    """
    from ..policies import catalog

    if name is not None:
        typer.echo(catalog.source(name), nl=False)
    elif format is TableFormat.table:
        typer.echo(catalog.text())
    else:
        print_table(catalog.frame(), format)
