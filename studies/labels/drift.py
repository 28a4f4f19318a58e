"""How much worse is a model on the rest of a corpus than on the passages that were labelled?

Each row of drift.csv is `fit` with one seed on the start of a corpus, judged by a sample of its dev file.
Its estimates and confidence are those before any allowance for drift.
"""

from pathlib import Path

import polars as pl
from replay.own.trainers.data.datasets import find_languages, load_dataset
from replay.own.trainers.spec import load_spec
from scipy.optimize import brentq

import replay
from analysis.confidence import chance, log_odds
from replay.fitting.held_out import held_out
from replay.fitting.recipe import LANGUAGE, choose_recipe
from replay.own import fold_estimate, labels
from warehouse.keys import RunKey

from ..sweeping import parser
from . import BENCHMARKED_CORPORA, DRIFTS

SIZES = (500, 2000)
_JUDGED = 3000


def judged(root: Path, data: Path, language: str, rows: int) -> dict[str, object]:
    spec = load_spec("norm", [f"train_limit={rows}"])
    spec = spec.model_copy(update={"files": spec.files.model_copy(update={"test": None})})
    dataset, folder = load_dataset(spec, data, language), root / "drift" / f"{language}-{rows}"
    train, dev = (
        pl.DataFrame(
            [(spec.show_source(source), spec.show_target(target)) for source, (target,) in examples],
            schema=["source", "target"],
            orient="row",
        )
        for examples in (dataset.train, dataset.dev[:: max(1, len(dataset.dev) // _JUDGED)])
    )
    replay.fit(train, folder, seeds=1, name=folder.name, warehouse=root)
    recipe = choose_recipe(labels.read_labels(train), None, 1, None, [])
    folds = held_out(root, RunKey(folder.name, LANGUAGE, 1, "main"), recipe.folds, recipe.epochs)
    found = fold_estimate.estimate(folds, recipe.folds, 1)
    predicted = replay.predict(folder, dev).with_columns(right=pl.col("prediction") == pl.col("target"))
    odds = log_odds(predicted["confidence"].to_numpy()) + fold_estimate.CONFIDENCE_DRIFT
    return {
        "language": language,
        "rows": rows,
        "estimate": found.overall.without_drift,
        "dev": predicted["right"].mean(),
        "unseen_estimate": found.unseen.without_drift,
        "unseen_dev": predicted.join(train, on="source", how="anti")["right"].mean(),
        "confidence": chance(odds).mean(),
        "confidence_drift": brentq(
            lambda drift: chance(odds - drift).mean() - predicted["right"].mean(), -10, 10
        ),
    }


def main() -> None:
    arguments = parser(__doc__).parse_args()
    data = arguments.data / "norm"
    languages = [name for name in find_languages(load_spec("norm"), data) if name not in BENCHMARKED_CORPORA]
    found = [judged(arguments.warehouse, data, language, rows) for rows in SIZES for language in languages]
    pl.DataFrame(found).write_csv(DRIFTS, float_precision=3)


if __name__ == "__main__":
    main()
