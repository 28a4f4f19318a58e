"""The tables that `predict` is given. test_readers.py has those that follow a task's own columns."""

import unicodedata

import polars as pl
import pytest

from trainers.data.inputs import Inputs, read_inputs, report_unseen
from trainers.examples import Source
from trainers.spec import load_spec
from warehouse.errors import ReplayError

GO, SEE = Source(tuple("go"), ("V", "PST")), Source(tuple("see"), ("V", "PRS"))
NAMES = {"source": "Verbo", "target": "Forma", "tags": "Rasgos"}
VOCABULARY = {"symbols": list("egos"), "tags": ["PRS", "PST", "V"]}


@pytest.fixture
def read(tmp_path):
    def read(text, task="morph", **options):
        (tmp_path / "todo.csv").write_text(text, encoding="utf-8")
        return read_inputs(load_spec(task), tmp_path / "todo.csv", **options)

    return read


@pytest.mark.parametrize(
    ("text", "options", "columns"),
    [
        ("go,V;PST\nsee,V;PRS", {}, "source tags"),
        ("go,,V;PST\nsee,sees,V;PRS", {}, "source target tags"),
        ("go,V;PST,\nsee,V;PRS,sees", {}, "source tags target"),
        ("go,V;PST,went\nsee,V;PRS,sees", {}, "source tags target"),
        ("To do\nid,Features,Lemma,x,x\n1,V;PST,go,,\n2,V;PRS,see,a,b", {}, "id Features Lemma x x_5"),
        (';RASGOS;verbo\n1;"V;PST";go\n2;"V;PRS";see', {"names": NAMES}, "column1 RASGOS verbo"),
        (
            "form,lemma,tags\ngo,,V;PST\nsee,,V;PRS",
            {"names": {"source": "form", "target": "lemma"}},
            "form lemma tags",
        ),
        ("Verb,Merkmale\ngo,V;PST\nsee,V;PRS", {}, "Verb Merkmale"),
        ("V;PST,1,go\nV;PRS,2,see", {"columns": ["tags", "ignore", "source"]}, "tags column2 source"),
        ("| lemma | tags |\n|---|---|\n| go | V;PST |\n| see | V;PRS |", {}, "column1 lemma tags"),
    ],
)
def test_our_columns_are_found_and_all_are_named(read, text, options, columns):
    inputs = read(text, **options)
    assert (inputs.sources, inputs.columns) == ([GO, SEE], columns.split())
    assert {len(cells) for cells in inputs.cells} == {len(inputs.columns)}


def test_cells_come_back_unchanged_with_their_lines(read, caplog):
    inputs = read("id\tword\tnotes\n7\tVnd \t a\n\n8\t\tb\n9\tA\u0308\n", "norm")
    sources = [Source(tuple("vnd")), Source(("ä",))]
    assert inputs == Inputs(
        ["id", "word", "notes"], [["7", "Vnd ", " a"], ["9", "A\u0308", ""]], [2, 5], sources
    )
    assert [message.split(":", 1)[1] for message in caplog.messages] == ["4: skipped: its source is empty."]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("ab,\ncd,\nef,efs", {}),
        ("```\nab\ncd\n---\nef\n```", {}),
        ("Verbo\nab\ncd\nef", {"names": NAMES}),
        ("ab\ncd\nef", {"columns": ["source"]}),
        ("Nr,Wort\n1,ab\n2,cd\n3,ef", {"columns": ["ignore", "source"]}),
    ],
)
def test_only_words_are_words(read, text, options):
    assert ["".join(source.symbols) for source in read(text, "norm", **options).sources] == ["ab", "cd", "ef"]


def test_a_row_of_another_layout_is_skipped_rather_than_misread(read, caplog):
    assert read("go\tV;PST\nsee\tsaw\tV;PST\nsee\tV;PRS").sources == [GO, SEE]
    assert read("lemma,tags\ngo,V;PST\nsee,to,V;PST\nsee,V;PRS").sources == [GO, SEE]
    assert all(message.endswith("it has 3 columns, not 2.") for message in caplog.messages)
    assert len(caplog.messages) == 2


def test_single_tags_are_found_by_the_vocabulary(read):
    for text in ("go,PST,went", "go,went,PST"):
        assert read(text, vocabulary=VOCABULARY).sources == [Source(tuple("go"), ("PST",))]


def test_columns_must_name_what_the_model_reads(read):
    with pytest.raises(ReplayError, match="It needs source and tags"):
        read("go,V;PST", columns=["ignore", "ignore"])


def test_a_frame_is_read_by_its_names_or_else_in_order():
    spec = load_spec("morph")
    inputs = read_inputs(spec, pl.DataFrame({"tags": ["V;PST"], "n": [1], "lemma": ["go"], "form": [None]}))
    assert inputs == Inputs(["tags", "n", "lemma", "form"], [["V;PST", "1", "go", ""]], [1], [GO])
    assert read_inputs(spec, pl.DataFrame({"a": ["go"], "b": ["V;PST"]})).sources == [GO]
    with pytest.raises(ReplayError, match="holds no examples"):
        read_inputs(spec, pl.DataFrame())


@pytest.mark.parametrize("trained", ["café", "cafe\u0301", "한글", "\u1112\u1161\u11ab", "\u095cा", "ą́á"])
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_a_source_takes_the_unicode_form_of_training(read, trained, form):
    word = unicodedata.normalize(form, trained)
    inputs = read(f"{word}\t{word}", vocabulary={"source": sorted(set(trained)), "tags": [trained]})
    assert (inputs.sources, inputs.cells) == ([Source(tuple(trained), (trained,))], [[word, word]])


@pytest.mark.parametrize("key", ["source", "symbols"])
def test_unseen_tags_and_symbols_are_reported_with_every_row(read, caplog, key):
    inputs = read("go,v;pst\n" * 1000 + "go,V;PST\nGox,V;PST\nsee,V;FUT\n")
    unseen = report_unseen(inputs, {key: VOCABULARY["symbols"], "tags": VOCABULARY["tags"]}, "todo.csv")
    assert unseen == [True] * 1000 + [False, False, True]
    assert [message.removeprefix("todo.csv: training never saw the ") for message in caplog.messages] == [
        "tags 'v' (did you mean 'V'?), 'pst' (did you mean 'PST'?), in 1,000 rows: line 1-1000.",
        "tag 'FUT', in 1 row: line 1003.",
        "symbols 'G' (did you mean 'g'?), 'x', in 1 row: line 1002.",
    ]


def test_many_unseen_tags_share_one_warning(read, caplog):
    report_unseen(read("".join(f"go,V;T{number}\ngo,V;PST\n" for number in range(7))), VOCABULARY, "todo")
    (message,) = caplog.messages
    assert message.endswith("'T5', 'T6', in 7 rows: line 1, 3, 5, 7, 9, 11, 13.")
