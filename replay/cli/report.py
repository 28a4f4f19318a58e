"""The command report."""

from pathlib import Path
from typing import Annotated, Unpack

import typer

from warehouse.errors import ReplayError

from ..api import DEFAULT_OUTPUT, DEFAULT_PAIR
from ..options import ComparingOptions
from ..request import Request
from .options import with_flags

commands = typer.Typer()


@commands.command()
@with_flags()
def report(
    policies: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[POLICY]...",
            help="The first is the baseline. Default: as in compare, and for a figure devset devlang.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Default: report.html, or NAME.html. A figure may also be .pdf, .svg or .png.",
        ),
    ] = None,
    figure: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Write one figure alone: differences, epochs, cost, curves, fixed-mean, fixed-differences, "
            "regret, dev-size, trials, search-cost, window or ranking.",
        ),
    ] = None,
    seed: Annotated[
        str | None,
        typer.Option(
            metavar="N|all",
            help="For --figure curves. Default: the first of one language, and all of several, as a band.",
        ),
    ] = None,
    width: Annotated[
        str | None,
        typer.Option(
            metavar="LENGTH",
            help="Of a .pdf, .svg or .png: column (7.7cm, the default), page (16cm), or such as 3.25in.",
        ),
    ] = None,
    **options: Unpack[ComparingOptions],
) -> None:
    """Write an interactive report: one HTML file that works offline.

    \b
    Examples:
      replay report -o report.html
      replay report devset devlang patience:50 oracle --task morph -o morph.html
      replay report --figure curves --task transl --language hindi --language tamil -o curves.pdf
    """
    from ..results.reporting import pages

    request = Request.parse(policies or (DEFAULT_PAIR if figure else None), **options)
    if figure is not None:
        output = output or Path(f"{figure}.html")
        pages.figure(request, figure, _seed(seed), output, width)
        print(output.expanduser().absolute())
    elif width is not None:
        raise ReplayError("--width goes with --figure.")
    elif seed is not None:
        raise ReplayError("--seed goes with --figure curves. The report has every seed.")
    else:
        print(pages.write_report(request, output or DEFAULT_OUTPUT))


def _seed(text: str | None) -> int | str | None:
    try:
        return None if text is None else int(text)
    except ValueError:
        return text
