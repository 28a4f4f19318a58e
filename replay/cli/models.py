"""The commands that use stored weights: checkout, predict and rescore."""

import logging
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Unpack

import typer

from warehouse.errors import ReplayError
from warehouse.storage.layout import locate

from ..options import ScoreOptions
from ..request import Request
from .options import Columns, Warehouse, with_flags
from .output import print_table, print_text
from .training import Device, Workers

commands = typer.Typer()
log = logging.getLogger(__name__)


class PredictionFormat(StrEnum):
    table = "table"
    tsv = "tsv"
    csv = "csv"
    json = "json"
    markdown = "markdown"
    latex = "latex"


Language = Annotated[str | None, typer.Option(help="Needed where there are several languages.")]
Task = Annotated[str | None, typer.Option(help="Needed where several tasks fit.")]
Seed = Annotated[int | None, typer.Option(help="Needed where the language has several seeds.")]


@commands.command()
@with_flags()
def checkout(
    policy: Annotated[str, typer.Argument(metavar="POLICY", help="Such as devset or fixed:324.")],
    language: Language = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="Default: ./TASK-LANGUAGE-seedS-epochE."),
    ] = None,
    task: Task = None,
    seed: Seed = None,
    **options: Unpack[ScoreOptions],
) -> None:
    """Write the model that a policy picks to a folder, with a README, and print the folder's name.

    Without -o, one checkpoint that your own code saved is not copied: its name is printed.

    \b
    Examples:
      replay checkout devset --language icelandic -o icelandic-model
      replay checkout average:50 --language icelandic -o averaged-model
      replay checkout vote:20,seeds=vote --language icelandic -o voting-model
      replay checkout patience:50 --language finnish --task morph --seed 2
    """
    from ..checkpoints.checkout import checkout
    from ..checkpoints.resolve import choose

    choice = choose(Request.parse([policy], task=task, **options), policy, language, seed)
    print(checkout(choice, output))


@commands.command()
@with_flags()
def predict(
    policy: Annotated[
        str,
        typer.Argument(metavar="POLICY|DIR", help="A policy, or a folder that `fit` or `checkout` wrote."),
    ],
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Rows like the task's, with or without answers.")
    ],
    language: Language = None,
    task: Task = None,
    seed: Seed = None,
    doubtful_first: Annotated[
        bool, typer.Option("--doubtful-first", help="Put the rows that are least likely right first.")
    ] = False,
    columns: Columns = None,
    device: Device = "cpu",
    table_format: Annotated[
        PredictionFormat,
        typer.Option("--format", case_sensitive=False, help="tsv has the task's columns, for a scorer."),
    ] = PredictionFormat.table,
    **options: Unpack[ScoreOptions],
) -> None:
    """Run a model's folder, or the model that a policy picks, on new input.

    \b
    Examples:
      replay predict model todo.csv --doubtful-first --format csv > done.csv
      replay predict devset --language icelandic words.txt
      replay predict devset --language finnish finnish-covered-test --format tsv > finnish-out
    """
    if not file.is_file():
        raise ReplayError(f"{file} is not a file. The policy or folder comes first, and then the input file.")
    from ..checkpoints.predict import predict
    from ..own import predictions

    found = predict(policy, file, language, task, seed, columns, device, doubtful_first, options)
    if table_format is PredictionFormat.tsv:
        print_text(predictions.as_tsv(found.spec, zip(found.sources, found.table["prediction"], strict=True)))
    else:
        print_table(
            found.with_sources if table_format is PredictionFormat.json else found.table, table_format
        )


@commands.command()
def rescore(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="Rows like the task's. {language} stands for each language.")
    ],
    split: Annotated[str, typer.Option(metavar="NAME", help="The new split's name.")],
    languages: Annotated[
        list[str] | None,
        typer.Option("--language", help="The file's language. May be repeated where FILE has {language}."),
    ] = None,
    task: Task = None,
    workers: Workers = None,
    device: Device = "cpu",
    warehouse: Warehouse = None,
) -> None:
    """Score every stored checkpoint on new data, as a new split. The same command resumes it.

    \b
    Examples:
      replay rescore letters.tsv --split letters --language icelandic
      replay rescore 'news/{language}.tsv' --split news --task morph
      replay compare devset devlang --metric news/accuracy
    """
    from ..own import rescore

    rescore.rescore(
        locate(warehouse), file, split, task=task, languages=languages or (), workers=workers, device=device
    )
    log.info("Report it with --metric %s/accuracy, or select on it with --select-on.", split)
