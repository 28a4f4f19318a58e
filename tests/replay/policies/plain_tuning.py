"""Each tuning rule as a plain loop, written from its description and sharing nothing with the SQL.

A rule gives each run a score, or None where it cannot win. `picked` maps a run to its epoch, or None.
"""

import itertools
import math
import statistics
from fractions import Fraction

from . import plain


def finite(value):
    return value is not None and math.isfinite(value)


def mean(values):
    values = list(values)
    return sum(map(Fraction, values)) / len(values) if values and all(map(finite, values)) else None


def dev(runs, picked, sign):
    return lambda run: mean([sign * run.dev.get(picked(run), math.nan)])


def over_seeds(runs, language, config, config_score):
    own = [run for run in runs if run.language == language]
    found = {run.seed: config_score(run) for run in own if run.config == config}
    return mean(found.get(seed) for seed in {run.seed for run in own})


def dev_mean(runs, picked, sign):
    return lambda run: over_seeds(runs, run.language, run.config, dev(runs, picked, sign))


def devlang(runs, picked, sign, teachers=None):
    """`teachers` gives the languages that a target learns from."""
    devset = dev(runs, lambda run: plain.best(sorted(run.dev.items()), sign), sign)
    languages = {run.language for run in runs}

    def config_scores(target):
        others = teachers(target) if teachers else languages - {target}
        configs = sorted({run.config for run in runs})
        return {
            config: mean(over_seeds(runs, other, config, devset) for other in others) for config in configs
        }

    each = {language: config_scores(language) for language in languages}

    def config_score(run):
        own = each[run.language]
        winner = best(own, own.get)
        present = {other.config for other in runs if (other.language, other.seed) == (run.language, run.seed)}
        return own[run.config] if winner in present else None

    return config_score


def best(candidates, config_score):
    """The first of the best."""
    return max((one for one in candidates if config_score(one) is not None), key=config_score, default=None)


def searches(runs):
    found = {}
    for run in sorted(runs, key=lambda run: run.config):
        found.setdefault((run.language, run.seed), []).append(run)
    return found


def expected(search, config_score, test, trials):
    """The mean test score of the winner, over every subset of this size."""
    winners = [best(subset, config_score) for subset in itertools.combinations(search, trials)]
    scores = [test(winner) if winner else None for winner in winners]
    return statistics.fmean(scores) if scores and None not in scores else None
