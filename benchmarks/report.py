"""The report's size, and the time to write it and to open it: at the paper's size, and far above.

python -m benchmarks.report [--keep DIR] [--only paper|large]
"""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import sync_playwright

from warehouse.database import writing

CHROMIUM_FLAGS = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip


class Task(NamedTuple):
    name: str
    languages: int
    seeds: int
    shortest: int
    longest: int
    dev_examples: int  # with per-example outcomes; 0 for none


STUDIES = {
    "paper": [
        Task("morph", 103, 1, 300, 900, 100),
        Task("norm", 9, 1, 50, 50, 6000),
        Task("transl", 5, 1, 20, 20, 1000),
    ],
    "large": [Task("large", 4000, 5, 500, 500, 0)],
}
TARGETS = {"paper": "under 10 MB; written in 5 s; usable in 3 s", "large": "opens"}


def build(root: Path, tasks: list[Task]) -> None:
    """Noisy curves that rise to a plateau. Hashes stand in for random numbers, so every build is the same."""
    with writing(root) as db:
        db.execute("CREATE TEMP MACRO chance(key) AS hash(key) % 100003 / 100003")
        for name, languages, seeds, shortest, longest, examples in tasks:
            lengths = (longest - shortest) // 100 + 1
            db.execute(
                f"""
                INSERT INTO tasks (task) VALUES ('{name}');
                INSERT INTO metrics VALUES ('{name}', 'accuracy', true);
                INSERT INTO run_index (task, language, seed, phase, status, origin)
                SELECT '{name}', 'language-' || language, seed, 'main', 'complete', 'import'
                FROM range({languages}) AS l(language), range({seeds}) AS s(seed) ORDER BY ALL;

                CREATE OR REPLACE TEMP VIEW points AS
                SELECT run_id, epoch, (0.15 + 0.7 * chance(language))
                       * (1 - exp(-epoch / ({shortest} * (0.08 + 0.2 * chance(language || 'pace')))))
                       * (1 - 0.08 * chance(run_id || '/' || epoch)) AS skill
                FROM (SELECT *, unnest(range(1, 1 + {shortest}
                                       + 100 * (hash(language) % {lengths})::INT)) AS epoch
                      FROM run_index WHERE task = '{name}');
                INSERT INTO score_values
                SELECT run_id, split, 'accuracy', epoch,
                       round(skill * (0.97 + 0.06 * chance(run_id || split || epoch)), 3)
                FROM points, (VALUES ('dev'), ('test')) AS splits(split) ORDER BY split, run_id, epoch;
                INSERT INTO outcomes
                SELECT run_id, split, epoch,
                       string_agg((chance(hash(run_id, split, example)) < skill
                           + 0.3 * (chance(hash(run_id, epoch, split, example)) - 0.5))::INT,
                           '' ORDER BY example)::BIT
                FROM points, (VALUES ('dev'), ('test')) AS splits(split), range({examples}) AS e(example)
                GROUP BY ALL
                """
            )


def write(root: Path, output: Path) -> tuple[float, float]:
    """The whole command's wall-clock and CPU seconds."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    command = [sys.executable, "-m", "replay", "report", "-w", str(root), "-o", str(output)]
    subprocess.run(command, check=True, capture_output=True)
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def browse(output: Path) -> tuple[float, float, float]:
    """Seconds until the first figure is drawn and until all are; milliseconds for a move of the slider."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        start = time.perf_counter()
        page.goto(output.as_uri())
        page.wait_for_selector("#differences .bars", state="attached", timeout=120_000)
        usable = time.perf_counter() - start
        page.wait_for_selector("body[aria-busy=false]", timeout=120_000)
        drawn = time.perf_counter() - start
        move = page.evaluate(
            """async () => {
                const start = performance.now();
                for (chosen.stop = 0; chosen.stop < 10; chosen.stop++) {
                    await drawStop();
                    await new Promise(requestAnimationFrame);
                }
                return (performance.now() - start) / 10;
            }"""
        )
        browser.close()
    return usable, drawn, move


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--keep", type=Path, help="keep the warehouses and reports in this folder, and reuse them"
    )
    parser.add_argument("--only", choices=STUDIES)
    options = parser.parse_args()
    print("study    runs    MB  write s  CPU s  usable s  all drawn s  slider ms  target")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute()
        for name in [options.only] if options.only else STUDIES:
            root, output = folder / name, folder / f"{name}.html"
            if not root.exists():
                build(root, STUDIES[name])
            wall, cpu = write(root, output)
            usable, drawn, move = browse(output)
            runs, size = (
                sum(task.languages * task.seeds for task in STUDIES[name]),
                output.stat().st_size / 1e6,
            )
            print(
                f"{name:6} {runs:6} {size:5.1f} {wall:8.1f} {cpu:6.1f} {usable:9.1f} {drawn:12.1f} "
                f"{move:10.0f}  {TARGETS[name]}"
            )


if __name__ == "__main__":
    main()
