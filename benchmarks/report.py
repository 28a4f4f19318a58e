"""The report's size, and the time to write it and to open it: on the bundled curves, and on 20,000 runs.

python -m benchmarks.report [--keep DIR] [--only paper|large] [--repeats N]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

import replay
from warehouse.database.opening import writing

from .browsers import launch_chromium

# Timed in the page, from the start of navigation, since Playwright notices up to a second late.
STOPWATCH = """
window.milestones = ["#differences .bars", "body[aria-busy=false]"].map(async (selector) => {
    while (!document.querySelector(selector)) await new Promise(requestAnimationFrame);
    await new Promise((resume) => setTimeout(resume));  // until the frame is painted
    return performance.now() / 1000;
});
"""
TARGETS = {"paper": "under 10 MB; written in 5 s; usable in 3 s", "large": "opens"}
MEASURES = ("written, s", "CPU, s", "usable, s", "all drawn, s", "slider, ms")


def build_large(root: Path) -> None:
    """Noisy curves that rise to a plateau. Hashes stand in for random numbers, so every build is the same."""
    with writing(root) as db:
        db.execute(
            """
            CREATE TEMP MACRO chance(key) AS hash(key) % 100003 / 100003;
            INSERT INTO tasks (task) VALUES ('large');
            INSERT INTO metrics VALUES ('large', 'accuracy', true);
            INSERT INTO run_index (task, language, seed, phase, status, origin)
            SELECT 'large', 'language-' || language, seed, 'main', 'complete', 'import'
            FROM range(4000) AS l(language), range(5) AS s(seed) ORDER BY ALL;

            CREATE TEMP VIEW points AS
            SELECT run_id, epoch, (0.15 + 0.7 * chance(language))
                   * (1 - exp(-epoch / (40 + 100 * chance(language || 'pace'))))
                   * (1 - 0.08 * chance(run_id || '/' || epoch)) AS skill
            FROM run_index, range(1, 501) AS e(epoch);
            INSERT INTO score_values
            SELECT run_id, split, 'accuracy', epoch,
                   round(skill * (0.97 + 0.06 * chance(run_id || split || epoch)), 3)
            FROM points, (VALUES ('dev'), ('test')) AS splits(split) ORDER BY split, run_id, epoch
            """
        )


STUDIES = {"paper": lambda root: replay.import_logs(warehouse=root, bundled=True), "large": build_large}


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
        browser = launch_chromium(playwright)
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.add_init_script(STOPWATCH)
        page.goto(output.as_uri())
        usable, drawn = page.evaluate("Promise.all(milestones)")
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
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute()
        for name in [options.only] if options.only else STUDIES:
            root, output = folder / name, folder / f"{name}.html"
            if not root.exists():
                STUDIES[name](root)
            times = [(*write(root, output), *browse(output)) for _ in range(options.repeats)]
            runs = replay.sql("SELECT count(*) FROM runs WHERE phase = 'main'", root).item()
            print(f"{name}: {runs:,} runs, {output.stat().st_size / 1e6:.1f} MB. Target: {TARGETS[name]}")
            for label, taken in zip(MEASURES, zip(*times, strict=True), strict=True):
                print(f"  {label:14} median {median(taken):5.1f}, from {min(taken):.1f} to {max(taken):.1f}")


if __name__ == "__main__":
    main()
