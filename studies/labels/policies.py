"""The policies that PLAN.md names."""

import json

from . import HERE

CHOSEN: dict[str, str] = json.loads((HERE / "choice.json").read_text())["chosen"]
ONE_RUN, FIT = CHOSEN["cost of one run"], CHOSEN["fit"]
ON_FOLDS = ["holdout", "holdout:ties=late", "refit", "refit:ties=late", "cv"]
SEED_VOTES = [f"{FIT},runs=2", f"{FIT},runs=3", FIT]
MORPH = [*ON_FOLDS, "devlang", CHOSEN["fixed"], CHOSEN["average"], CHOSEN["vote"], ONE_RUN, *SEED_VOTES]
MORPH = [*dict.fromkeys(MORPH)]
# A quarter of the run, and fit's five checkpoints, whatever the task's epochs.
NORM_ONE_RUN, NORM_FIT = "vote:4", "vote:5,seeds=vote"
NORM = [*ON_FOLDS, "last", NORM_ONE_RUN, NORM_FIT]
ALL_LABELS_VOTE = "vote:10"
