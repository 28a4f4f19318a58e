"""Which way the well-known metrics point."""

import re
from collections.abc import Iterable

from .errors import ReplayError

_HIGHER = {
    "aacc", "acc", "accuracy", "ap", "auc", "aucpr", "auprc", "auroc", "bacc", "bertscore", "bleu", "bleurt",
    "chrf", "cider", "comet", "dice", "f1", "f1score", "fbeta", "fscore", "iou", "jaccard", "kappa", "las",
    "macc", "map", "matthews", "mcc", "mdice", "meteor", "mfscore", "miou", "mprecision", "mrecall", "mrr",
    "ndcg", "pearson", "pearsonr", "precision", "psnr", "r2", "recall", "rouge", "rougel", "rougelsum",
    "sacrebleu", "spearman", "spearmanr", "ssim", "uas",
}  # fmt: skip
_LOWER = {
    "bpc", "cer", "crossentropy", "eer", "fid", "logloss", "loss", "lpips", "mae", "mape", "merror",
    "mlogloss", "mse", "msle", "nll", "perplexity", "ppl", "rmse", "rmsle", "ter", "uer", "wer", "xent",
}  # fmt: skip
_WHOLE_NAMES = re.compile(
    r"(?P<higher>exact_match|em|fitness|f_score|top_?\d+|r_2|r_squared|delta[123])|edit_distance|cross_entropy"
    r"|l[12]|abs_rel|silog|ce_mean_words"
    r"|((word|char|character|token|phone|phoneme|binary|multi|classification|top_?\d+)_)?(error|err)(_rate)?"
    r"|(root_)?mean_(absolute|squared)(_percentage|_logarithmic)?_error"
)
_OF_SPACY = re.compile(r"(ents|sents|token|spans_\w+|(cats|morph|nel)_m[ai]cro)_[prf]|(cats|weighted)_score")
_NAME_A_LOSS = {"dice", "iou", "jaccard", "map", "ssim"}
# These turn a known metric into another quantity: `neg_loss` and `accuracy_drop` point the other way.
_MODIFIERS = {
    "1", "change", "coef", "decrease", "degradation", "delta", "diff", "drop", "err", "error", "gain", "gap",
    "improvement", "inv", "inverse", "minus", "neg", "negated", "negative", "norm", "ratio", "reduction",
    "scale", "std", "stderr", "time", "var", "variance", "weight",
}  # fmt: skip


def known_direction(metric: str) -> bool | None:
    """True where higher is better, False where lower is, None where the name does not settle it."""
    words = re.findall(r"[a-z0-9]+", metric.lower())
    if metric.lstrip().startswith("-"):
        return None
    if whole := _WHOLE_NAMES.fullmatch("_".join(words)):
        return bool(whole["higher"])
    if _OF_SPACY.fullmatch("_".join(words)):
        return True
    # A number after the name is a variant, as in `rouge-1` and `mAP50`; before it, it is `1-accuracy`.
    found = {word for position, word in enumerate(words) if position == 0 or not word.isdigit()}
    found |= {re.sub(r"(?<=[a-z])\d+$", "", word) for word in found}
    if found & _LOWER:  # `dice_loss` is a loss.
        found -= _NAME_A_LOSS
    higher, lower = bool(found & _HIGHER), bool(found & _LOWER)
    if higher == lower or found & _MODIFIERS:
        return None
    return higher


def stated_directions(higher: str | Iterable[str], lower: str | Iterable[str]) -> dict[str, bool]:
    higher, lower = ([names] if isinstance(names, str) else list(names) for names in (higher, lower))
    if both := set(higher) & set(lower):
        raise ReplayError(f"{min(both)!r} cannot be better both higher and lower. Choose one.")
    return dict.fromkeys(higher, True) | dict.fromkeys(lower, False)
