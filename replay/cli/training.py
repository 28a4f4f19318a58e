"""The commands that train: `demo`, `sweep`, and `data`, which fetches what to train on."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from warehouse.errors import ReplayError
from warehouse.keys import RunKey
from warehouse.storage.layout import locate

from ..sweeping import open_sweep
from . import options
from .output import print_answers, print_table

if TYPE_CHECKING:
    from ..own import coordinator

commands = typer.Typer()

Workers = Annotated[int | None, typer.Option(min=1, help="Worker processes. Default: one for each core.")]
Device = Annotated[str, typer.Option(help="cpu, cuda or cuda:N.")]


@commands.command()
def demo(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The report. Default: report.html in the warehouse.")
    ] = None,
    workers: Workers = None,
    device: Device = "cpu",
    warehouse: options.Warehouse = None,
) -> None:
    """Train a small real study, compare DevSet with DevLang and an average, and write the report.

    It transliterates place names from five scripts (GeoNames, CC BY 4.0), and downloads nothing.

    \b
    Example:
      replay demo -w replay-demo
    """
    from .. import report
    from ..checkpoints.combining.dispatch import Dispatcher
    from ..checkpoints.opening import opened
    from ..own import demo, plan, spec
    from ..request import Request
    from ..results import verdicts

    root = locate(warehouse)
    folder = root / "demo-data"
    spec_path = demo.write_demo(folder)
    task_spec = spec.load_spec(str(spec_path))
    print("Place names: GeoNames (geonames.org), CC BY 4.0.", file=sys.stderr)
    request = plan.Request(root, task_spec, folder, [str(spec_path), "--data", str(folder)], device=device)
    open_sweep(request, workers, cluster=None).run()
    policies = ("devset", "devlang", "average:5")
    # Opening scores the averages, on no more workers than trained them.
    asked = Request.parse(policies, warehouse=root, task=task_spec.name)
    with Dispatcher(None, workers) as dispatcher, opened(asked, dispatcher=dispatcher):
        pass
    print_answers(verdicts.compare(asked))
    # The report would say again what the comparison has just said.
    logging.getLogger("replay.results.notices").setLevel(logging.WARNING)
    page = report(*policies, output=output or root / "report.html", warehouse=root, task=task_spec.name)
    print(f"Report: {page}")


@commands.command()
def sweep(
    task: Annotated[str, typer.Argument(metavar="TASK|SPEC.toml", help="morph, norm, transl, or your spec.")],
    data: Annotated[Path, typer.Option(metavar="DIR", help="The folder with the task's files.")],
    name: Annotated[str | None, typer.Option(help="The experiment's name. Default: the task's.")] = None,
    languages: Annotated[
        str | None, typer.Option(metavar="A,B", help="The target languages. Default: all in --data.")
    ] = None,
    dev_languages: Annotated[
        str | None,
        typer.Option(
            metavar="A,B",
            help="Default: the paper's ten for morph, else the targets. `none` skips the selection phase.",
        ),
    ] = None,
    seeds: Annotated[int | None, typer.Option(min=1, help="Train seeds 1 to N. Default: 1.")] = None,
    seed: Annotated[
        list[int] | None,
        typer.Option(min=0, max=2**31 - 1, metavar="N", help="Train just this seed. Repeat it for several."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="epochs, checkpoints, train_limit, dev_limit, test_limit, extend, or a model setting.",
        ),
    ] = None,
    grid: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=A,B",
            help="Search over a model setting. Repeat it for every combination. Default: the task's configs.",
        ),
    ] = None,
    folds: Annotated[
        int | None,
        typer.Option(min=2, metavar="K", help="Add K runs that each hold a part of the training file out."),
    ] = None,
    train_to: Annotated[
        int,
        typer.Option(
            min=0, metavar="EPOCH", help="Train main runs at least this far. The rule is unchanged."
        ),
    ] = 0,
    defer_test: Annotated[
        bool,
        typer.Option("--defer-test", help="Score a checkpoint on the test set only when a pick needs it."),
    ] = False,
    workers: Workers = None,
    device: Device = "cpu",
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Train on this Dask scheduler.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the runs, estimate time and disk, and store nothing.")
    ] = False,
    table_format: options.Format = options.TableFormat.table,
    warehouse: options.Warehouse = None,
) -> None:
    """Train both phases of a task, recording every epoch. The same command resumes it.

    \b
    Examples:
      replay sweep transl --data data/transl
      replay sweep morph --data data/morph --languages adyghe,finnish --seeds 3 --dry-run
      replay sweep g2p.toml --data lexicons --name g2p-short --set epochs=10
      replay sweep g2p.toml --data lexicons --name g2p-search --grid learning_rate=0.001,0.01
    """
    from ..own import plan, spec

    if cluster and workers:
        raise ReplayError("--workers counts local processes. With --cluster, start workers on the cluster.")
    if seed and seeds:
        raise ReplayError("--seeds N trains seeds 1 to N, and --seed N just that one. Give one of the two.")
    if name is not None and not name.strip():
        raise ReplayError("--name is empty. Name the experiment, or leave the option out.")
    task_spec = spec.load_spec(task, settings or [])
    command = [
        task if task in spec.PAPER_TASKS else str(Path(task).absolute()),
        "--data",
        str(data.absolute()),
    ]
    if name:
        task_spec = task_spec.model_copy(update={"name": name})
        command += ["--name", name]
    command += [word for setting in settings or [] for word in ("--set", setting)]
    skip_selection = dev_languages is not None and dev_languages.strip().lower() == "none"
    if skip_selection:
        command += ["--dev-languages", "none"]
    request = plan.Request(
        locate(warehouse),
        task_spec,
        data,
        command,
        languages=_names(languages, "--languages"),
        dev_languages=[] if skip_selection else _names(dev_languages, "--dev-languages"),
        seeds=sorted(set(seed)) if seed else range(1, (seeds or 1) + 1),
        grid=grid or (),
        folds=folds,
        train_to=train_to,
        defer_test=defer_test,
        device=device,
    )
    if dry_run:
        _print_estimates(open_sweep(request, workers, cluster), table_format)
        return
    with resumable():
        open_sweep(request, workers, cluster).run()


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print("Stopped. Every finished epoch is kept, and the same command carries on.", file=sys.stderr)
        raise


@commands.command()
def data(
    task: Annotated[str, typer.Argument(metavar="morph|norm", help="The task whose data to download.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put it.")],
    # Every command takes -w, so that scripts can pass it throughout. This one has no use for it.
    warehouse: Annotated[Path | None, typer.Option("--warehouse", "-w", hidden=True)] = None,
) -> None:
    """Download a task's public data, and check every file's checksum.

    Files that are already there are kept, so an interrupted download can be run again. The data for transl
    needs a licence: `replay data transl DIR` says how to get it.

    \b
    Examples:
      replay data morph data/morph
      replay data norm data/norm
    """
    from ..own import download

    fetched, total = download.download(task, folder)
    print(f"{folder} has all {total} files ({fetched} downloaded). Next: replay sweep {task} --data {folder}")


def _names(text: str | None, option: str) -> list[str] | None:
    if text is None:
        return None
    if names := [name.strip() for name in text.split(",") if name.strip()]:
        return names
    raise ReplayError(f"{option} names no language. Give names with commas between, or leave it out.")


def _print_estimates(sweep: "coordinator.Sweep", table_format: options.TableFormat) -> None:
    import polars as pl

    columns = [*RunKey._fields, "epochs_done", "epochs_to_train", "seconds", "megabytes"]
    rows = [
        (*run.job.key, run.recorded, run.epochs, round(run.seconds), round(run.bytes / 1e6))
        for run in sweep.dry_run()
    ]
    table = pl.DataFrame(rows, schema=columns, orient="row")
    print_table(table.select(pl.exclude("config"), *["config"] * any(table["config"])), table_format)
