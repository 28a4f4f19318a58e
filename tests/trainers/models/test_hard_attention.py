import pytest
import torch
from replay.own.trainers.examples import Example, Source
from replay.own.trainers.models.base import chunks
from replay.own.trainers.models.hard_attention import model as hard_attention
from replay.own.trainers.models.hard_attention.layers import gru
from replay.own.trainers.models.hard_attention.model import END, STEP, HardAttention
from replay.own.trainers.models.settings import HardAttentionSettings

from .cipher import examples

NARROWEST = {"embedding_size": 1, "hidden_size": 1, "action_embedding_size": 1}


def build(train, device="cpu", **settings):
    torch.manual_seed(0)
    return HardAttention(HardAttentionSettings(**settings), HardAttention.build_vocabulary(train)).to(device)


def fit(model, train, epochs):
    items = model.training_items(train)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(epochs):
        for batch in chunks(items, 16):
            optimizer.zero_grad()
            model.backward(batch)
            optimizer.step()


def accuracy(model, test):
    outputs = model.decode(model.prepare([example.source for example in test]))
    return sum(output in example.answers for output, example in zip(outputs, test, strict=True)) / len(test)


@pytest.mark.parametrize("lengths", [[1], [9], [1, 1, 1], [7, 1, 4]], ids=str)
def test_the_fast_gru_has_the_gradients_of_torchs(lengths):
    torch.manual_seed(0)
    layer = torch.nn.GRU(5, 19)
    inputs = (3 * torch.randn(sum(lengths), 5)).requires_grad_()
    d_states = torch.randn(sum(lengths), 19)
    plain = torch.cat([layer(sequence)[0] for sequence in inputs.split(lengths)])
    expected = torch.autograd.grad(plain, [inputs, *layer.parameters()], d_states)
    fast, backward = gru(inputs.detach().numpy(), layer, lengths)
    gradients = (
        torch.tensor(backward(d_states.numpy())),
        *(parameter.grad for parameter in layer.parameters()),
    )
    torch.testing.assert_close(torch.tensor(fast), plain)
    torch.testing.assert_close(gradients, expected)


@pytest.mark.parametrize("cell", ["gru", "lstm"])
@pytest.mark.parametrize("size", [1, 6])
@pytest.mark.parametrize("widths", [{}, NARROWEST], ids=["default", "narrowest"])
def test_the_loss_and_its_gradients_equal_a_loop_over_actions(cell, size, widths, device):
    train = [Example(Source(("а", "б"), ("N", "PL")), (("a", "b", "s"),)), *examples(5)]
    model = build(train, device, cell=cell, **widths)
    batch = model.training_items(train)[:size]
    plain = sum(map(model.loss_one, batch)) / size
    expected = torch.autograd.grad(plain, list(model.parameters()))
    # Twice, because gradients add up.
    for _ in range(2):
        assert float(model.backward(batch)) == pytest.approx(plain.item(), rel=1e-4)
    gradients = tuple(parameter.grad / 2 for parameter in model.parameters())
    torch.testing.assert_close(gradients, expected, atol=1e-4 if device == "cuda" else 1e-6, rtol=1e-3)


@pytest.mark.parametrize(("hidden_size", "compiled"), [(20, True), (300, False)])
def test_only_a_large_gru_is_left_to_autograd(hidden_size, compiled):
    train = examples(2)
    model = build(train, hidden_size=hidden_size)
    calls = []
    model.decoder.register_forward_hook(lambda *_: calls.append(1))
    model.backward(model.training_items(train))
    assert compiled == (not calls)


def test_actions_write_the_target_and_walk_the_whole_source():
    train = examples(20)
    model = build(train)
    for example, item in zip(train, model.training_items(train), strict=True):
        actions = item.actions.tolist()
        assert model._written(actions) == example.answers[0]
        assert item.places.tolist() == [actions[:done].count(STEP) for done in range(len(actions))]
        assert (actions[-1], item.places[-1]) == (END, len(example.source.symbols) + 1)


@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_it_learns_and_batched_decoding_equals_plain_decoding(cell, device, monkeypatch):
    monkeypatch.setattr(hard_attention, "_WORDS_PER_BATCH", 16)
    train, test = examples(160), examples(30, seed=1)
    model = build(train, device, cell=cell, max_actions=30)
    sources = [Source(("?", "а", "!")), Source(("б",), ("N",)), *(example.source for example in test)]
    # Untrained, words run to the action limit. Trained, they end at different steps.
    for epochs in (0, 6):
        fit(model, train, epochs)
        plain = list(map(model.decode_one, sources))
        for interval in (1, 8):
            monkeypatch.setattr(hard_attention, "steps_per_check", lambda _, interval=interval: interval)
            assert model.decode(model.prepare(sources)) == plain
    assert accuracy(model, test) > 0.9


def test_tags_steer_the_output():
    endings = {"SG": (), "PL": ("s",)}
    train = [
        Example(Source(source.symbols, (tag,)), (answer + ending,))
        for source, (answer,) in examples(80)
        for tag, ending in endings.items()
    ]
    model = build(train)
    fit(model, train, 12)
    assert accuracy(model, train) > 0.8


def test_decoding_stops_at_the_action_limit_and_training_warns_of_it(caplog):
    train = examples(5)
    model = build(train, max_actions=4)
    model.training_items(train)
    assert "--set max_actions=" in caplog.text
    with torch.no_grad():
        model.output.bias[-1] = 100
    assert model.decode(model.prepare([train[0].source])) == [(model.vocabulary["target"][-1],) * 4]
