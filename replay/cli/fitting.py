"""The command that makes a model from labels alone."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from warehouse.storage.layout import locate

from .options import Columns, Format, TableFormat, Warehouse
from .output import print_table, print_text, wrapped
from .training import Device, Workers, resumable

commands = typer.Typer()


@commands.command()
def fit(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table: source, target, and perhaps tags.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The model's folder.")] = Path(
        "model"
    ),
    columns: Columns = None,
    model: Annotated[
        str | None,
        typer.Option(help="pointer-generator, hard-attention or opennmt. Default: chosen from the data."),
    ] = None,
    seeds: Annotated[int | None, typer.Option(min=1, help="Trainings that vote. Default: 5.")] = None,
    folds: Annotated[
        int | None, typer.Option(min=2, metavar="K", help="Trainings that give the estimate. Default: 5.")
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="epochs, or a model setting.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The task in the warehouse. Default: the file's name.")
    ] = None,
    workers: Workers = None,
    device: Device = "cpu",
    table_format: Format = TableFormat.table,
    warehouse: Warehouse = None,
) -> None:
    """Train a model on a table of labels, and estimate its accuracy. It needs no dev set.

    The same command resumes it.

    \b
    Examples:
      replay fit verbs.csv -o model
      replay fit lexicon.tsv -o g2p --columns ignore,source,target --seeds 3
    """
    from ..fitting.fit import FitOptions, fit

    options = FitOptions(columns, model, seeds, folds, settings or [], name, workers, device)
    with resumable():
        fitted = fit(file, output, locate(warehouse), options)
    is_for_reading = table_format is TableFormat.table
    print_table(fitted.row[:, :5] if is_for_reading else fitted.row, table_format)
    said = "".join(f"\n{wrapped(paragraph)}" for paragraph in fitted.in_words)
    print_text(said, sys.stdout if is_for_reading else sys.stderr)
    print_text(f"\nNext: replay predict {shlex.quote(str(output))} FILE --doubtful-first\n", sys.stderr)
