"""Running a pick, or a model's folder, on new input."""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from warehouse.errors import ReplayError

from ..engine.combination import VOTE
from ..options import ScoreOptions
from ..own import checkout_layout, confidence, inputs, predictions, recorded_splits, spec, stored
from ..policies.specs import names_policy
from ..request import Request
from .combining.votes import vote_with_support
from .resolve import Choice, choose

log = logging.getLogger(__name__)

_OUR_COLUMNS = ("prediction", "confidence")


class Voters(NamedTuple):
    """A single model is its own one voter."""

    models: Iterator[tuple[stored.Blueprint, Any]]  # one at a time, so that only one is in memory
    weights: Sequence[float]
    epochs: Sequence[int]
    fitted: dict[str, Any] | None = None


class Predicted(NamedTuple):
    spec: spec.TaskSpec
    table: pl.DataFrame  # the input's own columns, and then ours
    sources: pl.Series  # spelled as in the `predictions` view

    @property
    def with_sources(self) -> pl.DataFrame:
        ours = [name for name in _OUR_COLUMNS if name in self.table.columns]
        table = self.table
        # A linguist's `source` may be a speaker or a book.
        if "source" in table and not all(
            map(str.startswith, self.sources, table["source"].str.strip_chars())
        ):
            table = table.rename({"source": inputs.unique_titles([*table.columns, "input_source"])[-1]})
        return table.select(self.sources, *ours, pl.exclude("source", *ours))


def predict(
    model: str,
    table: Path | pl.DataFrame,
    language: str | None,
    task: str | None,
    seed: int | None,
    columns: Sequence[str] | None,
    device: str,
    doubtful_first: bool,
    options: ScoreOptions,
) -> Predicted:
    """`model` is a folder or a policy."""
    if Path(model, checkout_layout.SETTINGS).is_file() or (Path(model).is_dir() and not names_policy(model)):
        scores = map(options.get, ("metric", "metric_for", "select_on"))
        if any(option is not None for option in (language, task, seed, *scores)):
            raise ReplayError(
                f"{model} is a checked-out folder, which holds one model. Leave out --language, --task, "
                "--seed, --metric, --metric-for and --select-on."
            )
        voters = voters_in(Path(model), device)
    elif language is None and not names_policy(model):
        raise ReplayError(f"{model} is not a checked-out folder, nor a policy that `replay policies` lists.")
    else:
        choice = choose(Request.parse([model], task=task, **options), model, language, seed)
        choice.require_model()
        log.info("%s.", choice)
        voters = voters_of(choice, device)
    with recorded_splits.as_in_a_sweep():
        return run(voters, table, columns, doubtful_first)


def voters_in(folder: Path, device: str) -> Voters:
    folders, weights, epochs = zip(*predictions.voters(folder), strict=True)
    models = (predictions.load_checkout(member, device) for member in folders)
    return Voters(models, weights, epochs, predictions.fit_settings(folder))


def voters_of(choice: Choice, device: str) -> Voters:
    combination = choice.combination
    if combination.method == VOTE:
        each = ((one, one.weights()) for one in choice.each_member)
        return Voters(_loaded(each, device), combination.weights, combination.epochs, choice.fitted)
    # Before the model is built, which changes how this process rounds the tiniest numbers.
    return Voters(_loaded(iter([(choice, choice.weights())]), device), [1], [0], choice.fitted)


def _loaded(each: Iterator[tuple[Choice, Any]], device: str) -> Iterator[tuple[stored.Blueprint, Any]]:
    built_for = None
    for member, weights in each:
        if member.key != built_for:  # A run's members come together, and share one model.
            built_for, blueprint = member.key, stored.Blueprint.of_run(member.key, member.history)
            model = blueprint.build(device).eval()
        stored.load_weights(model, weights)
        yield blueprint, model


def run(
    voters: Voters, table: Path | pl.DataFrame, columns: Sequence[str] | None, doubtful_first: bool
) -> Predicted:
    first = next(voters.models)
    task, vocabulary = first[0].spec, first[0].vocabulary
    names = voters.fitted["columns"] if voters.fitted else {}
    rows = inputs.read_inputs(task, table, vocabulary.get("headers", ()), names, columns, vocabulary)
    inputs.report_unseen(rows, vocabulary, str(table) if isinstance(table, Path) else "the frame")
    guesses = [predictions.guesses(task, model, rows.sources) for _, model in chain([first], voters.models)]
    winners, support = vote_with_support(guesses, voters.weights, voters.epochs)

    own = inputs.unique_titles(f"input_{name}" if name in _OUR_COLUMNS else name for name in rows.columns)
    found = pl.DataFrame(rows.cells, schema=dict.fromkeys(own, pl.String), orient="row")
    found = found.with_columns(prediction=pl.Series(winners))
    if voters.fitted:
        tag_sets = set(map(tuple, voters.fitted["tag_sets"]))
        support = confidence.discounted(support, [tags not in tag_sets for _, tags in rows.sources])
        support = confidence.Calibration(**voters.fitted["confidence"]).of(support)
    # The folds cannot show how a model fares with tags that it has never seen.
    known = set(vocabulary["tags"])
    support = support * [np.mean([tag in known for tag in tags]) if tags else 1 for _, tags in rows.sources]
    if voters.fitted:
        found = found.with_columns(confidence=pl.Series(support).round(3))
    order = np.argsort(support, kind="stable") if doubtful_first else np.arange(len(support))
    return Predicted(task, found[order], pl.Series("source", map(task.show_source, rows.sources))[order])
