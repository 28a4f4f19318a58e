"""A warehouse with every awkward kind of task, and a way to read a report without a browser."""

import base64
import gzip
import json
import random
import re

from tests.replay.build import Run, insert_task
from warehouse.database.opening import writing

ODD_NAMES = ["</script>", "<b>x", "עברית", "=1+1", "%{x} $a$ &amp;", "007"]
LANGUAGES = [*ODD_NAMES, "Ärabic", "short"]
POLICIES = ("devset", "devlang", "patience:4")


def accuracy_run(language, seed, length, rng):
    """Learns towards a plateau. Accuracy is the share of 40 recorded outcomes."""
    outcomes = {
        split: [
            "".join(str(int(rng.random() < 0.7 * min(1, epoch / 8))) for _ in range(40))
            for epoch in range(1, length + 1)
        ]
        for split in ("dev", "test")
    }
    dev, test = ([bits.count("1") / 40 for bits in outcomes[split]] for split in ("dev", "test"))
    return Run(language, dev, test, seed=seed, outcomes=outcomes)


def build(root):
    rng = random.Random(0)
    # "short" ends before DevLang's epoch, and one seed of "007" ends sooner than the other.
    lengths = {("short", 0): 4, ("short", 1): 4, ("007", 1): 12}
    accuracy = [
        accuracy_run(language, seed, lengths.get((language, seed), 16), rng)
        for language in LANGUAGES
        for seed in (0, 1)
    ]

    def losses(first):
        return {step: 1 + 2 * rng.random() for step in range(first, 3000, 400)}

    steps = [
        Run(language, losses(first), losses(first)) for language, first in (("a", 0), ("b", 130), ("c", 70))
    ]
    steps[0].test[400] = float("nan")
    steps.append(Run("going", losses(0), losses(0), status="running"))
    dev_only = [Run(language, [rng.random() for _ in range(9)]) for language in "xyz"]
    with writing(root) as db:
        insert_task(db, accuracy, task="a <i>")
        insert_task(
            db, steps, task="b", metric="perplexity", higher=False, unit="step", dev_languages=["a", "b", "c"]
        )
        insert_task(db, dev_only, task="c")
    return root


def views(path):
    packed = re.search(r'<script id="views"[^>]*>(.*?)</script>', path.read_text(encoding="utf-8"))[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))["views"]


def number(text):
    """The first number in what a reader sees."""
    return float(re.search(r"[+-]?[\d.]+", text.replace("−", "-").replace(",", ""))[0])
