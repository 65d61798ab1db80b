"""The optimizer, against PyTorch's own Muon on the same weights as matrices."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from snellen_train.optimizer import Optimizer

SHAPES = [(8, 4, 3, 3), (8, 4, 3, 3), (24, 6, 1, 1), (16, 16, 1, 1)]


@pytest.mark.parametrize("unit_norm", [False, True])
def test_steps_match_pytorchs_muon(unit_norm):
    torch.manual_seed(0)
    initial = [functional.normalize(torch.randn(shape), dim=(1, 2, 3)) for shape in SHAPES]
    weights = [nn.Parameter(weight.clone(memory_format=torch.channels_last)) for weight in initial]
    matrices = [weight.flatten(1).clone() for weight in initial]
    optimizer = Optimizer(nn.ParameterList([*weights, torch.zeros(1)]), weights, 0.02, 0.0, unit_norm)
    reference = torch.optim.Muon(matrices, 0.01, weight_decay=0)
    for _ in range(3):
        for weight, matrix in zip(weights, matrices, strict=True):
            weight.grad = torch.randn_like(weight)
            matrix.grad = weight.grad.flatten(1).clone()
        optimizer.step(0.5)
        reference.step()
        for matrix in matrices if unit_norm else ():
            matrix.copy_(functional.normalize(matrix))
    for start, weight, matrix in zip(initial, weights, matrices, strict=True):
        # PyTorch's rounds to bfloat16 throughout.
        assert (weight.flatten(1) - matrix).norm() < 0.03 * (start.flatten(1) - matrix).norm()
