"""Languages that a tracker's parameters name, or one model's scores: `eval_de_accuracy`, `val/f1/sw`."""

import re
from collections import defaultdict
from dataclasses import replace

from ...directions import known_direction
from ...errors import ReplayError
from ...wording import some
from ..log import Log, Notices, Run
from ..points import FINAL, Points, Series
from ..precedence import Proposal, Source
from ..read.hyperparameters import spelled
from ..read.names import SPLITS, metric_name
from .config_folders import is_language

# The model's scores over all its languages are kept with each, under a split with this prefix.
OVERALL = "overall_"

_CODE = r"[a-z]{2,3}(?:_(?:[a-z]{2}|arab|cyrl|deva|han[st]|latn))?"
_SIDES = (
    (rf"(?P<language>{_CODE})_(?P<metric>.+)", r"(?P<language>[a-z]+)_(?P<metric>.+)"),
    (rf"(?P<metric>.+?)_(?P<language>{_CODE})", r"(?P<metric>.+)_(?P<language>[a-z]+)"),
)
# Words that stand beside a metric's name, and are no language.
_QUALIFIERS = {
    "all", "at", "aux", "average", "avg", "balanced", "best", "ce", "char", "ctc", "em", "ema", "exact", "kl",
    "las", "lm", "macro", "map", "match", "max", "mcc", "mean", "median", "micro", "min", "mlm", "mrr", "neg",
    "overall", "per", "reg", "score", "std", "sum", "token", "top", "total", "uas", "weighted", "word",
    "box", "cls", "dfl", "obj", "rle", "seg", "sem",  # the parts of a detector's loss
}  # fmt: skip

Reading = dict[Series, tuple[str, Series]]  # as logged -> its language, and its name there


def with_tracked_language(run: Run) -> Run:
    values = (run.hyperparameters or {}) if run.tracker_name else {}
    if not (named := {name: spelled(value) for name, value in values.items() if is_language(name) and value}):
        return run
    reason = f"the run's parameter {' and '.join(named)}"
    return run.given(Proposal("language", "-".join(named.values()), Source.SETTINGS, reason))


def split_by_language(run: Run, notices: Notices, *, shared_model: bool) -> list[Run]:
    """One run a language, if the task is known to be of one model. Otherwise, say how to get them."""
    if "language" in run.stated:
        return [run]
    return run.divided(part for log in run.logs for part in _parts(log, notices, shared_model))


def _parts(log: Log, notices: Notices, shared_model: bool) -> list[tuple[Proposal | None, Log]]:
    path = str(log.path)
    if not (readings := _readings(list(log.series))):
        return [(None, log)]
    reading = max(readings, key=_likeness)
    languages = sorted(_languages(reading))
    if not shared_model:
        if sum(bool(re.fullmatch(_CODE, language)) for language in languages) > 1:
            what = f"If {some(languages, 4)} in scores' names are one model's languages, pass --shared-model"
            notices[what].append(path)
        return [(None, log)]
    for other in readings:
        if other != reading and _likeness(other) == _likeness(reading):
            raise ReplayError(
                f"In {path}, languages may be {some(languages, 3)} or {some(sorted(_languages(other)), 3)}."
                " Give the log a language column, or leave the other scores out with --map NAME=ignore."
            )
    scores: dict[str, dict[Series, Points]] = {language: {} for language in languages}
    for series, (language, name) in reading.items():
        if name in scores[language]:
            raise ReplayError(
                f"{path} has two scores that read as {' '.join(name)} of {language}. "
                "Leave one out with --map NAME=ignore."
            )
        scores[language][name] = log.series[series]
    for split, metric in log.series.keys() - reading.keys():
        if split == "train" or split.startswith(FINAL):
            name = split, metric
        else:
            name = OVERALL + split, metric
            notices[f"Scores that name no language are kept under the split {name[0]}"].append(metric)
        for own in scores.values():
            own.setdefault(name, log.series[split, metric])
    reason = "the names of its scores, as the task is of one shared model"
    return [
        (Proposal("language", language, Source.SCORE_NAME, reason), replace(log, series=own))
        for language, own in scores.items()
    ]


def _languages(reading: Reading) -> set[str]:
    return {language for language, _ in reading.values()}


def _likeness(reading: Reading) -> tuple[int, ...]:
    languages = _languages(reading)
    codes = [language.partition("_")[0] for language in languages if re.fullmatch(_CODE, language)]
    return sum(len(code) == 2 for code in codes), len(codes), len(languages)


def _readings(series: list[Series]) -> list[Reading]:
    """The language may be in the split's name, or before or after the metric's. Two must share a score."""
    in_splits = {one: found for one in series if (found := _in_split(*one))}
    readings = [in_splits]
    for patterns in _SIDES:
        readings.append({one: found for one in series if (found := _in_metric(*one, patterns))})
    sound = []
    for reading in readings:
        sharing = defaultdict(set)
        for language, name in reading.values():
            sharing[name].add(language)
        languages = {
            language
            for name, own in sharing.items()
            if len(own) > 1 and name[0] != "train"
            for language in own
        }
        # A language that was only tested, or has a metric of its own, stands where the others do.
        metrics = {metric for (_, metric), own in sharing.items() if own & languages}
        kept = {
            one: (language, name)
            for one, (language, name) in reading.items()
            if language in languages or name[1] in metrics or reading is in_splits
        }
        if languages:
            sound.append(kept)
    return sound


def _in_split(split: str, metric: str) -> tuple[str, Series] | None:
    """transformers names each evaluation set: `eval_de`, `eval_test_de`."""
    words = split.removeprefix(FINAL).split("_")
    language = "_".join(word for word in words if word not in SPLITS)
    named = next((SPLITS[word] for word in words if word in SPLITS), "dev")
    if not language or language in _QUALIFIERS:
        return None
    return language, (FINAL * split.startswith(FINAL) + named, metric)


def _in_metric(split: str, metric: str, patterns: tuple[str, ...]) -> tuple[str, Series] | None:
    for pattern in patterns:
        if found := re.fullmatch(pattern, metric):
            words = found["language"].split("_")
            if not any(word in _QUALIFIERS or known_direction(word) is not None for word in words):
                return found["language"], (split, metric_name(found["metric"]))
    return None
