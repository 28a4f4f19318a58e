"""The command table."""

from enum import StrEnum
from typing import Annotated, Unpack

import typer

from warehouse.errors import ReplayError

from .. import api
from ..options import ComparingOptions
from .options import Format, TableFormat, with_flags
from .output import print_text
from .replaying import Policies

commands = typer.Typer()


class By(StrEnum):
    policy = "policy"
    system = "system"


@commands.command()
@with_flags()
def table(
    policies: Policies,
    by: Annotated[
        By, typer.Option(case_sensitive=False, help="A column for each policy, or for each task as a system.")
    ] = By.policy,
    names: Annotated[
        list[str] | None,
        typer.Option("--name", metavar="OLD=NEW", help="Rename a policy, task or language. May be repeated."),
    ] = None,
    percent: Annotated[
        bool | None,
        typer.Option(
            "--percent/--no-percent", show_default=False, help="Multiply by 100. Default: for a share."
        ),
    ] = None,
    decimals: Annotated[int | None, typer.Option(help="Default: 1 in percent, else three digits.")] = None,
    side_by_side: Annotated[
        int | None, typer.Option(metavar="N", help="The parts of a long LaTeX table that share a page.")
    ] = None,
    format: Format = TableFormat.table,
    **options: Unpack[ComparingOptions],
) -> None:
    """Print a paper's table: a row for each language, a mean, the best in bold, and a caption.

    \b
    Examples:
      replay table devset devlang --task norm --format latex > norm.tex
      replay table devset patience:50 oracle --task morph --name patience:50=Early --format markdown
      replay table devset --by system --task baseline --task ours
    """
    text = api.table(
        *policies, format=format, by=by.value, names=dict(map(_old_and_new, names or [])), percent=percent,
        decimals=decimals, side_by_side=side_by_side, **options,
    )  # fmt: skip
    print_text(text)


def _old_and_new(text: str) -> tuple[str, str]:
    old, _, new = (part.strip() for part in text.rpartition("="))
    if not old or not new:
        raise ReplayError(f"--name takes OLD=NEW, such as devset=Ours, not {text!r}.")
    return old, new
