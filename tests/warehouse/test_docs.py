import shlex

import duckdb
import pytest

from ..docs import blocks
from .helpers import curve, write


@pytest.mark.parametrize(
    ("page", "warehouse", "dev"),
    [
        ("importing.md", "warehouse", [0.41, 0.58, 0.56]),
        ("recording.md", "warehouse", [0.41, 0.58, 0.75]),
        ("warehouse.md#exporting-and-merging", "merged", [0.41, 0.58]),
    ],
)
def test_the_examples_run(page, warehouse, dev, cli, root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REPLAY_WAREHOUSE", str(root))
    for name, language, text in blocks(page):
        if name:
            write(tmp_path / name, text)
        elif language == "sh":
            for line in text.splitlines():
                cli(*shlex.split(line)[1:])
        elif language == "sql":
            assert duckdb.execute(text).fetchall()
        else:
            exec(text, {})
    assert curve(tmp_path / warehouse) == list(enumerate(dev, 1))
