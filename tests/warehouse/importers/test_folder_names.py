"""What a folder is: a language, a config, a seed or a fold."""

import itertools
import json
import shlex

import pytest

from warehouse import import_logs
from warehouse.errors import ReplayError
from warehouse.importers.read import sniffing

from ..helpers import query, write

_COUNTER = itertools.count(1)
DAY, NEXT = "2024-05-01/10-00-00", "2024-05-02/09-30-00"


def make(top, folders, name="hparams.json", log="metrics.csv"):
    """{folder: its settings}, where `epochs` among them says which the log holds."""
    for folder in folders:
        values = dict(folders[folder] or {}) if isinstance(folders, dict) else {}
        rows = (f"{epoch},0.{next(_COUNTER)}1\n" for epoch in values.pop("epochs", (1, 2)))
        write(top / folder / log, "epoch,val_acc\n" + "".join(rows))
        if values:
            write(top / folder / name, json.dumps(values))
    return top


def planned(top, root):
    summary = import_logs(top, warehouse=root, dry_run=True)
    return sorted((run.language, run.seed, run.config) for run in summary.runs)


def test_names_and_saved_settings_say_what_a_folder_is(tmp_path, root):
    two = {"de": (1, 2), "eu": (1, 2)}
    cases = [
        (["lr0.1", "lr0.03"], [("default", 0, "lr0.03"), ("default", 0, "lr0.1")]),
        (["eu_lr=1e-3", "eu_lr=1e-4"], [("eu", 0, "lr=1e-3"), ("eu", 0, "lr=1e-4")]),
        (["eu/optim=a,k=1", "eu/optim=b,k=1"], [("eu", 0, "optim=a,k=1"), ("eu", 0, "optim=b,k=1")]),
        (
            ["adam/eu/run1", "adam/eu/run2", "sgd/eu/run1"],
            [("eu", 1, "adam"), ("eu", 1, "sgd"), ("eu", 2, "adam")],
        ),
        (["de/run1", "de/run2", "eu_run1", "eu_run2"], [(name, n, "") for name in two for n in two[name]]),
        (["eu/run1/version_0", "eu/run2/version_0"], [("eu", 1, ""), ("eu", 2, "")]),
        ({"exp1": {"seed": 7}, "exp2": {"seed": 9}}, [("default", 7, ""), ("default", 9, "")]),
        ({"a": {"lr": 1, "rng": 7}, "b": {"lr": 1, "rng": 9}}, [("default", 0, ""), ("default", 1, "")]),
        (
            {"de/run1": {"lr": 1}, "de/run2": {"lr": 1}, "eu/run1": {"lr": 2}},
            [("de", 1, ""), ("de", 2, ""), ("eu", 1, "")],
        ),
        ({"run1": {"lang": "de"}, "run2": {"lang": "eu"}}, [("de", 1, ""), ("eu", 2, "")]),
    ]
    real = [
        "007",
        "basque",
        "cola",
        "de",
        "mnli-mm",
        "pt_br",
        "run",
        "sst2",
        "sst-2",
        "stsb",
        "wmt14",
        "wmt16",
    ]
    for names in (real, ["de_lr0.1", "eu_lr0.2"], ["lang=de", "lang=eu"], ["001", "002"]):
        cases.append((names, sorted((name, 0, "") for name in names)))
    for n, (folders, expected) in enumerate(cases):
        assert planned(make(tmp_path / f"case{n}", folders), root) == expected, folders


def test_hydra_and_ultralytics_saved_their_settings(tmp_path, root):
    jobs = {f"{day}/{n}": {"lr": n, "seed": seed} for day, seed in ((DAY, 1), (NEXT, 2)) for n in (0, 1)}
    top = make(tmp_path / "multirun", jobs, ".hydra/config.yaml", "csv/version_0/metrics.csv")
    assert planned(top, root) == [("csv", seed, f"lr={lr}") for seed in (1, 2) for lr in (0, 1)]
    resumed = {DAY: {"lr": 1, "epochs": (1, 2)}, NEXT: {"lr": 1, "epochs": (3, 4)}}
    assert len(planned(make(tmp_path / "outputs", resumed, ".hydra/config.yaml"), root)) == 1
    launches = {
        name: {"imgsz": size, "name": name, "seed": 0} for name, size in (("train", 3), ("train2", 6))
    }
    top = make(tmp_path / "detect", launches, "args.yaml", "results.csv")
    assert planned(top, root) == [("default", 0, "imgsz=3"), ("default", 0, "imgsz=6")]


@pytest.mark.parametrize("folders", [["eu/exp1", "eu/exp2"], [DAY, NEXT]])
def test_each_reading_that_a_refusal_prints_works(folders, tmp_path, cli, root):
    top = make(tmp_path / "t", folders)
    lines = cli("import", top, ok=False).err.strip().splitlines()[-3:]
    for line in lines:
        reading, options = line.strip().split(":")
        cli("import", top, "--task", reading, *shlex.split(options))
    counts = "SELECT task, count(DISTINCT language), count(DISTINCT seed), count(DISTINCT config) FROM runs"
    assert query(root, f"{counts} GROUP BY ALL ORDER BY ALL") == [
        ("configs", 1, 1, 2), ("languages", 2, 1, 1), ("seeds", 1, 2, 1),
    ]  # fmt: skip


def test_what_stays_in_doubt_is_refused(tmp_path, root):
    doubtful = [
        ["0", "1"], ["run1", "run2", "final"], ["lr0.1", "lr0.2", "baseline"], ["run1/seed1", "run2/seed1"],
        ["train100", "train500"], {"run1": {"data": "a.yaml"}, "run2": {"data": "b.yaml"}},
        {f"version_{n}": {"data_dir": name, "lr": n} for n, name in enumerate(["de", "eu"])},
        ["eu", "eu."], ["eu", "\N{FULLWIDTH LATIN SMALL LETTER E}u"],
    ]  # fmt: skip
    for n, folders in enumerate(doubtful):
        with pytest.raises(ReplayError, match="--layout"):
            planned(make(tmp_path / f"case{n}", folders), root)


def test_folds_are_replicates_and_are_marked(tmp_path, root):
    grid = itertools.product((1, 2), (3, 0))
    make(
        tmp_path / "saved",
        {f"eu/version_{n}": {"lr": lr, "fold": fold, "seed": 42} for n, (lr, fold) in enumerate(grid)},
    )
    make(tmp_path / "named", ["eu/seed1/fold_0", "eu/seed1/fold_1", "eu/seed2/fold_0"])
    make(tmp_path / "one", {f"version_{seed}": {"fold": 0, "num_folds": 5, "seed": seed} for seed in (0, 1)})
    write(tmp_path / "column/eu.csv", "fold,epoch,val_acc\n1,1,0.5\n2,1,0.6\n")
    for task in ("saved", "named", "one", "column"):
        import_logs(tmp_path / task, warehouse=root)
    sql = "SELECT task, config, list(seed ORDER BY seed), bool_and(provenance->>'is_fold' = 'true')"
    assert query(root, f"{sql} FROM run_index GROUP BY ALL ORDER BY ALL") == [
        ("column", "", [1, 2], True), ("named", "", [100, 101, 200], True), ("one", "", [0, 1], None),
        ("saved", "lr=1", [0, 3], True), ("saved", "lr=2", [0, 3], True),
    ]  # fmt: skip


def test_a_rerun_with_the_same_seed_is_no_second_seed(tmp_path, root):
    crashed, whole = {"seed": 5, "epochs": (1, 2)}, {"seed": 5, "epochs": (1, 2, 3, 4)}
    top = make(tmp_path / "t", {"version_0": crashed, "version_1": whole, "version_2": whole | {"seed": 6}})
    import_logs(top, warehouse=root)
    assert query(root, "SELECT count(*) FROM scores GROUP BY seed") == [(4,), (4,)]
    assert len(import_logs(top, warehouse=root).unchanged) == 2
    late = make(tmp_path / "v", {"run1": crashed, "run2": {"seed": 5, "epochs": (3, 4)}})
    with pytest.raises(ReplayError, match="starts late"):
        planned(late, root)
    by_path = make(tmp_path / "u", ["eu/seed1/version_0", "eu/seed1/version_1", "eu/seed2/version_0"])
    assert [seed for _, seed, _ in planned(by_path, root)] == [1, 2]


def test_a_resume_that_repeats_an_epoch_joins_the_version_before_it(tmp_path, root):
    spans = {"version_0": (0, 1, 2), "version_1": (0, 1, 2, 3), "version_2": (3, 4, 5)}
    top = make(tmp_path / "t", {folder: {"epochs": epochs} for folder, epochs in spans.items()})
    import_logs(top, warehouse=root)
    assert query(root, "SELECT seed, max(epoch) FROM scores GROUP BY ALL ORDER BY ALL") == [(0, 2), (1, 5)]
    spans |= {"version_2": (0, 1), "version_3": (3, 4, 5)}
    top = make(tmp_path / "u", {folder: {"epochs": epochs} for folder, epochs in spans.items()})
    with pytest.raises(ReplayError, match="may be that of version_0 or of version_1"):
        planned(top, root)


def test_a_log_is_known_by_its_content_and_a_corpus_is_not_read_through(tmp_path, root, monkeypatch):
    lines = ["Start training loop and validate every 5 steps...", "Validation accuracy: 41.5", ""]
    write(tmp_path / "t/eu/train.txt", "\n".join(lines))
    for n in range(100):
        write(tmp_path / f"t/labels/{n}.txt", "0 0.5 0.5\n")
    opened, is_known = [], sniffing._is_known
    monkeypatch.setattr(sniffing, "_is_known", lambda file: opened.append(file) or is_known(file))
    assert planned(tmp_path / "t", root) == [("eu", 0, "")]
    assert len(opened) == sniffing.MOST_MISSES + 1
