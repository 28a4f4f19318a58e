"""The network's weights as arrays, and the decoder's arranged by what they read.

Each input adds to the same row of `sums`, W wide: the LSTM's gates (4H), the output layer (V), the copy gate
(1), then zeros up to a whole number of vectors.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch

from ..kernels.matrices import whole_vectors, zeros
from .network import Network

Arrays = Mapping[str, np.ndarray]


class Side(NamedTuple):
    """What attention has of one encoder. K is H in whole vectors."""

    projection: np.ndarray  # [W + K, 2H]: from a state to its share of the sums, then to its key
    key_bias: np.ndarray  # [1, K]
    energy: np.ndarray  # [1, K]
    query_column: int


class Shares:
    """Copies of the decoder's weights, or of their gradients. `arrays` has the originals, by name."""

    def __init__(self, network: Network, arrays: Arrays) -> None:
        self.arrays = arrays
        embedding, size, symbols = network.embedding_size, network.hidden_size, network.symbols
        self.logits = slice(4 * size, 4 * size + symbols + 1)
        width, key_size = whole_vectors(self.logits.stop), whole_vectors(size)
        self.bias, self.symbol = zeros(width), zeros(width, embedding)
        self.sides = {
            name: Side(
                zeros(width + key_size, 2 * size), zeros(1, key_size), zeros(1, key_size), n * key_size
            )
            for n, name in enumerate(("lemma", "tags"))
        }
        # The logits read the new state. The gates read the one before, through `decoder.weight_hh`.
        self.new_state = zeros(symbols + 1, size)
        self.queries = zeros(2 * key_size, size)  # the lemma's, then the tags'
        self._pieces = list(self._places(embedding, size))

    def copy_weights(self) -> "Shares":
        for share, weight in self._pieces:
            share[...] = weight
        self.bias[: self.logits.start] += self.arrays["decoder.bias_hh"]
        return self

    def add_to_grads(self) -> None:
        for share, grad in self._pieces:
            grad += share
        self.arrays["decoder.bias_hh"][:] += self.bias[: self.logits.start]

    def _places(self, embedding: int, size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each piece, with the part of an original that it stands for."""
        arrays, first, last = self.arrays, self.logits.start, self.logits.stop - 1
        lemma, tags = (side.projection for side in self.sides.values())
        yield self.bias[:first], arrays["decoder.bias_ih"]
        inputs = self.symbol[:first], lemma[:first], tags[:first]
        yield from zip(
            inputs, np.hsplit(arrays["decoder.weight_ih"], [embedding, embedding + 2 * size]), strict=True
        )
        for layer, rows in (("output", slice(first, last)), ("gate", slice(last, last + 1))):
            yield self.bias[rows], arrays[f"{layer}.bias"]
            inputs = self.new_state[rows.start - first : rows.stop - first], lemma[rows], tags[rows]
            yield from zip(
                inputs, np.hsplit(arrays[f"{layer}.weight"][:, : 5 * size], [size, 3 * size]), strict=True
            )
        yield self.symbol[last : last + 1], arrays["gate.weight"][:, 5 * size :]
        for name, side in self.sides.items():
            yield side.projection[len(self.bias) :][:size], arrays[f"{name}.key.weight"]
            yield side.key_bias[0, :size], arrays[f"{name}.key.bias"]
            yield side.energy[:, :size], arrays[f"{name}.energy.weight"]
            yield self.queries[side.query_column :][:size], arrays[f"{name}.query.weight"]


class _Views:
    """Finding a network's arrays takes as long as a tenth of a step, so they are kept until they move."""

    def __init__(self, network: Network) -> None:
        self._parameters = dict(network.named_parameters())
        self._kept: dict[bool, tuple[list[int], Shares]] = {}

    def shares(self, network: Network, of_grads: bool) -> Shares:
        tensors = [_grad(parameter) if of_grads else parameter for parameter in self._parameters.values()]
        addresses = [tensor.data_ptr() for tensor in tensors]
        if of_grads not in self._kept or self._kept[of_grads][0] != addresses:
            arrays = dict(zip(self._parameters, (tensor.detach().numpy() for tensor in tensors), strict=True))
            self._kept[of_grads] = addresses, Shares(network, arrays)
        return self._kept[of_grads][1]


_VIEWS: WeakKeyDictionary[Network, _Views] = WeakKeyDictionary()


def weight_shares(network: Network) -> Shares:
    return _views(network).shares(network, of_grads=False).copy_weights()


def grad_shares(network: Network) -> Shares:
    """They hold what the last step left, and are to be overwritten."""
    return _views(network).shares(network, of_grads=True)


def _views(network: Network) -> _Views:
    if network not in _VIEWS:
        _VIEWS[network] = _Views(network)
    return _VIEWS[network]


def _grad(parameter: torch.Tensor) -> torch.Tensor:
    if parameter.grad is None:
        parameter.grad = torch.zeros_like(parameter)
    return parameter.grad
