"""Describing the built-in policies."""

import textwrap
from typing import TYPE_CHECKING

from warehouse.errors import ReplayError

from .headers import FOLDER, TUNING_RULES, PolicyFile, built_in, built_in_files
from .parameters import COMMON, SUBSAMPLING, Parameter

if TYPE_CHECKING:
    import polars as pl

_WIDTH = 100
_USAGE = """\
Write NAME, NAME:FIRST_VALUE or NAME:KEY=VALUE,KEY=VALUE. A range such as fixed:10..400:10 or
patience:1..50 stands for a whole family. Your own policy is a file: ./mine.sql:KEY=VALUE.
`replay policies NAME` prints a policy's SQL, whose header spells out counting, ties and NaN.
`replay policies tune=dev-mean` does the same for a tuning rule."""


def source(name: str) -> str:
    files = {name: file.name for file in _files() for name in (_written(file).lower(), file.name)}
    rules = {f"tune={rule}": f"tuning/{rule}" for rule in TUNING_RULES}
    if name.lower() not in (files := files | rules):
        raise ReplayError(
            f"There is no policy {name!r}. The policies are {', '.join(map(_written, _files()))}."
        )
    return (FOLDER / f"{files[name.lower()]}.sql").read_text(encoding="utf-8")


def text() -> str:
    sections = {
        "With a dev set": [file for file in _files() if file.own_dev_set],
        "Without one": [file for file in _files() if not file.own_dev_set and not file.upper_bound],
        "For reference": [file for file in _files() if file.upper_bound],
    }
    lines = []
    for title, files in sections.items():
        lines += [title, ""]
        for file in files:
            lines += textwrap.wrap(
                f"{_written(file)}: {file.summary}", _WIDTH, initial_indent="  ", subsequent_indent="    "
            )
            lines += [_line(parameter) for parameter in file.parameters if parameter not in SUBSAMPLING]
        if any(file.own_dev_set for file in files):
            lines += ["  Each of these that picks one checkpoint also takes:", *map(_line, SUBSAMPLING)]
        lines.append("")
    lines += ["Every policy also takes", ""]
    lines += [*(f"      {parameter.name:<21}{parameter.help}" for parameter in COMMON), ""]
    return "\n".join([*lines, _USAGE])


def frame() -> "pl.DataFrame":
    import polars as pl

    return pl.DataFrame(
        {
            "policy": _written(file),
            "parameters": ", ".join(map(_with_default, file.parameters)),
            "needs_dev_set": file.own_dev_set,
            "upper_bound": file.upper_bound,
            "summary": file.summary,
        }
        for file in _files()
    )


def _files() -> list[PolicyFile]:
    return [built_in(name) for name in built_in_files()]


def _written(file: PolicyFile) -> str:
    name, _, variant = file.name.partition(".")
    return f"{name}:{built_in(name).variants}={variant}" if variant else name


def _with_default(parameter: Parameter) -> str:
    if parameter.default is None:
        return parameter.name
    return f"{parameter.name}=" + ("(the task's)" if parameter.default.startswith("$") else parameter.default)


def _line(parameter: Parameter) -> str:
    choices = f": {parameter.kind.replace('|', ', ')}" if "|" in parameter.kind else ""
    required = " (required)" if parameter.default is None else ""
    return f"      {_with_default(parameter):<20} {parameter.help}{choices}{required}"
