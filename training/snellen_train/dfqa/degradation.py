"""Synthetic degradations of square images. `strength` is 0 to 1, of shape [N, 1, 1, 1]."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .occlusion import add_face_mask, add_object, compute_inner_share
from .tensors import compute_luma, draw_uniform, get_constant, make_axes, resize_images

# The luminance quantisation table of ITU-T T.81, annex K.
JPEG_TABLE = (
    (16, 11, 10, 16, 24, 40, 51, 61), (12, 12, 14, 19, 26, 58, 60, 55),
    (14, 13, 16, 24, 40, 57, 69, 56), (14, 17, 22, 29, 51, 87, 80, 62),
    (18, 22, 37, 56, 68, 109, 103, 77), (24, 35, 55, 64, 81, 104, 113, 92),
    (49, 64, 78, 87, 103, 121, 120, 101), (72, 92, 95, 98, 112, 100, 103, 99),
)  # fmt: skip
RGB_TO_YCBCR = ((0.299, 0.587, 0.114), (-0.169, -0.331, 0.5), (0.5, -0.419, -0.081))
YCBCR_TO_RGB = tuple(map(tuple, np.linalg.inv(RGB_TO_YCBCR).tolist()))
DCT_BASIS = tuple(
    tuple(math.cos((x + 0.5) * u * math.pi / 8) / (2 if u else math.sqrt(8)) for x in range(8))
    for u in range(8)
)
MASKED_SHARE, OBJECT_SHARE = 0.08, 0.1


def _filter_spectrum(images: Tensor, compute_response: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    size = images.shape[-1]
    fx = torch.fft.rfftfreq(size, device=images.device)
    fy = torch.fft.fftfreq(size, device=images.device)[:, None]
    return torch.fft.irfft2(torch.fft.rfft2(images) * compute_response(fx, fy), (size, size))


def add_defocus(images: Tensor, strength: Tensor) -> Tensor:
    sigma = 0.6 + 6 * strength
    return _filter_spectrum(images, lambda fx, fy: (-2 * (math.pi * sigma) ** 2 * (fx**2 + fy**2)).exp())


def add_motion_blur(images: Tensor, strength: Tensor) -> Tensor:
    angle, length = draw_uniform(images, 0, math.pi), 3 + 27 * strength

    def compute_sinc(fx: Tensor, fy: Tensor) -> Tensor:
        # torch.sinc compiles its CUDA kernel at run time.
        phase = (math.pi * length * (fx * angle.cos() + fy * angle.sin())).abs() + 1e-6
        return phase.sin() / phase

    return _filter_spectrum(images, compute_sinc)


def reduce_resolution(images: Tensor, strength: Tensor) -> Tensor:
    """Samples each image on a grid of its own pitch, and enlarges it bilinearly or by repetition."""
    size = images.shape[-1]
    pitch = 1.5 * 9**strength
    pixels = torch.arange(size, device=images.device) + 0.5
    # Row i is the triangle filter of reduced pixel i, in units of `pitch`. Rows past the image are zero.
    offsets = (pixels / pitch - pixels[:, None]).abs()
    triangle = (1 - offsets).relu() * (pixels[:, None] - 0.5 < size / pitch)
    reduction = functional.normalize(triangle, p=1, dim=3)
    enlargement = torch.where(draw_uniform(images) < 0.2, triangle**8, triangle).mT
    matrix = functional.normalize(enlargement, p=1, dim=3) @ reduction
    return matrix @ images @ matrix.mT


def change_lighting(images: Tensor, strength: Tensor) -> Tensor:
    """Underexposes, overexposes, casts a shadow or adds haze. Each loses detail, which dark skin does not."""
    xs, ys = (axis - images.shape[-1] / 2 for axis in make_axes(images))
    angle, kind = draw_uniform(images, 0, 2 * math.pi), draw_uniform(images)
    shadow = ((xs * angle.cos() + ys * angle.sin()) / draw_uniform(images, 2, 30)).sigmoid()
    dark = images * 0.55 * 0.05**strength + draw_uniform(images, 0, 0.012) * torch.randn_like(images)
    gain = (0.55 / images.mean((1, 2, 3), keepdim=True)).clamp(1.2, 3) * (1 + 2.5 * strength)
    bright = images * gain + strength * draw_uniform(images, 0, 0.3)
    shaded = images * (1 - shadow * (0.5 + 0.48 * strength))
    hazy = images.lerp(draw_uniform(images, 0.3, 0.9), 0.3 + 0.62 * strength)
    lit = torch.where(
        kind < 0.65, torch.where(kind < 0.4, dark, bright), torch.where(kind < 0.88, shaded, hazy)
    )
    return (lit.clamp(0, 1) * 255).round() / 255


def add_noise(images: Tensor, strength: Tensor) -> Tensor:
    noise = torch.randn_like(images)
    noise = torch.where(draw_uniform(images) < 0.5, noise, noise[:, :1])
    coarse = resize_images(noise[..., ::2, ::2], images.shape[-1])
    return images + torch.where(draw_uniform(images) < 0.7, noise, coarse) * (0.02 + 0.25 * strength)


def compress_jpeg(images: Tensor, strength: Tensor) -> Tensor:
    """Quantises 8x8 DCT blocks. A strength of 0 is about quality 80, and 1 is about quality 4."""
    device, block_count = images.device, images.shape[-1] // 8
    basis = torch.kron(torch.eye(block_count, device=device), get_constant(DCT_BASIS, device))
    step = get_constant(JPEG_TABLE, device).repeat(block_count, block_count) / 255 * 0.4 * 30**strength
    planes = torch.einsum("ij,njhw->nihw", get_constant(RGB_TO_YCBCR, device), images - 0.5)
    planes = basis.T @ ((basis @ planes @ basis.T / step).round() * step) @ basis
    return torch.einsum("ij,njhw->nihw", get_constant(YCBCR_TO_RGB, device), planes) + 0.5


def fade_colour(images: Tensor, strength: Tensor) -> Tensor:
    """Makes grey, sepia or faded prints, whatever `strength` is."""
    tint = torch.where(draw_uniform(images) < 0.6, 1, draw_uniform(images, 0.75, 1.15, 3))
    return images.lerp(compute_luma(images) * tint, draw_uniform(images, 0.4, 2).clamp(max=1))


class Degradation(NamedTuple):
    apply: Callable[[Tensor, Tensor], Tensor]
    share: float
    """The share of a batch that gets it."""
    harmless_strength: float
    """Above this strength it must lower the score."""


# In the order of a camera's pipeline.
DEGRADATIONS = {
    "lighting": Degradation(change_lighting, 0.11, 0),
    "defocus": Degradation(add_defocus, 0.09, 0),
    "motion blur": Degradation(add_motion_blur, 0.07, 0),
    "low resolution": Degradation(reduce_resolution, 0.12, 0.1),
    "noise": Degradation(add_noise, 0.07, 0),
    "faded colour": Degradation(fade_colour, 0.14, 1),
    "compression": Degradation(compress_jpeg, 0.12, 0.25),
}


def degrade_batch(canvases: Tensor, landmarks: Tensor, scenes: Tensor) -> tuple[Tensor, Tensor]:
    """Degrades random subsets of `canvases` in place. `scenes` are canvases that texture the occluders.

    Returns each face's occluded share, and its severity: 0 if the score need not fall, else up to about 1.
    """
    count, device = len(canvases), canvases.device

    def draw_count(share: float) -> int:
        # Stochastic rounding keeps the shares right in a small batch.
        return min(count, int(share * count + torch.rand(()).item() * (count < 100)))

    occlusion = canvases.new_zeros(count)
    order, masked_count = torch.randperm(count, device=device), draw_count(MASKED_SHARE)
    if len(index := order[:masked_count]):
        canvases[index], alpha = add_face_mask(canvases[index], landmarks[index], scenes[index])
        occlusion[index] = compute_inner_share(alpha)
    if len(index := order[masked_count:][: draw_count(OBJECT_SHARE)]):
        canvases[index], alpha = add_object(canvases[index], draw_uniform(index) ** 1.2, scenes[index])
        occlusion[index] = compute_inner_share(alpha)
    severity = 2 * occlusion
    for apply, share, harmless_strength in DEGRADATIONS.values():
        if len(index := torch.randperm(count, device=device)[: draw_count(share)]):
            strength = draw_uniform(index) ** 1.5
            canvases[index] = apply(canvases[index], strength).clamp(0, 1)
            severity[index] = severity[index].maximum(strength.flatten() - harmless_strength)
    return occlusion, severity
