"""What the studies' sweeps share."""

import argparse
import subprocess
import sys
from pathlib import Path

import polars as pl


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("warehouse", type=Path)
    arguments.add_argument("--data", type=Path, required=True, help="the folder with morph, norm and transl")
    return arguments


def command(warehouse: Path, *words: object) -> None:
    subprocess.run([sys.executable, "-m", "replay", *map(str, words), "-w", warehouse], check=True)


def require_scores(picks: pl.DataFrame) -> None:
    if picks["test"].has_nulls() or not picks["finished"].all():
        raise SystemExit("Some picks have no score. Nothing was exported or pruned.")
