"""The page on tasks, held to the code."""

import re
import shlex
from pathlib import Path

from tests.docs import text_of
from tests.trainers.models.cipher import examples
from trainers.models.settings import SETTINGS
from trainers.spec import DataFormat, Files, TaskSpec

OWN_TASK = text_of("tasks.md#a-task-of-your-own")
TASKS = text_of("tasks.md")


def block(language):
    return re.search(f"```{language}\n(.*?)```", OWN_TASK, re.DOTALL)[1]


def test_the_example_runs_and_learns(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("g2p.toml").write_text(block("toml"), encoding="utf-8")
    Path("lexicons").mkdir()
    for language in ("dutch", "french"):
        for split, size in {"train": 128, "dev": 20, "test": 20}.items():
            rows = [
                "".join(source.symbols) + "\t" + " ".join(f"{symbol}ː" for symbol in answer)
                for source, (answer,) in examples(size, seed=language + split)
            ]
            Path(f"lexicons/{language}_{split}.tsv").write_text("\n".join(rows), encoding="utf-8")

    sweep, compare = (shlex.split(line)[1:] for line in block("sh").splitlines())
    cli(*sweep, "--workers", 1)
    devset, devlang = cli(*compare, "--format", "json").json()
    assert (devset["runs"], devlang["runs"]) == (2, 2)
    assert devset["test"] > 0.7
    query = "SELECT prediction FROM predictions WHERE correct AND length(source) > 4 LIMIT 1"
    assert re.fullmatch(r"\wː( \wː)+", cli("sql", query, "--format", "json").json()[0]["prediction"])


def test_every_key_of_a_spec_is_documented():
    keys = {*TaskSpec.model_fields, *Files.model_fields, *DataFormat.model_fields}
    documented = re.findall(r"^\| `(\w+)` \|", OWN_TASK, re.MULTILINE)
    tables = re.findall(r"^### `\[(\w+)\]`", OWN_TASK, re.MULTILINE)
    assert keys <= {*documented, *tables}


def test_the_table_of_settings_gives_each_models_defaults():
    table = re.search(r"^\| Setting .*?\n\n", TASKS, re.DOTALL | re.MULTILINE)[0]
    header, _, *rows = (
        [cell.strip(" `") for cell in line.split("|")[1:-2]] for line in table.strip().split("\n")
    )
    for model, settings in SETTINGS.items():
        column = header.index(model)
        defaults = {key: str(value).removesuffix(".0") for key, value in settings().model_dump().items()}
        assert {row[0]: row[column] for row in rows if row[column]} == defaults
