"""Taking a picked checkpoint out of the warehouse. Only the file for `onmt_translate` needs torch."""

import json
import logging
import re
from pathlib import Path
from typing import Any

from warehouse.errors import NoWeights, ReplayError
from warehouse.storage.files import write_durably
from warehouse.storage.saved_files import Gone, SavedFile, weight_files

from ..engine.combination import VOTE
from ..own import checkout_layout as layout
from .combining.model_folder import TENSORS, Files, contents, model_files, saved_members, unopened_files
from .resolve import Choice

log = logging.getLogger(__name__)

_FROM_PICK = ("task", "language", "seed", "policy", "unit", "epoch", "select_on", "dev", "metric", "test")
# For a model that was saved with a settings.json of its own.
_OTHER_SETTINGS = f"replay-{layout.SETTINGS}"


def checkout(choice: Choice, folder: Path | None) -> str:
    """The folder that was written. Given none, one checkpoint that we do not hold is only named."""
    if choice.is_combined and choice.combination.method == VOTE:
        raise ReplayError(
            f"{choice}, and a vote is no one model. Run it with `replay predict {choice.pick['policy']}`, "
            "or check its members out with fixed:N."
        )
    if not choice.has_weights and not choice.is_combined and folder is None:
        return _name(choice)
    if not choice.has_weights and choice.is_combined and not choice.names:
        raise choice.no_weights()
    folder = folder or _default_folder(choice)
    try:
        files = _files(choice)
        _refuse_to_overwrite(folder, files)
        for name, file in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_durably(folder / name, contents(file))
    except NoWeights as problem:
        raise ReplayError(f"{choice}, but {problem}.") from None
    log.info("%s. Wrote %s.", choice, ", ".join(files))
    return str(folder)


def _name(choice: Choice) -> str:
    if (name := choice.pick["checkpoint"]) is None:
        raise choice.no_weights()
    try:
        if choice.pick["epoch"] not in choice.names and "://" not in name:
            SavedFile(name).find()  # A name that several share can mislead only where it leads somewhere.
        name = name if "://" in name else choice.names[choice.pick["epoch"]]
    except Gone as problem:
        log.warning("%s.", problem)
    except NoWeights as problem:
        raise ReplayError(f"{choice}, but {problem}.") from None
    log.info("%s. This is the name that its log gives the checkpoint. To write a copy, add -o.", choice)
    return str(name)


def _default_folder(choice: Choice) -> Path:
    key, combination = choice.key, choice.combination
    task, language, config = (re.sub(r"\W+", "-", label).strip("-")[:40] for label in (*key[:2], key.config))
    parts = [task, language, f"seed{key.seed}", config, f"{choice.pick['unit']}{combination.epochs[-1]}"]
    if choice.is_combined:
        parts.append(f"average{len(combination.epochs)}-{combination.digest[:6]}")
    return Path("-".join(filter(None, parts)))


def _files(choice: Choice) -> Files:
    """In the order to write them: a folder that has its settings is whole."""
    model, frames = choice.history.model, choice.history.frames
    if choice.has_weights or choice.is_combined:
        weights = choice.weights()
        saved = saved_members(choice.combination, choice.names, frames)
        files = model_files(weights, choice.combination, saved)
    else:
        files = _one_saved(choice)
    settings = {"format": layout.FORMAT} | {name: choice.pick[name] for name in _FROM_PICK}
    if choice.key.config:
        settings["config"] = choice.key.config
    if choice.is_combined:
        settings |= {"members": choice.combination.epochs, "weights": choice.combination.weights}
    if model:
        files[layout.VOCABULARY] = _as_json(model["vocabulary"])
        settings["spec"] = model["spec"]
        if model["spec"]["model"] == "opennmt":
            from ..own import predictions, stored

            files[layout.TRANSLATOR] = predictions.translator_file(
                stored.Blueprint.of_run(choice.key, choice.history), weights
            )
    ours = _OTHER_SETTINGS if layout.SETTINGS in files else layout.SETTINGS
    # JSON has no NaN, which a dev score may be.
    return files | {ours: _as_json(json.loads(json.dumps(settings), parse_constant=lambda _: None))}


def _one_saved(choice: Choice) -> Files:
    [epoch] = choice.combination.epochs
    if choice.pick["checkpoint"] is None:
        raise choice.no_weights()
    name = choice.names[epoch]
    try:
        weight_files(name)
    except NoWeights:
        if not (path := Path(name).expanduser()).exists():
            raise
        return unopened_files(path)
    return model_files(choice.weights(), choice.combination, choice.names)


def _as_json(content: Any) -> bytes:
    return (json.dumps(content, ensure_ascii=False, indent=2) + "\n").encode()


def _refuse_to_overwrite(folder: Path, files: Files) -> None:
    """Only a checkout of the very same weights may be written over."""
    if folder.exists() and not folder.is_dir():
        raise ReplayError(f"{folder} is a file. Name a folder with -o.")
    weights = [name for name in files if name.endswith(TENSORS) and name != layout.TRANSLATOR] or list(files)
    present = [name for name in files if (folder / name).exists()]
    same = [(folder / name).read_bytes() == contents(files[name]) for name in weights if name in present]
    if present and not (same and all(same)):
        raise ReplayError(
            f"{folder} already has a {present[0]} that is not this model's. Name another folder with -o."
        )
