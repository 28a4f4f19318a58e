"""Reading the hyperparameters that a tool saved beside a run's log. Nothing in such a file is ever run."""

import configparser
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import yaml

from ..log import Notices
from .names import plain
from .paths import HYDRA_RUN, run_folders

FILES = ("hparams.json", "hparams.yaml", "hparams.yml", "params.json")
LARGEST_BYTES = 1_000_000
# A few lines of YAML aliases can stand for billions of values.
MOST_VALUES = 10_000

# Ultralytics' and YOLOv5's, beside their `results.csv`. Other tools' files of these names are not known.
_OF_YOLO = ("args.yaml", "opt.yaml")
_OF_SPACY = ("model-last/config.cfg", "model-best/config.cfg")

_SEED = re.compile(r"(.*_)?(seed|seed_everything|random_state)")
_INDEX = "(_(id|idx|index|number|num|no))?"
_REPEAT = re.compile(rf"(.*_)?rng|(rep|repeat|repetition|replicate){_INDEX}")
# `num_folds` and `k_fold` count them.
_FOLD = re.compile(
    rf"(?!(.*_)?(n|num|k)_fold$)(.*_)?(fold{_INDEX}|split_(id|idx|index|number|seed)|cv_split)"
)
# What differs between two runs of one config: where and when they ran, and what they were called.
_BOOKKEEPING = re.compile(
    r"name|id|version|run|trial|experiment|exp|group|project|tags|notes?|comment|description|out"
    r"|(.*_)?(run|exp|experiment|trial|job|logger|sweep|study)_(name|id|dir|path|tag|number|index|idx)"
    r"|(.*_)?(out|output|save|log|logs|logging|root|work|cache|results?|ckpt|checkpoints?|tensorboard)"
    r"_?(dir|path|folder|file)|output|dirpath|resume(_from.*)?|(.*_)?(wandb|slurm|git)(_.*)?"
    r"|(.*_)?(timestamp|date|datetime|created_at|start_time|hostname|host|pid|port|uuid)|time"
    r"|(.*_)?(?<!per_)(gpus?|gpu_ids?|devices?|(local|global|node)_rank|num_workers)|workers|exist_ok"
)
_TIMESTAMP = re.compile(r"20\d\d-?[01]\d-?[0-3]\d[T_ -][0-2]\d[:_-]?[0-5]\d")

Values = dict[str, Any]  # `optimizer.lr` -> 0.01


class Saved(NamedTuple):
    values: Values
    seed: int | None
    draws: tuple[tuple[str, str], ...]  # every seed, repeat and fold, by name


class _Described(Protocol):
    @property
    def hyperparameters(self) -> Values | None: ...


class _InertLoader(yaml.SafeLoader):
    """Lightning dumps Python objects, under tags such as `!!python/object`. Here they stay plain data."""


def _untagged(loader: yaml.SafeLoader, tag: str, node: Any) -> Any:
    name = tag.rpartition(":")[2]
    if isinstance(node, yaml.ScalarNode):
        return node.value or name
    if isinstance(node, yaml.MappingNode):
        fields = loader.construct_mapping(node, deep=True)
        return fields if name.endswith(("Namespace", "Dict")) else {"class": name, **fields}
    items = loader.construct_sequence(node, deep=True)
    if name.startswith("pathlib."):
        return Path(*map(str, items)).as_posix()
    return items if name == "python/tuple" else [name, *items]


_InertLoader.add_multi_constructor("", _untagged)


class Reader:
    """Reads each folder's file once."""

    def __init__(self, notices: Notices) -> None:
        self._notices = notices
        self._folders: dict[Path, Saved | None] = {}

    def of(self, log_folder: Path) -> Saved | None:
        own = next(filter(None, map(self._in, run_folders(log_folder))), None)
        launches = list(HYDRA_RUN.finditer(text := log_folder.as_posix()))
        launch = self._in(Path(text[: launches[-1].end()]) / ".hydra") if launches else None
        if not (own and launch):
            return own or launch
        # Hydra has the whole launch's, which the model's own repeat in part.
        further = {
            name: value
            for name, value in launch.values.items()
            if own.values.get(name.rpartition(".")[2], ...) != value
        }
        seed = launch.seed if own.seed is None else own.seed
        return Saved(further | own.values, seed, tuple((dict(launch.draws) | dict(own.draws)).items()))

    def _in(self, folder: Path) -> Saved | None:
        if folder not in self._folders:
            self._folders[folder] = self._read(folder)
        return self._folders[folder]

    def _read(self, folder: Path) -> Saved | None:
        names: tuple[str, ...] = ("config.yaml",) if folder.name == ".hydra" else FILES + _OF_SPACY
        names += _OF_YOLO if (folder / "results.csv").is_file() else ()
        path = next((folder / name for name in names if (folder / name).is_file()), None)
        if path is None:
            return None
        try:
            return sorted_out(_load(path), folder.name)
        except RecursionError:
            problem = "it is nested too deeply"
        except (ValueError, yaml.YAMLError, configparser.Error) as error:
            problem = str(error).splitlines()[0]
        self._notices["Hyperparameters that cannot be read are left out"].append(f"{path} ({problem})")
        return None


def _load(path: Path) -> Values:
    if path.stat().st_size > LARGEST_BYTES:
        raise ValueError(f"it has over {LARGEST_BYTES:,} bytes")
    content = path.read_bytes()
    if path.suffix == ".cfg":
        return flattened(_sections(content.decode()))
    document = json.loads(content) if path.suffix == ".json" else yaml.load(content, _InertLoader)
    if not isinstance(document, dict | None):
        raise ValueError("it holds no names with values")
    return flattened(document or {})


def _sections(text: str) -> dict[str, Any]:
    """spaCy's values are JSON, or references such as `${paths.train}`."""

    def parsed(value: str) -> Any:
        with suppress(json.JSONDecodeError):
            return json.loads(value)
        return value

    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    return {name: {key: parsed(value) for key, value in section.items()} for name, section in parser.items()}


def flattened(document: Mapping[Any, Any]) -> Values:
    """Nested names are joined by dots, and every value is one that JSON can hold."""
    budget = iter(range(MOST_VALUES))

    def as_json(value: Any) -> Any:
        if next(budget, None) is None:
            raise ValueError(f"it holds over {MOST_VALUES:,} values")
        if isinstance(value, dict):
            return {str(name): as_json(inner) for name, inner in value.items()}
        if isinstance(value, list | tuple | set):
            return [as_json(inner) for inner in (sorted(value, key=str) if isinstance(value, set) else value)]
        is_plain = isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value))
        return value if is_plain else str(value)

    def leaves(values: Values, prefix: str) -> Iterator[tuple[str, Any]]:
        for name, value in values.items():
            if isinstance(value, dict):
                yield from leaves(value, f"{prefix}{name}.")
            else:
                yield prefix + name, value

    return dict(sorted(leaves(as_json(document), ""), key=lambda leaf: leaf[0]))


def sorted_out(values: Values, folder: str) -> Saved:
    drawn = [name for name in values if _SEED.fullmatch(plain(name)) or is_replicate(name)]
    seeds = sorted(
        (name for name in drawn if not is_fold(name)), key=lambda name: (is_replicate(name), len(name))
    )
    whole = (values[name] for name in seeds if type(values[name]) is int and abs(values[name]) < 2**63)
    kept = {
        name: value
        for name, value in values.items()
        if name not in drawn and not _BOOKKEEPING.fullmatch(plain(name)) and not _marks_the_run(value, folder)
    }
    draws = tuple((name, spelled(values[name])) for name in drawn if values[name] is not None)
    return Saved(kept, next(whole, None), draws)


def is_fold(name: str) -> bool:
    return bool(_FOLD.fullmatch(plain(name)))


def is_replicate(name: str) -> bool:
    return is_fold(name) or bool(_REPEAT.fullmatch(plain(name)))


def _marks_the_run(value: Any, folder: str) -> bool:
    """Under any name, a time or a path into the run's own folder is no hyperparameter."""
    if not isinstance(value, str):
        return False
    parts = re.split(r"[/\\]", value)
    return bool(_TIMESTAMP.search(value)) or (
        folder in filter(None, parts) and len(parts) > 1 and not folder.isalpha()
    )


def differing_names(runs: Iterable[_Described]) -> set[str]:
    first, *others = [run.hyperparameters or {} for run in runs] or [{}]
    return {
        name
        for other in others
        if other != first
        for name in first.keys() | other.keys()
        if first.get(name) != other.get(name)
    }


def spelled(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
