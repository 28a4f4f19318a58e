"""Small real runs of each model, on made-up words."""

import random

from replay.own.trainers.data.datasets import load_dataset
from replay.own.trainers.spec import load_spec
from replay.own.trainers.training.job import Job
from replay.own.trainers.training.loop import train_run

from warehouse.keys import RunKey

EPOCHS = 3
_SETTINGS = ["embedding_size=12", "hidden_size=24", "batch_size=10"]
_FILE_NAMES = {
    "morph": "{language}-{split}",
    "norm": "{language}.{split}.txt",
    "transl": "{language}.{split}.tsv",
}


def data_file(folder, task, language, split):
    split = "train-low" if (task, split) == ("morph", "train") else split
    return folder / _FILE_NAMES[task].format(language=language, split=split)


def write_words(path, task, count):
    chance = random.Random(path.name)
    words = ["".join(chance.choices("aknþ", k=chance.randint(1, 4))) for _ in range(count)]
    rows = [[word, word.replace("k", "c"), *["N;PL"] * (task == "morph")] for word in words]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join("\t".join(row) + "\n" for row in rows), encoding="utf-8")
    return path


def train(
    root, data, task, language="aa", *, name=None, seed=1, phase="main", epochs=EPOCHS, device="cpu",
    train_to=0, settings=(),
):  # fmt: skip
    for split, count in {"train": 100, "dev": 30, "test": 40}.items():
        write_words(data_file(data, task, language, split), task, count)
    # Rates at which the model still changes its answers from epoch to epoch.
    rate = 0.003 if task == "transl" else 0.03
    spec = load_spec(task, [f"epochs={epochs}", f"learning_rate={rate}", *_SETTINGS, *settings])
    key = RunKey(name or task, language, seed, phase)
    train_run(Job(root, key, spec, load_dataset(spec, data, language), device, train_to, lambda *_: True))
    return key
