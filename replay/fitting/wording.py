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
    if found.seen_share:
        on = "the words in more of this same text"
    said = [f"Expect about {_share(overall)} of {on} to be exactly right {_interval(overall)}."]
    if found.seen_share:
        unseen = "Too few words occur only once to say how it does on others."
        if found.unseen:
            unseen = f"On the others, expect about {_share(found.unseen)} {_interval(found.unseen)}."
        said.append(
            f"About {found.seen_share:.0%} of those words are among your labels. {unseen} For another "
            "writer's text there is no estimate: it has other words and spellings, so label some of it."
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
        "bring."
    )
    return said


def _share(one: fold_estimate.Accuracy) -> str:
    return f"{one.accuracy:.0%}"


def _interval(one: fold_estimate.Accuracy) -> str:
    return f"(95% interval: {math.floor(100 * one.ci_low)}% to {math.ceil(100 * one.ci_high)}%)"
