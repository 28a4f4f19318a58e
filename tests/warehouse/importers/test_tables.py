import json
import math

import polars as pl
import pytest

from warehouse import import_logs
from warehouse.directions import known_direction
from warehouse.errors import ReplayError
from warehouse.importers.read.formats import csv_table

from ..helpers import all_scores, curve, query, write

CLEAN = "language,epoch,dev_accuracy,test_accuracy\nno,1,0.25,0.125\nno,2,0.5,0.375\né,1,0.75,0.625\n"
RECORDS = pl.read_csv(CLEAN.encode())
EXPECTED = sorted(
    ("t", row["language"], 0, "main", row["epoch"], split, "accuracy", str(row[f"{split}_accuracy"]), "")
    for row in RECORDS.to_dicts()
    for split in ("dev", "test")
)
LONG = RECORDS.unpivot(index=["language", "epoch"], variable_name="metric")
BY_SPLIT = LONG.with_columns(split=pl.col("metric").str.split("_").list.first(), metric=pl.lit("accuracy"))
FORMS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "decimal commas": "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
    "title and empty rows": "Results, final,,\n,,,\n" + CLEAN.replace("\nno,2", "\n,,,\n\nno,2") + ",,,\n",
    "padded": CLEAN.replace(",", " , "),
    "quoted": RECORDS.write_csv(quote_style="always").replace(",", ", "),
    "a stray quote": CLEAN.replace("y\n", "y,note\n").replace("0.125", '0.125,5" disk'),
    "trailing separator": CLEAN.replace("5\n", "5,\n"),
    "other names": CLEAN.replace("language,epoch,dev_accuracy,test_", "Dataset,EPOCH,Val Acc,TEST/"),
    "percent": CLEAN.replace("0.25", "25%").replace("0.125", "12.5 %"),
    "tensors": CLEAN.replace("0.25", "\"tensor(0.25, device='cuda:0')\""),
    "a total row": CLEAN + "Total,4,1.5,1.125\n",
    "unsorted": RECORDS.reverse().write_csv(),
    "joined with cat": CLEAN + CLEAN,
    "json lines": RECORDS.write_ndjson(),
    "json": RECORDS.write_json(),
    "long": LONG.write_csv(),
    "long with splits": BY_SPLIT.write_csv(),
    "a row a split": BY_SPLIT.drop("metric").rename({"value": "accuracy"}).write_csv(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(form, root, tmp_path):
    import_logs(write(tmp_path / "t.csv", FORMS[form]), warehouse=root)
    assert all_scores(root) == EXPECTED


def test_parquet(root, tmp_path):
    RECORDS.write_parquet(tmp_path / "t.parquet")
    import_logs(tmp_path / "t.parquet", warehouse=root)
    assert all_scores(root) == EXPECTED


def test_small_chunks_never_cut_a_quoted_cell(root, tmp_path, monkeypatch):
    monkeypatch.setattr(csv_table, "CHUNK_CHARACTERS", 5)
    import_logs(
        write(tmp_path / "t.csv", RECORDS.with_columns(note=pl.lit("a\nb")).write_csv()), warehouse=root
    )
    assert all_scores(root) == EXPECTED


def test_labels_stay_text(root, tmp_path):
    labels = ["007", "NA", "nan", "no", "null", "x'); DROP TABLE tasks; --"]
    rows = "".join(f"{label},1,0.5\n" for label in labels)
    import_logs(write(tmp_path / "t.csv", "lang,epoch,dev_accuracy\n" + rows), warehouse=root)
    assert query(root, "SELECT language FROM runs ORDER BY 1") == [(label,) for label in labels]


@pytest.mark.parametrize(
    ("other", "warned"), [("Võro", True), ("vo\N{COMBINING TILDE}ro", True), ("voro", False)]
)
def test_labels_that_look_alike_are_pointed_out(other, warned, root, tmp_path, caplog):
    text = f"lang,epoch,dev_accuracy\nvõro,1,0.5\n{other},1,0.6\n"
    import_logs(write(tmp_path / "t.csv", text), warehouse=root)
    assert query(root, "SELECT count(DISTINCT language) FROM runs") == [(2,)]
    assert ("count as separate languages" in caplog.text) == warned


def test_nan_lists_and_gaps_do_no_harm(root, tmp_path):
    text = 'epoch,val_f1,val_acc\n1,"""[0.1, 0.2]""",nan\n2,"[0.3, 0.4]",NA\n3,"[0.5, 0.6]",0.5\n4,0.'
    import_logs(write(tmp_path / "t.csv", text), warehouse=root)
    first, second = curve(root)
    assert first[0] == 1 and math.isnan(first[1]) and second == (3, 0.5)
    assert curve(root, metric="f1") == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("epoch,dev_acc\n1,0.5\n2,0,5\n", "line 3: the row has more cells"),
        ("epoch,dev_acc\n1,0,5\n2,0,5\n", "line 2: the row has more cells"),
        ("epoch,dev_acc,test_acc\n1,0.5,\n2,0,5,\n", "line 3: the row has more cells"),
        ("epoch,dev_acc\n1,0.5\n\n2,oops\n", "line 4: cannot read 'oops'"),
        ('epoch,dev_acc,note\n1,0.5,"a,\n\nb"\n2,oops,\n', "line 5: cannot read 'oops'"),
        ("epoch;dev_loss\n1;1,234\n", "decimals or thousands"),
        ("epoch,dev_acc\n1,0.5\n,0.6\n", "line 3 has scores but no epoch"),
        ("epoch,dev_acc\n0.5,0.5\n", "has epoch 0.5"),
        ("epoch,dev_acc,val_accuracy\n1,0.5,0.6\n", "both 'dev_acc' and 'val_accuracy'"),
        ("epoch,dev_acc,dev_acc\n1,0.5,0.6\n", "two columns named"),
        ("language,epoch,dev_acc\na,1,0.5\n,2,0.6\n", "line 3: the language is empty"),
        ("seed,epoch,dev_acc\nx,1,0.5\n", "seed must be a whole number"),
        ("phase,epoch,loss\nval,1,0.5\n", "--map phase=split"),
        ("time,dev_acc\n1,0.5\n", "--map NAME=epoch"),
        ("epoch,hits\n1,0.5\n", "--map NAME=dev_accuracy"),
        ("epoch,dev_acc\n", "no rows"),
        ("", "is empty"),
        (CLEAN.encode("cp1252"), "--encoding cp1252"),
        ('{"epoch": 1, "dev_acc": 0.5}\n{"epoch":\n{"epoch": 3}\n', "line 2: not valid JSON"),
    ],
)
def test_bad_input_is_named_and_nothing_goes_in(content, message, root, tmp_path):
    good, bad = write(tmp_path / "good.csv", CLEAN), write(tmp_path / "bad.csv", content)
    with pytest.raises(ReplayError, match=message):
        import_logs([good, bad], warehouse=root)
    assert not root.exists() or all_scores(root) == []


@pytest.mark.parametrize(
    "form", ["{}", '{{"log_history": [{}]}}', '{{"epoch": 1, "dev_acc": 0.5}}\n{}\n', "[{}]"], ids=range(4)
)
@pytest.mark.parametrize("depth", [1200, 5000])
def test_deep_json_is_refused_in_one_line(form, depth, root, tmp_path):
    path = write(tmp_path / "logs/t.json", form.format('{"a":' * depth + "1" + "}" * depth))
    for source in (path, path.parent):
        with pytest.raises(ReplayError, match=r"\A.*nested too deeply.*\Z"):
            import_logs(source, warehouse=root)


def test_a_wide_table_keeps_every_column_and_the_summary_stays_short(root, tmp_path):
    header = ",".join(f"dev_m{n}" for n in range(1000))
    text = f"epoch,{header}\n1,{','.join(map(str, range(1000)))}\n"
    summary = import_logs(write(tmp_path / "t.csv", text), warehouse=root)
    assert query(root, "SELECT count(*) FROM scores WHERE metric = 'm' || value::INTEGER") == [(1000,)]
    assert len(str(summary)) < 3000


def test_a_named_encoding(root, tmp_path):
    import_logs(write(tmp_path / "t.csv", CLEAN.encode("cp1252")), warehouse=root, encoding="cp1252")
    assert all_scores(root) == EXPECTED


def test_mapping_and_dry_run(cli, root, tmp_path):
    path = write(tmp_path / "t.jsonl", json.dumps({"it": 5, "hits": 0.5, "holdout": {"acc": 0.25}}))
    options = ["--map", "it=step", "--map", "hits=dev_accuracy", "--map", "holdout=test"]
    assert "holdout/acc  ->  test accuracy" in cli("import", path, *options, "--dry-run").out
    assert not root.exists()
    assert "typo" in cli("import", path, *options, "--map", "typo=seed", ok=False).err
    cli("import", path, *options)
    cli("import", path, *options, "--seed", 2, "--dry-run")
    assert (curve(root), curve(root, "test")) == ([(5, 0.5)], [(5, 0.25)])
    assert query(root, "SELECT unit FROM tasks") == [("step",)]


@pytest.mark.parametrize(
    "arguments",
    [["runs"], ["runs/*/*/metrics.csv"], ["runs", "--layout", "{task}/{language}/seed{seed}/metrics.csv"]],
)
def test_labels_from_paths(arguments, cli, root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("no/seed1", "no/seed02", "007/seed1"):
        write(tmp_path / "runs" / folder / "metrics.csv", "epoch,dev_acc\n1,0.5\n")
    write(tmp_path / "runs/no/config.json", '{"lr": 0.1}')
    cli("import", *arguments)
    assert "1 already there" in cli("import", "runs/no/seed1/metrics.csv").out
    expected = [("runs", "007", 1), ("runs", "no", 1), ("runs", "no", 2)]
    assert query(root, "SELECT task, language, seed FROM runs ORDER BY ALL") == expected


def test_directions_and_the_rule_are_stated_not_guessed(cli, root, tmp_path):
    cli(
        "import",
        write(tmp_path / "t.csv", "epoch,dev_slips,test_slips\n1,5,6\n2,3,4\n3,1,2\n"),
        "--task",
        "t",
    )
    assert "--lower-is-better" in cli("pick", "devset", ok=False).err
    cli("import", "--task", "t", "--lower-is-better", "slips")
    assert cli("pick", "devset", "--format", "json").json()[0]["epoch"] == 3
    cli("import", "--task", "t", "--rule", "2")
    assert cli("pick", "devset", "--format", "json").json()[0]["epoch"] == 2
    assert "slips" in cli("import", "--higher-is-better", "typo", ok=False).err


@pytest.mark.parametrize(
    ("metric", "higher"),
    [("macro_f1", True), ("ctc_loss", False), ("neg_loss", None), ("1-accuracy", None), ("score", None)],
)
def test_known_directions(metric, higher):
    assert known_direction(metric) is higher
