"""Where things lie in a warehouse folder."""

import glob
import hashlib
import json
import os
import re
import uuid
from pathlib import Path

from ..errors import ReplayError
from ..keys import RunKey
from .files import stamp

FORMAT = 3
DATABASE = "warehouse.duckdb"
# Holds the format's number. Where it is missing, the database may hold what no other file does.
FORMAT_FILE = "tasks/format"
TASK_JOURNAL = "task.journal"
RUN_JOURNAL = "run.journal"
COMBINATION_JOURNAL = "combinations.journal"
IMPORTS = "imports"
REPLACED = "replaced"

Location = str | os.PathLike[str] | None


def locate(warehouse: Location = None) -> Path:
    """The warehouse folder: the one given, else $REPLAY_WAREHOUSE, else ./replay-warehouse."""
    return Path(warehouse or os.environ.get("REPLAY_WAREHOUSE") or "replay-warehouse").expanduser().absolute()


def require_known_format(version: int) -> None:
    if version > FORMAT:
        raise ReplayError(
            f"This warehouse has format {version}, from a newer version of replay; this one reads formats up "
            f"to {FORMAT}. It was left untouched. Upgrade checkpoint-replay to open it."
        )


def stated_format(root: Path) -> int:
    """0 where no file states one, as in format 1. Refuses a newer format."""
    stated = (root / FORMAT_FILE).read_bytes().strip() if (root / FORMAT_FILE).is_file() else b""
    version = int(stated) if stated.isdigit() else 0
    require_known_format(version)
    return version


def files_are_whole(root: Path) -> bool:
    """Whether the database can be rebuilt from the other files."""
    return stated_format(root) >= 2


def safe_name(*labels: str | int) -> str:
    """A file name that hints at the labels. The hash keeps apart labels that file systems would not."""
    hint = re.sub(r"[^a-z0-9]+", "-", " ".join(map(str, labels)).lower())[:48].strip("-")
    digest = hashlib.sha256(json.dumps(labels).encode()).hexdigest()[:12]
    return f"{hint}-{digest}" if hint else digest


def task_folder(root: Path, task: str) -> Path:
    return root / "tasks" / safe_name(task)


def run_folder(root: Path, key: RunKey) -> Path:
    name = safe_name(key.phase, key.language, key.seed)
    return task_folder(root, key.task) / (f"{name}-{safe_name(key.config)}" if key.config else name)


def replaced_folder(root: Path, key: RunKey) -> Path:
    """A new place to keep a run's folder, under the name that it would need to be put back."""
    return root / REPLACED / f"run-{uuid.uuid4().hex[:8]}" / run_folder(root, key).name


def segment_folder(root: Path, task: str, number: int) -> Path:
    return task_folder(root, task) / IMPORTS / f"{number:06d}"


def has_journal(root: Path, key: RunKey) -> bool:
    return (run_folder(root, key) / RUN_JOURNAL).exists()


def journal_stamps(root: Path) -> dict[str, str]:
    """Every journal's path within `root`, and its stamp. An unreadable folder never passes for empty."""
    names = []
    for task in _folders(root / "tasks"):
        runs = [f"{run}/{RUN_JOURNAL}" for run in _folders(root / "tasks" / task)]
        names += [f"tasks/{task}/{name}" for name in (TASK_JOURNAL, *runs, COMBINATION_JOURNAL)]
    return {name: found for name in names if (found := stamp(f"{root}/{name}"))}


def journal_paths(root: Path) -> list[Path]:
    return [root / name for name in journal_stamps(root)]


def literal(path: Path) -> str:
    """The path in a form that DuckDB will not take for a pattern."""
    return glob.escape(str(path.absolute()))


def _folders(parent: Path) -> list[str]:
    try:
        with os.scandir(parent) as entries:
            return sorted(entry.name for entry in entries if entry.is_dir())
    except (FileNotFoundError, NotADirectoryError):
        return []
