"""Greedy decoding of many sources at once over OpenNMT's weights.

B is the number of sources in a bucket, S their length, and H the hidden size.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...runtime import uses_kernels
from ..base import chunks, steps_per_check
from .network import END, MAX_OUTPUT_LENGTH, PADDING, START

if TYPE_CHECKING:
    from ..kernels.trie import Trie

_CPU_BUCKET_ROWS = 256
_ACCELERATOR_BUCKET_ROWS = 2048
# A few outputs run on to the limit. This many steps past their source's length, they are put
# off to a second pass, so that not every bucket takes hundreds of steps for one row.
_SPARE_STEPS = 8


class Bucket(NamedTuple):
    numbers: list[int]  # each row's place among all sources
    symbols: Tensor  # [B, S, 1]
    lengths: Tensor | None  # [B], on the host; None when nothing is padded
    # For the kernels, when nothing is padded: for each direction, a trie and the rows' nodes in it [B, S].
    tries: list[tuple["Trie", np.ndarray]]


class Prepared(NamedTuple):
    sources: Sequence[list[int]]
    buckets: list[Bucket]


def prepare(sources: Sequence[list[int]], device: torch.device) -> Prepared:
    order = sorted(range(len(sources)), key=lambda number: (len(sources[number]), sources[number]))
    groups = (list(group) for _, group in groupby(order, key=lambda number: len(sources[number])))
    return Prepared(sources, [bucket for group in groups for bucket in _buckets(sources, group, device)])


@torch.inference_mode()
def decode(network: Any, prepared: Prepared) -> list[tuple[list[int], float]]:
    decoder = _Decoder(network)
    outputs: dict[int, tuple[list[int], float]] = {}
    unfinished = []
    for bucket in prepared.buckets:
        steps = min(bucket.symbols.shape[1] + _SPARE_STEPS, MAX_OUTPUT_LENGTH)
        outputs.update(zip(bucket.numbers, decoder.run(bucket, steps), strict=True))
        unfinished += [number for number in bucket.numbers if len(outputs[number][0]) == steps]
    for bucket in _buckets(prepared.sources, unfinished, decoder.device):
        outputs.update(zip(bucket.numbers, decoder.run(bucket, MAX_OUTPUT_LENGTH), strict=True))
    return [outputs[number] for number in range(len(outputs))]


def _buckets(sources: Sequence[list[int]], numbers: list[int], device: torch.device) -> Iterator[Bucket]:
    for chunk in chunks(numbers, _CPU_BUCKET_ROWS if device.type == "cpu" else _ACCELERATOR_BUCKET_ROWS):
        lengths = [len(sources[number]) for number in chunk]
        longest = max(lengths)
        rows = [sources[number] + [PADDING] * (longest - len(sources[number])) for number in chunk]
        padded = min(lengths) < longest
        tries = []
        if uses_kernels(device) and not padded:
            from ..kernels.trie import Trie

            tries = [Trie([row[::way] for row in rows]) for way in (1, -1)]
        yield Bucket(
            list(chunk),
            torch.tensor(rows)[..., None],
            torch.tensor(lengths) if padded else None,
            [(trie, np.array(trie.paths)) for trie in tries],
        )


class _Decoder:
    """The weights, arranged so that a step is two large products."""

    def __init__(self, network: Any) -> None:
        decoder, cell = network.decoder, network.decoder.rnn.layers[0]
        size, embeddings = decoder.hidden_size, decoder.embeddings.word_lut.weight
        from_symbol, from_feed = cell.weight_ih.split([embeddings.shape[1], size], dim=1)
        from_context, from_state = decoder.attn.linear_out.weight.split(size, dim=1)
        self.device = embeddings.device
        self._encoder, self._generator = network.encoder, network.generator
        if uses_kernels(self.device):
            from ..kernels.trie import TrieReader

            table = network.encoder.embeddings.word_lut.weight
            self._readers = [TrieReader(table, way) for way in network.encoder.rnn.all_weights]
        self._gates_of_symbol = F.linear(
            embeddings, from_symbol, cell.bias_ih + cell.bias_hh
        )  # [symbols, 4H]
        self._gates_of_feed = from_feed.T.contiguous()
        self._gates_of_state = cell.weight_hh.T.contiguous()
        self._query_of_state = decoder.attn.linear_in.weight.T.contiguous()
        self._output_of_context = from_context.T.contiguous()
        self._output_of_state = from_state.T.contiguous()

    def run(self, bucket: Bucket, steps: int) -> list[tuple[list[int], float]]:
        """Each output, less the end symbol, and its probability. One of length `steps` had not ended."""
        symbols = bucket.symbols.to(self.device)
        memory, hidden, cell = self._read(bucket) if bucket.tries else self._encode(symbols, bucket.lengths)
        padding = torch.zeros_like(symbols.mT, dtype=memory.dtype).masked_fill_(
            symbols.mT == PADDING, -torch.inf
        )
        written = symbols.new_full((len(symbols), steps), END)
        chances = memory.new_ones(len(symbols))
        rows = torch.arange(len(symbols), device=self.device)
        previous, ended = torch.full_like(rows, START), torch.zeros_like(rows, dtype=torch.bool)
        interval = steps_per_check(self.device)
        lstm_step = _compiled_lstm_step if uses_kernels(self.device) else _lstm_step
        fed = hidden  # Not read at the first step, where OpenNMT feeds zeros.
        for step in range(steps):
            gates = self._gates_of_symbol.index_select(0, previous).addmm_(hidden, self._gates_of_state)
            hidden, cell = lstm_step(gates.addmm_(fed, self._gates_of_feed) if step else gates, cell)
            scores = torch.baddbmm(padding, (hidden @ self._query_of_state)[:, None], memory.mT)  # [B, 1, S]
            context = (scores.softmax(-1) @ memory)[:, 0]
            fed = _tanh((context @ self._output_of_context).addmm_(hidden, self._output_of_state))
            logits = self._generator(fed)
            previous = logits.argmax(-1)
            chances[rows] *= logits.softmax(-1).amax(-1).masked_fill_(ended, 1)
            written[rows, step] = previous
            ended |= previous == END
            if (step + 1) % interval == 0 and len(going := (~ended).nonzero()[:, 0]) < len(rows):
                if not len(going):
                    break
                rows, previous, ended, hidden, cell, fed, memory, padding = (
                    tensor.index_select(0, going)
                    for tensor in (rows, previous, ended, hidden, cell, fed, memory, padding)
                )
        outputs = [row[: row.index(END)] if END in row else row for row in written.tolist()]
        return list(zip(outputs, chances.tolist(), strict=True))

    def _encode(self, symbols: Tensor, lengths: Tensor | None) -> list[Tensor]:
        """The memory [B, S, H], and the last hidden states and cells [B, H]."""
        memory, finals, _ = self._encoder(symbols, lengths)
        return [memory, *(final.transpose(0, 1).flatten(1) for final in finals)]

    def _read(self, bucket: Bucket) -> list[Tensor]:
        """What `_encode` gives, with each distinct prefix and suffix read once."""
        halves = []
        for way, reader, (trie, paths) in zip((1, -1), self._readers, bucket.tries, strict=True):
            hidden, cells = reader.states(trie)
            halves.append((hidden[paths[:, ::way]], hidden[paths[:, -1]], cells[paths[:, -1]]))
        return [torch.from_numpy(np.concatenate(both, -1)) for both in zip(*halves, strict=True)]


def _lstm_step(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """The new hidden and cell states [B, H], from the gates' sums [B, 4H]."""
    admit, forget, candidate, reveal = gates.chunk(4, dim=-1)
    cell = (forget.sigmoid() * cell).addcmul_(admit.sigmoid(), candidate.tanh())
    return reveal.sigmoid() * cell.tanh(), cell


def _compiled_lstm_step(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """The same on the CPU. Both arguments are overwritten."""
    from .steps import lstm

    hidden = torch.empty_like(cell)
    lstm(gates.numpy(), hidden.numpy(), cell.numpy(), 0, 0, len(cell))
    return hidden, cell


def _tanh(values: Tensor) -> Tensor:
    """By way of the sigmoid, which torch works out several times faster on some processors."""
    return (values + values).sigmoid_().mul_(2).sub_(1)
