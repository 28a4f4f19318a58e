import shutil
from pathlib import Path

import pytest

import replay
from replay.own import rescore
from warehouse.maintenance import removal
from warehouse.storage.journals.run_log import RunLog
from warehouse.storage.layout import RUN_JOURNAL, run_folder

from ...replay.checkpoints.test_checkout import DATA, TASKS
from ..tiny import EPOCHS, data_file, train, write_words


def stored(root, split):
    """The split's scores and predictions."""
    queries = (
        f"SELECT * EXCLUDE (split) FROM {view} WHERE split = '{split}' ORDER BY ALL"
        for view in ("scores", "predictions")
    )
    return [replay.sql(query, root).rows() for query in queries]


def scored(root, split):
    query = f"SELECT DISTINCT language, seed, phase, epoch FROM scores WHERE split = '{split}' ORDER BY ALL"
    return replay.sql(query, root).rows()


def journal(root, key):
    return (run_folder(root, key) / RUN_JOURNAL).read_bytes()


@pytest.mark.parametrize("task", TASKS)
def test_every_checkpoint_scores_again_exactly_as_recorded(cli, root, trained_run, task):
    trained_run(task)
    for split in ("dev", "test"):
        before = stored(root, split)
        assert len(before[0]) == 2 * EPOCHS
        cli("rescore", data_file(DATA, task, "aa", split), "--split", f"{split}-again")
        assert stored(root, f"{split}-again") == before == stored(root, split)
    assert replay.sql("SELECT status FROM runs", root).item() == "complete"


def test_policies_select_on_the_new_split_and_report_it(cli, root, trained_run):
    trained_run("morph")
    # These answers are the first epoch's own, so it is the best there and nowhere else.
    query = (
        "SELECT source, prediction FROM predictions WHERE epoch = 1 AND split = 'test' AND prediction <> ''"
    )
    rows = [source.replace("\t", f"\t{answer}\t") for source, answer in replay.sql(query, root).rows()]
    Path("new.tsv").write_text("\n".join(rows), encoding="utf-8")
    cli("rescore", "new.tsv", "--split", "new")
    [usual] = cli("pick", "devset", "--metric", "new/accuracy", "--format", "json").json()
    [new] = cli("pick", "devset", "--select-on", "new/accuracy", "--format", "json").json()
    assert (new["epoch"], new["dev"]) == (1, 1.0)
    assert usual["epoch"] > 1
    assert usual["test"] < 1
    assert cli("checkout", "devset", "--language", "aa", "--select-on", "new/accuracy").out.endswith(
        "epoch1\n"
    )


def test_it_resumes_and_adds_nothing_twice(cli, root, trained_run, monkeypatch):
    key = trained_run("morph")
    command = "rescore", "data/aa-test", "--split", "again"
    evaluate, calls = rescore.Scorer.evaluate, []

    def interrupted_once(scorer):
        calls.append(1)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return evaluate(scorer)

    with monkeypatch.context() as patched:
        patched.setattr(rescore.Scorer, "evaluate", interrupted_once)
        cli(*command, ok=False)
        assert scored(root, "again") == [("aa", 1, "main", 1)]
        assert "scored 2 checkpoints" in cli(*command).err
    assert stored(root, "again") == stored(root, "test")
    before = journal(root, key)
    assert "already scored" in cli(*command).err
    assert journal(root, key) == before


def test_it_catches_up_with_a_run_that_was_trained_on(cli, root, trained_run):
    key = trained_run("morph")
    cli("rescore", "data/aa-test", "--split", "again")
    with RunLog(root, key) as run:
        run.finish("interrupted")
    train(root, DATA, "morph", epochs=EPOCHS + 1)
    assert "scored 1 checkpoint" in cli("rescore", "data/aa-test", "--split", "again").err
    assert stored(root, "again") == stored(root, "test")


def test_no_split_is_overwritten(cli, root, trained_run):
    key = trained_run("morph")
    cli("rescore", "data/aa-test", "--split", "new")
    # This run comes first and lacks the split. It must not get other data under the same name.
    first = train(root, DATA, "morph", seed=0, epochs=1)
    before = journal(root, key), journal(root, first)
    assert "other examples" in cli("rescore", "data/aa-dev", "--split", "new", ok=False).err
    for split in ("train", "dev", "test", "Test"):
        assert "never overwritten" in cli("rescore", "data/aa-dev", "--split", split, ok=False).err
    for split in ("", "a/b", "a b"):
        assert "use letters" in cli("rescore", "data/aa-dev", "--split", split, ok=False).err
    assert (journal(root, key), journal(root, first)) == before


def test_languages_seeds_and_phases(cli, root, trained_run):
    trained_run("morph")
    for run in ({"language": "bb"}, {"language": "cc"}, {"seed": 2}, {"phase": "selection"}):
        train(root, DATA, "morph", epochs=1, **run)
    assert "--language" in cli("rescore", "data/aa-test", "--split", "new", ok=False).err
    cli("rescore", "data/cc-test", "--split", "one", "--language", "cc")
    assert scored(root, "one") == [("cc", 1, "main", 1)]

    write_words(Path("new/aa.tsv"), "morph", 5)
    Path("new/bb.tsv").write_text("no columns here\n")
    assert "bb.tsv" in cli("rescore", "new/{language}.tsv", "--split", "new", ok=False).err
    assert scored(root, "new") == []
    shutil.copy("data/bb-test", "new/bb.tsv")
    assert "tsv: cc." in cli("rescore", "new/{language}.tsv", "--split", "new", "--workers", 2).err
    runs = [("aa", 1, "main"), ("aa", 1, "selection"), ("aa", 2, "main"), ("bb", 1, "main")]
    assert [row[:3] for row in scored(root, "new") if row[3] == 1] == runs
    assert [row for row in stored(root, "new")[0] if row[1] == "bb"] == [
        row for row in stored(root, "test")[0] if row[1] == "bb"
    ]


def test_a_busy_run_does_not_hold_up_the_others(cli, root, trained_run):
    key = trained_run("morph")
    train(root, DATA, "morph", seed=2, epochs=1)
    with RunLog(root, key):
        error = cli("rescore", "data/aa-test", "--split", "new", "--workers", 1, ok=False).err
    assert "1 of 2 runs were not finished" in error
    assert scored(root, "new") == [("aa", 2, "main", 1)]


def test_pruned_epochs_are_reported(cli, root, trained_run):
    key = trained_run("morph")
    removal.prune(root, {key: {2}})
    assert "lack the weights" in cli("rescore", "data/aa-test", "--split", "new").err
    assert scored(root, "new") == [("aa", 1, "main", 2)]
    removal.prune(root, {key: set()})
    assert "no checkpoints to score" in cli("rescore", "data/aa-test", "--split", "other", ok=False).err


def test_several_tasks_need_a_choice(cli, root, trained_run):
    trained_run("morph")
    train(root, DATA, "morph", name="other", epochs=1)
    assert "--task" in cli("rescore", "data/aa-test", "--split", "new", ok=False).err
    cli("rescore", "data/aa-test", "--split", "new", "--task", "other")
    assert replay.sql("SELECT DISTINCT task FROM scores WHERE split = 'new'", root).item() == "other"
