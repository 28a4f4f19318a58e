"""The options that the API's functions and the commands share. cli/options.py has their flags and help."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ParamSpec, TypedDict, TypeVar, get_args

from warehouse.storage.layout import Location

Names = str | Iterable[str] | None
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class ScoreOptions(TypedDict, total=False):
    warehouse: Location
    metric: str | None
    metric_for: Mapping[str, str] | None
    select_on: str | None


class RunOptions(ScoreOptions, total=False):
    task: Names
    language: Names


class RequestOptions(RunOptions, total=False):
    include_unfinished: bool


class ComparingOptions(RequestOptions, total=False):
    exclude_language: Names
    exclude_dev_languages: bool
    remaining_runs: bool
    same_scale: bool


class CurveOptions(ScoreOptions, total=False):
    data: Any  # a frame of Polars or pandas
    data_options: Mapping[str, Any] | None


class Options(RequestOptions, CurveOptions, total=False):
    pass


class CompareOptions(Options, ComparingOptions, total=False):
    pass


def spelled_out(
    function: Callable[Arguments, Result], annotations: Mapping[str, Any] | None = None
) -> Callable[Arguments, Result]:
    """Lists the keys of `**options: Unpack[...]` in the signature, for `help` and Typer, and refuses others.

    `annotations` stand in for those of the keys.
    """
    signature = inspect.signature(function)
    *own, options = signature.parameters.values()
    shared = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=False if kind is bool else None,
            annotation=(annotations or {}).get(name, kind),
        )
        for name, kind in get_args(options.annotation)[0].__annotations__.items()
    ]
    signature = signature.replace(parameters=[*own, *shared])

    @functools.wraps(function)
    def checked(*args: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            signature.bind(*args, **keywords)
        except TypeError as error:
            raise TypeError(f"{function.__name__}() {error}") from None
        return function(*args, **keywords)

    checked.__signature__ = signature  # type: ignore[attr-defined]
    return checked
