import pytest
from replay.own.trainers.inference.error_rates import error_rates
from replay.own.trainers.spec import load_spec
from replay.own.trainers.sweep import plan
from replay.own.trainers.training.job import Job
from replay.own.trainers.training.loop import train_run

import replay
from tests.trainers import tiny


def test_rates_are_over_the_whole_split():
    rows = [("ab cd", ["ab ce"], 2), ("", ["xyz"], 1), ("abc", ["q", "abcd", "ab"], 1)]
    assert error_rates(rows) == {"cer": (2 + 3 + 1) / (10 + 3 + 2), "wer": (2 + 1 + 1) / (4 + 1 + 1)}


def test_phonemes_are_symbols_of_one_word():
    assert error_rates([(("tʃ", "a"), [("ʃ", "a")], 1), (("a",), [("a",)], 2)]) == {
        "cer": 1 / 4,
        "wer": 1 / 3,
    }


def test_a_task_without_them_is_stored_as_it_was():
    assert "error_rates" not in load_spec("morph", ["error_rates=false"]).to_record()
    assert load_spec("morph", ["error_rates=True"]).to_record()["error_rates"] is True


def test_a_run_records_them_and_a_vote_has_them(root, tmp_path):
    for split in ("train", "dev", "test"):
        tiny.write_words(tiny.data_file(tmp_path / "data", "transl", "aa", split), "transl", 20)
    spec = load_spec("transl", ["epochs=2", "error_rates=true"])
    made = plan.make_plan(plan.Request(root, spec, tmp_path / "data", []), plan.Stored(None, {}))
    plan.declare(made)
    train_run(Job(root, made.main[0], spec, made.datasets["aa"], "cpu", 0, lambda *_: True))
    # DuckDB counts edits in bytes.
    counted = """SELECT sum(levenshtein(replace(prediction, 'þ', 'p'), replace(reference, 'þ', 'p')))
                        / sum(length(reference)), avg((NOT correct)::INT)
                 FROM predictions WHERE epoch = 2 AND split = 'test'"""
    for metric, rate in zip(("cer", "wer"), replay.sql(counted, root).row(0), strict=True):
        last, vote = replay.pick("last", "vote:2", metric=metric, warehouse=root)["test"]
        assert 0 < last == vote == pytest.approx(rate)  # Of two members, the later wins every vote.
