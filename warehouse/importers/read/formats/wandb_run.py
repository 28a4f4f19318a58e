"""A local Weights & Biases run. Its curves are in a binary file whose form is private to that library."""

from pathlib import Path

from ..log_file import Format, LogFile, Turn
from ..table import NotALog, Table


def _curves(file: LogFile) -> Path | None:
    if file.path.name == "wandb-summary.json":
        return next(file.path.absolute().parent.parent.glob("*.wandb"), None)
    return file.path if file.path.suffix.lower() == ".wandb" else None


def read(file: LogFile) -> Table:
    raise NotALog(
        f"{_curves(file)} holds a W&B run's curves in that library's own form. Upload it with `wandb sync`, "
        "export a chart as CSV, and import that."
    )


FORMAT = Format(("*.wandb",), lambda file: bool(_curves(file)), read, Turn.BINARY)
