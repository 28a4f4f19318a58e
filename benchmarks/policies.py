"""How fast policies replay, as whole commands: python -m benchmarks.policies [--runs N]

The peers are a bare DuckDB process that takes each run's maximum, and Optuna's PatientPruner.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from warehouse.database.opening import reading, writing
from warehouse.storage.layout import DATABASE

EPOCHS = 500
SEEDS = 5
PATIENCE = 20
OPTUNA_RUNS = 200
# The search has as many rows as the other task, in shorter runs.
SEARCH_EPOCHS = 100
CONFIGS = 100

# Curves rise to a plateau at their own pace, with noise, in steps of a thousandth as accuracies do.
FILL = """
INSERT INTO tasks (task) VALUES ('bench');
INSERT INTO metrics VALUES ('bench', 'accuracy', true), ('bench', 'loss', false);
INSERT INTO run_index (run_id, task, language, seed, phase, config, status, origin)
SELECT run, 'bench', 'language-' || run // {configs} // {seeds}, run // {configs} % {seeds}, 'main',
       CASE WHEN {configs} = 1 THEN '' ELSE 'config-' || run % {configs} END, 'complete', 'import'
FROM range({runs}) AS runs(run);
"""
SERIES = """
INSERT INTO score_values
SELECT run, '{split}', '{metric}', epoch,
       round({sign} * 0.8 * (1 - exp(-epoch / (20 + hash(run) % 100))) + {start}
             + hash(run, epoch, '{split}') % 1000 / 20000, 3)
FROM (SELECT row // {epochs} AS run, row % {epochs} + 1 AS epoch FROM range({rows}) AS rows(row))
"""
BARE = """
import sys, duckdb
duckdb.connect(sys.argv[1], read_only=True).execute(
    "SELECT run_id, max(value) FROM score_values WHERE split = 'dev' AND metric = 'accuracy' GROUP BY run_id"
).fetchall()
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float


def build(root: Path, runs: int, epochs: int = EPOCHS, configs: int = 1) -> Path:
    with writing(root) as db:
        db.execute(FILL.format(runs=runs, seeds=SEEDS, configs=configs))
        for split, metric, sign, start in (
            ("dev", "accuracy", 1, 0),
            ("test", "accuracy", 1, 0),
            ("train", "loss", -1, 1),
        ):
            db.execute(
                SERIES.format(
                    split=split, metric=metric, sign=sign, start=start, epochs=epochs, rows=runs * epochs
                )
            )
    return root


def measure(repeats: int, *arguments: str | Path) -> Cost:
    """The quickest of several runs of a Python process, and the most memory that any took."""
    costs = []
    for _ in range(repeats):
        start = time.perf_counter()
        with tempfile.TemporaryFile() as errors:
            process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=errors)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                errors.seek(0)
                sys.exit(errors.read().decode())
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
        costs.append(Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak))
    return _quickest(costs)


def in_turns(repeats: int, *commands: Sequence[str | Path]) -> list[Cost]:
    """As `measure`, with the commands taking turns, so that a drift in the machine's speed falls on all."""
    rounds = [[measure(1, *command) for command in commands] for _ in range(repeats)]
    return [_quickest(costs) for costs in zip(*rounds, strict=True)]


def _quickest(costs: Sequence[Cost]) -> Cost:
    return min(costs)._replace(gigabytes=max(cost.gigabytes for cost in costs))


def optuna_seconds(root: Path, runs: int) -> float:
    """Optuna's time on a sample of the curves, scaled to all. It leaves each curve at its stop."""
    import optuna

    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with reading(root) as db:
        curves = db.execute(
            f"SELECT list(value ORDER BY epoch) FROM score_values "
            f"WHERE split = 'dev' AND run_id < {OPTUNA_RUNS} GROUP BY run_id"
        ).fetchall()
    start = time.perf_counter()
    study = optuna.create_study(direction="maximize", pruner=optuna.pruners.PatientPruner(None, PATIENCE))
    for (curve,) in curves:
        trial = study.ask()
        for epoch, value in enumerate(curve, start=1):
            trial.report(value, epoch)
            if trial.should_prune():
                break
        study.tell(trial, value)
    return (time.perf_counter() - start) * runs / len(curves)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20_000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    policies = ("devset", "devlang", f"patience:{PATIENCE}")

    def pick(policy: str, root: Path) -> Cost:
        return measure(options.repeats, "-m", "replay", "pick", policy, "-w", root)

    def beside_bare(root: Path, *names: str) -> list[Cost]:
        picks = (["-m", "replay", "pick", name, "-w", str(root)] for name in names)
        return in_turns(options.repeats, ["-c", BARE, root / DATABASE], *picks)

    def show(what: str, cost: Cost, result: str = "", target: str = "", met: bool = True) -> None:
        verdict = f"{target} ({'met' if met else 'MISSED'})" if target else ""
        print(
            f"{what:<36}{cost.seconds:8.2f}{cost.cpu_seconds:8.2f}{cost.gigabytes:7.2f}  "
            f"{result:<24}{verdict}",
            flush=True,
        )

    def against_bare(what: str, cost: Cost, bare: Cost, limit: int) -> None:
        ratio = cost.seconds / bare.seconds
        show(what, cost, f"{ratio:.1f} x bare", f"at most {limit} x", ratio <= limit)

    with tempfile.TemporaryDirectory() as folder:
        # Modules are compiled once, as in an installed package, whatever this shell says.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(Path(folder, "bytecode"))
        # In a process of its own: a child's peak memory starts from that of its parent.
        sizes = {
            "large": [options.runs],
            "tenth": [options.runs // 10],
            "paper": [60_000 // EPOCHS],
            "search": [options.runs * EPOCHS // SEARCH_EPOCHS, SEARCH_EPOCHS, CONFIGS],
        }
        for name, size in sizes.items():
            measure(1, "-c", f"from benchmarks.policies import *; build(Path({folder!r}, {name!r}), *{size})")
        large, tenth, paper, search = (Path(folder, name) for name in sizes)

        print(
            f"{f'{options.runs:,} runs of {EPOCHS} epochs':<36}"
            f"{'wall s':>8}{'CPU s':>8}{'GB':>7}  {'result':<24}target"
        )
        bare, *ours = beside_bare(large, *policies)
        show("bare DuckDB maximum", bare)
        costs = dict(zip(policies, ours, strict=True))
        for policy, limit in (("devset", 3), ("devlang", 4)):
            against_bare(f"pick {policy}", costs[policy], bare, limit)
        for policy in policies:
            small = pick(policy, tenth)
            ratio = costs[policy].seconds / small.seconds
            show(
                f"pick {policy}, a tenth",
                small,
                f"10 x rows: {ratio:.1f} x time",
                "at most 12 x",
                ratio <= 12,
            )
        for policy in policies:
            cost = pick(policy, paper)
            show(f"pick {policy}, 60,000 epochs", cost, "", "under 1 s", cost.seconds < 1)
        cost = measure(options.repeats, "-m", "replay", "--help")
        show("--help", cost, "", "under 0.5 s", cost.seconds < 0.5)
        peer, cost = optuna_seconds(large, options.runs), costs[policies[2]]
        ratio = peer / cost.seconds
        show(
            f"pick {policies[2]}",
            cost,
            f"{ratio:.0f} x Optuna ({peer:.0f} s)",
            "at least 200 x",
            ratio >= 200,
        )
        peak = max(costs.values(), key=lambda cost: cost.gigabytes)
        show("most memory", peak, "", "under 2 GB", peak.gigabytes < 2)

        print(f"\n{sizes['search'][0]:,} runs of {SEARCH_EPOCHS} epochs, in searches of {CONFIGS} configs")
        pruners = ("asha:order=name", "median:order=name")
        bare, tuned, *pruned = beside_bare(search, "devset", *pruners)
        show("bare DuckDB maximum", bare)
        against_bare("pick devset", tuned, bare, 3)
        show("its memory", tuned, "", "under 2 GB", tuned.gigabytes < 2)
        for policy, cost in zip(pruners, pruned, strict=True):
            ratio = cost.seconds / tuned.seconds
            show(f"pick {policy}", cost, f"{ratio:.1f} x devset", "at most 4 x", ratio <= 4)
            show("its memory", cost, "", "at most 1 GB", cost.gigabytes <= 1)
        for policy in ("devset:trials=10", "devlang", "asha", "median"):
            show(f"pick {policy}", measure(1, "-m", "replay", "pick", policy, "-w", search))


if __name__ == "__main__":
    main()
