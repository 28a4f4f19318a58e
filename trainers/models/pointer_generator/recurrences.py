"""The two loops over time in training, with their gradients written out.

Autograd would compute every weight's gradient at every step, in products too small to run fast. Here a
backward step passes on only the state's gradient, and each weight's is one product over the whole batch.

Tensors are packed: step after step, each with only the rows still running, longest first. `sizes` holds the
number of rows at each step, and N is their sum.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor


def _cell_step(gates: Tensor, previous_cell: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Activates `gates` [..., 4H] in place. Returns the hidden state, the cell, and the cell's tanh."""
    enter, forget, candidate, show = gates.chunk(4, -1)
    # tanh(x) = 2 sigmoid(2x) - 1, and torch's sigmoid is several times as fast.
    candidate.mul_(2)
    gates.sigmoid_()
    candidate.mul_(2).sub_(1)
    cell = (forget * previous_cell).addcmul_(enter, candidate)
    squashed = cell.tanh()
    return show * squashed, cell, squashed


class _CellGradient:
    """Steps back through LSTM cells. What does not depend on the incoming gradient is computed at once."""

    def __init__(self, gates: Tensor, previous_cell: Tensor, squashed: Tensor, sizes: list[int]) -> None:
        enter, forget, candidate, show = gates.chunk(4, -1)
        slopes = torch.addcmul(gates, gates, gates, value=-1)
        to_enter, to_forget, to_candidate, to_show = slopes.chunk(4, -1)
        to_enter.mul_(candidate)
        to_forget.mul_(previous_cell)
        torch.addcmul(enter, enter * candidate, candidate, value=-1, out=to_candidate)
        to_show.mul_(squashed)
        to_cell = torch.addcmul(show, show * squashed, squashed, value=-1)
        # Step by step, the slopes turn into the gradient of the gates' inputs.
        self.gates = slopes
        self._steps = list(zip(*(part.split(sizes, -2) for part in (slopes, to_cell, forget)), strict=True))

    def step(self, time: int, hidden_grad: Tensor, cell_grad: Tensor) -> Tensor:
        """Turns `cell_grad` into that of the cell before, in place. Returns the gates' gradient."""
        slopes, to_cell, forget = self._steps[time]
        cell_grad.addcmul_(hidden_grad, to_cell)
        slopes.mul_(torch.cat([cell_grad, cell_grad, cell_grad, hidden_grad], -1))
        cell_grad.mul_(forget)
        return slopes


class BothDirections(torch.autograd.Function):
    """Two LSTMs side by side, from zero states: inputs [2, N, 4H] -> hidden states and cells [2, N, H]."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, sizes: list[int]) -> tuple[Tensor, Tensor]:
        transposed = weight.transpose(1, 2).contiguous()
        hidden = cell = inputs.new_zeros(2, sizes[0], weight.size(2))
        steps: list[tuple[Tensor, ...]] = []
        for size, step_inputs in zip(sizes, inputs.split(sizes, 1), strict=True):
            before, cell_before = hidden[:, :size], cell[:, :size]
            gates = torch.baddbmm(step_inputs, before, transposed) if steps else step_inputs.clone()
            hidden, cell, squashed = _cell_step(gates, cell_before)
            steps.append((hidden, cell, gates, before, cell_before, squashed))
        hidden, cell, *saved = (torch.cat(parts, 1) for parts in zip(*steps, strict=True))
        ctx.save_for_backward(weight, *saved)
        ctx.sizes = sizes
        return hidden, cell

    @staticmethod
    def backward(ctx: Any, hidden_grads: Tensor, cell_grads: Tensor) -> tuple[Tensor, Tensor, None]:
        weight, gates, before, cell_before, squashed = ctx.saved_tensors
        sizes = ctx.sizes
        cells = _CellGradient(gates, cell_before, squashed, sizes)
        to_hidden, to_cell = hidden_grads.clone().split(sizes, 1), cell_grads.clone().split(sizes, 1)
        for time in reversed(range(len(sizes))):
            gates_grad = cells.step(time, to_hidden[time], to_cell[time])
            if time:
                to_hidden[time - 1][:, : sizes[time]].add_(torch.bmm(gates_grad, weight))
                to_cell[time - 1][:, : sizes[time]].add_(to_cell[time])
        later = slice(sizes[0], None)  # The first step read zeros.
        return cells.gates, torch.bmm(cells.gates[:, later].transpose(1, 2), before[:, later]), None


class Attended(NamedTuple):
    """An encoder's output. A position's score is energy . sigmoid(key + query) + mask."""

    memory: Tensor  # [B, L, 2H]
    keys: Tensor  # [B, L, H]
    energy: Tensor  # [H]
    mask: Tensor  # [B, L]: 0, or -inf on padding


class _AttentionGradient:
    def __init__(self, source: Attended, activations: Tensor, weights: Tensor, sizes: list[int]) -> None:
        self._source, self._activations, self._weights = source, activations, weights  # [N, L, H], [N, L]
        self._slopes = torch.addcmul(activations, activations, activations, value=-1)
        self._steps = list(zip(self._slopes.split(sizes), weights.split(sizes), strict=True))
        self._score_grads: list[Tensor] = []

    def step(self, time: int, context_grad: Tensor, weights_grad: Tensor | None) -> Tensor:
        """The query's gradient [n, H]."""
        slopes, weights = self._steps[time]
        grad = (self._source.memory[: len(weights)] * context_grad.unsqueeze(1)).sum(2)
        if weights_grad is not None:
            grad += weights_grad
        grad *= weights
        grad.addcmul_(weights, grad.sum(1, keepdim=True), value=-1)
        self._score_grads.append(grad)
        return torch.bmm(grad.unsqueeze(1), slopes).squeeze(1).mul_(self._source.energy)

    def finish(self, context_grads: Tensor, running: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        """The gradient of each field of `Attended`. `running` [N, 2] gives each packed row's time and row."""
        score_grads = torch.cat(self._score_grads[::-1])
        time, row = running.unbind(1)
        keys = torch.zeros_like(self._source.keys).index_add_(
            0, row, self._slopes.mul_(score_grads.unsqueeze(2))
        )
        weights, contexts = (
            packed.new_zeros(len(keys), len(self._steps), packed.size(1)).index_put_((row, time), packed)
            for packed in (self._weights, context_grads)
        )
        energy = score_grads.flatten() @ self._activations.flatten(0, 1)
        return torch.bmm(weights.transpose(1, 2), contexts), keys.mul_(self._source.energy), energy, None


class AttendingDecoder(torch.autograd.Function):
    """The teacher-forced decoder. Returns states [N, H], contexts [N, 4H] and lemma attention [N, L].

    `inputs` [N, 4H] is the previous symbols' share of the gates. `weight` [4H, 5H] reads the state and both
    contexts, and `query_weight` [2H, H] makes both queries. `sources` is two `Attended`, field by field.
    """

    @staticmethod
    def forward(
        ctx: Any,
        sizes: list[int],
        running: Tensor,
        inputs: Tensor,
        hidden: Tensor,
        cell: Tensor,
        weight: Tensor,
        query_weight: Tensor,
        *sources: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        both = Attended(*sources[:4]), Attended(*sources[4:])
        activations = [inputs.new_empty(len(inputs), *source.keys.shape[1:]) for source in both]
        step_activations = [tensor.split(sizes) for tensor in activations]
        transposed, query_transposed = weight.t(), query_weight.t()
        steps: list[tuple[Tensor, ...]] = []
        for time, (size, step_inputs) in enumerate(zip(sizes, inputs.split(sizes), strict=True)):
            parts, cell_before, attention = [hidden[:size]], cell[:size], []
            queries = (parts[0] @ query_transposed).unsqueeze(1).chunk(2, 2)
            for source, query, outputs in zip(both, queries, step_activations, strict=True):
                active = torch.add(source.keys[:size], query, out=outputs[time]).sigmoid_()
                attention.append((active @ source.energy).add_(source.mask[:size]).softmax(1))
                parts.append(torch.bmm(attention[-1].unsqueeze(1), source.memory[:size]).squeeze(1))
            read = torch.cat(parts, 1)
            gates = torch.addmm(step_inputs, read, transposed)
            hidden, cell, squashed = _cell_step(gates, cell_before)
            steps.append((hidden, read, gates, cell_before, squashed, *attention))
        states, read, *saved = (torch.cat(parts) for parts in zip(*steps, strict=True))
        ctx.save_for_backward(running, weight, query_weight, read, *saved, *activations, *sources)
        ctx.sizes = sizes
        return states, read[:, states.size(1) :], saved[-2]

    @staticmethod
    def backward(ctx: Any, state_grads: Tensor, context_grads: Tensor, pointer_grads: Tensor) -> Any:
        running, weight, query_weight, read, gates, cell_before, squashed, *rest = ctx.saved_tensors
        sizes, size = ctx.sizes, squashed.size(1)
        cells = _CellGradient(gates, cell_before, squashed, sizes)
        lemma = _AttentionGradient(Attended(*rest[4:8]), rest[2], rest[0], sizes)
        tags = _AttentionGradient(Attended(*rest[8:]), rest[3], rest[1], sizes)
        read_grads = torch.cat([torch.zeros_like(state_grads), context_grads], 1)
        to_read, to_state, to_pointer = (g.split(sizes) for g in (read_grads, state_grads, pointer_grads))
        hidden_grad, cell_grad = read.new_zeros(2, sizes[0], size)
        query_grads = []
        for time in reversed(range(len(sizes))):
            carried = hidden_grad[: sizes[time]].add_(to_state[time])
            to_read[time].addmm_(cells.step(time, carried, cell_grad[: sizes[time]]), weight)
            to_hidden, to_lemma, to_tags = to_read[time].split([size, 2 * size, 2 * size], 1)
            query_grads.append(
                torch.cat([lemma.step(time, to_lemma, to_pointer[time]), tags.step(time, to_tags, None)], 1)
            )
            torch.addmm(to_hidden, query_grads[-1], query_weight, out=carried)
        return (
            None,
            None,
            cells.gates,
            hidden_grad,
            cell_grad,
            cells.gates.t() @ read,
            torch.cat(query_grads[::-1]).t() @ read[:, :size],
            *lemma.finish(read_grads[:, size : 3 * size], running),
            *tags.finish(read_grads[:, 3 * size :], running),
        )
