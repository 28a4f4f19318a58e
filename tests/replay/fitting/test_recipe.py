import math

import polars as pl
import pytest

from replay.fitting.recipe import LENGTHS, choose_recipe
from replay.own import labels, spec


def recipe_for(rows, *overrides, target="{}s", tags=False):
    words = ["".join("abcdefghij"[int(digit)] for digit in str(1000 + number)) for number in range(rows)]
    table = {"source": words, "target": [target.format(word, " ".join(word.upper())) for word in words]}
    given = labels.read_labels(pl.DataFrame(table | ({"tags": ["N;PL"] * rows} if tags else {})))
    return choose_recipe(given, None, None, None, overrides)


@pytest.mark.parametrize(
    ("shape", "model"),
    [
        ({}, "pointer-generator"),
        ({"rows": 500}, "hard-attention"),
        ({"target": "{1}"}, "hard-attention"),
        ({"target": "{1}", "tags": True}, "pointer-generator"),
    ],
)
def test_the_model_suits_the_data_and_its_spec_reads_back(shape, model, tmp_path):
    recipe = recipe_for(**{"rows": 30} | shape)
    assert recipe.spec.model == model and model in recipe.said
    (tmp_path / "labels.toml").write_text(recipe.as_toml())
    assert spec.load_spec(str(tmp_path / "labels.toml")) == recipe.spec


@pytest.mark.parametrize("rows", [20, 50, 100, 333, 1000, 5000])
@pytest.mark.parametrize("batch_size", [8, 32])
def test_the_length_is_fixed_in_updates(rows, batch_size):
    recipe = recipe_for(rows, f"batch_size={batch_size}", tags=True)
    updates, least_epochs = LENGTHS["pointer-generator"]
    batches = math.ceil(rows / batch_size)
    assert recipe.spec.epochs == pytest.approx(
        max(updates * math.sqrt(rows / 100) / batches, least_epochs), rel=0.05
    )
    assert len(recipe.epochs) == 5 and recipe.epochs[-1] == recipe.spec.epochs


@pytest.mark.parametrize(
    ("epochs", "voting"), [(1, [1]), (4, [3, 4]), (90, [82, 84, 86, 88, 90]), (97, [93, 94, 95, 96, 97])]
)
def test_stated_epochs_are_kept(epochs, voting):
    assert list(recipe_for(30, f"epochs={epochs}").epochs) == voting
