"""Tensor operations shared by the augmentations. Images are float RGB in [0, 1], of shape [N, 3, H, W]."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..images import Array


@cache
def get_constant(values: tuple[Any, ...], device: torch.device) -> Tensor:
    """Returns `values` as a cached float tensor: each copy to a GPU would synchronise with it."""
    with torch.inference_mode(False):
        return torch.tensor(values, dtype=torch.float32, device=device)


def draw_uniform(images: Tensor, low: float = 0, high: float = 1, channels: int = 1) -> Tensor:
    """Returns random values of shape [N, `channels`, 1, 1], which broadcast over `images`."""
    return torch.empty(len(images), channels, 1, 1, device=images.device).uniform_(low, high)


def draw_smooth_noise(images: Tensor, cell_count: int, channels: int = 1) -> Tensor:
    """Returns normal noise on a grid of `cell_count` cells a side, interpolated to the size of `images`."""
    noise = torch.randn(len(images), channels, cell_count, cell_count, device=images.device)
    # Separable cubic interpolation as two products: CUDA's bicubic kernel does not parallelise over N.
    identity = torch.eye(cell_count, device=images.device)[None, None]
    basis = functional.interpolate(identity, (images.shape[-1], cell_count), mode="bicubic")[0, 0]
    return basis @ noise @ basis.T


def make_axes(images: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the x and y coordinates of the pixel centres of square `images`."""
    axis = torch.arange(images.shape[-1], device=images.device) + 0.5
    return axis[None, None, None, :], axis[None, None, :, None]


def resize_images(images: Tensor, size: int, antialias: bool = False) -> Tensor:
    """Resizes square `images` to `size` with a bilinear filter."""
    # As above, two products are quicker on CUDA than interpolating a large batch of small images.
    identity = torch.eye(images.shape[-1], device=images.device)[None, None]
    shape = (size, images.shape[-1])
    basis = functional.interpolate(identity, shape, mode="bilinear", antialias=antialias)[0, 0]
    return basis @ images @ basis.T


def compute_luma(images: Tensor) -> Tensor:
    return 0.299 * images[:, :1] + 0.587 * images[:, 1:2] + 0.114 * images[:, 2:]


def convert_to_images(pixels: Tensor | Array | Sequence[Array], device: str | torch.device = "cpu") -> Tensor:
    """Converts RGB bytes [N, H, W, 3] to images on `device`."""
    tensor = pixels if isinstance(pixels, Tensor) else torch.from_numpy(np.array(pixels))
    return tensor.to(device).permute(0, 3, 1, 2).contiguous() / 255


def convert_to_pixels(images: Tensor) -> Array:
    """The inverse of `convert_to_images`."""
    return (255 * images.clamp(0, 1)).round().byte().permute(0, 2, 3, 1).contiguous().cpu().numpy()
