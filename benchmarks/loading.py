"""How long the first command takes to bring many recorded runs into the database, and the next one."""

import argparse
import tempfile
import time
from pathlib import Path

from warehouse import Recorder
from warehouse.database.opening import reading
from warehouse.keys import RunKey
from warehouse.storage.journals import lines
from warehouse.storage.layout import RUN_JOURNAL, run_folder

EPOCHS = 50


def write_runs(root: Path, runs: int) -> None:
    """One run is recorded. The others are its journal under other keys, which spares a sync an epoch."""
    first = RunKey("bench", "language0", 0, "main")
    with Recorder(first.task, first.language, warehouse=root) as run:
        for epoch in range(1, EPOCHS + 1):
            run.record(epoch, train={"loss": 1 / epoch}, dev={"accuracy": 0.7}, test={"accuracy": 0.6})
    start, *others = lines.read_events(run_folder(root, first) / RUN_JOURNAL)
    rest = b"".join(map(lines.encode, others))
    for number in range(1, runs):
        key = first._replace(language=f"language{number // 10}", seed=number % 10)
        run_folder(root, key).mkdir()
        (run_folder(root, key) / RUN_JOURNAL).write_bytes(lines.encode(start | {"key": key}) + rest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5_000)
    runs = parser.parse_args().runs
    print(f"{f'{runs:,} recorded runs of {EPOCHS} epochs':<36}{'wall s':>8}{'CPU s':>8}  target")
    with tempfile.TemporaryDirectory(prefix="replay-benchmark-") as folder:
        write_runs(Path(folder), runs)
        for label, target in (("loading them", "10 s"), ("opening with nothing new", "")):
            wall, cpu = time.perf_counter(), time.process_time()
            with reading(folder) as db:
                [(stored,)] = db.execute("SELECT count(*) FROM scores").fetchall()
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            if stored != 3 * EPOCHS * runs:
                raise SystemExit(f"{3 * EPOCHS * runs:,} scores were recorded, and {stored:,} loaded.")
            print(f"{label:<36}{wall:>8.2f}{cpu:>8.2f}  {target}", flush=True)


if __name__ == "__main__":
    main()
