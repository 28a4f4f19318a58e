import sys

import pytest

from warehouse import import_logs
from warehouse.errors import ReplayError
from warehouse.importers.read import formats

from ..helpers import query, write

NEW_FORMAT = """
from ..log_file import Format
from ..table import Table

def read(file):
    scores = file.json_object["held_out"]
    records = [(epoch, {"epoch": epoch, "dev_acc": score}) for epoch, score in enumerate(scores, 1)]
    return Table.of_records(file.path, "MyTrainer", records)

FORMAT = Format(("mytrainer.out",), lambda file: "held_out" in file.json_object, read)
"""


@pytest.fixture
def new_format(tmp_path, monkeypatch):
    folder = write(tmp_path / "formats/mytrainer.py", NEW_FORMAT).parent
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(folder)])
    formats.all_formats.cache_clear()
    yield
    formats.all_formats.cache_clear()
    sys.modules.pop(f"{formats.__name__}.mytrainer", None)


def test_a_new_file_is_searched_for_and_asked_before_the_general_formats(new_format, root, tmp_path):
    write(tmp_path / "runs/basque/seed2/MyTrainer.out", '{"held_out": [0.25, 0.5]}')
    import_logs(tmp_path / "runs", warehouse=root)
    rows = query(root, "SELECT task, language, seed, epoch, value FROM scores ORDER BY epoch")
    assert rows == [("runs", "basque", 2, 1, 0.25), ("runs", "basque", 2, 2, 0.5)]


def test_a_folder_without_logs_is_told_what_is_searched_for(new_format, root, tmp_path):
    write(tmp_path / "runs/notes.txt", "epoch,dev_acc\n1,0.5\n")
    with pytest.raises(ReplayError, match=r"Found no logs.*\*\.csv.*mytrainer\.out"):
        import_logs(tmp_path / "runs", warehouse=root)
