"""REPLAY_PLAIN_TORCH, for machines where numba does not work."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import replay

from ..tiny import EPOCHS

SCRIPT = """
import gc, sys
from pathlib import Path
gc.disable()
sys.modules["numba"] = sys.modules["llvmlite"] = None
from tests.trainers.tiny import train
for task in sys.argv[3:]:
    train(Path(sys.argv[1]), Path(sys.argv[2]), task)
"""


def test_every_model_learns_and_is_scored_without_numba(root, tmp_path):
    tasks = ["morph", "transl", *["norm"] * bool(find_spec("onmt"))]
    command = [sys.executable, "-c", SCRIPT, root, tmp_path / "data", *tasks]
    environment = os.environ | {"REPLAY_PLAIN_TORCH": "1"}
    subprocess.run(command, cwd=Path(__file__).parents[3], env=environment, check=True)
    query = """SELECT task, count(*) FILTER (metric = 'accuracy' AND split = 'dev'),
                      arg_max(value, epoch) FILTER (metric = 'loss')
                      < arg_min(value, epoch) FILTER (metric = 'loss')
               FROM scores GROUP BY ALL ORDER BY ALL"""
    assert replay.sql(query, root).rows() == [(task, EPOCHS, True) for task in sorted(tasks)]
    assert replay.sql("SELECT DISTINCT provenance ->> 'kernels' FROM runs", root).item() == "false"
