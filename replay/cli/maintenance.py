"""The commands that look after a warehouse: `status`, `check`, `drop` and `prune`."""

import sys
from typing import Annotated, Unpack

import typer

from warehouse.errors import ReplayError
from warehouse.storage.layout import locate, task_folder
from warehouse.wording import counted

from ..options import RunOptions
from ..request import Request
from . import options
from .options import with_flags
from .output import print_table

commands = typer.Typer()

Languages = Annotated[
    list[str] | None, typer.Option("--language", help="Only this language's runs. May be repeated.")
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]


@commands.command()
def status(
    task: options.Task = None,
    languages: Languages = None,
    runs: Annotated[bool, typer.Option("--runs", help="One row per run instead of per task.")] = False,
    table_format: options.Format = options.TableFormat.table,
    warehouse: options.Warehouse = None,
) -> None:
    """Show how far each task is, and why any run failed.

    \b
    Examples:
      replay status
      replay status --task morph --runs --format csv
    """
    import polars as pl

    from warehouse.maintenance.status import STATUSES, RunStatus, run_statuses

    found = run_statuses(locate(warehouse), task or (), languages or ())
    schema = dict.fromkeys(RunStatus._fields, pl.Int64) | dict.fromkeys(
        ("task", "language", "phase", "status", "error", "config"), pl.String
    )
    table = pl.DataFrame(found, schema=schema, orient="row")
    failures = [f"{run.key} failed: {run.error}" for run in found if run.status == "failed"]
    if runs:
        print_table(table, table_format)
        return
    summary = table.group_by("task", maintain_order=True).agg(
        pl.col("language").n_unique().alias("languages"),
        pl.len().alias("runs"),
        *((pl.col("status") == name).sum().alias(name) for name in STATUSES),
        pl.col("evaluations", "checkpoints").sum(),
        (pl.col("bytes").sum() / 1e6).alias("megabytes"),
        pl.col("config").n_unique().alias("configs"),
    )
    if table_format == options.TableFormat.table:
        usual = {name: 0 for name in STATUSES if name != "complete"} | {"configs": 1}
        summary = summary.drop(name for name, value in usual.items() if (summary[name] == value).all())
    print_table(summary, table_format, decimals=1)
    for line in failures:
        print(line, file=sys.stdout if table_format == options.TableFormat.table else sys.stderr)


@commands.command()
def check(warehouse: options.Warehouse = None) -> None:
    """Verify the database and every checkpoint's checksum, and name what is damaged.

    \b
    Example:
      replay check -w replay-warehouse
    """
    from warehouse.maintenance.check import check

    findings = check(locate(warehouse))
    for problem in findings.problems:
        print(problem)
    if findings.problems:
        raise ReplayError(
            f"Found {counted(len(findings.problems), 'problem')}. Restore those files from a copy, or "
            "`replay drop` the task and train it again."
        )
    print(f"No damage in {counted(findings.runs, 'run')} and {counted(findings.checkpoints, 'checkpoint')}.")


@commands.command()
def drop(
    task: Annotated[str, typer.Argument(help="The task to delete.")],
    yes: Yes = False,
    warehouse: options.Warehouse = None,
) -> None:
    """Delete a task with all its scores and checkpoints.

    \b
    Example:
      replay drop morph-trial
    """
    from warehouse.maintenance.removal import drop_task
    from warehouse.maintenance.status import run_statuses

    root = locate(warehouse)
    try:
        runs = run_statuses(root, [task])
    except ReplayError:
        # The task is damaged, or the disk is too full to read it.
        if not task_folder(root, task).exists():
            raise
        contents = "unread files"
    else:
        checkpoints = sum(run.checkpoints for run in runs)
        contents = f"{counted(len(runs), 'run')} and {counted(checkpoints, 'checkpoint')}"
    _confirm(f"Delete task {task!r} with its {contents}?", yes)
    drop_task(root, task)
    print(f"Dropped task {task!r}: {contents}.")


@commands.command()
@with_flags(language=Languages)
def prune(
    policies: Annotated[
        list[str], typer.Argument(metavar="POLICY...", help="Keep what these policies pick.")
    ],
    yes: Yes = False,
    **options: Unpack[RunOptions],
) -> None:
    """Delete the checkpoints that none of these policies picks, those of selection runs too.

    Scores and predictions stay, and runs can still be trained on. Unfinished runs are left alone.

    \b
    Example:
      replay prune devset devlang --task morph
    """
    from rich.filesize import decimal

    from warehouse.maintenance import removal

    from ..checkpoints.prune import plan_pruning

    request = Request.parse(policies, **options)
    plan = plan_pruning(request)
    if not plan.kept:
        print("Nothing to prune.")
        return
    tasks = ", ".join(sorted({key.task for key in plan.kept}))
    going = f"{counted(plan.files, 'checkpoint')} ({decimal(plan.bytes)}) from {tasks}"
    _confirm(f"Delete {going}, keeping {sum(map(len, plan.kept.values()))} in those runs?", yes)
    removal.prune(request.warehouse, plan.kept)
    print(f"Deleted {going}.")


def _confirm(question: str, yes: bool) -> None:
    try:
        confirmed = yes or typer.confirm(question, err=True)
    except typer.Abort:
        confirmed = False
    if not confirmed:
        raise ReplayError("Nothing was deleted. Answer y, or pass --yes.")
