"""From a table of labels to a model's folder."""

import hashlib
import json
import logging
import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from warehouse.errors import ReplayError
from warehouse.keys import RunKey
from warehouse.storage.files import write_durably
from warehouse.storage.journals.run_log import RunHistory
from warehouse.storage.layout import run_folder
from warehouse.wording import counted

from ..checkpoints.checkout import checkout
from ..checkpoints.resolve import Choice, choose
from ..own import checkout_layout, fold_estimate, labels, plan, spec
from ..request import Request
from ..sweeping import open_sweep
from .held_out import fold_keys, held_out
from .recipe import LANGUAGE, Recipe, choose_recipe
from .wording import in_words

log = logging.getLogger(__name__)

FEWEST_SOURCES, MOST_ROWS = 20, 20_000
_TOO_MANY = (
    f"and fit takes at most {MOST_ROWS:,}. Give it a sample, or spare a dev set and use `replay sweep`."
)
_SPEC = "task.toml"


class FitOptions(NamedTuple):
    columns: Sequence[str] | None
    model: str | None
    seeds: int | None
    folds: int | None
    overrides: Sequence[str]
    name: str | None
    workers: int | None
    device: str


class Fitted(NamedTuple):
    row: pl.DataFrame
    in_words: list[str]


def fit(table: Path | pl.DataFrame, output: Path, root: Path, options: FitOptions) -> Fitted:
    # Reading it would take seconds. Some lines may be rows that are still to be labelled.
    if isinstance(table, Path) and table.is_file() and _has_more_lines(table, 3 * MOST_ROWS):
        raise ReplayError(f"{table} has over {3 * MOST_ROWS:,} lines, {_TOO_MANY}")
    given = labels.read_labels(table, options.columns)
    log.info(given.said)
    _require_a_size_we_serve(given)
    recipe = choose_recipe(given, options.model, options.seeds, options.folds, options.overrides)
    name = options.name or (table.stem if isinstance(table, Path) else "frame")
    name = name.encode(errors="replace").decode().strip()  # A file's name need not be UTF-8.
    task, folder, files = _task_for(root, name or "labels", given, recipe)
    _require_free(output, task, folder.name)
    log.info(recipe.said)
    folder.mkdir(parents=True, exist_ok=True)
    for file, content in files.items():
        write_durably(folder / file, content)

    request = plan.Request(
        root,
        spec.load_spec(str(folder / _SPEC)).model_copy(update={"name": task}),
        folder,
        [str((folder / _SPEC).absolute()), "--data", str(folder.absolute()), "--name", task],
        seeds=range(1, recipe.seeds + 1),
        folds=recipe.folds,
        folded_seeds=[1],
        device=options.device,
    )
    open_sweep(request, options.workers, cluster=None).run()

    first = RunKey(task, LANGUAGE, 1, "main")
    _require_weights(root, first, recipe)
    choice, fitted = assessed(root, first, given, recipe, options.device)
    checkout(replace(choice, fitted={**(choice.fitted or {}), "checksum": folder.name}), output)
    return fitted


def assessed(
    root: Path, folded: RunKey, given: labels.Labels, recipe: Recipe, device: str = "cpu"
) -> tuple[Choice, Fitted]:
    """The recipe's pick, with what the folds of this run say about it."""
    rows = held_out(root, folded, recipe.folds, recipe.epochs, device)
    found = fold_estimate.estimate(rows, recipe.folds, recipe.seeds)
    numbers = {"examples": len(given.examples), "policy": recipe.policy, **_numbers(found)}
    said = in_words(found, given, recipe)
    fitted = {
        **numbers,
        "in_words": said,
        "columns": given.names,
        "confidence": found.calibration._asdict(),
        "tag_sets": sorted({example.source.tags for example in given.examples}),
    }
    asked = Request.parse([recipe.policy], warehouse=root, task=folded.task)
    # Its notices would be of dev and test scores, which nobody expects here.
    choice = choose(asked, recipe.policy, folded.language, None, quiet=True)
    return replace(choice, fitted=fitted), Fitted(pl.DataFrame([numbers]), said)


def _numbers(found: fold_estimate.Estimate) -> dict[str, float]:
    kinds = {"": found.overall} | ({"unseen_": found.unseen} if found.unseen else {})
    names = ("accuracy", "ci_low", "ci_high")
    return {kind + name: round(getattr(one, name), 4) for kind, one in kinds.items() for name in names}


def _require_a_size_we_serve(given: labels.Labels) -> None:
    if (sources := len({example.source for example in given.examples})) < FEWEST_SOURCES:
        raise ReplayError(
            f"There are labels for {counted(sources, 'word')}. It takes {FEWEST_SOURCES} to say anything of "
            "a model's accuracy, and 100 to say much. Label some more."
        )
    if len(given.examples) > MOST_ROWS:
        raise ReplayError(f"There are {len(given.examples):,} rows, {_TOO_MANY}")


def _has_more_lines(path: Path, limit: int) -> bool:
    with path.open("rb") as file:
        return any(islice((line for line in file if line.strip(b" \t\r\n,;")), limit, None))


def _task_for(
    root: Path, name: str, given: labels.Labels, recipe: Recipe
) -> tuple[str, Path, dict[str, bytes]]:
    """The task that these very labels and settings began, or else a new one. With its folder and files."""
    files = {f"{LANGUAGE}.tsv": labels.as_file(given), _SPEC: recipe.as_toml().encode()}
    folder = root / "fit-data" / hashlib.sha256(b"".join(files.values())).hexdigest()[:16]
    for number in count(1):
        task = name if number == 1 else f"{name}-{number}"
        stored = plan.read_stored(root, task).task
        if stored is None or any(Path(word).name == folder.name for word in stored.command or ()):
            break
    return task, folder, files


def _require_free(output: Path, task: str, checksum: str) -> None:
    """Before training, not after. The task's name is not enough: another warehouse may have it too."""
    nearest = next(path for path in (output, *output.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise ReplayError(f"{nearest} is a file. Name a folder with -o.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise ReplayError(f"{nearest} cannot be written to. Name another folder with -o.")
    if (settings := output / checkout_layout.SETTINGS).exists():
        with suppress(ValueError, LookupError, TypeError):
            there = json.loads(settings.read_bytes())
            if (there["task"], there["fit"]["checksum"]) == (task, checksum):
                return
        raise ReplayError(
            f"{output} holds another model, or a {settings.name} of your own. Name another folder with -o."
        )


def _require_weights(root: Path, first: RunKey, recipe: Recipe) -> None:
    """A sweep counts pruned runs as done."""
    seeds = [first._replace(seed=seed) for seed in range(1, recipe.seeds + 1)]
    folds = fold_keys(first, recipe.folds)
    if any(set(recipe.epochs) - set(RunHistory.read(run_folder(root, key)).frames) for key in seeds + folds):
        raise ReplayError(
            f"Task {first.task!r} has lost checkpoints that fit needs, as after `replay prune`. To train "
            f"again, first run: replay drop {shlex.quote(first.task)}"
        )
