"""What version 0.1.0 stored still opens and gives its answers, and a program written for it still runs."""

import shutil
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import pytest

import replay
import warehouse
from replay.policies import specs
from warehouse.errors import ReplayError

from .answers import LOSS_TOLERANCE, assert_holds, read_answers
from .format1 import program, questions

ANSWERS = read_answers(questions.HERE)

TRAINING = ("predict", "resume", "checkout nmt", "rescoring", "sweeping", "demo_and_data")
LIBRARIES = {"nmt": "onmt", "lightning": "lightning", "transformers": "transformers"}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format1")
    questions.unpack(folder)
    return folder


@pytest.fixture(scope="module")
def migrated(unpacked, tmp_path_factory):
    folder = shutil.copytree(unpacked, tmp_path_factory.mktemp("migrated"), dirs_exist_ok=True)
    replay.sql("FROM runs", folder / "replay-warehouse")
    return folder


@pytest.fixture
def root(request, tmp_path, monkeypatch):
    """The warehouse of a fresh copy of the study, which is the working folder."""
    study = request.getfixturevalue(getattr(request, "param", "unpacked"))
    shutil.copytree(study, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "replay-warehouse"


def require_libraries(name):
    needed = [library for word, library in LIBRARIES.items() if word in name]
    for library in needed + ["torch"] * name.startswith(TRAINING):
        if find_spec(library) is None:
            pytest.skip(f"needs {library}")


def with_released_defaults(texts, parse=specs.parse):
    """The policies under their labels, with the parameters that CHANGELOG.md gives as the way back."""
    return tuple(
        policy.also({"exhausted": "score"} | ({"of": "run"} if policy.label == "last" else {}))
        for policy in parse(texts)
    )


def assert_released_answer(cli, name):
    with mock.patch.object(specs, "parse", with_released_defaults):
        found, released = questions.QUESTIONS[name](cli), ANSWERS[name]
    if name.startswith("compare"):
        found, released = without_own_work(found, released)
        found, released = without_changed_statistics(found), without_changed_statistics(released)
    assert_holds(found, released, name)


def without_own_work(found, released):
    """`stepping` has dev scores only, on which devset selects. It keeps its score, but has no difference."""
    names = [name for name, _ in found["columns"]]
    for ours, theirs in zip(found["rows"], released["rows"], strict=True):
        if ours[0] == "stepping":
            assert ours[names.index("delta")] is None
            if ours[1] == "devset":
                assert_holds(ours[: names.index("delta")], theirs[: names.index("delta")])
    return (
        table | {"rows": [row for row in table["rows"] if row[0] != "stepping"]}
        for table in (found, released)
    )


def without_changed_statistics(table):
    """Intervals now come from the test. The oracle is not tested, and so has left Holm's family."""
    names = [name for name, _ in table["columns"]]
    family = {"p_value"} if any("oracle" in row for row in table["rows"]) else set()

    def blanked(row):
        changed = {"ci_low", "ci_high", *family, *["p_uncorrected"] * ("oracle" in row)}
        return [None if name in changed else cell for name, cell in zip(names, row, strict=True)]

    return table | {"rows": list(map(blanked, table["rows"]))}


def of_tasks(table, tasks):
    return table | {"rows": [row for row in table["rows"] if row[0] in tasks]}


def questions_with_their_copies():
    """The first of each kind meets the warehouse as it was stored. The rest are spared migrating it again."""
    kinds = set()
    for name in (name for name in ANSWERS if not name.startswith("resume")):
        yield pytest.param(name, "migrated" if name.split()[0] in kinds else "unpacked", id=name)
        kinds.add(name.split()[0])


@pytest.mark.parametrize(("name", "root"), list(questions_with_their_copies()), indirect=["root"])
def test_the_answer_is_the_released_one(cli, name):
    require_libraries(name)
    assert_released_answer(cli, name)


@pytest.mark.parametrize("task", questions.SWEEPS)
def test_a_sweep_goes_on_from_its_stored_state(cli, task):
    name = f"resume {task}"
    require_libraries(name)
    assert questions.QUESTIONS[name](cli) == pytest.approx(ANSWERS[name], rel=LOSS_TOLERANCE)

    # The stored epochs were trained with other seeds, so training them again would show here.
    for view in ("scores", "checkpoints", "predictions"):
        released = ANSWERS[f"view {view}"]
        epochs = {tuple(row[:5]) for row in released["rows"]}
        found = questions.view(cli, view)
        assert_holds(found | {"rows": [row for row in found["rows"] if tuple(row[:5]) in epochs]}, released)
    assert replay.sql(f"SELECT DISTINCT status FROM runs WHERE task = '{task}'").rows() == [("complete",)]
    cli("check")


@pytest.mark.parametrize("source", ["logs/parsing", "logs/trials", "exported"])
def test_importing_the_same_files_again_changes_nothing(cli, source):
    try:
        summary = warehouse.import_logs(source)
    except ReplayError:
        # Trials that were read as seeds may be refused, but never stored a second time as something else.
        assert source == "logs/trials"
    else:
        assert summary.runs and not summary.added
    assert replay.sql("FROM runs").height == len(ANSWERS["view runs"]["rows"])
    assert_released_answer(cli, "view scores")


def test_an_old_export_is_added_to(cli):
    before = {path: path.read_bytes() for path in Path("exported").iterdir()}
    cli("export", "exported", "--task", "parsing", "--task", "trials")
    assert {path: path.read_bytes() for path in before} == before
    shutil.rmtree("replay-warehouse")
    cli("import", "exported")
    tasks = ("parsing", "trials")
    assert_holds(of_tasks(questions.view(cli, "scores"), tasks), of_tasks(ANSWERS["view scores"], tasks))


def test_an_old_warehouse_merges_into_a_new_one(cli, root):
    root.rename("old")
    cli("import", "old")
    for name in ("view scores", "view checkpoints", "view predictions", "pick stated direction"):
        assert_released_answer(cli, name)
    cli("check")


def test_old_journals_rebuild_a_lost_database(cli, root):
    (root / "warehouse.duckdb").unlink()
    for view in ("scores", "checkpoints", "predictions"):
        journalled = of_tasks(ANSWERS[f"view {view}"], {*questions.SWEEPS, "tagging", "stepping"})
        assert_holds(questions.view(cli, view), journalled, view)


@pytest.mark.filterwarnings("ignore:::lightning")
@pytest.mark.parametrize("part", program.PARTS, ids=lambda part: part.__name__)
def test_the_released_program_runs(cli, part):
    require_libraries(part.__name__)
    part(cli)
