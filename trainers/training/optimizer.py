"""Adam with gradient clipping, in one call of torch's fused kernel over all the weights.

torch.optim.Adam gives the same updates, but its bookkeeping costs more than a whole step at batch size 1,
and building one imports the compiler, which adds seconds to every worker's start.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import torch
from torch import Tensor


class ClippedAdam:
    """Gives each parameter a `grad` that stays in place, and on the CPU moves the weights into one vector."""

    def __init__(
        self, parameters: Iterable[torch.nn.Parameter], learning_rate: float, clip_norm: float
    ) -> None:
        self._parameters = list(parameters)
        self._learning_rate, self._clip_norm = learning_rate, clip_norm
        weights = torch.cat([parameter.detach().flatten() for parameter in self._parameters])
        self._grad, self._mean, self._square = (torch.zeros_like(weights) for _ in range(3))
        self._step = weights.new_zeros(())
        for parameter, grad in zip(self._parameters, self._pieces(self._grad), strict=True):
            parameter.grad = grad
        vectors = self._grad, self._mean, self._square
        if weights.is_cuda:
            # cuDNN keeps a recurrent layer's weights in a layout of its own.
            self._operands = [[p.detach() for p in self._parameters], *map(self._pieces, vectors)]
        else:
            for parameter, piece in zip(self._parameters, self._pieces(weights), strict=True):
                parameter.data = piece
            self._operands = [[vector] for vector in (weights, *vectors)]

    def step(self) -> None:
        """Apply the parameters' gradients, and zero them."""
        divisor = None
        if self._clip_norm:
            divisor = self._grad.dot(self._grad).sqrt_().add_(1e-6).div_(self._clip_norm).clamp_min_(1)
        weights, grads, means, squares = self._operands
        torch._fused_adam_(
            weights,
            grads,
            means,
            squares,
            [],
            [self._step.add_(1)] * len(weights),
            grad_scale=divisor,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self._learning_rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )
        self._grad.zero_()

    def arrays(self) -> dict[str, np.ndarray]:
        """A copy of the state. The stored form counts steps for each parameter."""
        state = {"mean": self._mean, "square": self._square, "step": self._step.repeat(len(self._parameters))}
        return {f"adam/{part}": tensor.to("cpu", copy=True).numpy() for part, tensor in state.items()}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._mean.copy_(torch.tensor(arrays["adam/mean"]))
        self._square.copy_(torch.tensor(arrays["adam/square"]))
        self._step.fill_(float(arrays["adam/step"].max()))

    def _pieces(self, vector: Tensor) -> list[Tensor]:
        pieces = vector.split([parameter.numel() for parameter in self._parameters])
        return [piece.view_as(parameter) for piece, parameter in zip(pieces, self._parameters, strict=True)]
