import gc
import json
import logging
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from replay.cli.main import main

# Sweeps and reports are slow to make, and tests of several packages read them.
pytest_plugins = [
    "tests.open_databases",
    "tests.replay.results.report_fixtures",
    "tests.trainers.tiny_fixtures",
    "tests.trainers.toy_fixtures",
]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# Tests run side by side; a thread pool in each would only make them fight.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.pop("REPLAY_WAREHOUSE", None)
# The Makefile's allocator is for pytest's workers. What they start has the system's, as users do.
if "PYTEST_XDIST_WORKER" in os.environ and "tcmalloc" in os.environ.get("LD_PRELOAD", ""):
    del os.environ["LD_PRELOAD"]

# As the command does. Torch and its kin have a million objects, which each search would go through.
gc.set_threshold(100_000)

# `make quick` runs the tests whose ids begin so. All others are marked `slow`.
QUICK = (
    "tests/analysis/test_comparison.py",
    "tests/analysis/test_resampling.py",
    "tests/analysis/test_tables.py",
    "tests/replay/checkpoints/combining/test_averaging.py",
    "tests/replay/checkpoints/combining/test_swept.py::test_an_averages_score",
    "tests/replay/cli/test_command.py::test_every_command",
    "tests/replay/engine/test_picks.py",
    "tests/replay/engine/test_rank.py",
    "tests/replay/policies/test_against_plain.py",
    "tests/replay/results/test_report.py::test_lower_is_better",
    "tests/replay/test_options.py",
    "tests/test_links.py",
    "tests/trainers/data/test_readers.py",
    "tests/trainers/data/test_spec.py",
    "tests/trainers/sweep/test_sweep.py::test_every_epoch",
    "tests/warehouse/importers/test_formats.py",
    "tests/warehouse/importers/test_tool_logs.py",
    "tests/warehouse/storage/",
)

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the real data in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def shipped(tmp_path_factory):
    """A warehouse with the bundled curves that two studies' pages are made from."""
    from studies.pages import import_curves

    return import_curves(tmp_path_factory.mktemp("shipped"))


@pytest.fixture
def root(tmp_path):
    """A warehouse folder that does not exist yet."""
    return tmp_path / "warehouse"


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return request.param


class Result(NamedTuple):
    code: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(root, capsys, monkeypatch):
    """Runs `replay ARGS` in this process, on `root`. The exit code must be as `ok` says."""

    def run(*args, ok=True):
        capsys.readouterr()
        monkeypatch.setenv("REPLAY_WAREHOUSE", str(root))
        monkeypatch.setattr(sys, "argv", ["replay", *map(str, args)])
        try:
            main()
            code = 0
        except SystemExit as stop:
            code = stop.code or 0
        finally:
            # Give the loggers back to pytest's caplog.
            for package in ("replay", "warehouse"):
                logging.getLogger(package).handlers.clear()
                logging.getLogger(package).propagate = True
        out, err = capsys.readouterr()
        result = Result(1, out, f"{err}{code}\n") if isinstance(code, str) else Result(code, out, err)
        assert (result.code == 0) == ok, result.err
        return result

    return run


def pytest_itemcollected(item):
    if not item.nodeid.startswith(QUICK):
        item.add_marker("slow")


def pytest_collection_finish():
    gc.freeze()


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a GPU")


def pytest_runtest_call(item):
    """Training flushes subnormal numbers to zero, and Hypothesis refuses to draw floats while that lasts."""
    if item.get_closest_marker("hypothesis") and "torch" in sys.modules:
        sys.modules["torch"].set_flush_denormal(False)
