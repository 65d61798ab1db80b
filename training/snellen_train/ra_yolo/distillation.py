"""Keeps an initialized network's features near the teacher's, which has seen far more photos."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from .teacher_initialization import SOURCES
from .yolox import Yolox

# Not the bottom-up blocks: the teacher has further layers before its heads, and these must do their work.
DISTILLED_BLOCKS = ("backbone.3.csp", "backbone.4.csp", "top_down.4.csp", "top_down.3.csp")


class Distillation:
    def __init__(self, teacher_file: Path) -> None:
        self.numbers = [n for name in DISTILLED_BLOCKS if isinstance(n := SOURCES[f"{name}.merge"], int)]
        self.teacher = Yolox(teacher_file, self.numbers)

    def compute_error(self, images: Tensor, features: Sequence[Tensor]) -> Tensor:
        """The share of the teacher's variance that `features`, the outputs of DISTILLED_BLOCKS, miss."""
        outputs, errors = self.teacher(images), []
        for number, values in zip(self.numbers, features, strict=True):
            target = functional.silu(outputs[number])
            errors.append(functional.mse_loss(values.float(), target) / target.var())
        return torch.stack(errors).mean()
