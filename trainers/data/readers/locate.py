"""Finding each language's files in a data folder."""

import glob
import re
from fnmatch import fnmatchcase
from pathlib import Path

from warehouse.errors import ReplayError

from ...spec import LANGUAGE, Files


def languages_in(files: Files, folder: Path) -> list[str]:
    """Every language with a training file."""
    if not folder.is_dir():
        raise ReplayError(f"{folder} is not a folder. Give --data the folder that holds the task's files.")
    languages = set()
    for pattern in files.train:
        names = _name_matcher(pattern)
        for path in _matching(folder, pattern, "*"):
            if match := names.fullmatch(path.relative_to(folder).as_posix()):
                languages.add(_language_of(files, match["stem"]))
    return sorted(languages)


def split_files(files: Files, folder: Path, language: str, split: str) -> list[Path]:
    """The parts of one split, in the order in which they are joined. Only training files must be there."""
    own_stem = glob.escape(language)
    stem = files.stems.get(language, own_stem)
    patterns: tuple[str, ...] = getattr(files, split) or ()
    matches = {tuple(_matching(folder, pattern, one)) for pattern in patterns for one in (stem, own_stem)}
    found = sorted(filter(None, matches))
    if not found:
        if split != "train":
            return []
        raise ReplayError(
            f"{language} has no train file in {folder}: expected {expected(files, language, split)}."
        )
    # Joining a copy to its original would count every example twice.
    if len(found) > 1 or len({path.name for path in found[0]}) < len(found[0]):
        rivals = ", ".join(str(path) for paths in found for path in paths)
        raise ReplayError(f"{language} has more than one {split} set: {rivals}. Move all but one away.")
    return list(found[0])


def expected(files: Files, language: str, split: str) -> str:
    stem = files.stems.get(language, language)
    return " or ".join(pattern.replace(LANGUAGE, stem) for pattern in getattr(files, split))


def _matching(folder: Path, pattern: str, stem: str) -> list[Path]:
    # Only * is a wildcard. Unlike Path.glob, this passes over hidden files, such as the ._ files of macOS.
    literal = pattern.replace("[", "[[]").replace("?", "[?]")
    names = glob.glob(literal.replace(LANGUAGE, stem), root_dir=folder)  # noqa: PTH207
    return [folder / name for name in sorted(names) if (folder / name).is_file()]


def _name_matcher(pattern: str) -> re.Pattern[str]:
    first, *rest = (re.escape(part).replace(r"\*", "[^/]*") for part in pattern.split(LANGUAGE))
    return re.compile(first + "(?P<stem>[^/]+)" + "(?P=stem)".join(rest))


def _language_of(files: Files, stem: str) -> str:
    return next((language for language, pattern in files.stems.items() if fnmatchcase(stem, pattern)), stem)
