"""The fast paths against OpenNMT's own passes."""

import copy
import random
import subprocess
import sys

import pytest
import torch
from replay.own.trainers.examples import Example, Source
from replay.own.trainers.models.opennmt import decoding
from replay.own.trainers.models.opennmt.model import OpenNmt
from replay.own.trainers.models.opennmt.network import (
    END,
    MAX_OUTPUT_LENGTH,
    SPECIALS,
    symbol_token,
    tag_token,
)
from replay.own.trainers.models.settings import OpenNmtSettings

from warehouse.errors import ReplayError

from ..translator import needs_opennmt, translate

pytestmark = needs_opennmt

# With symbols that OpenNMT's text files cannot hold as they are.
ALPHABET = ["a", "b", "þ", " ", "%", "%20", "</s>", "￨"]


def examples(count, seed=0):
    chance = random.Random(seed)
    words = [tuple(chance.choices(ALPHABET, k=chance.randint(1, 6))) for _ in range(count)]
    tags = [chance.choice([(), ("a",), ("s", "PL")]) for _ in words]
    return [
        Example(Source(word, tag), (word[:2] if tag == ("a",) else word + ("b",) * len(tag),))
        for word, tag in zip(words, tags, strict=True)
    ]


def new_model(train, **settings):
    torch.manual_seed(0)
    sizes = {"embedding_size": 12, "hidden_size": 32}
    return OpenNmt(OpenNmtSettings(**sizes | settings), OpenNmt.build_vocabulary(train))


@pytest.fixture(scope="module")
def trained():
    train = examples(400)
    model = new_model(train, dropout=0.1)
    items, optimizer = model.training_items(train), torch.optim.Adam(model.parameters(), 0.02)
    for step in range(150):
        optimizer.zero_grad()
        model.backward(items[step % 10 :: 10])
        optimizer.step()
    return model.eval()


class FixedDropout(torch.nn.Module):
    """Drops the same units of every row, so that packed and padded passes can be compared."""

    def forward(self, values):
        return values * (torch.arange(values.shape[-1], device=values.device) % 3 > 0) * 1.5


def assert_same_loss_and_gradients(model, batch):
    """Beside OpenNMT's own passes, on the CPU and in double precision."""
    exact = copy.deepcopy(model).cpu().double()
    plain = exact.loss(batch)
    plain.backward()
    # Twice, because gradients add up.
    for _ in range(2):
        assert model.backward(batch).item() == pytest.approx(plain.item(), rel=1e-5)
    for (name, parameter), expected in zip(model.named_parameters(), exact.parameters(), strict=True):
        error = (parameter.grad.cpu() / 2 - expected.grad).abs().max()
        assert error <= 1e-4 * expected.grad.abs().max() + 1e-9, name


def test_the_network_is_opennmts_with_its_initialization():
    network = OpenNmt(OpenNmtSettings(), OpenNmt.build_vocabulary(examples(20))).network
    parts = network, network.encoder, network.decoder, network.decoder.attn
    names = ["NMTModel", "RNNEncoder", "InputFeedRNNDecoder", "GlobalAttention"]
    assert [type(part).__name__ for part in parts] == names
    assert all(type(part).__module__.startswith("onmt.") for part in parts)
    assert network.encoder.rnn.bidirectional
    assert network.decoder.attn.attn_type == "general"
    assert network.decoder.rnn.layers[0].weight_ih.shape == (4 * 300, 60 + 300)
    assert network.decoder.dropout.p == network.encoder.embeddings.dropout.p == 0.2
    assert all(0.05 < parameter.abs().max() <= 0.1 for parameter in network.parameters())


@pytest.mark.parametrize(
    "train",
    [
        examples(23),
        examples(1),
        [Example(Source(("a",)), (("b",),))],
        [Example(Source(("a", "b")), ((),))] * 2,
    ],
    ids=["mixed", "one example", "one symbol", "empty targets"],
)
def test_loss_and_gradients_equal_opennmts(train):
    model = new_model(train)
    for module in list(model.modules()):
        if isinstance(getattr(module, "dropout", None), torch.nn.Dropout):
            module.dropout = FixedDropout()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.mul_(6)  # Fresh weights are too small to make attention or the gates matter.
    assert_same_loss_and_gradients(model, model.training_items(train))


def test_gradients_under_random_dropout_match_finite_differences():
    train = examples(9)
    model = new_model(train, dropout=0.4)
    batch = model.training_items(train)

    def loss(seed=1):
        torch.manual_seed(seed)
        return model.backward(batch).item()

    with torch.no_grad():
        for parameter in model.parameters():
            parameter.mul_(6)
        assert loss(1) != loss(2)
        model.zero_grad()
        loss()
        gradients = {name: parameter.grad.clone() for name, parameter in model.named_parameters()}
        for name, parameter in model.named_parameters():
            slope = gradients[name].norm().item()
            nudge = gradients[name] / slope * 0.01
            parameter += nudge
            above = loss()
            parameter -= 2 * nudge
            below = loss()
            parameter += nudge
            assert (above - below) / 0.02 == pytest.approx(slope, rel=0.005), name


def test_a_training_step_never_reads_a_value_back_from_the_device():
    train = examples(9)
    # Tensors on the meta device have no values, so waiting for one would raise.
    model = new_model(train).to("meta")
    model.backward(model.training_items(train))
    assert all(parameter.grad.is_meta for parameter in model.parameters())


def test_plain_loss_is_the_one_that_onmt_train_minimizes(trained):
    from onmt.utils.loss import LossCompute

    batch = trained.training_items(examples(7, seed=3))
    sources = trained._padded([pair.source for pair in batch])
    targets = trained._padded([[2, *pair.target, 3] for pair in batch])
    lengths = torch.tensor([len(pair.source) for pair in batch])
    criterion = torch.nn.CrossEntropyLoss(ignore_index=1, reduction="sum")
    compute = LossCompute(criterion, trained.network.generator)
    total, _ = compute({"tgt": targets, "srclen": lengths}, *trained.network(sources, targets, lengths))
    torch.testing.assert_close(trained.loss(batch), total / len(batch))


def test_it_learns(trained):
    held_out = examples(100, seed=1)
    outputs = trained.decode(trained.prepare([example.source for example in held_out]))
    assert sum(output in example.answers for output, example in zip(outputs, held_out, strict=True)) > 50


@pytest.mark.parametrize(("spare_steps", "steps_per_check"), [(8, 1), (0, 1), (8, 8)])
def test_decoder_equals_the_plain_one_and_onmt_translate(
    trained, tmp_path, monkeypatch, spare_steps, steps_per_check
):
    monkeypatch.setattr(decoding, "steps_per_check", lambda _: steps_per_check)
    monkeypatch.setattr(decoding, "_CPU_BUCKET_ROWS", 7)
    # With no steps to spare, most rows go through the second, padded pass.
    monkeypatch.setattr(decoding, "_SPARE_STEPS", spare_steps)
    sources = [example.source for example in examples(80, seed=2)]
    sources += [Source(("a", "unseen", "b"), ("UNSEEN",)), Source(tuple("abþ" * 9))]
    outputs = trained.decode(trained.prepare(sources))
    assert len(set(outputs)) > 40
    assert outputs == [trained.decode_one(source) for source in sources]

    torch.save(trained.translator_checkpoint(), tmp_path / "model.pt")
    lines = [
        " ".join([*map(tag_token, source.tags), *map(symbol_token, source.symbols)]) for source in sources
    ]
    assert translate(tmp_path / "model.pt", lines) == [" ".join(map(symbol_token, out)) for out in outputs]


def test_an_output_that_never_ends_is_cut_where_opennmt_cuts_it(tmp_path):
    model = new_model(examples(20)).eval()
    with torch.no_grad():
        model.network.generator.bias[END] = -100
    source = Source(("a", "b"))
    [output] = model.decode(model.prepare([source]))
    assert len(output) == MAX_OUTPUT_LENGTH
    assert output == model.decode_one(source)
    torch.save(model.translator_checkpoint(), tmp_path / "model.pt")
    assert len(translate(tmp_path / "model.pt", ["a b"])[0].split()) == MAX_OUTPUT_LENGTH


def test_the_compiled_lstm_step_equals_the_one_for_accelerators():
    gates, cell = torch.linspace(-9, 9, 3 * 76).view(3, 76), torch.linspace(2, -2, 3 * 19).view(3, 19)
    torch.testing.assert_close(decoding._lstm_step(gates, cell), decoding._compiled_lstm_step(gates, cell))


def test_no_sources_give_no_outputs(trained):
    assert trained.decode(trained.prepare([])) == []


def test_tokens_are_distinct_words_that_are_not_special():
    symbols = [*ALPHABET, *SPECIALS[:3], "a b", "a%20b", "\u00a0", "<tag=a>"]
    tokens = [*map(symbol_token, symbols), *map(tag_token, symbols), *SPECIALS]
    assert len(set(tokens)) == len(tokens)
    assert all(token.split() == [token] for token in tokens)
    assert [symbol_token(symbol) for symbol in "aþ%< "] == ["a", "þ", "%", "<", "%20"]


def test_building_is_quiet_and_leaves_ctranslate2_alone():
    program = (
        "import sys; from trainers.models.opennmt.model import *;"
        "OpenNmt(OpenNmtSettings(), {'source': ['a'], 'tags': [], 'target': ['b']});"
        "assert not {'ctranslate2', 'transformers'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_later_python_gets_a_clear_error(monkeypatch):
    monkeypatch.setattr(sys, "version_info", (3, 13, 0))
    with pytest.raises(ReplayError, match=r"needs Python 3\.11 or 3\.12"):
        OpenNmt(OpenNmtSettings(), OpenNmt.build_vocabulary(examples(3)))


@pytest.mark.cuda
def test_on_cuda(trained):
    train = examples(400)
    model = new_model(train, dropout=0)
    model.load_state_dict(trained.state_dict())
    assert_same_loss_and_gradients(model.cuda(), model.training_items(train[:30]))
    sources = [example.source for example in train[:60]]
    assert model.eval().decode(model.prepare(sources)) == [trained.decode_one(source) for source in sources]
