"""Which way the well-known metrics point."""

import re
from collections.abc import Iterable

from .errors import ReplayError

_HIGHER = {
    "acc", "accuracy", "auc", "auroc", "bleu", "chrf", "f1", "fscore", "meteor", "precision", "recall",
    "rouge", "rouge1", "rouge2", "rougel", "rougelsum", "sacrebleu",
}  # fmt: skip
_LOWER = {"cer", "crossentropy", "loss", "mae", "mse", "nll", "perplexity", "ppl", "rmse", "ter", "wer"}
_WHOLE_NAMES = {"edit_distance": False, "error_rate": False, "exact_match": True}
# These turn a known metric into another quantity: `neg_loss` and `accuracy_drop` point the other way.
_MODIFIERS = {
    "1", "change", "coef", "decrease", "degradation", "delta", "diff", "drop", "err", "error", "gain", "gap",
    "improvement", "inv", "inverse", "minus", "neg", "negated", "negative", "norm", "ratio", "reduction",
    "scale", "std", "stderr", "time", "var", "variance", "weight",
}  # fmt: skip


def known_direction(metric: str) -> bool | None:
    """True where higher is better, False where lower is, None where the name does not settle it."""
    words = re.findall(r"[a-z0-9]+", metric.lower())
    if "_".join(words) in _WHOLE_NAMES:
        return _WHOLE_NAMES["_".join(words)]
    # A number after the name is a variant, as in `rouge-1`; before it, it is `1-accuracy`.
    found = {word for position, word in enumerate(words) if position == 0 or not word.isdigit()}
    higher, lower = bool(found & _HIGHER), bool(found & _LOWER)
    if higher == lower or found & _MODIFIERS or metric.lstrip().startswith("-"):
        return None
    return higher


def stated_directions(higher: str | Iterable[str], lower: str | Iterable[str]) -> dict[str, bool]:
    higher, lower = ([names] if isinstance(names, str) else list(names) for names in (higher, lower))
    if both := set(higher) & set(lower):
        raise ReplayError(f"{min(both)!r} cannot be better both higher and lower. Choose one.")
    return dict.fromkeys(higher, True) | dict.fromkeys(lower, False)
