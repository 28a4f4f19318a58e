"""Whole languages: finding their files, joining and cutting them."""

from collections import Counter, defaultdict

import pytest

from trainers.data.datasets import find_languages, load_dataset
from trainers.spec import DataFormat, load_spec
from trainers.sweep import plan
from warehouse.errors import ReplayError


def write(folder, name, text, splits=("train", "dev", "test")):
    for split in splits:
        path = folder / name.format(split)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def words(examples):
    return ["".join(example.source.symbols) for example in examples]


def write_morph(folder, language):
    rows = "".join(f"w{number}\tform\tN;PL\n" for number in range(200))
    write(folder, language + "-{}", rows, ("train-low", "train-high", "dev", "test"))


def test_a_header_of_any_names_is_one_that_the_files_share(tmp_path, caplog):
    data = DataFormat(columns=("ignore", "target", "source"), header=True)
    spec = load_spec("transl").model_copy(update={"data": data})
    write(tmp_path, "aa.{}.tsv", "id\tipa\tspelling\n7\ttʃɪn\tchin\n")
    dataset = load_dataset(spec, tmp_path, "aa")
    assert words(dataset.train) == words(dataset.dev) == words(dataset.test) == ["chin"]
    assert not caplog.messages
    write(tmp_path, "aa.{}.tsv", "8\ttɪn\ttin\n7\ttʃɪn\tchin\n", ["test"])
    with pytest.raises(ReplayError, match=r"aa.test.tsv:1: .* could be a header or an example"):
        load_dataset(spec, tmp_path, "aa")


def test_norm_languages_are_named_and_their_parts_joined_in_name_order(tmp_path):
    write(tmp_path, "spanish/spanish-ps17.{}.txt", "c\tc\nd\td\n")
    write(tmp_path, "spanish/spanish-ps16.{}.txt", "a\ta\n.\t.\na\ta\n")
    for name in ("german/german-anselm", "slovene/slovene-goo300k-gaj", "english-icamet", "my[1]", "._junk"):
        write(tmp_path, name + ".{}.txt", "x\ty\n")
    spec = load_spec("norm", ["train_limit=3"])
    assert find_languages(spec, tmp_path) == ["english", "german-anselm", "my[1]", "slovene-gaj", "spanish"]
    assert words(load_dataset(spec, tmp_path, "my[1]").test) == ["x"]
    spanish = load_dataset(spec, tmp_path, "spanish")
    assert (words(spanish.train), words(spanish.dev)) == (["a", "a", "c"], ["a", "a", "c", "d"])
    assert words(load_dataset(load_spec("norm", ["train_limit=2"]), tmp_path, "spanish").train) == ["a", "a"]


def test_a_language_with_a_stem_may_also_go_by_its_own_name(tmp_path):
    write(tmp_path, "swedish.{}.txt", "a\tb\n")
    assert words(load_dataset(load_spec("norm"), tmp_path, "swedish").dev) == ["a"]
    write(tmp_path, "swedish-gaw.{}.txt", "a\tb\n")
    with pytest.raises(ReplayError, match="more than one train set"):
        load_dataset(load_spec("norm"), tmp_path, "swedish")


def test_the_dev_sample_depends_on_the_language_name_alone(tmp_path):
    write_morph(tmp_path, "old-norse")
    write_morph(tmp_path, "norse")
    spec = load_spec("morph", ["dev_limit=4", "test_limit=2"])
    assert find_languages(spec, tmp_path) == ["norse", "old-norse"]
    norse = load_dataset(spec, tmp_path, "norse")
    # Published numbers depend on this draw: it may never change.
    assert words(norse.dev) == ["w8", "w36", "w133", "w182"]
    assert words(load_dataset(spec, tmp_path, "old-norse").dev) != words(norse.dev)
    assert (len(norse.train), words(norse.test)) == (100, ["w0", "w1"])
    assert len(load_dataset(load_spec("morph", ["dev_limit=0"]), tmp_path, "norse").dev) == 200


def test_training_counts_pairs_and_evaluation_counts_sources(tmp_path):
    write(tmp_path, "x.{}.tsv", "аб\tab\nвг\tvg\nаб\tap\n")
    dataset = load_dataset(load_spec("transl", ["dev_limit=1"]), tmp_path, "x")
    assert [len(example.answers) for example in dataset.train] == [1, 1, 1]
    assert [example.answers for example in dataset.dev] == [(("a", "b"), ("a", "p"))]


def test_a_sweep_says_what_its_limits_leave_out(tmp_path, caplog):
    for split in ("train", "dev", "test"):
        write(tmp_path, "x.{}.tsv", "".join(f"{split}{letter}\tb\n" for letter in "ace"), [split])
    spec = load_spec("transl", ["train_limit=2", "dev_limit=1", "test_limit=3"])
    plan.make_plan(plan.Request(tmp_path / "w", spec, tmp_path, []), plan.Stored(None, {}))
    assert caplog.messages == [
        "train_limit keeps only 2 of a language's examples (x has 3). --set train_limit=0 keeps all.",
        "dev_limit keeps only 1 of a language's examples (x has 3). --set dev_limit=0 keeps all.",
    ]


def test_missing_data_is_explained(tmp_path):
    spec = load_spec("morph")
    with pytest.raises(ReplayError, match="is not a folder"):
        find_languages(spec, tmp_path / "nowhere")
    with pytest.raises(ReplayError, match="replay data morph"):
        find_languages(spec, tmp_path)
    write_morph(tmp_path, "norse")
    (tmp_path / "norse-test").unlink()
    assert load_dataset(spec, tmp_path, "norse").test == []
    (tmp_path / "norse-train-low").unlink()
    with pytest.raises(ReplayError, match=r"norse has no train file .* expected norse-train-low"):
        load_dataset(spec, tmp_path, "norse")


@pytest.mark.parametrize("copy", ["backup/x.{}.txt", "x.{}.txt"])
def test_a_second_copy_is_refused_rather_than_joined(tmp_path, copy):
    write(tmp_path, "x/x.{}.txt", "a\tb\n")
    write(tmp_path, copy, "a\tb\n")
    with pytest.raises(ReplayError, match="more than one train set"):
        load_dataset(load_spec("norm"), tmp_path, "x")


def load_all(shared, task):
    spec, folder = load_spec(task), shared / "data" / task
    return {language: load_dataset(spec, folder, language) for language in find_languages(spec, folder)}


def test_real_morph_loses_no_row(shared, caplog):
    datasets = load_all(shared, "morph")
    assert len(datasets) == 103
    for language, dataset in datasets.items():
        assert len(dataset.test) == (shared / "data/morph" / f"{language}-test").read_bytes().count(b"\n")
        assert len(dataset.dev) in (50, 100)
    assert not caplog.messages


def test_real_transl_has_its_stated_sizes(shared):
    sizes = [(len(one.train), len(one.dev), len(one.test)) for one in load_all(shared, "transl").values()]
    assert sizes == [(500, 1000, 1000)] * 5


def test_real_norm_gives_the_known_look_up_baseline(shared, caplog):
    accuracies = {}
    for language, dataset in load_all(shared, "norm").items():
        seen = defaultdict(Counter)
        for source, (answer,) in dataset.train:
            seen[source][answer] += 1
        table = {source: answers.most_common(1)[0][0] for source, answers in seen.items()}
        right = sum(table.get(source, source.symbols) == answer for source, (answer,) in dataset.test)
        accuracies[language] = round(right / len(dataset.test), 3)
    assert accuracies == {
        "german-anselm": 0.549,
        "german-ridges": 0.643,
        "hungarian": 0.323,
        "icelandic": 0.648,
        "portuguese": 0.782,
        "slovene-bohoric": 0.659,
        "slovene-gaj": 0.884,
        "spanish": 0.825,
        "swedish": 0.754,
    }
    assert [message.split("/")[-1] for message in caplog.messages] == [
        f"german-ridges.test.txt:{line}: skipped: it has 3 columns, not 2." for line in (8257, 10671)
    ]
