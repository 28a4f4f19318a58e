"""Taking a pick out of the warehouse. Only the file for `onmt_translate` needs torch."""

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
from . import readme
from .combining.model_folder import TENSORS, Files, contents, has_batch_norm, model_files, unopened_files
from .resolve import Choice

log = logging.getLogger(__name__)

_FROM_PICK = ("task", "language", "seed", "policy", "unit", "epoch", "select_on", "dev", "metric", "test")
# Goes before the name of our settings or README, where the model or the folder has its own.
_OURS = "replay-"


def checkout(choice: Choice, folder: Path | None) -> str:
    """The folder that was written. Given none, one checkpoint that we do not hold is only named."""
    if not choice.has_weights and not choice.is_combined and folder is None:
        return _name(choice)
    if choice.is_combined and not all(one.has_weights or one.names for one in choice.each_member):
        raise choice.no_weights()
    folder = folder or _default_folder(choice)
    if folder.exists() and not folder.is_dir():
        raise ReplayError(f"{folder} is a file. Name a folder with -o.")
    try:
        is_vote = choice.is_combined and choice.combination.method == VOTE
        written = _write_vote(choice, folder) if is_vote else _write_model(choice, folder)
    except NoWeights as problem:
        raise ReplayError(f"{choice}, but {problem}.") from None
    log.info("%s. Wrote %s.", choice, ", ".join(written))
    return str(folder)


def _write_model(choice: Choice, folder: Path, *, is_voter: bool = False) -> list[str]:
    files, stale_statistics = _model_files(choice, is_voter=is_voter)
    if not is_voter:
        files[_readme_name(folder, files)] = readme.readme(choice, files, stale_statistics=stale_statistics)
    # Last: a folder that has its settings is whole.
    files[_OURS * (layout.SETTINGS in files) + layout.SETTINGS] = _settings(choice, _of_model(choice))
    _refuse_to_overwrite(folder, files)
    return _write(folder, files)


def _write_vote(choice: Choice, folder: Path) -> list[str]:
    """A folder for each member. They are made one by one, so that only one is in memory."""
    members, unit = choice.each_member, choice.pick["unit"]
    voters = [
        {
            "folder": f"{layout.MEMBERS}/{number}-seed{one.key.seed}-{unit}{one.pick['epoch']}",
            "weight": weight,
            "epoch": one.pick["epoch"],
        }
        for number, (one, weight) in enumerate(zip(members, choice.combination.weights, strict=True), 1)
    ]
    settings = _settings(choice, {"format": layout.VOTE_FORMAT, "voters": voters})
    _refuse_to_overwrite(folder, {layout.SETTINGS: settings})
    for one, voter in zip(members, voters, strict=True):
        _write_model(one, folder / voter["folder"], is_voter=True)
    files: Files = {_readme_name(folder, {}): readme.readme(choice, []), layout.SETTINGS: settings}
    return [f"{layout.MEMBERS}/", *_write(folder, files)]


def _write(folder: Path, files: Files) -> list[str]:
    for name, file in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_durably(folder / name, contents(file))
    return list(files)


def _readme_name(folder: Path, files: Files) -> str:
    there = folder / layout.README
    is_taken = layout.README in files or (there.exists() and not (there.is_file() and readme.is_ours(there)))
    return _OURS * is_taken + layout.README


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
    pick, combination = choice.pick, choice.combination
    labels = (pick[name] or "" for name in ("task", "language", "config"))
    task, language, config = (re.sub(r"\W+", "-", label).strip("-")[:40] for label in labels)
    parts = [task, language, f"seed{pick['seed']}" * (pick["seed"] is not None), config]
    if not combination.runs:
        parts.append(f"{pick['unit']}{combination.epochs[-1]}")
    if choice.is_combined:
        parts.append(f"{combination.method}{len(combination.epochs)}-{combination.digest[:6]}")
    return Path("-".join(filter(None, parts)))


def _model_files(choice: Choice, *, is_voter: bool) -> tuple[Files, bool]:
    """And whether its batch-norm statistics are a mean."""
    if not choice.has_weights and not choice.is_combined:
        return _one_saved(choice), False
    weights, combination = choice.weights(), choice.combination
    files = model_files(weights, combination.numbered, choice.members.saved(combination, choice.key))
    if model := choice.history.model:
        files[layout.VOCABULARY] = _as_json(model["vocabulary"])
        if model["spec"]["model"] == "opennmt" and not is_voter:
            from ..own import predictions, stored

            files[layout.TRANSLATOR] = predictions.translator_file(
                stored.Blueprint.of_run(choice.key, choice.history), weights
            )
    return files, choice.is_combined and has_batch_norm(weights)


def _of_model(choice: Choice) -> dict[str, Any]:
    model = choice.history.model
    return {"format": layout.FORMAT} | ({"spec": model["spec"]} if model else {})


def _settings(choice: Choice, own: dict[str, Any]) -> bytes:
    settings, combination = {name: choice.pick[name] for name in _FROM_PICK}, choice.combination
    if len({run.config for run in combination.runs}) < 2 and choice.key.config:
        settings["config"] = choice.key.config
    if choice.is_combined:
        settings |= {"members": combination.epochs, "weights": combination.weights}
    if combination.runs:
        settings["runs"] = [{"seed": run.seed, "config": run.config} for run in combination.runs]
    if choice.fitted:
        settings["fit"] = choice.fitted
    # JSON has no NaN, which a dev score may be.
    settings = {"format": own["format"]} | settings | own
    return _as_json(json.loads(json.dumps(settings), parse_constant=lambda _: None))


def _one_saved(choice: Choice) -> Files:
    [epoch] = choice.combination.epochs
    if choice.pick["checkpoint"] is None and epoch not in choice.names:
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
    weights = [name for name in files if name.endswith(TENSORS) and name != layout.TRANSLATOR] or list(files)
    present = [name for name in files if (folder / name).exists()]
    same = [(folder / name).read_bytes() == contents(files[name]) for name in weights if name in present]
    if present and not (same and all(same)):
        raise ReplayError(
            f"{folder} already has a {present[0]} that is not this model's. Name another folder with -o."
        )
