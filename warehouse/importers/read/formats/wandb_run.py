"""A local Weights & Biases run. Its curves are in a binary file whose form is private to that library."""

from ..log_file import Format, LogFile, Turn
from ..table import NotALog, Table


def read(file: LogFile) -> Table:
    raise NotALog(
        f"{file.path} holds a W&B run's curves in that library's own form. Upload it with `wandb sync`, "
        "export a chart as CSV, and import that."
    )


FORMAT = Format(("*.wandb",), lambda file: file.path.suffix.lower() == ".wandb", read, Turn.BINARY)
