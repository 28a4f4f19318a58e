"""A batch's loss and gradients on the CPU, with no autograd and no arithmetic spent on padding.

A context is an average of an encoder's states, so its product with the decoder's weights is the same average
of their products. Those are made once, in one large product, and the recurrence only averages them.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch

from ..kernels.bounds import require, require_row
from ..kernels.compiling import kernel
from ..kernels.matrices import accumulate, add_row, empty, product, zeros
from ..kernels.softmax import softmax
from ..kernels.vectors import LANES, load, store
from .attention import Memory, factor
from .network import START, STOP, Item, Network
from .recurrences import DecoderPass, LstmPass, Packing
from .shares import Shares, grad_shares, weight_shares

_BRIDGES = "first_hidden", "first_cell"
_TINY = np.finfo(np.float32).tiny


def backward(network: Network, items: Sequence[Item], dropout: float) -> float:
    """Add the gradient of `plain.batch_loss` to each parameter's, and return that loss."""
    items = sorted(items, key=lambda item: -len(item.form))
    shares, share_grads, size = weight_shares(network), grad_shares(network), network.hidden_size
    weights, grads = shares.arrays, share_grads.arrays
    lemma = _EncoderPass(shares, "lemma", [item.lemma for item in items], dropout)
    tags = _EncoderPass(shares, "tags", [item.tags for item in items], dropout)
    last = np.concatenate([lemma.last, tags.last], 2)  # [2, B, 2H]: hidden states, then cells
    first = np.stack(
        [
            product(last[n], weights[f"{name}.weight"].T, weights[f"{name}.bias"])
            for n, name in enumerate(_BRIDGES)
        ]
    )

    packing = Packing(np.array([len(item.form) + 1 for item in items]))
    inputs = _joined([[START, *item.form] for item in items])[packing.places[0]]
    targets = _joined([[*item.form, STOP] for item in items])[packing.places[0]]
    previous = _EmbeddingPass(weights["lemma.embedding.weight"], inputs, dropout)
    sums = product(previous.embedded, shares.symbol.T, shares.bias)
    decoder = DecoderPass(shares, packing, (lemma.memory, tags.memory), sums, first)
    to_logits, to_pointer, chances = decoder.logits, np.array(decoder.pointer), empty(len(targets))
    spans = lemma.memory.spans[packing.sequences]
    _loss(to_logits, to_pointer, targets, lemma.symbols, spans, chances)

    memory_grads, sum_grads, first_grads = decoder.backward(to_logits, to_pointer, share_grads)
    accumulate(share_grads.symbol, sum_grads.T, previous.embedded, keep=False)
    previous.backward(product(sum_grads, shares.symbol), grads["lemma.embedding.weight"])
    last_grads = empty(*last.shape)
    for n, name in enumerate(_BRIDGES):
        accumulate(grads[f"{name}.weight"], first_grads[n].T, last[n])
        grads[f"{name}.bias"][:] += first_grads[n].sum(0)
        accumulate(last_grads[n], first_grads[n], weights[f"{name}.weight"], keep=False)
    lemma.backward(memory_grads[0].positions, last_grads[:, :, :size], share_grads)
    tags.backward(memory_grads[1].positions, last_grads[:, :, size:], share_grads)
    share_grads.add_to_grads()
    return -float(np.log(np.maximum(chances, _TINY)).mean())


@kernel
def _loss(
    logits: np.ndarray,
    pointer: np.ndarray,
    targets: np.ndarray,
    lemmas: np.ndarray,
    spans: np.ndarray,
    chances: np.ndarray,
) -> None:
    """Write each target's chance. `logits` and `pointer` become the mean loss's gradients by them."""
    rows, gate = len(targets), logits.shape[1] - 1
    require(len(logits) == len(pointer) == len(spans) == len(chances) == rows and spans.shape[1] == 2)
    for row in range(rows):
        target, first, length = targets[row], spans[row, 0], spans[row, 1]
        require(0 <= target < gate and 0 <= first <= len(lemmas) - length and length <= pointer.shape[1])
        softmax(logits, row, gate)
        generate, generated, copied = (
            1 / (1 + np.exp(-np.float64(logits[row, gate]))),
            logits[row, target],
            0.0,
        )
        for position in range(length):
            copied += pointer[row, position] * (lemmas[first + position] == target)
        chances[row] = generate * generated + (1 - generate) * copied
        slope = 0.0 if chances[row] < _TINY else -1 / rows / chances[row]
        to_target = slope * generate * generated
        for symbol in range(gate):
            logits[row, symbol] *= np.float32(-to_target)
        logits[row, target] += to_target
        logits[row, gate] = slope * (generated - copied) * generate * (1 - generate)
        for position in range(length):
            pointer[row, position] = slope * (1 - generate) * (lemmas[first + position] == target)


def _joined(sequences: Sequence[list[int]]) -> np.ndarray:
    return np.fromiter(chain.from_iterable(sequences), np.int64)


def _dropout_mask(rows: int, columns: int, rate: float) -> np.ndarray:
    # The same distribution as torch's dropout, which draws its mask three times as slowly on the CPU.
    mask = (torch.rand(rows, columns) if rate else torch.ones(rows, columns)).numpy()
    return np.multiply(mask >= rate, np.float32(1 / (1 - rate)), out=mask)


@kernel
def _add_rows(out: np.ndarray, places: np.ndarray, rows: np.ndarray) -> None:
    for row in range(len(places)):
        add_row(out, places[row], rows, row)


@kernel
def _make_factors(positions: np.ndarray, bias: np.ndarray) -> None:
    """Of the keys, which end each row and still lack their bias."""
    size = bias.shape[1]
    start = positions.shape[1] - size
    require(start >= 0 and size % LANES == 0)
    require_row(bias, 0, size)
    for row in range(len(positions)):
        for at in range(0, size, LANES):
            key = load(positions, row, start + at, LANES) + load(bias, 0, at, LANES)
            store(positions, row, start + at, LANES, factor(key))


class _EmbeddingPass:
    def __init__(self, table: np.ndarray, symbols: np.ndarray, dropout: float) -> None:
        self._symbols, self._mask = symbols, _dropout_mask(len(symbols), table.shape[1], dropout)
        self.embedded = table.take(symbols, 0)  # [N, E]
        self.embedded *= self._mask

    def backward(self, grads: np.ndarray, table_grad: np.ndarray) -> None:
        grads *= self._mask
        _add_rows(table_grad, self._symbols, grads)


class _EncoderPass:
    def __init__(self, shares: Shares, name: str, sequences: list[list[int]], dropout: float) -> None:
        self._name, self._side, self.symbols = name, shares.sides[name], _joined(sequences)
        self._packing = packing = Packing(np.array(list(map(len, sequences))))
        # For each direction, the packed row of every position, sequence by sequence.
        rows = [np.argsort(places) for places in packing.places]
        self._mirrored = rows[0][packing.places[1]]

        table = shares.arrays[f"{name}.embedding.weight"]
        self._embedding = _EmbeddingPass(table, self.symbols[packing.places[0]], dropout)
        inputs = self._embedding.embedded, self._embedding.embedded.take(self._mirrored, 0)
        self._passes = [
            LstmPass(shares.arrays, f"{name}.lstm.{{}}_l0{suffix}", packing, embedded)
            for suffix, embedded in zip(("", "_reverse"), inputs, strict=True)
        ]
        forwards, backwards = (lstm.states for lstm in self._passes)
        self.last = forwards.take(packing.last_rows, 1) + backwards.take(packing.last_rows, 1)  # [2, B, H]
        self._states = np.hstack([forwards[0].take(rows[0], 0), backwards[0].take(rows[1], 0)])  # [P, 2H]
        self._mask = _dropout_mask(len(self._states), self._states.shape[1], dropout).take(rows[0], 0)
        self._states *= self._mask
        positions = product(self._states, self._side.projection.T)
        _make_factors(positions, self._side.key_bias)
        self.memory = Memory(positions, self._side.energy, packing.spans, self._side.query_column)

    def backward(self, position_grads: np.ndarray, last_grads: np.ndarray, share_grads: Shares) -> None:
        side_grads, packing = share_grads.sides[self._name], self._packing
        accumulate(side_grads.projection, position_grads.T, self._states, keep=False)
        position_grads[:, -side_grads.key_bias.size :].sum(0, out=side_grads.key_bias[0])
        to_states = product(position_grads, self._side.projection)
        to_states *= self._mask
        to_inputs, size = [], last_grads.shape[2]
        for way, lstm in enumerate(self._passes):
            state_grads = zeros(*lstm.states.shape)
            state_grads[0, : len(to_states)] = to_states[packing.places[way], way * size : (way + 1) * size]
            state_grads[:, packing.last_rows] += last_grads
            to_inputs.append(lstm.backward(state_grads, share_grads.arrays))
        _add_rows(to_inputs[0], self._mirrored, to_inputs[1])
        self._embedding.backward(to_inputs[0], share_grads.arrays[f"{self._name}.embedding.weight"])
