"""Images with no face in them, which must score 0."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ..images import Array
from .crops import ALIGNED_SIZE, TEMPLATE
from .tensors import draw_smooth_noise, draw_uniform


def draw_patch_landmarks(photo: Array, random: Generator, min_share: float = 0.3) -> Array:
    """Returns landmarks whose aligned crop is a random square of at least `min_share` of the shorter side."""
    size = np.array(photo.shape[1::-1])
    side = size.min() * random.uniform(min_share, 1)
    return np.asarray(TEMPLATE * side / ALIGNED_SIZE + random.random(2) * (size - side))


def draw_blank_images(like: Tensor) -> Tensor:
    """Returns black, white, grey and coloured images of the shape of `like`."""
    grey = draw_uniform(like, -0.15, 1.15).clamp(0, 1)
    return torch.where(draw_uniform(like) < 0.5, grey, draw_uniform(like, channels=3)).expand_as(like)


def draw_noise_images(like: Tensor) -> Tensor:
    """Returns grey or coloured noise, from a smooth gradient to single pixels, of the shape of `like`."""
    cell_count = max(2, round(like.shape[-1] ** torch.rand(()).item()))
    noise = torch.where(
        draw_uniform(like) < 0.4, torch.randn_like(like), draw_smooth_noise(like, cell_count, 3)
    )
    noise = torch.where(draw_uniform(like) < 0.5, noise, noise[:, :1])
    return (draw_uniform(like, 0.2, 0.8) + draw_uniform(like, 0.02, 0.45) * noise).clamp(0, 1)
