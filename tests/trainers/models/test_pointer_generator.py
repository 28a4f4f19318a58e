import copy
import random
from itertools import pairwise

import pytest
import torch
from replay.own.trainers.data.datasets import find_languages, load_dataset
from replay.own.trainers.examples import Example, Source
from replay.own.trainers.models.pointer_generator import PointerGenerator, decoding, plain, training
from replay.own.trainers.models.settings import PointerGeneratorSettings
from replay.own.trainers.runtime import use_device
from replay.own.trainers.spec import load_spec

# No whole number of vectors, so that every row has a ragged end.
SMALL = PointerGeneratorSettings(embedding_size=12, hidden_size=19, dropout=0)
SUFFIXES = {("N", "SG"): "", ("N", "PL"): "en", ("V", "PST", "3"): "tu", (): "o", tuple("ABCDEFGHIJ"): "i"}
# Two chances this close, as a share of the larger, are a tie in single precision.
ROUNDING = 1e-5


def examples(count, seed, letters="abdgiklms", longest=7):
    rng = random.Random(seed)
    lemmas = [tuple(rng.choices(letters, k=rng.randint(1, longest))) for _ in range(count)]
    bundles = rng.choices(list(SUFFIXES), k=count)
    return [
        Example(Source(x, tags), (x + tuple(SUFFIXES[tags]),))
        for x, tags in zip(lemmas, bundles, strict=True)
    ]


def trained(steps):
    use_device("cpu")
    torch.manual_seed(0)
    train = examples(200, seed=1)
    model = PointerGenerator(SMALL, PointerGenerator.build_vocabulary(train))
    items, optimizer = model.training_items(train), torch.optim.Adam(model.parameters(), lr=0.02)
    for step in range(steps):
        optimizer.zero_grad()
        model.backward(items[step % 10 :: 10])
        optimizer.step()
    return model.eval()


@pytest.fixture(scope="module")
def model():
    return trained(150)


@pytest.mark.parametrize(("rows", "dropout"), [(1, 0), (2, 0), (23, 0), (23, 0.5)])
def test_loss_and_every_gradient_equal_the_plain_version(model, rows, dropout, monkeypatch):
    if dropout:  # The two draw in different orders, so give both a mask that depends on the column alone.
        mask = torch.rand(100, generator=torch.Generator().manual_seed(0)).ge(dropout) / (1 - dropout)
        monkeypatch.setattr(
            training, "_dropout_mask", lambda rows, columns, _: mask[:columns].repeat(rows, 1).numpy()
        )
        monkeypatch.setattr(plain.functional, "dropout", lambda values, _: values * mask[: values.size(-1)])
    items = model.training_items(examples(rows, seed=2, longest=20 if rows > 2 else 3))
    fast, exact = copy.deepcopy(model.network), copy.deepcopy(model.network).double()
    expected = plain.batch_loss(exact, items, dropout)
    expected.backward()
    assert training.backward(fast, items, dropout) == pytest.approx(expected.item(), rel=1e-4)
    for ours, right in zip(fast.parameters(), exact.parameters(), strict=True):
        assert (ours.grad - right.grad).norm() <= 1e-3 * right.grad.norm() + 1e-9


def test_dropout_keeps_the_mean_and_applies_only_in_training(model):
    torch.manual_seed(0)
    mask = training._dropout_mask(300, 100, 0.3)
    assert ((mask == 0).mean(), mask.mean()) == pytest.approx((0.3, 1), abs=0.01)
    model = copy.deepcopy(model)
    model.settings = SMALL.model_copy(update={"dropout": 0.5})
    items = model.training_items(examples(50, seed=2))
    assert model.train().backward(items) > 2 * model.eval().backward(items)


@torch.no_grad()
def assert_every_symbol_is_the_likeliest(model, source, output):
    """As the plain version reckons in double precision, up to the rounding of single precision."""
    [item], [limit], [alphabet], _ = model.prepare([source])
    assert len(output) <= limit
    decoder = plain._Decoder(copy.deepcopy(model.network).double(), [item], dropout=0)
    symbols = [plain.START, *map(alphabet.index, output), plain.STOP]
    for previous, symbol in pairwise(symbols[: limit + 1]):
        [chances] = decoder.step(torch.tensor([previous]))
        assert symbol >= plain.STOP
        assert chances[symbol] >= chances[plain.STOP :].max() * (1 - ROUNDING), "not the likeliest symbol"


def assert_decodes_as_the_plain_version(model, sources):
    """Processors add in different orders, so two outputs may part where two symbols tie, and only there."""
    prepared = model.prepare(sources)
    outputs = model.decode(prepared)
    together = model.decode(prepared._replace(for_kernels=None))
    alone = map(model.decode_one, sources[:5])
    for index, plain_output in [*enumerate(together), *enumerate(alone)]:
        if outputs[index] != plain_output:
            assert_every_symbol_is_the_likeliest(model, sources[index], outputs[index])
            assert_every_symbol_is_the_likeliest(model, sources[index], plain_output)


def test_outputs_may_differ_at_a_tie_and_nowhere_else(model, monkeypatch):
    sources = [example.source for example in examples(3, seed=3)]
    model, (a, b) = copy.deepcopy(model), (model._symbols[symbol] for symbol in "ab")
    network, real = model.network, decoding.decode
    with torch.no_grad():  # It never copies, and writes a or b with equal chances.
        network.gate.bias.fill_(1000)
        network.output.weight.zero_()
        network.output.bias.zero_()
        network.output.bias[[a, b]] = 1
    monkeypatch.setattr(decoding, "decode", lambda *given: [([b] * len(out), p) for out, p in real(*given)])
    assert model.decode(model.prepare(sources[:1])) != [model.decode_one(sources[0])]
    assert_decodes_as_the_plain_version(model, sources)

    network.output.bias.data[a] += 1e-4
    with pytest.raises(AssertionError, match="not the likeliest"):
        assert_decodes_as_the_plain_version(model, sources)


@pytest.mark.parametrize("fault", ["stops early", "goes on", "no bias in the first state"])
def test_a_wrong_decoder_is_no_tie(model, monkeypatch, fault):
    real, first_states = decoding.decode, decoding._first_states
    name, wrong = {
        "stops early": ("decode", lambda *given: [(out[:-1], p) for out, p in real(*given)]),
        "goes on": ("decode", lambda *given: [(out + out[-1:], p) for out, p in real(*given)]),
        "no bias in the first state": (
            "_first_states",
            lambda layer, *rest: first_states(layer, *rest) - layer.bias.numpy(),
        ),
    }[fault]
    monkeypatch.setattr(decoding, name, wrong)
    sources = [example.source for example in examples(220, seed=3, letters="abdgiklmsXY", longest=20)]
    with pytest.raises(AssertionError, match="not the likeliest"):
        assert_decodes_as_the_plain_version(model, sources)


@pytest.mark.parametrize("steps", [0, 15])
def test_an_unfinished_model_decodes_as_the_plain_version_does(steps, monkeypatch):
    monkeypatch.setattr(plain, "_BATCH_ROWS", 20)
    monkeypatch.setattr(plain, "steps_per_check", lambda device: 8)
    sources = [example.source for example in examples(45, seed=3, letters="abdXY")]
    assert_decodes_as_the_plain_version(trained(steps), sources)


@pytest.mark.parametrize("scale", [1, 30, torch.nan])
def test_a_trained_or_diverged_model_decodes_as_the_plain_version_does(model, scale):
    model = copy.deepcopy(model)
    with torch.no_grad():
        for layer in (model.network.lemma.key, model.network.tags.query, model.network.output):
            layer.weight *= scale
    sources = [example.source for example in examples(220, seed=3, letters="abdgiklmsXY", longest=20)]
    assert_decodes_as_the_plain_version(model, [*sources, Source((), ("unheard",))])


def test_a_source_starts_from_the_same_bits_whatever_is_decoded_with_it(model, monkeypatch):
    states, real = [], decoding._first_states
    monkeypatch.setattr(decoding, "_first_states", lambda *given: states.append(real(*given)) or real(*given))
    sources = sorted({example.source for example in examples(70, seed=5)})
    prepared = model.prepare(sources)
    together = model.decode(prepared)
    for index in (0, 17, 40):
        assert model.decode(model.prepare([sources[index]])) == [together[index]]
        place = prepared.for_kernels.places[index]
        assert (states[-1][0] == states[1][place]).all()


def test_it_learns_and_copies_symbols_that_training_never_saw(model):
    test = examples(100, seed=4, letters="abdgiklmsЖ")
    outputs = model.decode(model.prepare([example.source for example in test]))
    right = [example for example, output in zip(test, outputs, strict=True) if output in example.answers]
    assert len(right) > 50
    assert any("Ж" in example.source.symbols for example in right)


def test_the_papers_sizes_give_about_690_000_weights():
    vocabulary = {"symbols": list(map(str, range(40))), "tags": list("abcdefghij"), "largest_growth": ["5"]}
    weights = sum(p.numel() for p in PointerGenerator(PointerGeneratorSettings(), vocabulary).parameters())
    assert 685_000 < weights < 695_000


def test_the_output_limit_cuts_no_real_form(shared):
    spec, folder = load_spec("morph"), shared / "data/morph"
    cut = []
    for language in find_languages(spec, folder):
        data = load_dataset(spec, folder, language)
        model = PointerGenerator(SMALL, PointerGenerator.build_vocabulary(data.train))
        cut += [language for e in data.dev + data.test if len(e.answers[0]) > model.output_limit(e.source)]
    assert cut == []
