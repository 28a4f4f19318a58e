"""Tables of labels, read with no spec."""

import csv
import io
import random

import polars as pl
import pytest

from trainers.data.datasets import load_dataset, read_examples
from trainers.data.labels import Labels, as_file, read_labels
from trainers.examples import Example, Source
from trainers.spec import DataFormat, Files, load_spec
from warehouse.errors import ReplayError

VERBS = [
    ["walk", "walked", "V;PST"],
    ["talk", "talks", "V;PRS;3"],
    ["jump", "jumped", "V;PST"],
    ["call", "calls", "V;PRS;3"],
]
PAIRS = [row[:2] for row in VERBS]
SOUNDS = [["cat", "k a t"], ["chin", "tʃ ɪ n"], ["a", "ə"], ["ship", "ʃ ɪ p"]]
HEADER = ["Lemma", "Inflected form", "Features"]


def saved(rows, separator=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, **options).writerows(rows)
    return text.getvalue()


def shown(labels):
    spec = load_spec("morph").model_copy(update={"data": labels.data})
    rows = [(spec.show_source(source).split("\t"), answer) for source, (answer,) in labels.examples]
    return [[source, spec.show_target(answer), *tags] for (source, *tags), answer in rows]


@pytest.fixture
def read(tmp_path):
    def read(content, columns=None, name="labels.csv"):
        content = saved(content) if isinstance(content, list) else content
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_labels(tmp_path / name, columns and columns.split(","))

    return read


@pytest.mark.parametrize("separator", "\t,;")
@pytest.mark.parametrize("top", [[], [HEADER], [["My verbs"], [], HEADER], [["Verbo", "Forma", "Rasgos"]]])
def test_a_sheet_reads_the_same_however_it_was_saved(read, separator, top):
    rows = top + VERBS
    for text in (
        "\ufeff" + saved(rows, separator),
        saved(rows, separator, quoting=csv.QUOTE_ALL),
        saved([[*row, "", ""] for row in [*rows, [""]]], separator),
        saved([["", *row] for row in rows], separator),
        f"```csv\n{saved(rows, separator)}---\n```\n",
    ):
        labels = read(text)
        assert shown(labels) == VERBS
        assert list(labels.names.values()) == (top[-1] if top else [])


def test_it_says_how_it_read_the_table(read):
    assert read(SOUNDS).said == (
        "Read 4 rows with commas between the columns and no header: line 1 (cat, k a t) is an example. "
        "Column 1 is the source; column 2 is the target, with spaces between its symbols."
    )
    assert "(a, b, c) is the header, as it has no tag of the rows" in read([list("abc"), *VERBS]).said


@pytest.mark.parametrize(
    ("order", "header", "columns"),
    [
        ((0, 2, 1), None, None),
        ((2, 0, 1), None, None),
        ((3, 0, 1, 2), None, None),
        ((2, 1, 0), "Features,Target word,Base form", None),
        ((3, 0, 1, 2), ",lemma,form,tags", None),
        ((4, 0, 1, 2), "Gloss,Verbo,Forma,Tags", None),
        ((0, 1, 2, 4), "lemma,form,tags,Checked by", None),
        ((0, 1, 2, 4), "lemma,form,tags,", None),
        ((1, 4, 0, 2), None, "target,ignore,source,tags"),
        ((0, 1, 2), "form,lemma,tags", "source,target,tags"),
    ],
)
def test_columns_are_found_in_any_order(read, order, header, columns):
    rows = [[[*row, str(number), "me"][place] for place in order] for number, row in enumerate(VERBS)]
    labels = read([header.split(","), *rows] if header else rows, columns)
    assert shown(labels) == VERBS
    assert labels.data.columns == ("source", "target", "tags")


@pytest.mark.parametrize(
    ("first", "rows", "is_header"),
    [
        ("Verbo,Forma", PAIRS, True),
        ("singular,plural", PAIRS, True),
        ("слово,форма", PAIRS, True),
        ("wort,aussprache", SOUNDS, True),
        ("English,IPA", SOUNDS, True),
        ("go,went", PAIRS, False),
        ("word,words", PAIRS, False),
        ("Google,Googled", PAIRS, False),
        ("give up,gave up", PAIRS, False),
        ("word,w ɜː d", SOUNDS, False),
        ("GO,WENT,v;pst", VERBS, False),
        ("dog,dogs,N;PL", VERBS, False),
    ],
)
def test_a_first_row_is_judged_by_the_rows_below(read, first, rows, is_header):
    labels = read([first.split(","), *rows])
    assert shown(labels) == [first.split(",")] * (not is_header) + rows
    assert ("is the header" if is_header else "is an example") in labels.said


@pytest.mark.parametrize("separator", [*";|,.+ ", ""])
def test_tags_have_any_usual_separator_or_none(read, separator):
    labels = read([[lemma, tags.replace(";", separator), form] for lemma, form, tags in VERBS])
    assert labels.examples[0] == Example(
        Source(tuple("walk"), ("V", "PST") if separator else ("VPST",)), (tuple("walked"),)
    )


def test_phrases_are_not_spaced_symbols(read):
    assert read([["iki", "do të iki"], ["ha", "të ha"], ["pi", "kam pirë"]]).data.target_separator == ""
    assert read([["cat", "K AE1 T"], ["at", "AE1 T"], ["a", "AH0"], ["stop", "S T AA1 P"]]).examples[
        3
    ].answers == (("S", "T", "AA1", "P"),)


def test_variants_are_several_answers_but_running_text_is_not(read):
    variant = ["walk", "walkt"]
    lists = PAIRS, [*PAIRS, variant], [*PAIRS, variant] * 4
    assert all(read(rows).data.several_answers for rows in lists)
    assert not read([*PAIRS, *[variant] * 4]).data.several_answers
    listed = [[f"w{number}", f"v{number}"] for number in range(100)]
    assert read([*listed, *listed[:40], *listed[:1] * 3]).data.several_answers


def test_a_word_in_two_unicode_forms_is_one_and_a_question_mark_is_no_answer(read):
    found = read([*PAIRS, ["caf\u00e9", "caf\u00e9s"], ["cafe\u0301", "cafe\u0301s"], ["go", "??"]]).examples
    assert len(found) == len(PAIRS) + 2 and found[-1] == found[-2]


def test_rows_still_to_be_labelled_are_reported_however_many(read, caplog):
    assert shown(read(VERBS * 2 + [["go", "", "V;PST"]] * 100)) == VERBS * 2
    assert caplog.messages[0].endswith(":9: skipped: its target is empty.")


def test_it_says_when_it_takes_repeats_for_running_text(read):
    assert "as in running text" in read(VERBS + VERBS[:1] * 3).said
    assert "running text" not in read(VERBS * 2).said


def test_a_spreadsheets_errors_are_no_labels(read, caplog):
    assert shown(read([*VERBS, *[["go", "#NAME?", "V;PST"], ["#REF!", "went", "V;PST"]] * 9])) == VERBS
    assert ":5: skipped: a cell holds a spreadsheet's error" in caplog.messages[0]


def test_a_column_that_never_recurs_is_tags_only_if_the_user_says_so(read):
    rows = [[f"w{number}", f"w{number}s", f"to mean{number}"] for number in range(20)]
    with pytest.raises(ReplayError, match=r"column 3 .* --columns source,target,ignore$"):
        read(rows)
    assert shown(read([HEADER, *rows])) == shown(read(rows, "source,target,tags")) == rows


def test_a_frame_is_read_by_its_names(caplog):
    labels = read_labels(pl.DataFrame({"Target": ["one", None, "two"], "Source": [1, 3, 2]}))
    assert (shown(labels), labels.names) == (
        [["1", "one"], ["2", "two"]],
        {"source": "Source", "target": "Target"},
    )
    assert caplog.messages == ["the frame:2: skipped: its target is empty."]
    for frame in (pl.DataFrame(), pl.DataFrame({"a": [["x"]], "b": ["y"]}), pl.DataFrame({"a": [], "b": []})):
        with pytest.raises(ReplayError, match="he frame"):
            read_labels(frame)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "holds no examples"),
        ([HEADER], {}, "holds no examples"),
        ("walk\ntalk\n", {}, "do not split into 2 columns"),
        ([HEADER, ["go", "", "V;PST"]], {}, "no column of answers"),
        ([[*row, "me"] for row in VERBS], {}, "--columns source,target,tags,ignore$"),
        (VERBS, {"columns": "source,target"}, "Try --columns source,target,ignore$"),
        (VERBS, {"columns": "source,form,tags"}, "the roles are source, target, tags and ignore"),
        ([["My Verbs", "May 2024"], ["Verbo", "Forma"], *PAIRS], {}, ":1: this row stands above the header"),
        (b"PK\3\4", {"name": "labels.XLSX"}, "Save its sheet as CSV UTF-8"),
        ("é,és".encode("cp1252"), {}, "as CSV UTF-8"),
    ],
)
def test_what_cannot_be_read_is_refused_with_a_remedy(read, content, options, message):
    with pytest.raises(ReplayError, match=message):
        read(content, **options)


def test_written_labels_read_back_exactly(tmp_path, caplog):
    pieces = ["word", "form", "tags", "source", "target", "replay:source", "replay:target", "---", "```"]
    pieces += [*'""\',;|#\\aé', "e\u0301", "a b", "x\u2028y"]
    spec = load_spec("morph").model_copy(update={"files": Files(train="{language}.tsv")})
    draw = random.Random(0)

    def symbols(separator):
        parts = draw.choices(
            [one for one in pieces if not separator or separator not in one], k=draw.choice([1, 1, 3])
        )
        return tuple(parts if separator else "".join(parts))

    for _ in range(300):
        data = DataFormat(
            columns=("source", "target", "tags")[: draw.choice([2, 3])],
            source_separator=draw.choice(["", " "]),
            target_separator=draw.choice(["", " "]),
            tag_separator=draw.choice(";|,.+ "),
        )
        examples = [
            Example(
                Source(
                    symbols(data.source_separator), symbols(data.tag_separator) * ("tags" in data.columns)
                ),
                (symbols(data.target_separator),),
            )
            for _ in range(draw.randint(1, 6))
        ]
        (tmp_path / "x.tsv").write_bytes(as_file(Labels(data, examples, {}, "")))
        assert load_dataset(spec.model_copy(update={"data": data}), tmp_path, "x").train == examples
    assert not caplog.messages


def test_real_morph_files_read_as_the_task_reads_them_when_saved_with_commas(shared, read):
    spec, folder = load_spec("morph"), shared / "data/morph"
    paths = sorted(folder.glob("*-train-low"))
    assert len(paths) == 103
    for path in paths:
        labels = read([line.split("\t") for line in path.read_text(encoding="utf-8").splitlines()])
        assert labels.examples == read_examples(spec, path), path.name
