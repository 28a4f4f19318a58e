"""Joining a later log of a run to its earlier history."""

import dataclasses

import numpy as np

from ...errors import ReplayError
from ...keys import RunKey
from ..curves import Curve, History, Kind, Relation, is_telling, relate
from ..log import Notices, Run
from ..stored import WAREHOUSE
from .histories import RESTART_ADVICE, settle

_WORDS = {
    Kind.SAME: "has the same evaluations as",
    Kind.PREFIX: "agrees, as far as both go, with",
    Kind.CONTINUATION: "continues",
}


def history_of(runs: list[Run], unit: str, notices: Notices, *, replace: bool) -> tuple[Run, History]:
    """Logs with the same labels are one run, wherever they lie."""
    parts = sorted(((log, run) for run in runs for log in run.logs), key=lambda part: part[0].order)
    history, *others = (settle(log, run, unit, notices, replace=replace) for log, run in parts)
    joins = [reason for run in runs[1:] for reason in run.joins]
    for later in others:
        history, reason = join(runs[0].key, history, later, unit, notices, replace=replace)
        joins.append(reason)
    splits = sorted({split for split, _ in history.curves} - {"train"})
    if "dev" not in splits:
        hint = f" (if {splits[0]} is the dev set, pass --map {splits[0]}=dev)" if splits else ""
        notices[f"There are no dev scores to select on{hint}"].append(history.files[0])
    # Only now, since they bear on what is stored, and not on the run's other files.
    withdrawn = tuple(
        (series, Curve(np.ceil(getattr(points, unit)), points.value))
        for log, _ in parts
        for series, points in log.withdrawn
    )
    whole = runs[0].with_logs((log for log, _ in parts), *joins)
    return whole, dataclasses.replace(history, withdrawn=withdrawn)


def join(
    key: RunKey, earlier: History, later: History, unit: str, notices: Notices, *, replace: bool
) -> tuple[History, str]:
    """`earlier` up to where `later` departs from it, then `later`; and how the two are related."""
    earlier = _without_withdrawn(earlier, later)
    relations = _relations(earlier, later)
    departure = min((one.departs_at for one in relations if one.departs_at is not None), default=None)
    # What a resumed log repeats before it departs is sound, and so is all that came before.
    sound = earlier
    if departure is not None:
        sound = _before(earlier, departure)
        relations = _relations(sound, later)
    new, old = later.files[0], earlier.files[-1]
    evidence = None
    if departure is not None and _is_another_run(earlier, later, departure):
        evidence = f"gives {key} other scores from {unit} {departure:.0f} on than {old} does"
    elif any(one.kind is Kind.UNRELATED for one in relations):
        evidence = f"evaluates {key} in between the {unit}s of {old}"
    if evidence and replace:
        return later, f"{new} is another run than that of {old}, which --replace discards"
    if evidence:
        raise ReplayError(f"{new} {evidence}, so it seems to be another run. {_advice(old, departure)}")
    words = _WORDS.get(max((one.kind for one in relations), default=Kind.UNRELATED), "adds other scores to")
    if departure is not None:
        words = f"goes back to {unit} {departure:.0f} of"
        end = max(curve.at[-1] for curve in earlier.curves.values())
        what = f"A log departs from its run's history, as after a resume, and replaces those {unit}s"
        notices[what].append(f"{new} ({key}, back from {unit} {end:.0f} to {departure:.0f})")
    curves = dict(sound.curves)
    for series, curve in later.curves.items():
        curves[series] = _overlaid(curves[series], curve) if series in curves else curve
    joined = History(
        curves,
        {**sound.checkpoints, **later.checkpoints},
        tuple(dict.fromkeys(earlier.files + later.files)),
        sound.was_resumed or later.was_resumed,
        later.hyperparameters or earlier.hyperparameters,
        earlier.untrained_epoch if later.untrained_epoch is None else later.untrained_epoch,
    )
    return joined, f"{new} {words} the run in {old}, whose labels it has"


def first_change(old: History, new: History) -> int:
    """The first epoch whose scores the new history alters, takes away or comes to add at the end."""
    firsts = [max(curve.at[-1] for curve in old.curves.values()) + 1]
    for series, curve in old.curves.items():
        now = new.curves.get(series)
        firsts += list((np.delete(curve.at, relate(curve, now).in_earlier) if now else curve.at)[:1])
    return int(min(firsts))


def _advice(earlier_file: str, departure: float | None) -> str:
    relabel = (
        "Give it its own task, language, seed or config (--task, --language, --seed, --config, --layout)"
    )
    if earlier_file == WAREHOUSE:
        return f"{relabel}, or pass --replace to discard the stored run."
    return f"{relabel}." if departure is None else f"{RESTART_ADVICE} Or label the files with --layout."


def _relations(earlier: History, later: History) -> list[Relation]:
    old, new = earlier.evaluations, later.evaluations
    return [relate(old[series], new[series]) for series in old.keys() & new.keys()]


def _without_withdrawn(earlier: History, later: History) -> History:
    curves = dict(earlier.curves)
    for series, gone in later.withdrawn:
        if curve := curves.get(series):
            old = relate(curve, gone).in_earlier
            if series in later.curves:
                old = old[~np.isin(curve.at[old], later.curves[series].at)]
            curves[series] = Curve(np.delete(curve.at, old), np.delete(curve.value, old))
    return dataclasses.replace(earlier, curves={name: one for name, one in curves.items() if len(one.at)})


def _is_another_run(earlier: History, later: History, departure: float) -> bool:
    """Over all the series at once, since a flat or a sparse one says little by itself."""
    start = min(curve.at[0] for curve in earlier.evaluations.values())
    curves = later.evaluations.values()
    if min(curve.at[0] for curve in curves) > start or (later.was_resumed and departure > start):
        return False
    return not any(is_telling(curve.value[curve.at < departure]) for curve in curves)


def _before(history: History, end: float) -> History:
    curves = {series: one.where(one.at < end) for series, one in history.curves.items() if one.at[0] < end}
    return History(curves, {at: name for at, name in history.checkpoints.items() if at < end}, history.files)


def _overlaid(earlier: Curve, later: Curve) -> Curve:
    """Where they agree, the earlier digits stay."""
    relation, value = relate(earlier, later), later.value.copy()
    value[relation.in_later] = earlier.value[relation.in_earlier]
    at, first = np.unique(np.concatenate([later.at, earlier.at]), return_index=True)
    return Curve(at, np.concatenate([value, earlier.value])[first])
