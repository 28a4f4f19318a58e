"""The probability that decoding gives an output is the one that the training loss measures."""

import math

import pytest
import torch
from replay.own.trainers.examples import Dataset, Example
from replay.own.trainers.spec import load_spec
from replay.own.trainers.training.trainer import Trainer

from warehouse.keys import RunKey

from ..translator import needs_opennmt
from .cipher import examples


def decoded(task):
    spec = load_spec(task, ["embedding_size=12", "hidden_size=18", "batch_size=10", "learning_rate=0.03"])
    trainer = Trainer(spec, Dataset(examples(60), [], []), RunKey(task, "aa", 1, "main"))
    for epoch in range(1, 11):
        trainer.train(epoch)
    model, sources = trainer.model.eval(), [example.source for example in examples(30, seed=1)]
    prepared = model.prepare(sources)
    found = model.decode_with_chances(prepared)
    assert len({f"{chance:.1e}" for _, chance in found}) > 5
    return model, sources, prepared, found


@pytest.mark.parametrize("task", ["morph", pytest.param("norm", marks=needs_opennmt)])
def test_an_output_has_the_probability_that_its_loss_says(task):
    model, sources, prepared, found = decoded(task)
    ended = [one for one in zip(sources, found, strict=True) if len(one[1][0]) < 15]
    assert len(ended) > 20
    for source, (output, chance) in ended:
        with torch.no_grad():
            loss = float(model.loss(model.training_items([Example(source, (output,))])))
        steps = len(output) + 1 if task == "morph" else 1  # Its loss is a mean over symbols.
        assert chance == pytest.approx(math.exp(-loss * steps), rel=1e-3)
    if task == "morph":
        plain = model.decode_with_chances(prepared._replace(for_kernels=None))
        assert plain == [(output, pytest.approx(chance, rel=1e-3)) for output, chance in found]


def test_hard_attention_gives_the_probability_of_its_actions():
    model, sources, _, found = decoded("transl")
    for source, (_, chance) in zip(sources, found, strict=True):
        [words] = model.prepare([source])
        actions = [*model._act(words)[0][0].tolist(), 0]
        places = [min(actions[:step].count(1), len(source.symbols) + 1) for step in range(len(actions))]
        item = model._item(Example(source, ((),)), [])
        with torch.no_grad():
            loss = model.loss_one(item._replace(actions=torch.tensor(actions), places=torch.tensor(places)))
        assert chance == pytest.approx(math.exp(-float(loss) * len(actions)), rel=1e-3)
