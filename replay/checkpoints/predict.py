"""Running a pick on new input."""

from pathlib import Path
from typing import TYPE_CHECKING

from warehouse.storage.checkpoints import CheckpointStore
from warehouse.storage.layout import run_folder

from ..engine.combination import VOTE
from .combining.votes import vote
from .resolve import Choice

if TYPE_CHECKING:
    from ..own import stored


def predict(choice: Choice, blueprint: "stored.Blueprint", file: Path, device: str) -> list[tuple[str, str]]:
    """Source and prediction for each row of the file."""
    from ..own import predictions

    combination = choice.combination
    if combination.method != VOTE:
        # Before the model is built, which changes how this process rounds the tiniest numbers.
        weights = choice.weights()
        return predictions.predict_each(blueprint, [weights], file, device)[0]
    store = CheckpointStore(run_folder(choice.root, choice.key), choice.history.frames)
    members = (store.read(epoch).weights() for epoch in combination.epochs)
    each = predictions.predict_each(blueprint, members, file, device)
    elected = vote([[text for _, text in rows] for rows in each], combination.weights)
    return [(source, text) for (source, _), text in zip(each[0], elected, strict=True)]
