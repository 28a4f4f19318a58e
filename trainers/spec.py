"""A task's specification: files, columns, model and stopping rule. The paper's three are in tasks/."""

import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializeAsAny,
    StrictBool,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from warehouse.errors import ReplayError

from .examples import Source, Symbols
from .models.settings import SETTINGS, ModelSettings

PAPER_TASKS = ("morph", "norm", "transl")
LANGUAGE = "{language}"

_LIMITS = ("train_limit", "dev_limit", "test_limit")
_LATER_KEYS = ("error_rates", "evaluate_every")
_TASK_OVERRIDES = ("epochs", "extend", "evaluate_every", "checkpoints", "error_rates", *_LIMITS)


def _check_pattern(pattern: str) -> str:
    if LANGUAGE not in pattern:
        raise ValueError(f"{pattern!r} must contain {LANGUAGE}")
    if PureWindowsPath(pattern).anchor or ".." in PurePosixPath(pattern).parts:
        raise ValueError(f"{pattern!r} must be a path inside the --data folder")
    if "**" in pattern:
        raise ValueError(f"{pattern!r} must spell out each folder level, with * in place of **")
    return PurePosixPath(pattern).as_posix()


Patterns = Annotated[
    tuple[Annotated[str, AfterValidator(_check_pattern)], ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    Field(min_length=1),
]
Epochs = Annotated[int, Field(strict=True, gt=0)]
Limit = Annotated[int, Field(strict=True, ge=0)]
Text = Annotated[str, Field(min_length=1)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Files(_Section):
    """Where a language's files lie in the data folder. Several patterns are alternatives."""

    train: Patterns
    dev: Patterns | None = None
    test: Patterns | None = None
    # What stands for {language} in the file names of a language that is not named after them.
    stems: dict[str, Annotated[str, Field(pattern=r"^[^/]+$")]] = {}


class DataFormat(_Section):
    """How a file's rows become examples. An empty separator makes each character a symbol."""

    columns: tuple[Literal["source", "target", "tags", "ignore"], ...] = ("source", "target")
    header: StrictBool = False
    source_separator: str = ""
    target_separator: str = ""
    tag_separator: Text = ";"
    preparation: Literal["none", "historical", "names"] = "none"
    several_answers: StrictBool = False
    sample_dev: StrictBool = False

    @field_validator("columns")
    @classmethod
    def _check_columns(cls, columns: tuple[str, ...]) -> tuple[str, ...]:
        if columns.count("source") != 1 or columns.count("target") != 1 or columns.count("tags") > 1:
            raise ValueError('must name "source" once, "target" once and "tags" at most once')
        return columns


_TABLES: dict[str, type[BaseModel]] = {"files": Files, "data": DataFormat}


class TaskSpec(_Section):
    """Everything that defines an experiment but its languages and seeds. A limit of 0 is no limit."""

    name: Text
    model: str
    settings: SerializeAsAny[ModelSettings]
    epochs: Epochs
    # After `epochs`, train this many more for as long as the best epoch is fewer than this many back.
    extend: Epochs | None = None
    # Only these epochs are scored, stored and recorded.
    evaluate_every: Epochs = 1
    checkpoints: Literal["compact", "exact", "none"] = "compact"
    error_rates: StrictBool = False
    train_limit: Limit = 0
    dev_limit: Limit = 0
    test_limit: Limit = 0
    # None stands for the sweep's target languages.
    dev_languages: list[Text] | None = None
    files: Files
    data: DataFormat = DataFormat()

    @field_validator("evaluate_every")
    @classmethod
    def _check_interval(cls, every: int, known: ValidationInfo) -> int:
        if every > 1 and known.data.get("extend"):
            raise ValueError("the extension rule reads every epoch, so set extend to none")
        if known.data.get("epochs", 0) % every:
            raise ValueError(f"{every} must divide the {known.data['epochs']} epochs")
        return every

    def to_record(self) -> dict[str, Any]:
        """Everything that affects a run's results, as plain JSON values."""
        # Tasks that were stored before these keys existed must stay equal to ours without them.
        unused = {key for key in _LATER_KEYS if getattr(self, key) == TaskSpec.model_fields[key].default}
        return self.model_dump(mode="json", exclude={"name", "dev_languages", *unused})

    def with_own_reading(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """`record`, with this spec's values for all that matters only through the examples it gives."""
        own = self.to_record()
        # Separators also shape the stored text of examples and predictions.
        separators = [
            "source_separator",
            "target_separator",
            *["tag_separator"] * ("tags" in self.data.columns),
        ]
        data = own["data"] | {key: record["data"][key] for key in separators}
        return {**record, **{key: own[key] for key in ("files", *_LIMITS)}, "data": data}

    @classmethod
    def from_record(cls, name: str, record: Mapping[str, Any]) -> Self:
        return cls._validated({**record, "name": name}, f"The stored settings of task {name}")

    @classmethod
    def _validated(cls, fields: Mapping[str, Any], origin: str) -> Self:
        settings_class = _settings_class(fields, origin)
        try:
            settings = settings_class.model_validate(fields.get("settings", {}), strict=True)
        except ValidationError as error:
            raise _explained(error, origin, settings_class, "settings") from None
        try:
            return cls.model_validate({**fields, "settings": settings})
        except ValidationError as error:
            raise _explained(error, origin, cls) from None

    def show_source(self, source: Source) -> str:
        text = self.data.source_separator.join(source.symbols)
        return f"{text}\t{self.data.tag_separator.join(source.tags)}" if source.tags else text

    def show_target(self, symbols: Symbols) -> str:
        return self.data.target_separator.join(symbols)


def load_spec(task_or_path: str, overrides: Sequence[str] = ()) -> TaskSpec:
    """One of the paper's tasks by name, or a TOML file, with `--set KEY=VALUE` strings applied."""
    if task_or_path in PAPER_TASKS:
        path = Path(__file__).parent / "tasks" / f"{task_or_path}.toml"
    else:
        path = Path(task_or_path)
    if not path.is_file():
        raise ReplayError(
            f"{task_or_path} is neither a task nor a file. Give {', '.join(PAPER_TASKS)} or a TOML spec."
        )
    try:
        fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ReplayError(f"{path} is not a TOML file in UTF-8: {error}") from None
    spec = TaskSpec._validated({"name": path.stem, **fields}, task_or_path)
    return overridden(spec, overrides) if overrides else spec


def with_settings(spec: TaskSpec, assignments: Sequence[str]) -> TaskSpec:
    """The spec with the model settings that a grid's `KEY=VALUE` strings give."""
    fields = spec.model_dump()
    fields["settings"] |= map(parse_override, assignments)
    return TaskSpec._validated(fields, "--grid")


def overridden(spec: TaskSpec, overrides: Sequence[str]) -> TaskSpec:
    fields = spec.model_dump()
    changes = dict(map(parse_override, overrides))
    if "epochs" in changes:
        fields["extend"] = None
    for key, value in changes.items():
        if key == "extend" and value in (0, "none"):
            fields[key] = None
        elif key == "error_rates" and value in ("true", "false"):
            fields[key] = value == "true"
        elif key in _TASK_OVERRIDES:
            fields[key] = value
        elif key in fields["settings"]:
            fields["settings"][key] = value
        else:
            raise ReplayError(f"--set {key}: {_unknown_key(key, [*_TASK_OVERRIDES, *fields['settings']])}")
    return TaskSpec._validated(fields, "--set")


def parse_override(override: str) -> tuple[str, int | float | str]:
    key, _, text = (part.strip() for part in override.partition("="))
    if not key or not text:
        raise ReplayError(f"--set takes KEY=VALUE, such as epochs=10, not {override!r}.")
    key = key.removeprefix("settings.")
    for number in (int, float):
        with suppress(ValueError):
            return key, number(text)
    return key, text.lower()


def _settings_class(fields: Mapping[str, Any], origin: str) -> type[ModelSettings]:
    model = fields.get("model")
    if not isinstance(model, str) or model not in SETTINGS:
        found = "is missing" if model is None else f"is {model!r}"
        raise ReplayError(f"{origin}: model {found}. Set it to one of {', '.join(SETTINGS)}.")
    return SETTINGS[model]


def _explained(error: ValidationError, origin: str, section: type[BaseModel], *prefix: str) -> ReplayError:
    problems = []
    for problem in error.errors():
        keys = [key for key in problem["loc"] if isinstance(key, str)]
        if problem["type"] == "extra_forbidden":
            owner = _TABLES[keys[0]] if len(keys) > 1 else section
            reason = _unknown_key(keys[-1], list(owner.model_fields))
        elif problem["type"] == "missing":
            reason = "is missing."
        elif problem["type"] == "value_error":
            reason = f"{problem['ctx']['error']}."
        elif problem["type"] == "too_short" and problem["input"]:
            continue  # Only an echo of an item that was refused.
        else:
            reason = f"{problem['msg']}, not {problem['input']!r}."
        problems.append(f"{'.'.join([*prefix, *keys])}: {reason}")
    return ReplayError(f"{origin}: " + "\n  ".join(problems))


def _unknown_key(key: str, known: Sequence[str]) -> str:
    guess = "".join(f" Did you mean {close}?" for close in get_close_matches(key, known, n=1))
    return f"unknown key.{guess} The keys here are {', '.join(known)}."
