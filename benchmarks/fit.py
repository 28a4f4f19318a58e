"""`replay fit` with no options, judged by test files that it never saw, against DevSet with its dev set."""

import argparse
import json
from pathlib import Path

import polars as pl

import replay
from studies.labels import BENCHMARKED_CORPORA, drawn_languages
from studies.labels.judging import judgement, summary
from studies.sweeping import command
from trainers.data.datasets import load_dataset
from trainers.spec import load_spec

# None of these had a say in fit's settings: see studies/labels/lengths.py.
OTHER_TASKS = [
    *(("transl", name, rows) for name in ("bengali", "kannada", "tamil") for rows in (100, 500)),
    *(("norm", name, rows) for name in BENCHMARKED_CORPORA for rows in (500, 5000)),
]


def judged(data: Path, work: Path, task: str, language: str, rows: int) -> dict[str, object]:
    spec, name = load_spec(task, [f"train_limit={rows}"]), f"{task}-{language}-{rows}"
    dataset, labels = load_dataset(spec, data / task, language), data / task / f"{language}-train-low"
    if task != "morph":  # The same rows as DevSet's, prepared alike.
        labels = work / f"{name}.csv"
        pairs = [(spec.show_source(source), spec.show_target(target)) for source, (target,) in dataset.train]
        pl.DataFrame(pairs, schema=["source", "target"], orient="row").write_csv(labels)
    fitted = replay.fit(labels, work / name, warehouse=work / "fits")
    cells = [spec.show_source(source).split("\t") for source, _ in dataset.test]
    predicted = replay.predict(
        work / name, pl.DataFrame(cells, schema=["source", "tags"][: len(cells[0])], orient="row")
    )
    pairs = zip(predicted["prediction"], dataset.test, strict=True)
    right = pl.Series([text in map(spec.show_target, answers) for text, (_, answers) in pairs])
    found = judgement(fitted, predicted["confidence"], right)
    return {
        "task": task,
        "language": language,
        "rows": rows,
        "devset": devset(data, work, task, language, rows),
        **found,
    }


def devset(data: Path, work: Path, task: str, language: str, rows: int) -> float:
    """From the bundled curves where they have this many rows, and otherwise trained here."""
    root, name = work / "devset", task
    replay.import_logs(warehouse=root, bundled=True)
    if rows != load_spec(task).train_limit:
        name = f"{task}-{rows}"
        which = ["--name", name, "--languages", language, "--dev-languages", "none"]
        command(
            root, "sweep", task, "--data", data / task, *which, "--set", f"train_limit={rows}", "--defer-test"
        )
    return replay.pick("devset", warehouse=root, task=name, language=language)["test"].item()


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("work", type=Path, help="a folder for the models; the same command resumes")
    options.add_argument("--data", type=Path, required=True, help="the folder with morph, norm and transl")
    arguments = options.parse_args()
    data, work = arguments.data, arguments.work
    work.mkdir(parents=True, exist_ok=True)
    trials, found = [*(("morph", name, 100) for name in drawn_languages(data)[0]), *OTHER_TASKS], []
    for trial in trials:
        kept = work / "{}-{}-{}.json".format(*trial)
        if not kept.exists():
            kept.write_text(json.dumps(judged(data, work, *trial)))
        found.append(json.loads(kept.read_text()))
        print(found[-1], flush=True)
    for (task,), rows in pl.DataFrame(found).group_by("task", maintain_order=True):
        gain, said = 100 * (rows["test"] - rows["devset"]).mean(), summary(rows)
        targets = ("3", "8 in 10", "25", "0.8", "0.1") if task == "morph" else ("0", "most", *["none"] * 3)
        figures = (
            f"points above DevSet: {gain:.1f}",
            f"truth inside the interval: {said['covered']} of {said['sets']}",
            f"widest interval: {100 * said['widest']:.1f}",
            f"AUROC: {said['auroc']:.3f}",
            f"mean confidence from the accuracy: {said['miscalibration']:.3f}",
        )
        for figure, target in zip(figures, targets, strict=True):
            print(f"{task}: {figure} (target: {target})")


if __name__ == "__main__":
    main()
