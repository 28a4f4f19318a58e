"""Trains what the bundled study lacks, a group of languages at a time: sweep, score, export, prune."""

import shutil
from pathlib import Path

import polars as pl

import replay
from replay.checkpoints.predict import run, voters_of
from replay.fitting.fit import assessed
from replay.fitting.recipe import FOLDS, choose_recipe
from replay.own import labels
from trainers.data.datasets import load_dataset
from trainers.spec import load_spec
from warehouse.keys import RunKey

from ..sweeping import command, parser, require_scores
from . import ALL_LABELS, CURVES, FITS, HERE, NORM_TASKS, SEEDS, TASK, drawn_languages, policies
from .judging import judgement


def sweep_seeds_and_folds(root: Path, *which: object) -> None:
    first, *others = SEEDS
    command(root, "sweep", *which, "--seed", first, "--folds", FOLDS)
    command(root, "sweep", *which, *(f"--seed={seed}" for seed in others), "--dev-languages", "none")


def sweep_all_labels(root: Path, data: Path, group: list[str]) -> None:
    spec, joined = load_spec(str(HERE / f"{TASK}.toml")), root / "joined-data"
    joined.mkdir(exist_ok=True)
    for language in group:
        dataset = load_dataset(spec, data, language)
        rows = [
            f"{''.join(source.symbols)}\t{''.join(form)}\t{';'.join(source.tags)}\n"
            for source, (form,) in dataset.train + dataset.dev
        ]
        (joined / f"{language}-train-and-dev").write_text("".join(rows), encoding="utf-8")
        shutil.copyfile(data / f"{language}-test", joined / f"{language}-test")
    which = ["--data", joined, "--languages", ",".join(group), "--seed", SEEDS[0]]
    command(root, "sweep", HERE / f"{ALL_LABELS}.toml", *which)


def judged_fit(root: Path, data: Path, language: str) -> dict[str, object]:
    """What `fit` would say of these very runs, against the test file."""
    given = labels.read_labels(data / f"{language}-train-low")
    recipe = choose_recipe(
        given, None, None, None, [f"epochs={load_spec(str(HERE / f'{TASK}.toml')).epochs}"]
    )
    choice, fitted = assessed(root, RunKey(TASK, language, SEEDS[0], "main"), given, recipe)
    predicted = run(voters_of(choice, "cpu"), data / f"{language}-test", None, False).table
    right = predicted["prediction"] == predicted["target"].str.strip_chars()
    return {"language": language, **judgement(fitted.row, predicted["confidence"], right)}


def keep(root: Path, task: str, wanted: list[str], group: list[str] | None = None) -> None:
    require_scores(replay.pick(*wanted, warehouse=root, task=task, language=group))
    replay.export(CURVES, warehouse=root, task=task)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--group", type=int, default=4, help="languages whose weights are on disk at once")
    options.add_argument("--only", choices=["morph", "norm"])
    arguments = options.parse_args()
    root, data = arguments.warehouse, arguments.data
    runs = replay.import_logs(CURVES, warehouse=root).runs if CURVES.exists() else []
    for task, rows in NORM_TASKS.items():
        if arguments.only != "morph" and task not in {key.task for key in runs}:
            which = ["--data", data / "norm", "--name", task, "--set", f"train_limit={rows}"]
            sweep_seeds_and_folds(root, HERE / "norm-labels.toml", *which)
            keep(root, task, policies.NORM)

    fits = pl.read_csv(FITS).to_dicts() if FITS.exists() else []
    done = {row["language"] for row in fits}
    missing = [name for name in drawn_languages(data)[1] if name not in done and arguments.only != "norm"]
    for start in range(0, len(missing), arguments.group):
        group = missing[start : start + arguments.group]
        sweep_seeds_and_folds(
            root, HERE / f"{TASK}.toml", "--data", data / "morph", "--languages", ",".join(group)
        )
        sweep_all_labels(root, data / "morph", group)
        fits += [judged_fit(root, data / "morph", language) for language in group]
        keep(root, TASK, policies.MORPH, group)
        keep(root, ALL_LABELS, [policies.ALL_LABELS_VOTE], group)
        pl.DataFrame(fits).write_csv(FITS)
        command(root, "prune", "last", "--task", TASK, "--task", ALL_LABELS, "--yes")


if __name__ == "__main__":
    main()
