"""A batch's loss and gradients through the compiled `layers`."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch

from .layers import cross_entropy, gradient, gru, linear, values
from .model import HardAttention, Item
from .steps import add_rows


def backward(model: HardAttention, batch: Sequence[Item]) -> float:
    symbols, steps = [item.source.shape[1] for item in batch], [item.actions.shape[0] for item in batch]
    sources, actions, previous, places, from_end, shares = (part.numpy() for part in _joined(batch))
    source_table, action_table = model.source_embedding.weight, model.action_embedding.weight
    in_order, in_reverse = values(source_table)[sources]  # [symbols, embedding]
    forwards, forwards_backward = gru(in_order, model.forward_encoder, symbols)
    backwards, backwards_backward = gru(in_reverse, model.backward_encoder, symbols)
    inputs = np.concatenate([values(action_table)[previous], forwards[places], backwards[from_end]], 1)
    states, decoder_backward = gru(inputs, model.decoder, steps)  # [actions, 2 hidden]
    scores, output_backward = linear(states, model.output.weight, model.output.bias)
    loss, d_scores = cross_entropy(scores, actions, shares)

    d_inputs = decoder_backward(output_backward(d_scores))
    d_forwards, d_backwards = np.zeros((2, *forwards.shape), np.float32)
    column = model.settings.action_embedding_size
    add_rows(gradient(action_table), previous, d_inputs, 0)
    add_rows(d_forwards, places, d_inputs, column)
    add_rows(d_backwards, from_end, d_inputs, column + model.settings.hidden_size)
    add_rows(gradient(source_table), sources[0], forwards_backward(d_forwards), 0)
    add_rows(gradient(source_table), sources[1], backwards_backward(d_backwards), 0)
    return loss


def _joined(batch: Sequence[Item]) -> Item:
    """The pairs laid end to end, as if they were one."""
    if len(batch) == 1:
        return batch[0]
    starts = torch.tensor([0, *accumulate(item.source.shape[1] for item in batch[:-1])])
    start = starts.repeat_interleave(torch.tensor([len(item.actions) for item in batch]))  # [actions]
    sources, actions, previous, places, from_end, shares = (
        torch.cat(parts, dim=-1) for parts in zip(*batch, strict=True)
    )
    return Item(sources, actions, previous, places + start, from_end + start, shares / len(batch))
