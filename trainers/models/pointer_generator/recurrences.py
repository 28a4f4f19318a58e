"""The two recurrences of training, each one compiled loop forwards and one backwards.

Rows are packed: all of step 0, then all of step 1, with the longest sequence first in each. `steps` [T, 3]
gives each step's first row, its number of rows, and the first row of the states that it follows. The
initial states lie after the N packed ones.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..kernels.bounds import require
from ..kernels.compiling import kernel
from ..kernels.lstm import cell_backward, cell_forward
from ..kernels.matrices import add_product, packed, zeros
from .attention import Memory, attend, attend_backward
from .shares import Shares, grad


def packed_steps(sizes: np.ndarray) -> np.ndarray:
    starts = np.cumsum(sizes) - sizes
    return np.stack([starts, sizes, np.append(sizes.sum(), starts[:-1])], 1)


def _parents(steps: np.ndarray) -> np.ndarray:
    starts, sizes, befores = steps.T
    return np.arange(sizes.sum()) + np.repeat(befores - starts, sizes)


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
) -> None:
    require(steps.shape[1] == 3)
    for step in range(len(steps) - 1, -1, -1):
        start, size, before = steps[step, 0], steps[step, 1], steps[step, 2]
        for row in range(size):
            cell_backward(gates, cells, before + row, start + row, gate_grads, hidden_grads, cell_grads)
        if step:
            add_product(hidden_grads[before : before + size], gate_grads[start : start + size], weight)


class LstmPass:
    """One direction of an encoder over packed inputs [N, E], from a state of zeros."""

    def __init__(self, weights: Sequence[Tensor], steps: np.ndarray, inputs: Tensor) -> None:
        self._weights, self._steps, self._inputs = weights, steps, inputs
        from_input, from_state, input_bias, state_bias = weights
        self._gates = torch.addmm(input_bias + state_bias, inputs, from_input.t()).numpy()
        self.states = zeros(2, len(inputs) + steps[0, 1], from_state.size(1))  # hidden states, then cells
        _read(steps, packed(from_state.t()), self._gates, *self.states)

    def backward(self, state_grads: np.ndarray) -> Tensor:
        """The inputs' gradient, from that of `states`, which is used up."""
        from_input, from_state, *biases = self._weights
        steps, (hidden, cells), grads = self._steps, self.states, torch.empty(self._gates.shape)
        _read_backward(steps, packed(from_state), self._gates, cells, grads.numpy(), *state_grads)
        later = slice(steps[0, 1], None)  # The first step read zeros.
        grad(from_state).addmm_(grads[later].t(), torch.from_numpy(hidden[_parents(steps)[later]]))
        grad(from_input).addmm_(grads.t(), self._inputs)
        to_bias = grads.sum(0)
        for bias in biases:
            grad(bias).add_(to_bias)
        return grads @ from_input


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
    query_grads, weight_grads, sum_grads, hidden_grads, cell_grads = grads
    require(steps.shape[1] == 3 and len(weights) == len(weight_grads) == 2)
    for step in range(len(steps) - 1, -1, -1):
        start, size, before = steps[step, 0], steps[step, 1], steps[step, 2]
        for row in range(size):
            node = start + row
            cell_backward(sums, cells, before + row, node, sum_grads, hidden_grads, cell_grads)
            for side in range(2):
                attend_backward(
                    memories[side], row, queries, node, weights[side],
                    memory_grads[side], query_grads, weight_grads[side], sum_grads,
                )  # fmt: skip
        add_product(hidden_grads[before : before + size], sum_grads[start : start + size], from_gates)
        add_product(hidden_grads[before : before + size], query_grads[start : start + size], from_queries)


class DecoderPass:
    """The teacher-forced decoder. `sums` [N, W] comes with the previous symbols' share, and gets the rest.
    `first` [2, B, H] has the initial hidden states and cells."""

    def __init__(
        self,
        to_gates: Tensor,
        shares: Shares,
        steps: np.ndarray,
        memories: tuple[Memory, Memory],
        sums: Tensor,
        first: Tensor,
    ) -> None:
        self._to_gates, self._shares, self._steps, self._memories = to_gates, shares, steps, memories
        rows, size = len(sums), to_gates.size(1)
        states = zeros(2, rows + first.size(1), size)
        states[:, rows:] = first.numpy()
        attention = zeros(2, rows, max(memory.spans[:, 1].max() for memory in memories))
        self._saved = zeros(rows, 2 * size), attention, sums.numpy(), *states
        _write(steps, packed(to_gates.t()), packed(shares.queries.t()), memories, *self._saved)
        self._hidden = torch.from_numpy(states[0])
        self.logits = sums[:, shares.logits].addmm(self._hidden[:rows], shares.new_state.t())  # [N, V + 1]
        self.pointer = torch.from_numpy(attention[0, :, : memories[0].spans[:, 1].max()])  # [N, L]

    def backward(
        self, logit_grads: Tensor, pointer_grads: Tensor, share_grads: Shares
    ) -> tuple[list[Memory], Tensor, Tensor]:
        """The gradients of `memories`, `sums` and `first`."""
        shares, rows, gates = self._shares, len(logit_grads), len(self._to_gates)
        query_grads, attention_grads, sum_grads = (torch.zeros(array.shape) for array in self._saved[:3])
        state_grads = torch.zeros(2, *self._hidden.shape)
        torch.mm(logit_grads, shares.new_state, out=state_grads[0, :rows])
        sum_grads[:, shares.logits] = logit_grads
        attention_grads[0, :, : pointer_grads.size(1)] = pointer_grads
        memory_grads = [
            Memory._make([*(zeros(*array.shape) for array in memory[:3]), *memory[3:]])
            for memory in self._memories
        ]
        grads = tuple(tensor.numpy() for tensor in (query_grads, attention_grads, sum_grads, *state_grads))
        weights = packed(self._to_gates), packed(shares.queries)
        _write_backward(self._steps, *weights, self._memories, self._saved, tuple(memory_grads), grads)
        before = self._hidden.index_select(0, torch.from_numpy(_parents(self._steps)))
        grad(self._to_gates).addmm_(sum_grads[:, :gates].t(), before)
        share_grads.queries.addmm_(query_grads.t(), before)
        share_grads.new_state.addmm_(logit_grads.t(), self._hidden[:rows])
        return memory_grads, sum_grads, state_grads[:, rows:]
