"""Single files, in the forms that the data sets and their users give them."""

import pytest

from trainers.data import readers
from trainers.data.datasets import MAX_SYMBOLS, read_examples
from trainers.data.inputs import read_inputs
from trainers.spec import DataFormat, load_spec
from warehouse.errors import ReplayError

MORPH = "walk\twalked\tV;PST\ngive up\tgave up\tV;PST;3\nnan\tnull\tN;PL\n"
MORPH_READ = [("walk\tV;PST", "walked"), ("give up\tV;PST;3", "gave up"), ("nan\tN;PL", "null")]
NEWS = """\
<?xml version="1.0" encoding="UTF-8"?>
<TransliterationCorpus SourceLang="English" TargetLang="Russian" CorpusSize="99">
  <Name ID="1">
    <SourceName>YURI</SourceName>
    <TargetName ID="1">юрий</TargetName>
    <TargetName ID="2"> юри </TargetName>
  </Name>
  <Name ID="2"><SourceName>Yuriy</SourceName><TargetName ID="1">юрий</TargetName></Name>
  <Name ID="3"><SourceName>LONELY</SourceName></Name>
  <Name ID="4"><SourceName>A &amp; B</SourceName><TargetName ID="1">а и б</TargetName></Name>
</TransliterationCorpus>
"""
NEWS_READ = [("юрий", "yuri", "yuriy"), ("юри", "yuri"), ("а и б", "a & b")]


@pytest.fixture
def read(tmp_path):
    def read(task, content, name="file.txt", sources=False, **data):
        spec = load_spec(task)
        if data:
            spec = spec.model_copy(update={"data": DataFormat(**data)})
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if sources:
            return [spec.show_source(source) for source in read_inputs(spec, path).sources]
        examples = read_examples(spec, path)
        return [(spec.show_source(source), *map(spec.show_target, answers)) for source, answers in examples]

    return read


@pytest.mark.parametrize(
    "text",
    [
        MORPH,
        MORPH.rstrip(),
        "\ufeff" + MORPH.replace("\n", "\r\n"),
        MORPH.replace("\n", "\r"),
        MORPH.replace("\n", "\n\n\t\t\n"),
        MORPH.replace("\n", "\t\t\n"),
        MORPH.replace("\t", " \t ").replace(";", "; "),
        MORPH.replace("\t", ","),
        "Lemma\tFORM\tFeatures\n" + MORPH,
        "My verbs\n\nlemma\tform\ttags\n" + MORPH,
        "".join('"' + line.replace("\t", '"\t"') + '"\n' for line in MORPH.splitlines()),
        'walk;walked;"V;PST"\ngive up;gave up;"V;PST;3"\nnan;null;"N;PL"\n',
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(read, text):
    assert read("morph", text) == MORPH_READ


def test_two_separators_are_told_apart_by_the_tags_or_refused(read):
    assert read("morph", "a,b,V;PST;3\n") == [("a\tV;PST;3", "b")]
    with pytest.raises(ReplayError, match=r"commas or semicolons\. Save it with tabs"):
        read("norm", "a,b;c\n")


def test_morph_keeps_case_repeats_and_unicode_form(read):
    assert read("morph", "Cafe\u0301\tCafe\u0301s\tN;PL\n" * 2) == [("Cafe\u0301\tN;PL", "Cafe\u0301s")] * 2


def test_norm_is_prepared_as_bollmann_did(read, caplog):
    rows = [
        ("Vnd\tUnd", ("vnd", "und")),
        ("", None),
        ("\t", None),
        ('"\t"', None),
        ("\tleft", None),
        ("right\t", None),
        ("etc\t…", None),
        ('"Ja\tja', ('"ja', "ja")),
        ("#x\t#x", ("#x", "#x")),
        ("A\u0308\tä", ("ä", "ä")),
        ("No12\tno12", ("no00", "no00")),
        ("12ten\t12.", ("12ten", "12.")),
        ("zu sammen\t\ufeffzusammen ", ("zu sammen", "zusammen")),
        ("Vnd\tUnd", ("vnd", "und")),
    ]
    assert read("norm", "\n".join(line for line, _ in rows)) == [pair for _, pair in rows if pair]
    assert not caplog.messages


def test_skipped_rows_are_reported_with_file_line_and_reason(read, caplog, tmp_path):
    assert read("morph", MORPH + "\na\tb\nc\td\tN;SG\te\nf\t\tN;SG\ng\th\t;\n") == MORPH_READ
    reasons = ["it has 2 columns, not 3", "it has 4 columns, not 3", "its target is empty", "it has no tags"]
    path = tmp_path / "file.txt"
    assert caplog.messages == [f"{path}:{line}: skipped: {why}." for line, why in enumerate(reasons, start=5)]


def test_a_long_list_of_skipped_rows_still_names_every_line(read, caplog):
    assert len(read("norm", "a\tb\n" * 300 + "a\n" * 22)) == 300
    assert len(caplog.messages) == 21
    assert caplog.messages[-1].endswith("it has 1 column, not 2: line 321, 322.")


def test_transl_groups_the_answers_of_a_source(read):
    assert read("transl", "юрий\tyuri\nюри\tYuri\tnote\nюрий\tyuriy\nюрий\tyuri\nа и б\ta & b\n") == NEWS_READ


def test_transl_reads_spaced_characters(read):
    text = "ю р и й\ty u r i\t3\nю р и\tY U R I\nю р и й\ty u r i y\nа   и   б\ta   &   b\n"
    assert read("transl", text) == NEWS_READ


def test_news_xml_is_read_into_english(read, caplog):
    assert read("transl", "\ufeff" + NEWS, "file.xml") == NEWS_READ
    assert caplog.messages[0].endswith("file.xml:9: skipped: it has no TargetName.")


def test_news_xml_that_already_leads_into_english_is_not_reversed(read):
    text = NEWS.replace('"English"', '"Thai"').replace('"Russian"', '"English"')
    assert read("transl", text, "file.xml")[0] == ("yuri", "юрий", "юри")


def test_own_columns_separators_and_header(read):
    text = "id\tipa\tword\n7\ttʃ  ɪ n\tchin\n"
    data = {"columns": ["ignore", "target", "source"], "target_separator": " ", "header": True}
    assert read("transl", text, **data) == [("chin", "tʃ ɪ n")]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "f", "holds no examples"),
        ("lemma\tform\ttags\n", "f", "holds no examples"),
        (MORPH.encode() + "é\té\tN".encode("latin-1"), "f", "f:4: this is not UTF-8"),
        (MORPH.encode("utf-16-le"), "f", "Save the file as UTF-8"),
        ("walk walked V\n", "f", "do not split into 3 columns"),
        ("walk\tV;PST\twalked\n", "f", "tags seem to be in column 2"),
        ("form\tlemma\ttags\n" + MORPH, "f", "f:1: the header gives the columns as form, lemma, tags"),
        (MORPH + "a\tb\n" * 6, "f", "6 of 9 rows cannot be used. The first is line 4"),
        (
            f"{MORPH}a\t{'b' * (MAX_SYMBOLS + 1)}\tN\n",
            "f",
            "f:4: a cell has 251 symbols, and the limit is 250",
        ),
        (NEWS[:-30], "f.xml", "not well-formed XML.*line 10"),
        ("<html/>", "f.xml", "not NEWS XML"),
    ],
)
def test_an_unusable_file_is_refused_with_its_cause(read, content, name, message):
    with pytest.raises(ReplayError, match=message):
        read("morph", content, name)


def test_the_limits_are_inclusive_and_size_is_checked_first(read, monkeypatch):
    assert read("norm", f"a\t{'b' * MAX_SYMBOLS}") == [("a", "b" * MAX_SYMBOLS)]
    monkeypatch.setattr(readers, "MAX_FILE_MEGABYTES", 1)
    with pytest.raises(ReplayError, match="over the limit of 1 MB"):
        read("norm", b"\xff" * (10**6 + 1))


@pytest.mark.parametrize("text", ["go\twent\tV;PST\n", "go\t\tV;PST\n", "go\tV;PST\n", "go\tV;PST\t\n"])
def test_sources_need_no_answer_column(read, text):
    assert read("morph", text * 2, sources=True) == ["go\tV;PST"] * 2


@pytest.mark.parametrize(
    "top", ["", "source\ttarget\n", "My words\n\nSource\tTarget\n", "Words\t\n2020\nword\tform\n"]
)
@pytest.mark.parametrize("separator", ["\t", ","])
def test_a_title_and_a_header_are_not_predicted(read, top, separator):
    text = (top + "ab\tabs\ncd\tcds\nef\t\ngh\tghs\n").replace("\t", separator)
    assert read("norm", text, sources=True) == ["ab", "cd", "ef", "gh"]


def test_a_header_needs_no_answer_column_and_may_be_repeated(read):
    text = "lemma\ttags\ngo\tV;PST\n" * 2
    assert read("morph", text, sources=True, columns=["source", "tags", "target"]) == ["go\tV;PST"] * 2


def test_a_list_of_words_loses_none_that_looks_like_a_name_or_a_quote(read):
    words = ["word", '"', "source", '"', "word"]
    assert read("norm", "\n".join(words), sources=True) == words


def test_a_csv_file_with_further_columns_is_no_list_of_words(read):
    with pytest.raises(ReplayError, match="at commas into more columns"):
        read("norm", "cd,cds,new\nab,abs,old\n", sources=True)
    assert read("transl", "a|b|c|d\n", sources=True, source_separator="|") == ["a|b|c|d"]


def test_an_announced_header_is_skipped_only_where_the_file_has_one(read):
    tagged = {"columns": ["source", "target", "tags"], "header": True}
    assert read("morph", MORPH, **tagged) == MORPH_READ
    assert read("morph", "go\tV;PST\n", sources=True, **tagged) == ["go\tV;PST"]
    assert read("morph", "Form\tlemma\tmsd\n" + MORPH, **tagged) == MORPH_READ
    assert read("norm", "Word\nab\nWord\n", sources=True, header=True) == ["ab", "Word"]


@pytest.mark.parametrize(
    ("text", "header", "message"),
    [
        ("ab\ncd\n", True, "txt:1: .* could be a header or an example.* its columns source.$"),
        ("ab\tabs\ncd\tcds\n", True, "txt:1: .* could be a header or an example.* source, target.$"),
        ("My words\nab\tabs\ncd\tcds\n", False, "txt:1: 'My words' has no answer"),
        (
            "Words\t2020\nsource\ttarget\nab\tabs\n",
            False,
            "txt:1: this row stands above the header in line 2",
        ),
    ],
)
def test_a_first_row_that_could_be_an_example_or_not_is_refused(read, text, header, message):
    with pytest.raises(ReplayError, match=message):
        read("norm", text, sources=True, header=header)


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize("broken", ['"ij\nkl"\tmn', 'ij\t"kl\nmn"', '"i\n\n""j"""\t"k\nl"'])
def test_no_part_of_a_cell_with_a_line_break_is_an_example(read, caplog, separator, broken):
    text = f"ab\tabs\n{broken}\n" + "cd\tcds\n" * 4 + "lone\t\n"
    assert read("transl", text.replace("\t", separator)) == [("ab", "abs"), ("cd", "cds")]
    assert caplog.messages[0].endswith(":2: skipped: a quoted cell in line 2 holds a line break.")
    assert f":{text.count(chr(10))}: skipped: its target is empty" in caplog.messages[-1]
    assert read("transl", text.replace("\t", separator), sources=True) == ["ab", *["cd"] * 4, "lone"]


@pytest.mark.parametrize("separator", ["\t", ","])
def test_a_line_break_in_padding_or_an_ignored_cell_costs_no_example(read, caplog, separator):
    text = 'ab\t"abs\n"\tnote\ncd\tcds\t"two\nlines"\nef\tefs\tnote\n'.replace("\t", separator)
    assert read("transl", text) == [("ab", "abs"), ("cd", "cds"), ("ef", "efs")]
    assert not caplog.messages


def test_quotation_marks_in_whole_rows_of_a_file_with_tabs_are_text(read):
    rows = [('"ja', "ja"), ('nein"', '"nein'), ('gut"', "gut")]
    assert read("transl", "".join(f"{source}\t{target}\n" for source, target in rows)) == rows


def test_a_stray_quote_cannot_take_many_rows_of_a_csv_file_unnoticed(read):
    with pytest.raises(ReplayError, match=r"10 of 11 rows cannot be used.*line break"):
        read("norm", 'a,b\n"c,d\n' + "e,f\n" * 8 + 'g",h\n')


def test_sources_are_prepared_but_none_is_dropped(read):
    assert read("norm", "Vnd\n,\n\nVnd\tund\n12\t12\n", sources=True) == ["vnd", ",", "vnd", "00"]
    assert read("transl", "Ю р и\nя\n", sources=True) == ["юри", "я"]
    assert read("transl", NEWS, "file.xml", sources=True) == ["юрий", "юри", "юрий", "а и б"]
