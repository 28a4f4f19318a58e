"""The loss and its gradients over OpenNMT's weights, on the CPU, with no work on padding and no autograd.

Rows are *packed*: sequences are sorted longest first and laid out step after step, so those still
running at a step are the first rows of the step before. B is the batch, N the number of packed rows, and H
the hidden size. As in `layers`, each part returns its output and the function that takes its gradient.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from . import steps
from .layers import Backward, Weight, add_gradients, cross_entropy, embed, linear
from .network import END, START, Pair


class _Encoded(NamedTuple):
    """What the decoder reads, or its gradient."""

    memory: Tensor  # [source symbols, H], the sources end to end
    hidden: Tensor  # [B, H]
    cell: Tensor  # [B, H]


@torch.inference_mode()
def packed_backward(network: Any, batch: Sequence[Pair]) -> Tensor:
    """`Model.backward` for the cross-entropy of all target symbols, over the number of examples."""
    batch = sorted(batch, key=lambda pair: -len(pair.target))
    encoded, encoder_backward = _encode(network.encoder, [pair.source for pair in batch])
    layout = _Layout([len(pair.target) + 1 for pair in batch])
    read = layout.pack([[START, *pair.target] for pair in batch])
    written = layout.pack([[*pair.target, END] for pair in batch])
    embedded, embedding_backward = _embed(network.decoder.embeddings, read)
    bounds = np.cumsum([0, *(len(pair.source) for pair in batch)])
    outputs, decoder_backward = _decode(network.decoder, embedded, layout, encoded, bounds)
    scores, generator_backward = linear(outputs, Weight.of(network.generator.weight), network.generator.bias)
    loss, d_scores = cross_entropy(scores, written, 1 / len(batch))

    d_embedded, d_encoded = decoder_backward(generator_backward(d_scores))
    embedding_backward(d_embedded)
    encoder_backward(d_encoded)
    return loss


class _Step(NamedTuple):
    start: int
    before: int  # where the same sequences' earlier states start
    size: int

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + self.size)

    @property
    def earlier(self) -> slice:
        return slice(self.before, self.before + self.size)


class _Layout:
    """Where each step of each sequence lies. The states before the first step come after the N rows."""

    def __init__(self, lengths: Sequence[int]) -> None:
        self.lengths = np.array(lengths)
        order = np.argsort(-self.lengths, kind="stable")
        self.step, rank = np.nonzero(np.arange(self.lengths.max())[:, None] < self.lengths[order])  # [N]
        self.sequence = order[rank]  # [N]
        # Each row's place when the sequences are laid end to end.
        self.flat = (self.lengths.cumsum() - self.lengths)[self.sequence] + self.step
        sizes = np.bincount(self.step).tolist()
        starts = [0, *accumulate(sizes[:-1])]
        befores = [len(rank), *starts[:-1]]
        self.steps = list(map(_Step, starts, befores, sizes))
        self.earlier = torch.from_numpy(np.array(befores)[self.step] + rank)  # [N]

    def pack(self, sequences: Sequence[Sequence[int]]) -> Tensor:
        return torch.from_numpy(np.array([index for sequence in sequences for index in sequence])[self.flat])


class _Lstm:
    """One LSTM's states and their gradients, [N + B, H], worked out a step at a time."""

    def __init__(self, gates: Tensor, weight: Tensor, layout: _Layout, first: _Encoded | None = None) -> None:
        """`gates` [N, 4H] is the inputs' share of the sums. The steps back leave its gradient there."""
        self._gates, self._weight, self._layout = gates, Weight.of(weight), layout
        states = torch.zeros(4, len(gates) + len(layout.lengths), weight.shape[1])
        self.hidden, self.cells, self.d_hidden, self.d_cells = states
        self._arrays = gates.numpy(), *states.numpy()
        # Products with first states of zero are left out.
        self._first_product = 0 if first else len(layout.lengths)
        if first:
            self.hidden[len(gates) :], self.cells[len(gates) :] = first.hidden, first.cell

    def forward(self, step: _Step) -> None:
        gates, hidden, cells, _, _ = self._arrays
        if step.start >= self._first_product:
            self._gates[step.rows].addmm_(self.hidden[step.earlier], self._weight.values.T)
        steps.lstm(gates, hidden, cells, *step)

    def backward(self, step: _Step) -> None:
        gates, _, cells, d_hidden, d_cells = self._arrays
        steps.lstm_backward(gates, cells, d_hidden, d_cells, *step)
        if step.start >= self._first_product:
            self.d_hidden[step.earlier].addmm_(self._gates[step.rows], self._weight.values)
        if step.start == 0:
            earlier = self.hidden.index_select(0, self._layout.earlier[self._first_product :])
            add_gradients(earlier, self._gates[self._first_product :], self._weight)


def _embed(embeddings: Any, symbols: Tensor) -> tuple[Tensor, Backward]:
    rows, backward = embed(embeddings.word_lut.weight, symbols)
    dropout = embeddings.dropout(torch.ones_like(rows))
    return rows.mul_(dropout), lambda d_rows: backward(d_rows.mul_(dropout))


def _encode(encoder: Any, sources: Sequence[Sequence[int]]) -> tuple[_Encoded, Callable[[_Encoded], None]]:
    layout = _Layout([len(source) for source in sources])
    embedded, embedding_backward = _embed(encoder.embeddings, layout.pack(sources))
    row_at = np.argsort(layout.flat)
    # The row of the same sequence that is as far from its end as this one is from its start.
    mirrored = row_at[layout.flat + layout.lengths[layout.sequence] - 1 - 2 * layout.step]
    last = torch.from_numpy(row_at[layout.lengths.cumsum() - 1])

    def direction(weights: Sequence[Tensor], order: np.ndarray) -> tuple[_Encoded, Callable[..., Tensor]]:
        from_input, from_state, *biases = weights
        reading, places = torch.from_numpy(order), torch.from_numpy(order[row_at])
        gates, input_backward = linear(embedded.index_select(0, reading), Weight.of(from_input), *biases)
        lstm = _Lstm(gates, from_state, layout)
        for step in layout.steps:
            lstm.forward(step)

        def backward(d_memory: Tensor, d_hidden: Tensor, d_cell: Tensor) -> Tensor:
            lstm.d_hidden.index_copy_(0, places, d_memory).index_add_(0, last, d_hidden)
            lstm.d_cells.index_copy_(0, last, d_cell)
            for step in reversed(layout.steps):
                lstm.backward(step)
            return input_backward(gates).index_select(0, reading)  # Either order undoes itself.

        finals = (states.index_select(0, last) for states in (lstm.hidden, lstm.cells))
        return _Encoded(lstm.hidden.index_select(0, places), *finals), backward

    forwards, forwards_backward = direction(encoder.rnn.all_weights[0], np.arange(len(embedded)))
    backwards, backwards_backward = direction(encoder.rnn.all_weights[1], mirrored)

    def backward(d_encoded: _Encoded) -> None:
        d_forwards, d_backwards = zip(*(part.chunk(2, dim=1) for part in d_encoded), strict=True)
        embedding_backward(forwards_backward(*d_forwards).add_(backwards_backward(*d_backwards)))

    return _Encoded(*(torch.cat(halves, dim=1) for halves in zip(forwards, backwards, strict=True))), backward


def _decode(
    decoder: Any, embedded: Tensor, layout: _Layout, encoded: _Encoded, bounds: np.ndarray
) -> tuple[Tensor, Callable[[Tensor], tuple[Tensor, _Encoded]]]:
    """OpenNMT's input-feeding decoder under teacher forcing, up to the generator's input [N, H]."""
    cell, rows, size = decoder.rnn.layers[0], len(embedded), decoder.hidden_size
    from_symbol, from_feed = Weight.of(cell.weight_ih).split(embedded.shape[1])
    from_context, from_state = Weight.of(decoder.attn.linear_out.weight).split(size)
    # Both of attention's maps of the source are linear, so they can come before the steps.
    to_key = Weight(*(part.T for part in Weight.of(decoder.attn.linear_in.weight)))
    keys, keys_backward = linear(encoded.memory, to_key)
    values, values_backward = linear(encoded.memory, from_context)
    gates, symbols_backward = linear(embedded, from_symbol, cell.bias_ih, cell.bias_hh)
    lstm = _Lstm(gates, cell.weight_hh, layout, encoded)
    dropout = decoder.dropout(torch.ones(rows, size))
    outputs, fed = torch.empty(2, rows, size)
    attention, d_attention = torch.empty(2, rows, np.diff(bounds).max())
    attended = lstm.hidden.numpy(), keys.numpy(), values.numpy(), bounds, attention.numpy(), outputs.numpy()
    for step in layout.steps:
        if step.start:  # OpenNMT feeds zeros at the first step.
            gates[step.rows].addmm_(fed[step.earlier], from_feed.values.T)
        lstm.forward(step)
        output = torch.mm(lstm.hidden[step.rows], from_state.values.T, out=outputs[step.rows])
        steps.attend(*attended, step.start, step.size)
        torch.mul(output, dropout[step.rows], out=fed[step.rows])

    def backward(d_fed: Tensor) -> tuple[Tensor, _Encoded]:
        d_keys, d_values = torch.zeros(2, *keys.shape)
        gradients = [part.numpy() for part in (dropout, d_fed, d_attention, lstm.d_hidden, d_keys, d_values)]
        for step in reversed(layout.steps):
            steps.attend_backward(*attended, *gradients, step.start, step.size)
            lstm.d_hidden[step.rows].addmm_(d_fed[step.rows], from_state.values)
            lstm.backward(step)
            if step.start:
                d_fed[step.earlier].addmm_(gates[step.rows], from_feed.values)
        batch = len(layout.lengths)
        add_gradients(fed.index_select(0, layout.earlier[batch:]), gates[batch:], from_feed)
        add_gradients(lstm.hidden[:rows], d_fed, from_state)
        d_memory = keys_backward(d_keys).add_(values_backward(d_values))
        return symbols_backward(gates), _Encoded(d_memory, lstm.d_hidden[rows:], lstm.d_cells[rows:])

    return fed, backward
