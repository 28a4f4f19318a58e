"""A task small enough to sweep in a test: three made-up languages that add a plural suffix."""

import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from replay.engine.run_lengths import devlang_epochs, rule_has_fired
from replay.own import coordinator, plan, spec, workers
from warehouse.database.opening import reading

SUFFIXES = {"aa": "s", "bb": "en", "cc": "lar"}
SPEC = """
model = "pointer-generator"
epochs = 4
extend = 2

[files]
train = "{language}.train"
dev = "{language}.dev"
test = "{language}.test"

[data]
columns = ["source", "target", "tags"]

[settings]
embedding_size = 8
hidden_size = 12
batch_size = 8
learning_rate = 0.03
dropout = 0.1
"""


def write_task(folder):
    folder.mkdir(exist_ok=True)
    for language, suffix in SUFFIXES.items():
        rng = random.Random(language)
        for split, size in {"train": 32, "dev": 15, "test": 15}.items():
            lemmas = ["".join(rng.choices("abdik", k=rng.randint(1, 3))) for _ in range(size)]
            rows = [f"{x}\t{x}{suffix}\tN;PL" if rng.random() < 0.5 else f"{x}\t{x}\tN;SG" for x in lemmas]
            (folder / f"{language}.{split}").write_text("\n".join(rows) + "\n")
    (folder / "toy.toml").write_text(SPEC)
    return folder


@contextmanager
def in_this_process(runs):
    with ThreadPoolExecutor(1) as executor:
        try:
            yield workers.Workers(executor, 1)
        finally:
            executor.shutdown(cancel_futures=True)


def sweep(root, data, *overrides, policies=None, workers=in_this_process, **options):
    """The sweep without the cost of starting worker processes."""
    request = plan.Request(
        root, spec.load_spec(str(data / "toy.toml"), overrides), data, ["toy.toml"], **options
    )
    coordinator.Sweep(
        request, policies or coordinator.Policies(devlang_epochs, rule_has_fired), workers
    ).run()


def start(root, data, *arguments):
    """The real command, in a process group of its own."""
    command = [sys.executable, "-m", "replay", "sweep", data / "toy.toml", "--data", data, "-w", root]
    return subprocess.Popen(
        [*command, *arguments],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell's background jobs ignore Ctrl-C, and so would their children.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def query(root, sql):
    with reading(root) as db:
        return db.execute(sql).fetchall()


def recorded(root):
    """Everything that a sweep stores about its epochs."""
    views = ("scores", "checkpoints", "predictions")
    return {view: query(root, f"FROM {view} ORDER BY ALL") for view in views}


def lengths(root, phase="main"):
    return dict(query(root, f"SELECT language, max(epoch) FROM scores WHERE phase = '{phase}' GROUP BY ALL"))
