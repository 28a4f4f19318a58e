"""Commands that bring runs in and take them out."""

from pathlib import Path
from typing import Annotated

import typer

from warehouse.errors import ReplayError

from .options import Warehouse

commands = typer.Typer()


@commands.command("import")
def import_(
    paths: Annotated[
        list[str] | None, typer.Argument(help="Files, folders or globs: logs, exports or other warehouses.")
    ] = None,
    warehouse: Warehouse = None,
    task: Annotated[
        str | None, typer.Option(help="The experiment's name. Default: a task column, or the folder's name.")
    ] = None,
    language: Annotated[
        str | None, typer.Option(help="The dataset's label. Default: a language column, or the path.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Default: a seed column, seedN in the path, or 0.")] = None,
    phase: Annotated[str | None, typer.Option(help="main (the default) or selection.")] = None,
    config: Annotated[
        str | None,
        typer.Option(
            help="The hyperparameters' name. Default: a config column, or hparams.json and its like."
        ),
    ] = None,
    layout: Annotated[
        str | None,
        typer.Option(
            metavar="PATTERN", help="Read {task}, {language}, {seed}, {config} and {phase} from paths."
        ),
    ] = None,
    mapping: Annotated[
        list[str] | None,
        typer.Option(
            "--map",
            metavar="NAME=MEANING",
            help="Say what a column or split is: it=step, hits=dev_accuracy, holdout=test, x=ignore.",
        ),
    ] = None,
    higher_is_better: Annotated[
        list[str] | None, typer.Option(metavar="METRIC", help="State a metric's direction.")
    ] = None,
    lower_is_better: Annotated[
        list[str] | None, typer.Option(metavar="METRIC", help="State a metric's direction.")
    ] = None,
    rule: Annotated[
        str | None,
        typer.Option(
            metavar="N[+M]",
            help="The original stopping rule, which devset obeys: N epochs, then M more while the best "
            "is fewer than M back.",
        ),
    ] = None,
    shared_model: Annotated[
        bool | None,
        typer.Option(
            "--shared-model/--no-shared-model",
            show_default=False,
            help="State that a seed's languages are all scores of one trained model. Names such as "
            "eval_de_accuracy then give the language.",
        ),
    ] = None,
    unit: Annotated[
        str | None,
        typer.Option(metavar="epoch|step", help="What to count. Default: epochs, where they serve."),
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="The files' encoding, if it is not Unicode.")] = None,
    bundled: Annotated[
        bool, typer.Option("--bundled", help="Load the curves of our replication of the paper.")
    ] = False,
    bundled_study: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Load the curves of one of our further studies."),
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Where two different runs have one name, keep the later.")
    ] = False,
    restarts: Annotated[
        str | None,
        typer.Option(
            metavar="runs|stages",
            help="What it means if a log's epochs start again: a further seed, or the run's next stage.",
        ),
    ] = None,
    ended: Annotated[
        str | None,
        typer.Option(
            metavar="HOW",
            help="How these runs ended, whatever their logs say: budget, dev-rule, finished (for a reason "
            "not known) or unfinished.",
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the plan, with the reason for each label and join.")
    ] = False,
) -> None:
    """Import training logs or an export, or merge another warehouse.

    Reads CSV, TSV, JSON Lines and Parquet tables, and the logs of Lightning, Keras, transformers,
    TensorBoard, JoeyNMT and DomainBed. Everything named goes in, or nothing does.

    \b
    Examples:
      replay import curves.csv --task tagging
      replay import runs --layout '{language}/seed{seed}/metrics.csv' --dry-run
      replay import search --layout '{language}/seed{seed}/trial_{config}/*'
      replay import --task tagging --lower-is-better mistakes
      replay import --bundled
      replay import --bundled-study averaging
    """
    from warehouse import import_logs

    summary = import_logs(
        paths or [],
        warehouse=warehouse,
        task=task,
        language=language,
        seed=seed,
        phase=phase,
        config=config,
        layout=layout,
        mapping=dict(map(_name_and_meaning, mapping or [])),
        higher_is_better=higher_is_better or [],
        lower_is_better=lower_is_better or [],
        rule=rule,
        shared_model=shared_model,
        unit=unit,
        encoding=encoding,
        bundled=bundled,
        bundled_study=bundled_study or [],
        replace=replace,
        dry_run=dry_run,
        restarts=restarts,
        ended=ended,
    )
    print(summary)


def _name_and_meaning(text: str) -> tuple[str, str]:
    name, _, meaning = text.rpartition("=")
    if not name.strip() or not meaning.strip():
        raise ReplayError(f"Cannot read --map {text}. Write NAME=MEANING, as in --map hits=dev_accuracy.")
    return name, meaning


@commands.command()
def export(
    folder: Annotated[
        Path, typer.Argument(help="Where to write. Files that are there already are added to.")
    ],
    warehouse: Warehouse = None,
    task: Annotated[
        list[str] | None, typer.Option(help="Only this task; may be repeated. Default: all.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Discard what the folder holds of these tasks.")
    ] = False,
) -> None:
    """Write finished runs to Parquet, without checkpoints or example text.

    \b
    Examples:
      replay export curves --task morph
      replay import curves -w another-warehouse
    """
    from warehouse import export as export_runs

    for path in export_runs(folder, warehouse=warehouse, task=task, replace=replace):
        print(path)
