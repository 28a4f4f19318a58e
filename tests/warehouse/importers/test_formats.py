"""The format that docs/contributing.md adds, exactly as it stands there."""

import re
import sys
from pathlib import Path

import pytest

from warehouse import import_logs
from warehouse.errors import ReplayError
from warehouse.importers.read import formats

from ..helpers import query, write

REPOSITORY = Path(__file__).parents[3]
PAGE = (REPOSITORY / "docs/contributing.md").read_text()
(SOURCE_PATH, SOURCE), (_, TEST) = re.findall(
    r"`(\S*mytrainer\.py)`:\n\n```python\n(.*?)```", PAGE, re.DOTALL
)


@pytest.fixture(autouse=True)
def new_format(tmp_path, monkeypatch):
    folder = write(tmp_path / "formats/mytrainer.py", SOURCE).parent
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(folder)])
    formats.all_formats.cache_clear()
    yield
    formats.all_formats.cache_clear()
    sys.modules.pop(f"{formats.__name__}.mytrainer", None)


def passes(first, *scores):
    lines = (f"pass {number}: held-out accuracy {score}\n" for number, score in enumerate(scores, first))
    return "MyTrainer 1.0\n" + "".join(lines)


def test_the_page_names_the_right_folder_and_its_test_passes(root, tmp_path):
    assert (REPOSITORY / SOURCE_PATH).parent.samefile(Path(formats.__file__).parent)
    exec(TEST, names := {})
    names["test_each_pass_is_an_epoch"](root, tmp_path)


def test_a_new_format_is_searched_for_joined_and_labelled_like_any_other(cli, root, tmp_path):
    run = tmp_path / "runs/seed2"
    write(run / "version_0/MyTrainer.log", passes(1, 0.25, 0.5))
    write(run / "version_1/MyTrainer.log", passes(3, 0.75, 0.625))
    options = [tmp_path / "runs", "--language", "basque"]
    assert "version_1 resumes version_0" in cli("import", *options, "--dry-run").out
    assert "2 MyTrainer files" in cli("import", *options).out
    assert query(root, "SELECT task, language, seed FROM runs") == [("runs", "basque", 2)]
    assert [row["epoch"] for row in cli("pick", "devset", "--format", "json").json()] == [3]


def test_a_folder_without_logs_is_told_what_is_searched_for(root, tmp_path):
    write(tmp_path / "runs/notes.txt", "epoch,dev_acc\n1,0.5\n")
    with pytest.raises(ReplayError, match=r"Found no logs.*\*\.csv.*mytrainer\.log"):
        import_logs(tmp_path / "runs", warehouse=root)
