"""The estimate in sentences, for the terminal and the model's README."""

import math

from ..own import fold_estimate


def in_words(found: fold_estimate.Estimate, examples: int, folds: int) -> list[str]:
    overall = found.overall
    on = "the words of a new text like yours" if found.seen_share else "new words like yours"
    said = [f"Expect about {_share(overall)} of {on} to be exactly right {_interval(overall)}."]
    if found.seen_share:
        unseen = "Too few words occur only once to say how it does on others."
        if found.unseen:
            unseen = f"On the others, expect about {_share(found.unseen)} {_interval(found.unseen)}."
        said.append(f"About {found.seen_share:.0%} of such a text's words are among your labels. {unseen}")
    said.append(
        f"The model trained on all {examples:,} labels, so it has no score of its own. In {folds} folds, "
        f"models that each left some out got {overall.held_out:.0%} of those right. The estimate adds what "
        "the remaining labels and the other seeds usually bring."
    )
    return said


def _share(one: fold_estimate.Accuracy) -> str:
    return f"{one.accuracy:.0%}"


def _interval(one: fold_estimate.Accuracy) -> str:
    return f"(95% interval: {math.floor(100 * one.ci_low)}% to {math.ceil(100 * one.ci_high)}%)"
