"""What a vote scores."""

from collections.abc import Collection, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from warehouse.errors import NoWeights

from .label_metrics import readings
from .users_function import Judgement
from .votes import Member, tally


def judge_vote(members: Sequence[Member], settings: Mapping[str, Any], metrics: Collection[str]) -> Judgement:
    """`settings` are the task's. The scores include `metrics`, or NoWeights says why they cannot."""
    texts, chances = tally(members)
    runs = list(dict.fromkeys(run for run, _, _ in members))
    if all(run.is_swept for run in runs):
        return _as_our_trainers(texts, runs[0].examples, settings)
    answers, scores = [right for right, _ in runs[0].examples], {}
    for metric in runs[0].formulas:
        ways = set.intersection(*(run.formulas.get(metric, set()) for run in runs))
        found = readings(metric, texts, answers, chances)
        # Formulas that agree on every checkpoint may yet differ on the vote.
        if ways and ways <= found.keys() and len({round(found[way], 9) for way in ways}) == 1:
            scores[metric] = float(found[min(ways)])
    if lacking := sorted(set(metrics) - scores.keys()):
        raise NoWeights(
            f"the recorded predictions and scores do not show how {runs[0].split} {lacking[0]} is computed, "
            f"so a vote has none. It has: {', '.join(sorted(scores)) or 'no other metric either'}"
        )
    return scores, [text in right for text, right in zip(texts, answers, strict=True)]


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
