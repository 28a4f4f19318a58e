"""The model in plain torch, on padded batches. A GPU runs this, and tests hold the CPU's kernels equal to it.

Nothing here reads a value back from the device inside a step, and no sum depends on the order of threads.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from ..base import chunks, steps_per_check
from .network import START, STOP, UNKNOWN, Encoder, Item, Network, padded

_BATCH_ROWS = 2048


def _tensor(sequences: Sequence[Sequence[int]], device: torch.device, fill: int = 0) -> Tensor:
    return torch.from_numpy(padded(sequences, fill)).to(device, non_blocking=True)


class _Encoded:
    def __init__(self, encoder: Encoder, sequences: list[list[int]], dropout: float) -> None:
        self._encoder = encoder
        symbols = _tensor(sequences, encoder.key.weight.device, fill=-1)  # [B, L]
        self._is_padding = symbols < 0
        embedded = functional.dropout(encoder.embedding(symbols.clamp_min(0)), dropout)
        lengths = torch.tensor([len(sequence) for sequence in sequences])
        memory, (hidden, cell) = encoder.lstm(
            pack_padded_sequence(embedded, lengths, batch_first=True, enforce_sorted=False)
        )
        self.hidden, self.cell = hidden.sum(0), cell.sum(0)  # [B, H]
        self._memory = functional.dropout(pad_packed_sequence(memory, batch_first=True)[0], dropout)
        self._keys = encoder.key(self._memory)  # [B, L, H]

    def attend(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """The attention weights [B, L] and the context [B, 2H]."""
        scores = self._encoder.energy(torch.tanh(self._keys + self._encoder.query(state).unsqueeze(1)))
        weights = scores.squeeze(2).masked_fill(self._is_padding, -torch.inf).softmax(1)
        return weights, (weights.unsqueeze(1) @ self._memory).squeeze(1)


class _Decoder:
    def __init__(self, network: Network, items: Sequence[Item], dropout: float) -> None:
        self._network, self._dropout = network, dropout
        self._lemma = _Encoded(network.lemma, [item.lemma for item in items], dropout)
        self._tags = _Encoded(network.tags, [item.tags for item in items], dropout)
        self._hidden = network.first_hidden(torch.cat([self._lemma.hidden, self._tags.hidden], 1))
        self._cell = network.first_cell(torch.cat([self._lemma.cell, self._tags.cell], 1))
        self.device = self._hidden.device
        self._unseen = max(0, max(max(item.copied) for item in items) + 1 - network.symbols)
        copied = _tensor([item.copied for item in items], self.device)
        symbols = torch.arange(network.symbols + self._unseen, device=self.device)
        self._copies = (copied.unsqueeze(2) == symbols).to(self._hidden.dtype)  # [B, L, V + unseen]

    def step(self, previous: Tensor) -> Tensor:
        """From each row's previous symbol to the next one's distribution [B, V + unseen]."""
        network = self._network
        known = previous.masked_fill(previous >= network.symbols, UNKNOWN)
        symbol = functional.dropout(network.lemma.embedding(known), self._dropout)
        pointer, lemma_context = self._lemma.attend(self._hidden)
        context = torch.cat([lemma_context, self._tags.attend(self._hidden)[1]], 1)
        state = self._hidden, self._cell
        self._hidden, self._cell = network.decoder(torch.cat([symbol, context], 1), state)
        generate = network.gate(torch.cat([self._hidden, context, symbol], 1)).sigmoid()
        generated = network.output(torch.cat([self._hidden, context], 1)).softmax(1)
        copied = (pointer.unsqueeze(1) @ self._copies).squeeze(1)
        return generate * functional.pad(generated, (0, self._unseen)) + (1 - generate) * copied


def batch_loss(network: Network, items: Sequence[Item], dropout: float) -> Tensor:
    """The mean negative log-probability of the forms' symbols, STOP included."""
    decoder = _Decoder(network, items, dropout)
    forms = _tensor([[START, *item.form, STOP] for item in items], decoder.device, fill=-1)  # [B, S + 1]
    chances = torch.stack([decoder.step(previous) for previous in forms[:, :-1].clamp_min(0).unbind(1)], 1)
    targets = forms[:, 1:]
    is_target = targets.unsqueeze(2) == torch.arange(chances.size(2), device=decoder.device)
    probability = (chances * is_target).sum(2).clamp_min(torch.finfo(chances.dtype).tiny)
    return -probability.log().masked_fill(targets < 0, 0).sum() / (targets >= 0).sum()


def decode(network: Network, items: Sequence[Item], limits: Sequence[int]) -> list[tuple[list[int], float]]:
    """Each item's greedy output, without STOP and no longer than its limit, and its probability."""
    outputs = []
    for batch, batch_limits in zip(chunks(items, _BATCH_ROWS), chunks(limits, _BATCH_ROWS), strict=True):
        decoder = _Decoder(network, batch, dropout=0)
        written = [torch.full((len(batch),), START, device=decoder.device)]
        stopped = torch.zeros_like(written[0], dtype=torch.bool)
        chances = []
        for step in range(1, max(batch_limits) + 1):
            # UNKNOWN and START, the numbers below STOP, are never written.
            chance, best = decoder.step(written[-1])[:, STOP:].max(1)
            written.append(STOP + best)
            chances.append(chance)
            stopped |= written[-1] == STOP
            if step % steps_per_check(decoder.device) == 0 and stopped.all():
                break
        rows = (torch.stack(steps, 1).tolist() for steps in (written[1:], chances))
        for symbols, steps, limit in zip(*rows, batch_limits, strict=True):
            end = [*symbols, STOP].index(STOP)
            outputs.append((symbols[: min(limit, end)], math.prod(steps[: min(limit, end + 1)])))
    return outputs
