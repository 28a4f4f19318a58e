"""Using a trained model: loading a checked-out folder, and predicting."""

import io
import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import safetensors.numpy
import torch
from pydantic import BaseModel, FiniteFloat, ValidationError
from safetensors import SafetensorError

from warehouse.errors import DamagedFile, ReplayError
from warehouse.storage.checkpoints import Weights

from ..examples import Source
from ..models.base import Model
from ..models.opennmt.model import OpenNmt
from ..spec import TaskSpec
from .checkout_layout import SETTINGS, VOCABULARY, VOTE_FORMAT, WEIGHTS
from .stored import Blueprint, load_weights


class _Curve(BaseModel, extra="forbid"):
    slope: FiniteFloat
    intercept: FiniteFloat


class _Fit(BaseModel):
    """What `predict` needs of all that `fit` notes in the settings."""

    columns: dict[str, str]
    confidence: _Curve
    tag_sets: list[list[str]]


def translator_file(blueprint: Blueprint, weights: Weights) -> bytes:
    """The model as `onmt_translate` takes it."""
    model = blueprint.build()
    assert isinstance(model, OpenNmt)
    load_weights(model, weights)
    file = io.BytesIO()
    torch.save(model.translator_checkpoint(), file)
    return file.getvalue()


def voters(folder: Path) -> list[tuple[Path, float, int]]:
    """Each member's folder, weight and epoch. A single model is its own one voter."""
    settings = read_settings(folder)
    if settings["format"] != VOTE_FORMAT:
        return [(folder, 1, 0)]
    try:
        found = [
            (folder / one["folder"], float(one["weight"]), int(one["epoch"])) for one in settings["voters"]
        ]
    except (KeyError, TypeError, ValueError):
        found = []
    if not 0 < sum(weight for _, weight, _ in found) < math.inf:
        raise _damaged(folder / SETTINGS, "its list of voters cannot be read")
    return found


def fit_settings(folder: Path) -> dict[str, Any] | None:
    """None if `fit` did not write the folder."""
    fitted = read_settings(folder).get("fit")
    try:
        return None if fitted is None else _Fit.model_validate(fitted).model_dump()
    except ValidationError as error:
        place = ".".join(map(str, ("fit", *error.errors()[0]["loc"])))
        raise _damaged(folder / SETTINGS, f"{place} cannot be read") from None


def load_checkout(folder: Path, device: str = "cpu") -> tuple[Blueprint, Model[Any, Any]]:
    settings = read_settings(folder)
    if "spec" not in settings:
        raise ReplayError(
            f"{folder} holds weights from your own training loop. Load them with your own code."
        )
    spec = TaskSpec.from_record(settings.get("task", folder.name), settings["spec"])
    blueprint = Blueprint(spec, _read_json(folder / VOCABULARY))
    try:
        model = blueprint.build(device)
    except KeyError as error:
        raise _damaged(folder / VOCABULARY, f"it lacks {error}") from None
    try:
        load_weights(model, safetensors.numpy.load_file(folder / WEIGHTS))
    except (SafetensorError, FileNotFoundError, DamagedFile) as error:
        raise _damaged(folder / WEIGHTS, error) from None
    return blueprint, model.eval()


def guesses(spec: TaskSpec, model: Model[Any, Any], sources: Sequence[Source]) -> list[tuple[str, float]]:
    """Each source's prediction, spelled as in the `predictions` view, and its probability."""
    distinct = list(dict.fromkeys(sources))
    with torch.no_grad():
        outputs = dict(zip(distinct, model.decode_with_chances(model.prepare(distinct)), strict=True))
    return [(spec.show_target(output), chance) for output, chance in map(outputs.__getitem__, sources)]


def as_tsv(spec: TaskSpec, rows: Iterable[tuple[str, str]]) -> str:
    """The task's own columns with predictions for answers, and no header or quotes: what scorers read."""
    roles, lines = [role for role in spec.data.columns if role != "ignore"], []
    for shown, prediction in rows:
        source, tags = shown.rsplit("\t", 1) if "tags" in roles else (shown, "")
        if "\t" in source + prediction:
            raise ReplayError(f"TSV cannot hold the tab in {source!r} or {prediction!r}. Use --format csv.")
        cells = {"source": source, "target": prediction, "tags": tags}
        lines.append("\t".join(cells[role] for role in roles) + "\n")
    return "".join(lines)


def read_settings(folder: Path) -> dict[str, Any]:
    settings = _read_json(folder / SETTINGS)
    if not isinstance(settings.get("format"), int):
        raise ReplayError(f"{folder / SETTINGS} was not written by `replay checkout`.")
    if settings["format"] > VOTE_FORMAT:
        raise ReplayError(f"A newer version of replay wrote {folder}. Upgrade it.")
    return settings


def _read_json(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise ReplayError(f"{path.parent} has no {path.name}. Name a folder that `replay checkout` wrote.")
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise _damaged(path, error) from None
    if not isinstance(content, dict):
        raise _damaged(path, "it is not a JSON object")
    return content


def _damaged(path: Path, cause: object) -> DamagedFile:
    return DamagedFile(
        f"Cannot use {path}: {str(cause).rstrip('.')}. Check the model out again, to a new folder."
    )
