"""Whether today's morph trainer is as accurate as release 0.1.0's, whose seed 1 is in the bundled curves.

Each side's score is the test accuracy at the best dev epoch of the first 300, averaged over the languages.
Our seed 1 makes the same random draws as the bundled one, so the two differ only by what rounding leads to.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

import replay
from trainers.spec import load_spec


def accuracies(warehouse: Path, task: str, languages: list[str], epochs: int) -> pl.DataFrame:
    picks = replay.pick(f"devset:{epochs}", warehouse=warehouse, task=task, language=languages)
    return picks.select("language", "seed", "test")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--languages", default=",".join(load_spec("morph").dev_languages or []))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=300)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--warehouse", type=Path, help="read the runs of this sweep, and train none")
    parser.add_argument("--task", default="morph", help="the name of that sweep")
    arguments = parser.parse_args()
    languages, epochs = arguments.languages.split(","), arguments.epochs

    with tempfile.TemporaryDirectory() as name:
        released, ours = Path(name, "released"), arguments.warehouse or Path(name, "ours")
        if not arguments.warehouse:
            command = [sys.executable, "-m", "replay", "sweep", "morph", "--data", arguments.data / "morph"]
            command += ["--languages", arguments.languages, "--dev-languages", "none", "--defer-test"]
            command += [f"--seeds={arguments.seeds}", f"--set=epochs={epochs}", "--name", arguments.task]
            command += ["--device", arguments.device, "-w", ours]
            subprocess.run(command, check=True)
        replay.import_logs(warehouse=released, bundled=True)
        before = accuracies(released, "morph", languages, epochs)
        now = accuracies(ours, arguments.task, languages, epochs)

    table = (
        now.group_by("language")
        .agg(seed_1=pl.col("test").filter(seed=1).first(), mean=pl.mean("test"), seed_sd=pl.std("test"))
        .join(before.filter(seed=1).select("language", released="test"), on="language")
        .with_columns(difference=pl.col("seed_1") - pl.col("released"))
        .sort("language")
    )
    if table.drop_nulls().height < len(languages):
        sys.exit("Each language needs a bundled run, and finished runs of seed 1 and at least one more.")
    with pl.Config(tbl_rows=-1, float_precision=3, tbl_hide_dataframe_shape=True):
        print(table)
    difference, spread = table.select(pl.mean("difference"), pl.col("seed_sd").pow(2).mean().sqrt()).row(0)
    print(f"mean paired difference: {difference:+.4f} (target: within the spread between seeds)")
    print(f"standard deviation between seeds: {spread:.4f} in a language")
    print(f"by which two seeds' means over these languages differ: {spread * (2 / table.height) ** 0.5:.4f}")


if __name__ == "__main__":
    main()
