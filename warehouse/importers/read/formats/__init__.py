"""One file a log format. Each defines `FORMAT`, and is found by lying in this folder."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from ..log_file import Format, LogFile, Turn


@cache
def all_formats() -> list[Format]:
    formats = (import_module(f"{__name__}.{module.name}").FORMAT for module in iter_modules(__path__))
    return sorted(formats, key=lambda format: format.turn)


def searched_for(*turns: Turn) -> list[str]:
    formats = (format for format in all_formats() if format.turn in turns or not turns)
    return sorted({pattern for format in formats for pattern in format.files})


def format_of(file: LogFile) -> Format:
    return next(format for format in all_formats() if format.recognises(file))
