"""The command rank."""

from typing import TYPE_CHECKING, Annotated, Unpack

import typer

from ..options import ComparingOptions
from ..request import Request
from .options import Format, TableFormat, Wide, with_flags
from .output import print_for_reading, print_table
from .replaying import Policies

if TYPE_CHECKING:
    import polars as pl

commands = typer.Typer()

Systems = Annotated[
    list[str] | None,
    typer.Option(help="A system; repeat it for each. The first is the baseline. Default: every task."),
]


@commands.command()
@with_flags(task=Systems)
def rank(
    policies: Policies,
    wide: Wide = False,
    format: Format = TableFormat.table,
    **options: Unpack[ComparingOptions],
) -> None:
    """Rank tasks as rival systems under each policy, on the languages that they share.

    \b
    Examples:
      replay rank devset devlang last
      replay rank devset devset:trials=3 --task baseline --task ours --metric wer
    """
    from ..results import rankings

    table = rankings.rank(Request.parse(policies, **options))
    if format in (TableFormat.csv, TableFormat.json):
        return print_table(table, format)
    print_for_reading(_for_reading(table), format, wide)


def _for_reading(table: "pl.DataFrame") -> "pl.DataFrame":
    import polars as pl

    from .display import with_own_p

    shown = with_own_p(table).select(
        pl.when("upper_bound").then(pl.col("policy") + " (upper bound)").otherwise("policy"),
        "task",
        "rank",
        pl.coalesce("test", "dev").alias(table["metric"][0].replace("/", " ", 1)),
        pl.when(pl.col("task") != pl.col("baseline")).then("delta"),
        "ci_low",
        "ci_high",
        "p_uncorrected",
        "p_value",
        "withheld",
    )
    return pl.DataFrame([column for column in shown if column.count() or column.name == "rank"])
