"""Whether a combination of checkpoints can stand in for the dev set."""

import json
from functools import cache
from pathlib import Path

import polars as pl

from ..pages import Row
from ..paired import against, epochs, picks_of, score
from . import CHOICE, DEVELOPMENT, EPOCHS, TASK, other_tasks
from .candidates import COMBINED

CHOSEN = {group: choice["policy"] for group, choice in json.loads(CHOICE.read_text()).items()}
RULE = CHOSEN["combined"]
EQUAL_COST = f"devset:{RULE.rpartition('at=')[2]}"
RIVALS = ["devlang", CHOSEN["fixed"], "devset", EQUAL_COST, f"devset:{EPOCHS}"]
LATE_TIES = f"{EQUAL_COST},ties=late"
WITH_A_DEV_SET = [CHOSEN["top"], CHOSEN["soup"]]
AT_THE_END = [f"{policy},at={EPOCHS}" for policy in COMBINED]


@cache
def _on_other_languages(root: Path) -> dict[str, pl.DataFrame]:
    picks = picks_of(root, TASK, RULE, *RIVALS, LATE_TIES, *WITH_A_DEV_SET, f"fixed:{EPOCHS}", *AT_THE_END)
    return {policy: rows.filter(~pl.col("language").is_in(DEVELOPMENT)) for policy, rows in picks.items()}


def _against_first(root: Path, *policies: str) -> list[Row]:
    picks = _on_other_languages(root)
    return [
        {"Policy": policy}
        | score(picks[policy])
        | against(picks[policy], picks[policies[0]])
        | epochs(picks[policy])
        for policy in dict.fromkeys(policies)
    ]


def runs(root: Path) -> list[Row]:
    """The replication has every language."""
    trained, languages = (picks_of(root, task, "last:of=run")["last:of=run"] for task in (TASK, "morph"))
    is_development = pl.col("language").is_in(DEVELOPMENT)
    return [
        {
            "Languages": name,
            "Trained": f"{trained.filter(which).height} of {languages.filter(which).height}",
            "Epochs": f"{trained.filter(which)['epoch'].sum():,.0f}",
        }
        for name, which in {"development": is_development, "other": ~is_development}.items()
    ]


def beside_devset(root: Path) -> list[Row]:
    return _against_first(root, "devset", *RIVALS, RULE)


def gain_of_the_rule(root: Path) -> list[Row]:
    picks = _on_other_languages(root)
    return [{"Against": rival} | against(picks[RULE], picks[rival]) for rival in [*RIVALS, LATE_TIES]]


def other_windows(root: Path) -> list[Row]:
    return _against_first(root, f"devset:{EPOCHS}", f"fixed:{EPOCHS}", *AT_THE_END)


def with_a_dev_set(root: Path) -> list[Row]:
    return _against_first(root, "devset", *WITH_A_DEV_SET)


def carried_over(root: Path, task: str) -> list[Row]:
    choices = other_tasks.left_out_choices(root, task)
    picks = picks_of(root, task, "devset", "devlang", *choices["policy"])
    scored = pl.concat(picks.values())
    rows = {"devset": picks["devset"], "devlang": picks["devlang"]}
    for group in choices.partition_by("group"):
        counts = group["policy"].value_counts().sort("count", "policy", descending=[True, False]).rows()
        label = "; ".join(policy + f" ({count})" * (len(counts) > 1) for policy, count in counts)
        rows[label] = scored.join(group, on=["language", "policy"], how="semi")
    return [
        {"Policy": label} | score(chosen) | against(chosen, picks["devset"]) | epochs(chosen)
        for label, chosen in rows.items()
    ]
