"""Finding logs, and reading task, language and seed from their paths."""

import fnmatch
import glob
import os
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from ...database.opening import exists
from ...errors import ReplayError
from ...keys import RunKey
from ..log import Origin
from ..precedence import Labels, Source
from .formats import searched_for
from .sniffing import known_logs
from .table import NotALog, Table

_FIELDS = {
    "task": "[^/]+?",
    "language": "[^/]+?",
    "config": "[^/]+?",
    "seed": r"-?\d+",
    "phase": "(?i:main|selection)",
}
_UNNAMED = RunKey("default", "default", 0, "main")
_DEFAULTS = Labels().given_by(Source.DEFAULT, "the default", _UNNAMED._asdict())
_HIDDEN = (".", "~$", "__MACOSX")
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*"}
_SEED = re.compile(r"(?:^|[-_. ])(seed|trial)[-_= ]?(\d+)(?=$|[-_. ])", re.IGNORECASE)
_FOLD = re.compile(r"(?:^|[-_. ])fold[-_= ]?(\d\d?)(?=$|[-_. ])", re.IGNORECASE)
# A launch's day and time, and in a multirun the job's number.
HYDRA_RUN = re.compile(r"20\d\d-\d\d-\d\d[/_]\d\d-\d\d-\d\d(?:/\d+)?(?![^/])")
# Names that tools give every run's files and folders, and which so say nothing about this one.
_GENERIC = re.compile(
    r"metrics|trainer_state|validations|(eval_)?measurements|history|progress|results|scores|log|training"
    r"|(train|training)[-_]log|.*tfevents.*|checkpoint-\d+|train|validation|valid|val|dev|eval|test"
    r"|vis_data|scalars|wandb_export.*|None\.log",
    re.IGNORECASE,
)


def find(arguments: Sequence[str | os.PathLike[str]]) -> tuple[dict[Path, bool], list[Path], Path]:
    """The files with whether the user named each itself, the warehouses, and the folder that holds all."""
    files: dict[str, tuple[Path, bool]] = {}
    warehouses, tops = [], []
    for argument in arguments:
        for path in _matches(argument):
            tops.append(Path(os.path.abspath(path if path.is_dir() else path.parent)))  # noqa: PTH100
            if path.is_dir() and exists(path):
                warehouses.append(path)
            elif path.is_dir():
                for real, inside in _walk(path):
                    files.setdefault(real, (inside, False))
            else:
                files[os.path.realpath(path)] = path, True
    in_order = dict(sorted(files.values(), key=lambda found: _in_writing_order(found[0])))
    return in_order, warehouses, Path(os.path.commonpath(tops)) if tops else Path.cwd()


def _matches(argument: str | os.PathLike[str]) -> list[Path]:
    if (path := Path(argument).expanduser()).exists():
        return [path]
    if matches := glob.glob(str(path), recursive=True):  # noqa: PTH207 (Path.glob takes no absolute pattern.)
        return [Path(match) for match in matches]
    raise ReplayError(f"There is no file or folder {argument}.")


def _walk(top: Path) -> Iterator[tuple[str, Path]]:
    """Each file that may be a log: where it really is, and where it was found."""
    wanted, seen = any_of(*searched_for()), set()
    waiting = [(os.path.realpath(top), top)]
    while waiting:
        real, here = waiting.pop()
        try:
            with os.scandir(real) as listing:
                entries = {entry.name: entry for entry in listing if not entry.name.startswith(_HIDDEN)}
        except PermissionError:
            continue
        # A warehouse that lies among the logs is merged only if it is named. Links may lead in a circle.
        if real in seen or "warehouse.duckdb" in entries or ("tasks" in entries and exists(here)):
            continue
        seen.add(real)
        others = {}
        for name, entry in sorted(entries.items(), reverse=True):
            # A link may be dead, or lead to itself, and the entry's own checks raise at that.
            kind = Path(os.path.realpath(entry)) if entry.is_symlink() else entry
            if kind.is_dir():
                waiting.append((os.fspath(kind), here / name))
            elif wanted.match(name) and kind.is_file():
                yield os.fspath(kind), here / name
            elif kind.is_file():
                others[name] = os.fspath(kind)
        yield from ((others[name], here / name) for name in known_logs(here, others))


@lru_cache(maxsize=256)
def any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)), re.IGNORECASE)


def _in_writing_order(path: Path) -> list[tuple[bool, list[str | int]]]:
    """`version_9` before `version_10`, and a run's `checkpoint-N/` folders before its final log."""
    *folders, name = map(_with_numbers, path.parts)
    return [*((False, folder) for folder in folders), (True, name)]


@lru_cache(maxsize=4096)
def _with_numbers(name: str) -> list[str | int]:
    return [int(text) if text.isdecimal() else text for text in re.split(r"(\d+)", name)]


class Layout:
    """A pattern such as `{language}/seed{seed}/metrics.csv`."""

    def __init__(self, pattern: str) -> None:
        self.pattern, regex, seen = pattern, "", set()
        tidy = pattern.replace("\\", "/").removeprefix("./").strip("/")
        for index, piece in enumerate(re.split(r"(\{[^{}]*\}|\*\*/?|\*)", tidy)):
            field = piece[1:-1]
            if index % 2 == 0:
                regex += re.escape(piece)
            elif piece in _WILDCARDS:
                regex += _WILDCARDS[piece]
            elif field in _FIELDS:
                regex += f"(?P={field})" if field in seen else f"(?P<{field}>{_FIELDS[field]})"
                seen.add(field)
            else:
                raise ReplayError(
                    f"--layout cannot hold {piece}. Use {{task}}, {{language}}, {{seed}}, {{config}} and "
                    "{phase}, and * for any other part."
                )
        self._whole, self._tail = re.compile(regex), re.compile(f"(?:.*/)?{regex}")

    def labels(self, path: Path, top: Path) -> tuple[dict[str, str], int | None]:
        """The labels, and how many folders above the file the config is named.

        The pattern may describe the path below `top`, the end of the path, or the end of its folder.
        """
        full = Path(os.path.abspath(path))  # noqa: PTH100 (`resolve` would follow links to other names.)
        match = (
            self._whole.fullmatch(full.relative_to(top).as_posix())
            or self._tail.fullmatch(full.as_posix())
            or self._tail.fullmatch(full.parent.as_posix())
        )
        if not match:
            raise NotALog(f"{path} does not fit the layout {self.pattern!r}.")
        if "config" not in (labels := match.groupdict()):
            return labels, None
        of_folder = match.string == full.parent.as_posix()
        return labels, match.string.count("/", match.end("config")) + of_folder


@lru_cache(maxsize=4096)
def run_folders(folder: Path) -> list[Path]:
    """This absolute folder and those above, up to the run's own, as from `checkpoint-500` or `validation`."""
    return [folder, *run_folders(folder.parent)] if _GENERIC.fullmatch(folder.name) else [folder]


def seed_of_fold(fold: int, seed: int | None) -> int:
    """Fold 3 of seed 42 is stored as the seed 4203."""
    return (seed or 0) * 100 + fold


def _is_first_of_several(name: str, above: list[str]) -> bool:
    """Ultralytics names its launches `train`, `train2` and so on. Elsewhere `train` is a part of a run."""
    if name != "train" or not Path(*above, name, "results.csv").is_file():
        return False
    return any(re.fullmatch(r"train-?\d+", path.name) for path in Path(*above).iterdir())


def read_path(
    table: Table, top: Path, config_height: int | None, alone: bool, stock_name: bool, has_language: bool
) -> tuple[Labels, Origin]:
    """Labels for a log that is given none: `TASK/LANGUAGE/seed3/metrics.csv`, wherever `top` cuts that."""
    folders = [*table.folder.parts[1:], *[""] * table.own_folders]
    parts = [*folders, "" if stock_name else re.sub(r"\.validations$", "", table.path.stem)]
    config_at = None if config_height is None else len(parts) - 1 - config_height
    below = len(parts) + 1 - len(top.parts)
    origin, labels = Origin(), {}
    telling: list[str] = []
    past_config = False
    while parts and (below > 0 or not (telling or past_config)):
        part, below = parts.pop(), below - 1
        if len(parts) == config_at:
            past_config = True
            continue
        if numbered := _SEED.search(part):
            labels["seed"] = numbered[2]
            origin = origin._replace(seed_below=origin.seed_below or not telling)
            if numbered[1].lower() == "seed":
                origin = origin._replace(seed=int(numbered[2]))
            else:
                origin = origin._replace(trial=numbered[0].strip("-_. "))
            part = _SEED.sub("", part, count=1).strip("-_. ")
        if fold := _FOLD.search(part):
            origin = origin._replace(fold=int(fold[1]), seed_below=origin.seed_below or not telling)
            part = _FOLD.sub("", part, count=1).strip("-_. ")
        if part and (
            not _GENERIC.fullmatch(part) or _is_first_of_several(part, [table.folder.anchor, *parts])
        ):
            telling.insert(0, part)
    if origin.fold is not None:
        labels["seed"] = str(seed_of_fold(origin.fold, int(labels["seed"]) if "seed" in labels else None))
    language = "/".join(telling)
    if has_language:
        labels["task"] = language if alone else top.name
    else:
        labels |= {"task": parts[-1] if parts else "", "language": language}
    found = _DEFAULTS.given_by(Source.PATH, "the path", {role: name for role, name in labels.items() if name})
    return found.given_by(Source.TRACKER, f"as {table.format} has it", table.labels), origin
