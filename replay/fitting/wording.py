"""The estimate in sentences, for the terminal and the model's README."""

import math
from collections import Counter

from warehouse.wording import counted

from ..own import fold_estimate, labels
from .recipe import Recipe


def in_words(found: fold_estimate.Estimate, given: labels.Labels, recipe: Recipe) -> list[str]:
    overall = found.overall
    forms = Counter(source.symbols for source in {example.source for example in given.examples})
    # Folds hold out rows, so a fold's model has then met most held-out words in another form.
    has_paradigms = sum(count for count in forms.values() if count > 1) > forms.total() / 2
    on = "the missing forms of your words" if has_paradigms else "new words like yours"
    if found.is_running_text:
        on = "the words in the rest of your texts"
    said = [f"Expect about {_share(overall)} of {on} to be exactly right {_interval(overall)}."]
    if found.is_running_text:
        unseen = "Too few words occur only once to say how it does on those that you did not label."
        if found.unseen:
            share = f"{_share(found.unseen)} {_interval(found.unseen)}"
            unseen = f"Of the words that are not among your labels, expect about {share}."
        said.append(
            f"{unseen} All this allows for the other passages and writers of one corpus. If you drew your "
            f"sentences at random from all of it, expect nearer {overall.without_drift:.0%} of all words."
        )
    elif has_paradigms:
        said.append(
            f"Your labels are forms of {counted(len(forms), 'word')}, so most held-out rows were of a word "
            "that training had seen. On new words, both this estimate and the confidence may be too high."
        )
    said.append(
        f"The model trained on all {len(given.examples):,} labels, so it has no score of its own. In "
        f"{recipe.folds} folds, models that each left some out got {overall.held_out:.0%} of those right. "
        f"The estimate adds what the remaining labels{' and the other seeds' * (recipe.seeds > 1)} usually "
        f"bring{', and takes off what other passages usually cost' * found.is_running_text}."
    )
    return said


def _share(one: fold_estimate.Accuracy) -> str:
    return f"{one.accuracy:.0%}"


def _interval(one: fold_estimate.Accuracy) -> str:
    return f"(95% interval: {math.floor(100 * one.ci_low)}% to {math.ceil(100 * one.ci_high)}%)"
