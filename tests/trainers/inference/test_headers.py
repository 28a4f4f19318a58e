"""A model knows the header that its training files had, whatever its names."""

from pathlib import Path

import pytest
from replay.own.trainers.data.datasets import load_dataset
from replay.own.trainers.data.inputs import read_inputs
from replay.own.trainers.spec import DataFormat, load_spec
from replay.own.trainers.training.job import Job
from replay.own.trainers.training.loop import train_run

import replay
from warehouse.errors import ReplayError
from warehouse.keys import RunKey

HEADER = "Spelling\tIPA\n"


def spec_of(*columns):
    data = DataFormat(columns=columns, header=True)
    return load_spec("transl", ["epochs=1"]).model_copy(update={"data": data})


def test_predict_and_rescore_skip_the_header_of_the_training_files(cli, root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for split in ("train", "dev", "test"):
        Path(f"aa.{split}.tsv").write_text(HEADER + "chin\ttsin\ntin\ttin\n")
    spec, key = spec_of("source", "target"), RunKey("transl", "aa", 1, "main")
    train_run(Job(root, key, spec, load_dataset(spec, tmp_path, "aa"), "cpu", 0, lambda *_: True))

    Path("new.tsv").write_text(HEADER + "nit\tnit\n")
    cli("rescore", "new.tsv", "--split", "new")
    assert replay.sql("SELECT source FROM predictions WHERE split = 'new'", root).rows() == [("nit",)]
    Path("words.txt").write_text("spelling\nnit\n")
    Path("bare.txt").write_text("hit\nnit\n")
    cli("checkout", "devset", "--language", "aa", "-o", "model")
    for model in (["devset", "--language", "aa"], ["model"]):
        for file in ("new.tsv", "words.txt"):
            lines = cli("predict", *model, file, "--format", "csv").out.splitlines()
            assert [line.split(",")[0].lower() for line in lines] == ["spelling", "nit"]
        assert "could be a header or an example" in cli("predict", *model, "bare.txt", ok=False).err


@pytest.mark.parametrize(
    "text", ["id,IPA,spelling,note\n1,a,nit,x\n", "id,ipa,spelling\n1,a,nit\n", "id,spelling\n1,nit\n"]
)
def test_the_header_may_lack_the_columns_that_the_file_may_lack(tmp_path, text):
    spec, path = spec_of("ignore", "target", "source", "ignore"), tmp_path / "new.csv"
    path.write_text(text)
    assert [source.symbols for source in read_inputs(spec, path, ["id\tipa\tspelling\tnote"]).sources] == [
        tuple("nit")
    ]
    with pytest.raises(ReplayError, match="could be a header or an example"):
        read_inputs(spec, path)
