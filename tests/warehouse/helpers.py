import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager

import numpy as np

from warehouse import Recorder
from warehouse.database.opening import reading
from warehouse.database.repository import COMBINATION_TABLES, RUN_TABLES
from warehouse.keys import KEY
from warehouse.storage.journals.combination_log import store_combination
from warehouse.storage.layout import DATABASE

from ..releases.format1 import questions


def query(root, sql, *parameters):
    with reading(root) as db:
        return db.execute(sql, parameters).fetchall()


def curve(root, split="dev", metric="accuracy"):
    sql = "SELECT epoch, value FROM scores WHERE split = ? AND metric = ? ORDER BY epoch"
    return query(root, sql, split, metric)


def all_scores(root):
    """As text, so that NaN equals NaN."""
    return query(root, "SELECT * REPLACE (value::VARCHAR AS value) FROM scores ORDER BY ALL")


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


_EVERYTHING = " UNION ALL ".join(
    [
        *(f"SELECT '{table}', t::VARCHAR FROM {table} t" for table in ("tasks", "metrics")),
        "SELECT 'runs', t::VARCHAR FROM (SELECT * EXCLUDE (run_id, segment) FROM run_index) t",
        *(
            f"""SELECT '{table}', t::VARCHAR
                FROM (SELECT {KEY}, own.* EXCLUDE (run_id)
                      FROM {table} own JOIN run_index USING (run_id)) t"""
            for table in RUN_TABLES + COMBINATION_TABLES
        ),
    ]
)


def everything(root):
    """All that any answer can depend on."""
    return sorted(query(root, _EVERYTHING))


def rebuilt(root):
    """The same, from a copy of the files alone."""
    with tempfile.TemporaryDirectory() as folder:
        return everything(shutil.copytree(root, f"{folder}/w", ignore=shutil.ignore_patterns("*.duckdb*")))


@contextmanager
def notebook(root, read_only=False):
    hold = f"import duckdb, sys; d = duckdb.connect(sys.argv[1], {read_only}); print(flush=True); input()"
    command = [sys.executable, "-c", hold, root / DATABASE]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process
        process.communicate(b"\n")


def record(root, values, task="t", language="a", first=1, **options):
    with Recorder(task, language, warehouse=root, **options) as run:
        for epoch, value in enumerate(values, first):
            run.record(epoch, dev={"accuracy": value}, weights={"w": np.float32([epoch, value])})


def combine(root, key, *epochs, split="dev", value=0.5):
    store_combination(
        root, key, str(epochs), method="average", epochs=epochs, weights=[1 / len(epochs)] * len(epochs),
        scores={split: {"accuracy": value}}, outcomes={split: [True, False]},
    )  # fmt: skip


def format_1(folder):
    """The warehouse that version 0.1.0 wrote."""
    questions.unpack(folder)
    return folder / "replay-warehouse"
