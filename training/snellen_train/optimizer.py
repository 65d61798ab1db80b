"""The optimizer of every network: Muon (Jordan et al., 2024) for convolution filters, AdamW for the rest."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

MOMENTUM = 0.95
# Five Newton-Schulz iterations of this odd polynomial map most singular values under 1 to 0.7 to 1.2.
ITERATION_COUNT, LINEAR, CUBIC, QUINTIC = 5, 3.4445, -4.775, 2.0315


class Optimizer:
    """`rate` is the angle, in radians, by which a step rotates each of `filters`.

    With `unit_norm`, filters keep a norm of 1, which costs nothing before batch norm. `decay` is the weight
    decay: of the filters without `unit_norm`, and of the other parameters with it. A parameter that has no
    gradient keeps its value and its momentum.
    """

    def __init__(
        self,
        network: nn.Module,
        filters: Iterable[Tensor],
        rate: float,
        adam_rate: float,
        unit_norm: bool,
        decay: float = 0.0,
    ) -> None:
        self.momenta = {weight: torch.zeros_like(weight) for weight in filters}
        self.rate, self.adam_rate, self.unit_norm, self.decay = rate, adam_rate, unit_norm, decay
        others = [parameter for parameter in network.parameters() if parameter not in self.momenta]
        self.adam = torch.optim.AdamW(
            others, adam_rate, betas=(0.9, 0.99), weight_decay=decay if unit_norm else 0.0, fused=True
        )

    @torch.no_grad()
    def step(self, rate_factor: float) -> None:
        """Applies the gradients, with both learning rates multiplied by `rate_factor`."""
        self.adam.param_groups[0]["lr"] = self.adam_rate * rate_factor
        self.adam.step()
        gradients = {weight: weight.grad for weight in self.momenta if weight.grad is not None}
        if not gradients:
            return
        # Nesterov momentum, computed in the gradients' memory.
        momenta = [self.momenta[weight] for weight in gradients]
        torch._foreach_lerp_(momenta, list(gradients.values()), 1 - MOMENTUM)
        torch._foreach_lerp_(list(gradients.values()), momenta, MOMENTUM)

        # Batching by shape saves most of the kernel launches on a GPU.
        by_shape = defaultdict(list)
        for weight in gradients:
            by_shape[weight.shape].append(weight)
        for shape, weights in by_shape.items():
            updates = torch.stack([gradients[weight] for weight in weights]).flatten(2)
            values = self._update(torch.stack(weights).flatten(2), updates, self.rate * rate_factor)
            torch._foreach_copy_(weights, values.reshape(-1, *shape).unbind())

    def _update(self, values: Tensor, gradients: Tensor, rate: float) -> Tensor:
        # PyTorch's own Muon always uses bfloat16, which is ten times slower on a CPU that lacks it.
        directions = orthogonalize(gradients.bfloat16() if gradients.is_cuda else gradients)
        step_size = rate * max(1, values.shape[1] / values.shape[2]) ** 0.5
        if self.unit_norm:
            return functional.normalize(values.sub_(directions, alpha=step_size), dim=2)
        mean_norms = values.norm(dim=2).mean(1)[:, None, None]
        return values * (1 - rate * self.decay) - step_size * mean_norms * directions

    def state_dict(self) -> dict[str, Any]:
        return {"momenta": list(self.momenta.values()), "adam": self.adam.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for momentum, saved in zip(self.momenta.values(), state["momenta"], strict=True):
            momentum.copy_(saved)
        self.adam.load_state_dict(state["adam"])


def orthogonalize(matrices: Tensor) -> Tensor:
    """Moves the singular values of each matrix of the batch to about 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(ITERATION_COUNT):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(
            gram.baddbmm(gram, gram, beta=CUBIC, alpha=QUINTIC), matrices, beta=LINEAR
        )
    return matrices
