"""Batched greedy decoding. Whatever depends only on a symbol or a tag is projected once, and looked up."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .network import START, STOP, UNKNOWN, Encoder, Item, Network
from .prefix_encoder import Sequences, doubled_candidate, sigmoid_cell
from .training import padded

# On the CPU a batch should stay in cache. A GPU wants few large steps, and few waits for their results.
_BATCH_ROWS = {"cpu": 384, "cuda": 4096}
_STEPS_BETWEEN_CHECKS = {"cpu": 1, "cuda": 8}
# A step costs much the same for one row as for this many, so a batch's last rows are finished together.
_STRAGGLERS = 16
# Keys up to this size keep exp(key) * exp(query) right for any query, even one that overflows.
_LARGEST_FACTORED_KEY = 60


class Sources:
    """Sources made ready for any number of decodings, shortest lemma first."""

    def __init__(self, items: Sequence[Item], limits: Sequence[int], device: torch.device) -> None:
        self.order = sorted(range(len(items)), key=lambda index: len(items[index].lemma))
        items = [items[index] for index in self.order]
        self.lemmas = Sequences([item.lemma for item in items], device)
        self.tags = Sequences([item.tags for item in items], device)
        self.copied = torch.from_numpy(padded([item.copied for item in items])).to(device)
        self.limits = torch.tensor([limits[index] for index in self.order], device=device)
        self.longest, self.largest_symbol = max(limits), int(self.copied.max())


class _Rows(NamedTuple):
    """The state of the rows being decoded."""

    source: Tensor  # [n]
    written: Tensor  # [n]: how many symbols so far
    previous: Tensor  # [n]
    cell: Tensor  # [n, H]
    from_hidden: Tensor  # [n, 6H + V + 1]: the hidden state's share of queries, gates and output

    def select(self, indices: Tensor) -> "_Rows":
        return _Rows(*(field.index_select(0, indices) for field in self))


class _Attention:
    """Scores are v . tanh(key + query), here as 2v . sigmoid(2 key + 2 query). Queries come times -2."""

    def __init__(self, encoder: Encoder, sequences: Sequences, memory: Tensor, values: Tensor) -> None:
        self._sequences, self._values = sequences, values
        self._energy = 2 * encoder.energy.weight.squeeze(0)
        self._all_keys = encoder.key(memory).mul_(-2)
        # sigmoid(a + b) = 1 / (1 + exp(-a) exp(-b)) needs no exponential for each position at each step.
        smallest, largest = torch.aminmax(self._all_keys)
        self._factored = bool(torch.maximum(-smallest, largest) < _LARGEST_FACTORED_KEY)
        if self._factored:
            self._all_keys.exp_()
        self._one = memory.new_ones(())

    def focus(self, sources: Tensor) -> None:
        width = int(self._sequences.lengths[sources.cpu()].max())
        self._positions = self._sequences.positions[:, :width].index_select(0, sources).flatten()
        self._offsets = torch.arange(0, len(self._positions), width, device=sources.device)
        self._mask = self._sequences.mask[:, :width].index_select(0, sources)
        self._keys = self._all_keys.index_select(0, self._positions).unflatten(0, self._mask.shape)
        self._scratch = torch.empty_like(self._keys)
        self.width = width

    def read(self, query: Tensor) -> tuple[Tensor, Tensor]:
        """The attention weights [n, L], and the values they average."""
        if self._factored:
            torch.addcmul(self._one, self._keys, query.exp().unsqueeze(1), out=self._scratch).reciprocal_()
        else:
            torch.add(self._keys, query.unsqueeze(1), out=self._scratch).neg_().sigmoid_()
        weights = (self._scratch @ self._energy).add_(self._mask).softmax(1)
        average = functional.embedding_bag(
            self._positions, self._values, self._offsets, mode="sum", per_sample_weights=weights.flatten()
        )
        return weights, average


class _Decoder:
    def __init__(self, network: Network, sources: Sources) -> None:
        self._sources = sources
        embedding, hidden, self._symbols = network.embedding_size, network.hidden_size, network.symbols
        self._hidden = hidden
        self._unseen = max(0, sources.largest_symbol + 1 - self._symbols)
        # Each input adds to the LSTM's gates, the output layer and the copy gate: 4H + V + 1 columns.
        cell, output, gate = network.decoder, network.output, network.gate
        to_gates = doubled_candidate(cell.weight_ih).split([embedding, 2 * hidden, 2 * hidden], 1)
        to_output = output.weight.split([hidden, 2 * hidden, 2 * hidden], 1)
        to_gate = gate.weight.split([hidden, 2 * hidden, 2 * hidden, embedding], 1)
        from_symbol = torch.cat([to_gates[0], output.weight.new_zeros(self._symbols, embedding), to_gate[3]])
        from_lemma, from_tags = (torch.cat([to_gates[i], to_output[i], to_gate[i]]).t() for i in (1, 2))
        bias = torch.cat([doubled_candidate(cell.bias_ih + cell.bias_hh), output.bias, gate.bias])
        table = torch.addmm(bias, network.lemma.embedding.weight, from_symbol.t())
        self._symbol_table = torch.cat([table, table[UNKNOWN].expand(self._unseen, -1)])
        self._from_lemma = from_lemma.contiguous()
        queries = [-2 * encoder.query.weight for encoder in (network.lemma, network.tags)]
        from_hidden = [*queries, doubled_candidate(cell.weight_hh), to_output[0], to_gate[0]]
        self._from_hidden = torch.cat(from_hidden).t().contiguous()

        lemmas, tags = sources.lemmas.encode(network.lemma), sources.tags.encode(network.tags)
        self._lemma = _Attention(network.lemma, sources.lemmas, lemmas.memory, lemmas.memory)
        self._tags = _Attention(network.tags, sources.tags, tags.memory, tags.memory @ from_tags)
        self._first_hidden = network.first_hidden(torch.cat([lemmas.hidden, tags.hidden], 1))
        self._first_cell = network.first_cell(torch.cat([lemmas.cell, tags.cell], 1))
        self._device = table.device
        # One spare column takes what finished rows write until they are dropped.
        self.outputs = sources.copied.new_full((len(sources.order), sources.longest + 1), STOP)

    def decode(self) -> None:
        batches = torch.arange(len(self.outputs), device=self._device).split(_BATCH_ROWS[self._device.type])
        if len(batches) == 1:
            self._advance(self._start(batches[0]), until=0)
            return
        left = [self._advance(self._start(batch), until=_STRAGGLERS) for batch in batches]
        self._advance(_Rows(*(torch.cat(fields) for fields in zip(*left, strict=True))), until=0)

    def _start(self, sources: Tensor) -> _Rows:
        return _Rows(
            sources,
            torch.zeros_like(sources),
            torch.full_like(sources, START),
            self._first_cell.index_select(0, sources),
            self._first_hidden.index_select(0, sources) @ self._from_hidden,
        )

    def _advance(self, rows: _Rows, until: int) -> _Rows:
        """Decode until no more than `until` rows are unfinished, and return those."""
        while len(rows.source) > until:
            self._lemma.focus(rows.source)
            self._tags.focus(rows.source)
            copied = self._sources.copied[:, : self._lemma.width].index_select(0, rows.source)
            limits = self._sources.limits.index_select(0, rows.source)
            running = torch.ones_like(limits, dtype=torch.bool)
            # Dropping finished rows costs about half a step, so it waits until a fifth of them are.
            while int(running.sum()) > 0.8 * len(running):
                for _ in range(_STEPS_BETWEEN_CHECKS[self._device.type]):
                    rows = self._step(rows, copied)
                    self.outputs[rows.source, rows.written] = torch.where(running, rows.previous, STOP)
                    running &= rows.previous != STOP
                    running &= rows.written.add_(running) < limits
            rows = rows.select(running.nonzero().squeeze(1))
        return rows

    def _step(self, rows: _Rows, copied: Tensor) -> _Rows:
        hidden = self._hidden
        lemma_query, tag_query, recurrent = rows.from_hidden[:, : 6 * hidden].split(
            [hidden, hidden, 4 * hidden], 1
        )
        pointer, lemma_context = self._lemma.read(lemma_query)
        _, sums = self._tags.read(tag_query)  # [n, 4H + V + 1]
        sums.add_(self._symbol_table.index_select(0, rows.previous)).addmm_(lemma_context, self._from_lemma)
        from_hidden = sigmoid_cell(sums[:, : 4 * hidden] + recurrent, rows.cell) @ self._from_hidden
        logits = sums[:, 4 * hidden :] + from_hidden[:, 6 * hidden :]
        generate = logits[:, -1:].sigmoid()
        chances = logits[:, :-1].softmax(1).mul_(generate)
        if self._unseen:
            chances = functional.pad(chances, (0, self._unseen))
        _add_copies(chances, copied, pointer.mul_(1 - generate))
        return rows._replace(previous=chances[:, STOP:].argmax(1).add_(STOP), from_hidden=from_hidden)


def _add_copies(chances: Tensor, copied: Tensor, pointer: Tensor) -> None:
    if chances.is_cuda:
        # scatter_add_ sums in no fixed order on a GPU, and a checkpoint must give the same strings again.
        symbols = torch.arange(chances.size(1), device=chances.device)
        chances += (pointer.unsqueeze(2) * (copied.unsqueeze(2) == symbols)).sum(1)
    else:
        chances.scatter_add_(1, copied, pointer)


def decode(network: Network, sources: Sources) -> list[list[int]]:
    """Each source's symbols without STOP, in the order the sources were given."""
    decoder = _Decoder(network, sources)
    decoder.decode()
    outputs: list[list[int]] = [[]] * len(sources.order)
    for index, symbols in zip(sources.order, decoder.outputs.tolist(), strict=True):
        outputs[index] = symbols[: symbols.index(STOP)]
    return outputs
