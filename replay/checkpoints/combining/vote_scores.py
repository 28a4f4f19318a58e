"""What a vote scores."""

from collections.abc import Collection, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from .users_function import Judgement
from .votes import Recorded, vote_of


def judge_vote(
    members: Sequence[tuple[Recorded, int, float]], settings: Mapping[str, Any], metrics: Collection[str]
) -> Judgement:
    """`settings` are the task's. The scores include `metrics`, or NoWeights says why they cannot."""
    return _as_our_trainers(vote_of(members), members[0][0].examples, settings)


def _as_our_trainers(
    texts: list[str], examples: list[tuple[list[str], int]], settings: Mapping[str, Any]
) -> Judgement:
    separator = settings.get("data", {}).get("target_separator", "")
    rows = [
        (text, answers)
        for text, (answers, copies) in zip(texts, examples, strict=True)
        for _ in range(copies)
    ]
    outcomes = [text in answers for text, answers in rows]
    scores = {"accuracy": sum(outcomes) / len(rows)}
    if find_spec("rapidfuzz"):  # It comes with the trainers, and accuracy needs none of them.
        from rapidfuzz.distance.Levenshtein import distance

        def symbols(text: str) -> Sequence[str]:
            return text.split(separator) if separator and text else text

        errors = (min(distance(symbols(text), symbols(one)) for one in answers) for text, answers in rows)
        scores["edit_distance"] = sum(errors) / len(rows)
        if settings.get("error_rates"):
            from ...own import error_rates

            scores |= error_rates.error_rates(
                [(symbols(text), [*map(symbols, right)], 1) for text, right in rows]
            )
    return scores, outcomes
