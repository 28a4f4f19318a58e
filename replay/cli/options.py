"""Options that several commands share."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from ..options import spelled_out


class TableFormat(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    markdown = "markdown"
    latex = "latex"


Warehouse = Annotated[
    Path | None,
    typer.Option(
        "--warehouse",
        "-w",
        metavar="DIR",
        help="The warehouse folder. Default: $REPLAY_WAREHOUSE, or ./replay-warehouse.",
    ),
]
Format = Annotated[
    TableFormat, typer.Option("--format", case_sensitive=False, help="How to print the table.")
]
Columns = Annotated[
    str | None,
    typer.Option(metavar="ROLE,ROLE", help="What each column holds: source, target, tags or ignore."),
]
Wide = Annotated[bool, typer.Option("--wide", help="Print more columns than fit a terminal.")]
Task = Annotated[
    list[str] | None,
    typer.Option(help="Only this task. May be repeated. Default: every task, each by itself."),
]
# By their keys in replay/options.py.
_FLAGS = {
    "warehouse": Warehouse,
    "task": Task,
    "language": Annotated[
        list[str] | None,
        typer.Option(help="Only this language; policies still learn from all. May be repeated."),
    ],
    "exclude_language": Annotated[
        list[str] | None,
        typer.Option(help="Leave this language out; policies still learn from it. May be repeated."),
    ],
    "exclude_dev_languages": Annotated[
        bool, typer.Option("--exclude-dev-languages", help="Leave out each task's development languages.")
    ],
    "metric": Annotated[
        str | None, typer.Option(help="The metric to report. Default: accuracy, or the only one.")
    ],
    "metric_for": Annotated[
        list[str] | None,
        typer.Option(metavar="LANGUAGE=METRIC", help="Another metric for one language. May be repeated."),
    ],
    "select_on": Annotated[
        str | None, typer.Option(help="The dev metric that policies see. Default: the one reported.")
    ],
    "include_unfinished": Annotated[
        bool,
        typer.Option("--include-unfinished", help="Let unfinished runs count, also as development runs."),
    ],
    "remaining_runs": Annotated[
        bool,
        typer.Option(
            "--remaining-runs", help="Where some runs lack a score, compare on those that are left."
        ),
    ],
    "same_scale": Annotated[
        bool,
        typer.Option("--same-scale", help="Scores above and below 1 are on one scale, and may be averaged."),
    ],
}


def with_flags(**own: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command a flag for each of its `**options`. `own` are those that it explains otherwise."""
    return lambda command: spelled_out(command, _FLAGS | own)
