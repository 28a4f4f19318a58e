"""Running a pick, or a checked-out folder, on new input."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..engine.combination import VOTE
from .combining.votes import vote
from .resolve import Choice

if TYPE_CHECKING:
    from ..own import spec

Rows = list[tuple[str, str]]  # source and prediction, for each row of the file


def predict(choice: Choice, file: Path, device: str) -> tuple["spec.TaskSpec", Rows]:
    from ..own import predictions, stored

    combination, each = choice.combination, []
    if combination.method != VOTE:
        blueprint = stored.Blueprint.of_run(choice.key, choice.history)
        # Before the model is built, which changes how this process rounds the tiniest numbers.
        weights = choice.weights()
        return blueprint.spec, predictions.predict_each(blueprint, [weights], file, device)[0]
    for key, part in combination.parts(choice.key).items():
        blueprint = stored.Blueprint.of_run(key, choice.members.run(key).history)
        members = (choice.member(key, epoch).weights() for epoch in part.epochs)
        each += predictions.predict_each(blueprint, members, file, device)
    return blueprint.spec, _elected(each, combination.weights, combination.epochs)


def predict_with_folder(folder: Path, file: Path, device: str) -> tuple["spec.TaskSpec", Rows]:
    from ..own import predictions

    each = []
    folders, weights, epochs = zip(*predictions.voters(folder), strict=True)
    for member in folders:
        blueprint, model = predictions.load_checkout(member, device)
        each.append(predictions.predict(blueprint.spec, model, file))
    return blueprint.spec, _elected(each, weights, epochs)


def _elected(each: Sequence[Rows], weights: Sequence[float], epochs: Iterable[int]) -> Rows:
    elected = vote([[text for _, text in rows] for rows in each], weights, list(epochs))
    return [(source, text) for (source, _), text in zip(each[0], elected, strict=True)]
