"""The loss of a batch, with no arithmetic spent on padding."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .network import START, STOP, Encoder, Item, Network
from .recurrences import Attended, AttendingDecoder, BothDirections


def padded(sequences: Sequence[Sequence[int]], fill: int = 0) -> np.ndarray:
    width = max(map(len, sequences))
    return np.array([[*sequence, *[fill] * (width - len(sequence))] for sequence in sequences], np.int64)


def batch_loss(network: Network, items: Sequence[Item], dropout: float) -> Tensor:
    """The mean negative log-probability of the forms' symbols, STOP included."""
    items = sorted(items, key=lambda item: -len(item.form))
    device = network.output.weight.device
    embedding, hidden = network.embedding_size, network.hidden_size
    lemma, lemma_hidden, lemma_cell = _encode(network.lemma, [item.lemma for item in items], dropout)
    tags, tag_hidden, tag_cell = _encode(network.tags, [item.tags for item in items], dropout)

    forms = padded([[START, *item.form, STOP] for item in items], fill=-1)  # [B, S + 1]
    is_running = forms[:, 1:].T >= 0  # [S, B]
    time, row = np.nonzero(is_running)
    previous, targets, running, is_copy = (
        torch.from_numpy(array).to(device, non_blocking=True)
        for array in (
            forms[row, time],
            forms[row, time + 1],
            np.stack([time, row], 1),
            padded([item.lemma for item in items], fill=-1)[row] == forms[row, time + 1, None],
        )
    )
    symbols = _dropped(network.lemma.embedding(previous), dropout)  # [N, E]
    decoder = network.decoder
    from_symbol, from_contexts = decoder.weight_ih.split([embedding, 4 * hidden], 1)
    states, contexts, pointer = AttendingDecoder.apply(
        is_running.sum(1).tolist(),
        running,
        functional.linear(symbols, from_symbol, decoder.bias_ih + decoder.bias_hh),
        network.first_hidden(torch.cat([lemma_hidden, tag_hidden], 1)),
        network.first_cell(torch.cat([lemma_cell, tag_cell], 1)),
        torch.cat([decoder.weight_hh, from_contexts], 1),
        2 * torch.cat([network.lemma.query.weight, network.tags.query.weight]),
        *lemma,
        *tags,
    )
    features = torch.cat([states, contexts], 1)  # [N, 5H]
    generate = network.gate(torch.cat([features, symbols], 1)).squeeze(1).sigmoid()
    generated = network.output(features).softmax(1).gather(1, targets.unsqueeze(1)).squeeze(1)
    probability = generate * generated + (1 - generate) * (pointer * is_copy).sum(1)
    return -probability.clamp_min(torch.finfo(probability.dtype).tiny).log().mean()


def _encode(encoder: Encoder, sequences: list[list[int]], dropout: float) -> tuple[Attended, Tensor, Tensor]:
    lengths = np.array([len(sequence) for sequence in sequences])
    order = np.argsort(-lengths, kind="stable")
    is_running = np.arange(lengths.max())[:, None] < lengths[order]  # [L, B], longest first
    time, rank = np.nonzero(is_running)
    row = order[rank]
    slots = np.zeros((len(sequences), lengths.max()), np.int64)  # [B, L]: where each symbol is packed
    slots[row, time] = np.arange(len(row))
    symbols, mirrored, last, unpacked, mask = (
        torch.from_numpy(array).to(encoder.key.weight.device, non_blocking=True)
        for array in (
            padded(sequences)[row, time],
            slots[row, lengths[row] - 1 - time],
            slots[np.arange(len(sequences)), lengths - 1],
            slots.ravel(),
            np.where(np.arange(lengths.max()) < lengths[:, None], 0, -np.inf).astype(np.float32),
        )
    )
    embedded = _dropped(encoder.embedding(symbols), dropout)  # [N, E]
    input_weight, state_weight, bias = (torch.stack(pair) for pair in zip(*encoder.directions(), strict=True))
    both_ways = torch.stack([embedded, embedded.index_select(0, mirrored)])
    inputs = torch.baddbmm(bias.unsqueeze(1), both_ways, input_weight.transpose(1, 2))  # [2, N, 4H]
    hidden, cell = BothDirections.apply(inputs, state_weight, is_running.sum(1).tolist())
    forwards, backwards = hidden.unbind()
    memory = _dropped(torch.cat([forwards, backwards.index_select(0, mirrored)], 1), dropout)  # [N, 2H]
    # v . tanh(x) is 2v . sigmoid(2x) less a constant, which the softmax drops.
    attended = Attended(
        memory.index_select(0, unpacked).unflatten(0, slots.shape),
        (2 * encoder.key(memory)).index_select(0, unpacked).unflatten(0, slots.shape),
        2 * encoder.energy.weight.squeeze(0),
        mask,
    )
    return attended, hidden.index_select(1, last).sum(0), cell.index_select(1, last).sum(0)


def _dropped(values: Tensor, rate: float) -> Tensor:
    # The same distribution as torch's dropout, which draws its mask three times as slowly on the CPU.
    return values * torch.rand_like(values).ge_(rate).div_(1 - rate) if rate else values
