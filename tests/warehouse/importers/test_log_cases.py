"""The shared log cases, judged by their own checker, with the command line run in this process."""

import runpy
import subprocess
from unittest.mock import ANY

import pytest

from ...conftest import SHARED

CASES = SHARED / "log-cases"
NAMES = sorted(path.parent.relative_to(CASES).as_posix() for path in CASES.rglob("case.json"))


@pytest.mark.skipif(not CASES.is_dir(), reason="needs the cases in ../shared")
@pytest.mark.parametrize("name", NAMES or ["none"])
def test_case(name, cli, monkeypatch):
    def in_process(command, cwd, **_):
        monkeypatch.chdir(cwd)
        result = cli(*command[1:], ok=ANY)
        return subprocess.CompletedProcess(command, result.code, result.out, result.err)

    monkeypatch.setattr(subprocess, "run", in_process)
    assert runpy.run_path(str(CASES / "check.py"))["check"](CASES / name, "replay") == []
