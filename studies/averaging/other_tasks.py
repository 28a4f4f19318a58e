"""Trains norm and transl again for their weights, and scores what each language's fellows choose."""

from pathlib import Path

import polars as pl

import replay
from trainers.spec import load_spec

from ..sweeping import command, parser, require_scores
from . import CURVES, SEED
from .candidates import scaled_groups

TASKS = {"norm-again": "norm", "transl-again": "transl"}


def groups(task: str) -> dict[str, list[str]]:
    return scaled_groups(load_spec(TASKS[task]).epochs)


def left_out_choices(warehouse: Path, task: str) -> pl.DataFrame:
    """Each `group` and `language` with the `policy` of best mean dev accuracy in the other languages."""
    candidates = pl.DataFrame(
        [{"group": name, "policy": policy} for name, group in groups(task).items() for policy in group]
    )
    picks = replay.pick(*candidates["policy"], warehouse=warehouse, task=task, metric="dev/accuracy")
    if picks["dev"].has_nulls():
        raise SystemExit("Every candidate needs a dev score in every language.")
    # Rounded, so that sums that differ only by floating-point error tie.
    others = (pl.col("dev").sum().over("policy") - pl.col("dev")).round(9)
    return (
        candidates.join(picks, on="policy", maintain_order="left")
        .with_columns(others=others)
        .group_by("group", "language", maintain_order=True)
        .agg(pl.col("policy").get(pl.col("others").arg_max()))
    )


def main() -> None:
    arguments = parser(__doc__).parse_args()
    warehouse = arguments.warehouse
    for task, spec in TASKS.items():
        options = ["--name", task, "--seed", SEED, "--dev-languages", "none"]
        command(warehouse, "sweep", spec, "--data", arguments.data / spec, *options)
        chosen = left_out_choices(warehouse, task)["policy"]
        at_the_end = [p for p in groups(task)["combined"] if p.endswith(f"at={load_spec(spec).epochs}")]
        require_scores(replay.pick(*dict.fromkeys([*chosen, *at_the_end]), warehouse=warehouse, task=task))
        replay.export(CURVES, warehouse=warehouse, task=task)


if __name__ == "__main__":
    main()
