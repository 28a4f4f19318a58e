"""What a user's loop predicted on a split, as the journal holds it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import ReplayError
from ..storage.journals.run_log import ExampleRow
from .values import as_array

# Of one split at one epoch. They are one line of the journal.
MOST_PROBABILITIES = 2_000_000


class Predicted(NamedTuple):
    examples: list[ExampleRow]
    texts: list[str]
    probabilities: list[list[float]] | None  # [examples, classes]

    @property
    def outcomes(self) -> list[bool]:
        return [text in row.answers for text, row in zip(self.texts, self.examples, strict=True)]


def checked_predictions(
    split: str, given: Any, references: Any, sources: Any = None, stored: Sequence[ExampleRow] = ()
) -> Predicted:
    """`stored` are the examples that the run has for this split, which need not be given again."""
    examples = _examples(split, references, sources, stored)
    rows = _listed(given, f"predictions of {split}")
    if len(rows) != len(examples):
        raise ReplayError(f"{split} has {len(examples)} references, but {len(rows)} predictions.")
    if not isinstance(rows[0], list):
        return Predicted(examples, [_text(row, f"predictions of {split}") for row in rows], None)
    chances = _probabilities(split, rows)
    classes = {str(number) for number in range(chances.shape[1])}
    if not all(classes.issuperset(row.answers) for row in examples):
        raise ReplayError(
            f"With probabilities, the references of {split} must be class numbers, 0 to {len(classes) - 1}."
        )
    short = [[float(f"{chance:.7g}") for chance in row] for row in chances.tolist()]
    return Predicted(examples, [str(number) for number in chances.argmax(axis=1)], short)


def by_split(given: Any, role: str) -> Mapping[Any, Any]:
    if not isinstance(given, Mapping | None):
        raise ReplayError(f'Give {role} by split, as in {role}={{"dev": [...]}}.')
    return given or {}


def _examples(split: str, references: Any, sources: Any, stored: Sequence[ExampleRow]) -> list[ExampleRow]:
    if references is None:
        if not stored:
            raise ReplayError(f'The predictions of {split} need references={{"{split}": [...]}}.')
        return list(stored)
    role = f"references of {split}"
    answers = [
        [_text(one, role) for one in (row if _is_texts(row) else [row])] for row in _listed(references, role)
    ]
    if sources is None:
        inputs = [row.source for row in stored] or [""] * len(answers)
    else:
        inputs = [_text(row, f"sources of {split}") for row in _listed(sources, f"sources of {split}")]
        if len(inputs) != len(answers):
            raise ReplayError(f"{split} has {len(answers)} references, but {len(inputs)} sources.")
    if stored and (inputs, answers) != ([row.source for row in stored], [row.answers for row in stored]):
        raise ReplayError(f"{split} had other examples before. Keep them in the same order every epoch.")
    return [ExampleRow(*row) for row in zip(inputs, answers, strict=True)]


def _is_texts(row: Any) -> bool:
    return isinstance(row, list) and bool(row) and all(isinstance(one, str) for one in row)


def _listed(given: Any, role: str) -> list[Any]:
    """Plain Python values, one an example."""

    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [plain(one) for one in value]
        return as_array(value).tolist() if hasattr(value, "__array__") else value

    is_rows = hasattr(given, "__iter__") and not isinstance(given, str | Mapping | set)
    rows = plain(given if hasattr(given, "__array__") else list(given)) if is_rows else None
    if not rows or not isinstance(rows, list):
        raise ReplayError(f"The {role} must be a list or an array, with one entry an example.")
    return rows


def _text(label: Any, role: str) -> str:
    if isinstance(label, str):
        return label.encode(errors="replace").decode()  # Half a surrogate pair is no UTF-8.
    if isinstance(label, int) or (isinstance(label, float) and label.is_integer()):
        return str(int(label))
    raise ReplayError(
        f"The {role} must be texts or class numbers, not {label!r:.40}. Join a sequence into one text."
    )


def _probabilities(split: str, rows: list[Any]) -> np.ndarray:
    try:
        chances = np.array(rows, float)
    except (TypeError, ValueError):
        chances = np.empty(0)
    # NaN passes, since a run may diverge. Half precision sums only roughly to 1.
    if chances.ndim != 2 or (chances < 0).any() or (abs(chances.sum(axis=1) - 1) > 0.02).any():
        raise ReplayError(
            f"Each row of the predictions of {split} must be class probabilities that sum to 1. Apply "
            "softmax to logits, and join a sequence into one text."
        )
    if chances.size > MOST_PROBABILITIES:
        raise ReplayError(
            f"{split} has over {MOST_PROBABILITIES:,} probabilities. Give the predicted classes instead."
        )
    return chances
