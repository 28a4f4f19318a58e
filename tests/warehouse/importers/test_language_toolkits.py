"""spaCy 3.8, ESPnet 202511 and Sockeye 3.1, with invented numbers in the lines that their source writes."""

import json

from warehouse import import_logs
from warehouse.directions import known_direction
from warehouse.importers.options import Options
from warehouse.importers.read.files import read_logs
from warehouse.importers.read.paths import find

from ..helpers import query, write

NO_OPTIONS = {"labels": {}, "mapping": {}, "directions": {}}


def only_log(folder):
    files, _, top = find([folder])
    (log,) = read_logs(files, top, Options(**dict.fromkeys(Options.__annotations__) | NO_OPTIONS)).logs
    return log


def dev(log):
    curves = {metric: points for (split, metric), points in log.series.items() if split == "dev"}
    return {metric: dict(zip(one.clock, one.value, strict=True)) for metric, one in curves.items()}


def test_spacy_is_not_judged_by_its_rounded_score(tmp_path):
    rows = [(0, 0, 1.5, 9.0), (0, 200, 81.2, 70.0), (1, 400, 81.4, 60.0)]
    table = "".join(
        f"{e:3}  {step:6}  {12.5:13.2f}  {f:6.2f}  {p:6.2f}  {f / 100:6.2f}\n" for e, step, f, p in rows
    )
    header = "E    #       LOSS TRANS...  ENTS_F  ENTS_P  SCORE \n---  ------\n"
    write(
        tmp_path / "printed/out.txt",
        f"{header}{table}\x1b[38;5;2mSaved pipeline to output directory\x1b[0m\n",
    )
    settings = "[system]\nseed = 3\n[a.b]\nwidth = 96\nseed = ${system.seed}\n"
    write(tmp_path / "printed/model-last/config.cfg", settings)
    log = only_log(tmp_path / "printed")
    assert (log.hyperparameters, log.saved_seed) == ({"a.b.width": 96}, 3)
    assert dev(log) == {"ents_f": {0: 1.5, 200: 81.2, 400: 81.4}, "ents_p": {0: 9, 200: 70, 400: 60}}
    assert (log.facts.kept_by, log.facts.ending, known_direction("ents_f")) == ("ents_f", "finished", True)

    entries = (
        {"epoch": e, "step": step, "losses": {"ner": 3.0}, "scores": {"ents_f": f}, "score": step / 1000}
        for e, step, f, _ in rows
    )
    write(
        tmp_path / "saved/log.jsonl",
        "".join(json.dumps(one, separators=(",", ":")) + "\n" for one in entries),
    )
    log = only_log(tmp_path / "saved")
    assert dev(log)[log.facts.kept_by] == {0: 0, 200: 0.2, 400: 0.4}


def espnet(scores):
    head = "[host] 2024-01-02 03:04:05,678 (trainer:338) INFO: "
    return "".join(
        f"{head}{epoch}/3epoch started\n{head}{epoch}epoch:train:1-10batch: loss=9.000, acc=0.100\n"
        f"{head}{epoch}epoch results: [train] iter_time=0.002, loss=1.154e+03, acc=0.200, optim0_lr0=0.002, "
        f"time=1 hour, 2 minutes and 3.4 seconds, total_count=20, [valid] acc={score:.3f}, time=2.1 seconds, "
        "total_count=4, gpu_max_cached_mem_GB=1.500, [att_plot] time=1 second, total_count=0\n"
        f"{head}The best model has been updated: train.loss, valid.acc\n"
        for epoch, score in scores.items()
    )


def test_espnet_is_one_run_over_its_rotated_logs(tmp_path, root):
    write(tmp_path / "exp/asr/train.2.log", espnet({1: 0.9}))
    write(tmp_path / "exp/asr/train.1.log", espnet({1: 0.3}))
    write(tmp_path / "exp/asr/train.log", espnet({2: 0.5}))
    assert only_log(tmp_path / "exp").facts.ending == "unfinished"
    write(
        tmp_path / "exp/asr/train.log", espnet({2: 0.5, 3: 0.4}) + "The training was finished at 3 epochs \n"
    )
    log = only_log(tmp_path / "exp")
    assert dev(log) == {"accuracy": {1: 0.3, 2: 0.5, 3: 0.4}}
    assert (log.facts.kept_by, log.facts.ending, log.facts.budget.epoch) == ("accuracy", "budget", 3)
    import_logs(tmp_path / "exp", warehouse=root)
    assert query(root, "SELECT language FROM runs") == [("asr",)]


def test_sockeye_counts_checkpoints(tmp_path):
    lines = (
        f"{n}\tbleu-val=0.{n}\tconverged={n == 2}\tdecode-walltime-val=3.0\tepoch=0\tlearning-rate=0.1"
        f"\tperplexity-train=9.0\tperplexity-val={10 - n}\n"
        for n in (1, 2)
    )
    write(tmp_path / "model/metrics", "".join(lines))
    write(tmp_path / "model/args.yaml", "optimized_metric: bleu\n")
    weights = write(tmp_path / "model/params.00002", "")
    log = only_log(tmp_path / "model")
    assert dev(log) == {"bleu": {1: 0.1, 2: 0.2}, "perplexity": {1: 9, 2: 8}}
    assert (log.facts.kept_by, log.facts.ending) == ("bleu", "dev rule")
    assert [name for *_, name in log.checkpoints] == [str(weights)]
