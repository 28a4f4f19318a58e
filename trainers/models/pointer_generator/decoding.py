"""Greedy decoding on the CPU. Whatever depends only on a symbol, a lemma or a tag bundle is computed once.

No product over sources is left to BLAS, so a source's output does not depend on what is decoded with it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import nn

from ..kernels.bounds import require, require_row
from ..kernels.compiling import kernel, part
from ..kernels.lstm import cell_forward
from ..kernels.matrices import add_product, clear_row, copy_row, packed, product, zeros
from ..kernels.softmax import softmax
from ..kernels.vectors import LANES, load, store
from .attention import Memory, attend
from .network import START, STOP, UNKNOWN, Item, Network, padded
from .prefix_encoder import Encoded, Sequences
from .shares import weight_shares

# Rows decoded together: few enough for their lemmas' values to stay in cache beside the weights.
_BLOCK = 24


class Sources:
    """Sources made ready for any number of decodings: in the order of their lemmas, so neighbours share."""

    def __init__(self, items: Sequence[Item], limits: Sequence[int]) -> None:
        order = sorted(range(len(items)), key=lambda index: items[index].lemma)
        items = [items[index] for index in order]
        self.places = np.argsort(order)
        self.lemmas = Sequences([item.lemma for item in items], _BLOCK)
        self.tags = Sequences([item.tags for item in items], len(items))
        self.copied = padded([item.copied for item in items])
        self.limits = np.array(limits)[order]


class _Weights(NamedTuple):
    symbols: int
    from_symbol: np.ndarray  # [V, W]
    # What reads the hidden state, packed.
    to_queries: np.ndarray
    to_gates: np.ndarray
    to_logits: np.ndarray


class _Scratch(NamedTuple):
    """One row for each example that is still being decoded."""

    examples: np.ndarray  # [n]
    queries: np.ndarray  # [n, 2K]
    attention: np.ndarray  # [2, n, L]
    sums: np.ndarray  # [n, W]
    chances: np.ndarray  # [n, V + 1 + unseen]: first the logits, with the copy gate's after them


@kernel
def _bridge(
    last: tuple[np.ndarray, ...],
    nodes: tuple[np.ndarray, ...],
    weight: np.ndarray,
    both: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add a product to `out` [n, H]. `last` has the states of the lemma, then of the tags, each way."""
    size = out.shape[1]
    require(both.shape[1] == 2 * size)
    for start in range(0, len(out), len(both)):
        rows = min(len(both), len(out) - start)
        for row in range(rows):
            for side in range(2):
                require(len(nodes[2 * side]) == len(nodes[2 * side + 1]) == len(out))
                one, other = nodes[2 * side][start + row], nodes[2 * side + 1][start + row]
                require_row(last[2 * side], one, size)
                require_row(last[2 * side + 1], other, size)
                for at in range(0, size, LANES):
                    count = size - at
                    ends = load(last[2 * side], one, at, count) + load(last[2 * side + 1], other, at, count)
                    store(both, row, side * size + at, count, ends)
        add_product(out[start : start + rows], both[:rows], weight)


def _first_states(layer: nn.Linear, last: Sequence[np.ndarray], sources: Sources) -> np.ndarray:
    """The decoder's first hidden states or cells [sources, H], from those of every node."""
    states, nodes = (
        layer.bias.repeat(len(sources.limits), 1).numpy(),
        (*sources.lemmas.ends, *sources.tags.ends),
    )
    _bridge(
        tuple(last), nodes, packed(layer.weight.detach().numpy().T), zeros(_BLOCK, layer.in_features), states
    )
    return states


@part
def _likeliest(
    chances: np.ndarray, symbols: int, pointer: np.ndarray, copied: np.ndarray, row: int
) -> tuple[int, float]:
    require_row(chances, row, max(symbols, STOP) + 1)
    require_row(pointer, row, len(copied))
    # Every chance is divided by that of generating, which changes no order. The bound keeps it finite.
    odds = np.exp(min(-chances[row, symbols], np.float32(80)))
    softmax(chances, row, symbols)
    for symbol in range(symbols, chances.shape[1]):
        chances[row, symbol] = 0
    for position in range(len(copied)):
        require(0 <= copied[position] < chances.shape[1])
        chances[row, copied[position]] += odds * pointer[row, position]
    # UNKNOWN and START, the numbers below STOP, are never written.
    best, largest = STOP, chances[row, STOP]
    for symbol in range(STOP + 1, chances.shape[1]):
        if chances[row, symbol] > largest:
            best, largest = symbol, chances[row, symbol]
    return best, largest / (1 + odds)


@kernel
def _decode_block(
    weights: _Weights,
    memories: tuple[Memory, Memory],
    copied: np.ndarray,
    limits: np.ndarray,
    hidden: np.ndarray,
    cells: np.ndarray,
    scratch: _Scratch,
    outputs: np.ndarray,
    output_chances: np.ndarray,
) -> None:
    examples, queries, attention, sums, chances = scratch
    running, step, gates = len(outputs), 0, 4 * cells.shape[1]
    require(
        len(copied) == len(limits) == len(output_chances) == running <= len(examples) and len(attention) == 2
    )
    require(weights.symbols < min(chances.shape[1], sums.shape[1] - gates) and running <= len(chances))
    for row in range(running):
        examples[row] = row
    while running:
        require(step < outputs.shape[1])
        for row in range(running):
            previous = outputs[examples[row], step - 1] if step else START
            copy_row(sums, row, weights.from_symbol, previous if previous < weights.symbols else UNKNOWN)
            clear_row(queries, row)
        add_product(queries[:running], hidden[:running], weights.to_queries)
        add_product(sums[:running], hidden[:running], weights.to_gates)
        for row in range(running):
            for side in range(2):
                attend(memories[side], examples[row], queries, row, attention[side], sums)
            cell_forward(sums, row, hidden, cells, row, row)
            for at in range(0, weights.symbols + 1, LANES):
                count = weights.symbols + 1 - at
                store(chances, row, at, count, load(sums, row, gates + at, count))
        add_product(chances[:running], hidden[:running], weights.to_logits)
        # Backwards, so that the last row, already dealt with, can take the place of one that finishes.
        for row in range(running - 1, -1, -1):
            example = examples[row]
            lemma = copied[example, : memories[0].spans[example, 1]]
            outputs[example, step], chance = _likeliest(chances, weights.symbols, attention[0], lemma, row)
            output_chances[example] *= chance
            if outputs[example, step] == STOP or step + 1 >= limits[example]:
                running -= 1
                examples[row] = examples[running]
                copy_row(hidden, row, hidden, running)
                copy_row(cells, row, cells, running)
        step += 1


def decode(network: Network, sources: Sources) -> list[tuple[list[int], float]]:
    """Each source's symbols without STOP, and their probability, in the order the sources were given."""
    shares = weight_shares(network)
    from_state = shares.queries, shares.arrays["decoder.weight_hh"], shares.new_state
    weights = _Weights(
        network.symbols,
        product(shares.arrays["lemma.embedding.weight"], shares.symbol.T, shares.bias),
        *(packed(weight.T) for weight in from_state),
    )
    lemmas = Encoded(sources.lemmas, network.lemma, shares.sides["lemma"])
    tags = Encoded(sources.tags, network.tags, shares.sides["tags"])
    hidden = _first_states(network.first_hidden, lemmas.hidden + tags.hidden, sources)
    cells = _first_states(network.first_cell, lemmas.cells + tags.cells, sources)
    [bundles] = tags.memories()
    scratch = _Scratch(
        np.zeros(_BLOCK, np.int64),
        zeros(_BLOCK, len(shares.queries)),
        zeros(2, _BLOCK, max(sources.copied.shape[1], bundles.spans[:, 1].max())),
        zeros(_BLOCK, len(shares.bias)),
        zeros(_BLOCK, max(network.symbols, sources.copied.max()) + 1),
    )
    outputs = np.full((len(hidden), sources.limits.max() + 1), STOP)
    chances = np.ones(len(outputs))
    for start, lemma_memory in zip(range(0, len(outputs), _BLOCK), lemmas.memories(), strict=True):
        rows = slice(start, start + _BLOCK)
        memories = lemma_memory, bundles._replace(spans=bundles.spans[rows])
        copied, limits = sources.copied[rows], sources.limits[rows]
        _decode_block(
            weights,
            memories,
            copied,
            limits,
            hidden[rows],
            cells[rows],
            scratch,
            outputs[rows],
            chances[rows],
        )
    found = zip(outputs[sources.places].tolist(), chances[sources.places].tolist(), strict=True)
    return [(symbols[: symbols.index(STOP)], chance) for symbols, chance in found]
