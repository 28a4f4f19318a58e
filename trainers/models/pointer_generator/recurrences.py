"""The two recurrences of training, each one compiled loop forwards and one backwards.

Rows are packed: all of step 0, then all of step 1, with the longest sequence first in each. `steps` [T, 3]
gives each step's first row, its number of rows, and the first row of the states that it follows. The
initial states lie after the N packed ones.
"""

import numpy as np

from ..kernels.bounds import require, require_row
from ..kernels.compiling import kernel
from ..kernels.lstm import cell_backward, cell_forward
from ..kernels.matrices import accumulate, add_product, add_row, copy_row, empty, packed, product, zeros
from .attention import Memory, add_weighted, attend, attend_backward
from .shares import Arrays, Shares


class Packing:
    """Where the symbols of some sequences lie when they are packed."""

    def __init__(self, lengths: np.ndarray) -> None:
        self.spans = np.stack([np.cumsum(lengths) - lengths, lengths], 1)
        order = np.argsort(-lengths, kind="stable")
        time, rank = np.nonzero(np.arange(lengths[order[0]])[:, None] < lengths[order])
        self.sequences = order[rank]  # of each row
        sizes = np.bincount(time)
        starts = np.cumsum(sizes) - sizes
        self.steps = np.stack([starts, sizes, np.append(len(time), starts[:-1])], 1)
        self.parents = self.steps[time, 2] + rank
        # Each row's place among all the symbols, if the sequences are read forwards, and if backwards.
        first = self.spans[self.sequences, 0]
        self.places = first + time, first + lengths[self.sequences] - 1 - time
        self.last_rows = starts[lengths - 1] + np.argsort(order)


@kernel
def _read(
    steps: np.ndarray, weight: np.ndarray, gates: np.ndarray, hidden: np.ndarray, cells: np.ndarray
) -> None:
    require(steps.shape[1] == 3)
    for step in range(len(steps)):
        start, size, before = steps[step, 0], steps[step, 1], steps[step, 2]
        if step:
            add_product(gates[start : start + size], hidden[before : before + size], weight)
        for row in range(size):
            cell_forward(gates, start + row, hidden, cells, before + row, start + row)


@kernel
def _read_backward(
    steps: np.ndarray,
    weight: np.ndarray,
    gates: np.ndarray,
    cells: np.ndarray,
    gate_grads: np.ndarray,
    hidden_grads: np.ndarray,
    cell_grads: np.ndarray,
    bias_grad: np.ndarray,
) -> None:
    require(steps.shape[1] == 3)
    for step in range(len(steps) - 1, -1, -1):
        start, size, before = steps[step, 0], steps[step, 1], steps[step, 2]
        for row in range(size):
            cell_backward(gates, cells, before + row, start + row, gate_grads, hidden_grads, cell_grads)
            add_row(bias_grad, 0, gate_grads, start + row)
        if step:
            add_product(hidden_grads[before : before + size], gate_grads[start : start + size], weight)


class LstmPass:
    """One direction of an encoder over packed inputs [N, E], from a state of zeros.

    `name` gives those of its weights, with their kind in place of {}.
    """

    def __init__(self, weights: Arrays, name: str, packing: Packing, inputs: np.ndarray) -> None:
        self._names = [name.format(kind) for kind in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")]
        self._from_input, self._from_state, input_bias, state_bias = (weights[name] for name in self._names)
        self._packing, self._inputs = packing, inputs
        self._gates = product(inputs, self._from_input.T, input_bias + state_bias)
        # Hidden states, then cells.
        self.states = empty(2, len(inputs) + len(packing.spans), self._from_state.shape[1])
        self.states[:, len(inputs) :] = 0
        _read(packing.steps, packed(self._from_state.T), self._gates, *self.states)

    def backward(self, state_grads: np.ndarray, grads: Arrays) -> np.ndarray:
        """The inputs' gradient, from that of `states`, which is used up."""
        input_grad, state_grad, *bias_grads = (grads[name] for name in self._names)
        packing, (hidden, cells) = self._packing, self.states
        to_gates, to_bias = empty(*self._gates.shape), zeros(1, self._gates.shape[1])
        _read_backward(
            packing.steps, packed(self._from_state), self._gates, cells, to_gates, *state_grads, to_bias
        )
        later = slice(len(packing.spans), None)  # The first step read zeros.
        accumulate(state_grad, to_gates[later].T, hidden.take(packing.parents[later], 0))
        accumulate(input_grad, to_gates.T, self._inputs)
        for bias_grad in bias_grads:
            bias_grad += to_bias[0]
        return product(to_gates, self._from_input)


@kernel
def _write(
    steps: np.ndarray,
    to_gates: np.ndarray,
    to_queries: np.ndarray,
    memories: tuple[Memory, Memory],
    queries: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    hidden: np.ndarray,
    cells: np.ndarray,
) -> None:
    require(steps.shape[1] == 3 and len(weights) == 2)
    for step in range(len(steps)):
        start, size, before = steps[step, 0], steps[step, 1], steps[step, 2]
        add_product(queries[start : start + size], hidden[before : before + size], to_queries)
        add_product(sums[start : start + size], hidden[before : before + size], to_gates)
        for row in range(size):
            for side in range(2):
                attend(memories[side], row, queries, start + row, weights[side], sums)
            cell_forward(sums, start + row, hidden, cells, before + row, start + row)


@kernel
def _write_backward(
    steps: np.ndarray,
    from_gates: np.ndarray,
    from_queries: np.ndarray,
    memories: tuple[Memory, Memory],
    saved: tuple[np.ndarray, ...],
    memory_grads: tuple[Memory, Memory],
    grads: tuple[np.ndarray, ...],
) -> None:
    queries, weights, sums, _, cells = saved
    query_grads, weight_grads, sum_grads, hidden_grads, cell_grads, bias_grad = grads
    require(steps.shape[1] == 3 and len(weights) == len(weight_grads) == 2)
    for step in range(len(steps) - 1, -1, -1):
        start, size, before = steps[step, 0], steps[step, 1], steps[step, 2]
        for row in range(size):
            node = start + row
            cell_backward(sums, cells, before + row, node, sum_grads, hidden_grads, cell_grads)
            add_row(bias_grad, 0, sum_grads, node)
            for side in range(2):
                attend_backward(
                    memories[side], row, queries, node, weights[side],
                    memory_grads[side], query_grads, weight_grads[side], sum_grads,
                )  # fmt: skip
        add_product(hidden_grads[before : before + size], sum_grads[start : start + size], from_gates)
        add_product(hidden_grads[before : before + size], query_grads[start : start + size], from_queries)


@kernel
def _add_value_grads(
    steps: np.ndarray, weights: np.ndarray, sum_grads: np.ndarray, grads: Memory, own: tuple[np.ndarray, ...]
) -> None:
    """An example at a time, whose rows of `sum_grads` and `weights` are first gathered in `own`."""
    own_grads, own_weights = own  # [T, W] and [L, T]
    require(steps.shape[1] == 3 and grads.spans.shape[1] == 2 and own_weights.shape[1] >= len(steps))
    for example in range(len(grads.spans)):
        first, length, count = grads.spans[example, 0], grads.spans[example, 1], 0
        require(length <= len(own_weights))
        while count < len(steps) and example < steps[count, 1]:
            row = steps[count, 0] + example
            copy_row(own_grads, count, sum_grads, row)
            require_row(weights, row, length)
            for position in range(length):
                own_weights[position, count] = weights[row, position]
            count += 1
        for position in range(length):
            shares = own_weights[position, :count]
            add_weighted(grads.positions, first + position, sum_grads.shape[1], own_grads, np.intp(0), shares)


class DecoderPass:
    """The teacher-forced decoder, over examples that come longest first.

    `sums` [N, W] comes with the previous symbols' share, and gets the rest. `first` [2, B, H] has the initial
    hidden states and cells.
    """

    def __init__(
        self,
        shares: Shares,
        packing: Packing,
        memories: tuple[Memory, Memory],
        sums: np.ndarray,
        first: np.ndarray,
    ) -> None:
        self._shares, self._packing, self._memories = shares, packing, memories
        self._to_gates, rows = shares.arrays["decoder.weight_hh"], len(sums)
        states = empty(2, rows + first.shape[1], first.shape[2])
        states[:, rows:] = first
        longest = [memory.spans[:, 1].max() for memory in memories]
        attention = zeros(2, rows, max(longest))
        self._saved = zeros(rows, len(shares.queries)), attention, sums, *states
        _write(packing.steps, packed(self._to_gates.T), packed(shares.queries.T), memories, *self._saved)
        self._hidden = states[0]
        self.logits = product(self._hidden[:rows], shares.new_state.T, sums[:, shares.logits])  # [N, V + 1]
        self.pointer = attention[0, :, : longest[0]]  # [N, L]

    def backward(
        self, logit_grads: np.ndarray, pointer_grads: np.ndarray, share_grads: Shares
    ) -> tuple[list[Memory], np.ndarray, np.ndarray]:
        """The gradients of `memories`, `sums` and `first`."""
        shares, steps, rows, gates = self._shares, self._packing.steps, len(logit_grads), len(self._to_gates)
        queries, attention, sums, *_ = self._saved
        query_grads, attention_grads, sum_grads = (
            empty(*queries.shape),
            zeros(*attention.shape),
            empty(*sums.shape),
        )
        state_grads = zeros(2, *self._hidden.shape)
        accumulate(state_grads[0, :rows], logit_grads, shares.new_state)
        sum_grads[:, shares.logits], sum_grads[:, shares.logits.stop :] = logit_grads, 0
        attention_grads[0, :, : pointer_grads.shape[1]] = pointer_grads
        share_grads.bias.fill(0)
        memory_grads = []
        for memory, side in zip(self._memories, share_grads.sides.values(), strict=True):
            side.energy.fill(0)
            memory_grads.append(memory._replace(positions=zeros(*memory.positions.shape), energy=side.energy))
        grads = query_grads, attention_grads, sum_grads, *state_grads, share_grads.bias[None]
        weights = packed(self._to_gates), packed(shares.queries)
        _write_backward(steps, *weights, self._memories, self._saved, tuple(memory_grads), grads)
        own = empty(len(steps), sums.shape[1]), empty(attention.shape[2], len(steps))
        for attended, memory_grad in zip(attention, memory_grads, strict=True):
            _add_value_grads(steps, attended, sum_grads, memory_grad, own)
        before = self._hidden.take(self._packing.parents, 0)
        accumulate(share_grads.arrays["decoder.weight_hh"], sum_grads[:, :gates].T, before)
        accumulate(share_grads.queries, query_grads.T, before, keep=False)
        accumulate(share_grads.new_state, logit_grads.T, self._hidden[:rows], keep=False)
        return memory_grads, sum_grads, state_grads[:, rows:]
