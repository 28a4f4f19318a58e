"""Each policy as a plain loop, written from its description and sharing nothing with the SQL.

A curve is a list of (epoch, value), in order. Each function returns (epoch, stopped_at).
"""

import math
import statistics
from fractions import Fraction


def best(curve, sign, late=False):
    chosen = top = None
    for epoch, value in curve:
        if math.isfinite(value) and (top is None or sign * value > top or (late and sign * value == top)):
            chosen, top = epoch, sign * value
    return chosen


def until(curve, stop):
    return [(epoch, value) for epoch, value in curve if stop is None or epoch <= stop]


def devset(curve, sign, budget=None, extend=None, late=False):
    last = curve[-1][0]
    if budget is None:
        return best(curve, sign, late), last
    trained = budget
    while True:
        chosen = best(until(curve, trained), sign, late)
        if chosen is None or extend is None or trained - chosen >= extend:
            return chosen, trained if trained <= last else None
        trained += extend


def smoothed(curve, sign, window, centered=False, rule=(None, None)):
    stop = devset(curve, sign, *rule)[1]
    seen = until(curve, stop)
    averages = []
    for at, (epoch, value) in enumerate(seen):
        start = at - (window // 2 if centered else window - 1)
        near = [other for _, other in seen[max(0, start) : start + window] if math.isfinite(other)]
        if math.isfinite(value):
            averages.append((epoch, sum(map(Fraction, near)) / len(near)))
    return best(averages, sign), stop


def patience(curve, sign, wait, min_delta=0, warmup=0):
    curve, top, bad = curve[warmup:], -math.inf, 0
    for epoch, value in curve:
        score = sign * value if math.isfinite(value) else -math.inf
        bad = 0 if score > top + min_delta else bad + 1
        top = max(top, score)
        if bad and bad >= wait:
            return best(until(curve, epoch), sign), epoch
    return best(curve, sign), None


def keras(curve, sign, wait, min_delta=0, warmup=0, baseline=None):
    top = kept = None
    waited = 0
    for epoch, value in curve[warmup:]:
        waited += 1
        if top is None or sign * value - abs(min_delta) > top:
            top, kept = sign * value, epoch
            if baseline is None or sign * value - abs(min_delta) > sign * baseline:
                waited = 0
        elif waited >= wait:
            return kept, epoch
    return kept, None


def lightning(curve, sign, wait, min_delta=0):
    top, waited, kept, kept_score = -math.inf, 0, None, None
    for epoch, value in curve:
        score = sign * value
        if kept is None or score > kept_score:
            kept, kept_score = epoch, -math.inf if math.isnan(score) else score
        if not math.isfinite(score):
            return kept, epoch
        if score - min_delta > top:
            top, waited = score, 0
        else:
            waited += 1
            if waited >= wait:
                return kept, epoch
    return kept, None


def hf(curve, sign, wait, min_delta=0):
    top = kept = None
    waited = 0
    for epoch, value in curve:
        score = sign * value
        waited = 0 if top is None or (score > top and abs(score - top) > min_delta) else waited + 1
        top = -math.inf if top is None else top
        if score > top:
            top, kept = score, epoch
        if waited >= wait:
            return epoch if kept is None else kept, epoch
    return curve[-1][0] if kept is None else kept, None


def _generalization_losses(curve, sign):
    lowest = None
    for epoch, value in curve:
        if not math.isfinite(value):
            yield epoch, 0 if lowest is None else math.inf
            continue
        error = 1 - Fraction(value) if sign > 0 else Fraction(value)
        lowest = error if lowest is None else min(lowest, error)
        yield epoch, 0 if error == lowest else math.inf if lowest == 0 else 100 * (error / lowest - 1)


def gl(curve, sign, alpha):
    stop = next((epoch for epoch, loss in _generalization_losses(curve, sign) if loss > alpha), None)
    return best(until(curve, stop), sign), stop


def pq(curve, sign, train_loss, alpha, strip):
    usable = {
        epoch: Fraction(train_loss[epoch]) for epoch, _ in curve if 0 < train_loss.get(epoch, 0) < math.inf
    }
    if not usable:
        return None, None
    for count, (epoch, loss) in enumerate(_generalization_losses(curve, sign), start=1):
        if count % strip:
            continue
        losses = [usable.get(at) for at, _ in curve[count - strip : count]]
        if None not in losses and loss > alpha * 1000 * (sum(losses) / (strip * min(losses)) - 1):
            return best(until(curve, epoch), sign), epoch
    return best(curve, sign), None


def up(curve, sign, strips, strip):
    ends, streak = curve[strip - 1 :: strip], 0
    for at in range(1, len(ends)):
        (_, before), (epoch, now) = ends[at - 1 : at + 1]
        worse = not math.isfinite(now) or (math.isfinite(before) and sign * now < sign * before)
        streak = streak + 1 if worse else 0
        if streak == strips:
            return best(until(curve, epoch), sign), epoch
    return best(curve, sign), None


def train_loss(losses, last, threshold=None, wait=None, min_delta=0):
    lowest, bad = math.inf, 0
    for epoch, loss in losses:
        loss = loss if math.isfinite(loss) else math.inf
        bad = 0 if loss < lowest - min_delta else bad + 1
        lowest = min(lowest, loss)
        if (threshold is not None and loss <= threshold) or bad == wait:
            return epoch, epoch
    return last if losses else None, None


def devlang(others, sign, rule=(None, None), average=statistics.mean):
    """`others` holds each other development language's list of curves. Returns the unrounded epoch."""
    epochs = [[devset(curve, sign, *rule)[0] for curve in seeds] for seeds in others]
    if not epochs or any(None in seeds for seeds in epochs):
        return None
    return average([Fraction(sum(seeds), len(seeds)) for seeds in epochs])


def devlang_curve(others, sign, rule=(None, None)):
    seen = [
        [
            {
                epoch: value
                for epoch, value in until(curve, devset(curve, sign, *rule)[1])
                if math.isfinite(value)
            }
            for curve in seeds
        ]
        for seeds in others
    ]
    if not seen:
        return None
    shared = sorted(set.intersection(*(set(curve) for seeds in seen for curve in seeds)))
    means = [
        (epoch, sum(sum(Fraction(curve[epoch]) for curve in seeds) / len(seeds) for seeds in seen))
        for epoch in shared
    ]
    return best(means, sign)


def recorded(asked, epochs):
    """The epoch that an asked one leads to; None outside the recording."""
    wanted = math.floor(asked + Fraction(1, 2))
    if not min(epochs) <= wanted <= max(epochs):
        return None
    return min(epochs, key=lambda epoch: (abs(epoch - wanted), epoch))
