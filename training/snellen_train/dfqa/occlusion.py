"""Synthetic occluders on canvases: face masks, dark glasses and other objects. Lengths are canvas pixels."""

import math

import torch
from torch import Tensor

from .tensors import compute_luma, draw_smooth_noise, draw_uniform, get_constant, make_axes, resize_images

# The inner face, from the eyebrows to below the mouth: the region whose occluded share is predicted.
INNER_FACE = (..., slice(76, 150), slice(62, 130))
# Surgical blues and green, whites, blacks, grey and pink.
MASK_COLOURS = (
    (0.55, 0.75, 0.92), (0.68, 0.82, 0.93), (0.4, 0.65, 0.85), (0.5, 0.8, 0.78), (0.95, 0.95, 0.96),
    (0.88, 0.9, 0.95), (0.92, 0.9, 0.87), (0.08, 0.08, 0.09), (0.16, 0.17, 0.22), (0.5, 0.5, 0.52),
    (0.93, 0.72, 0.78),
)  # fmt: skip


def _draw_fabric(canvases: Tensor, scenes: Tensor) -> Tensor:
    """Returns plain, striped, checked, dotted or printed cloth."""
    xs, ys = make_axes(canvases)
    palette = get_constant(MASK_COLOURS, canvases.device)
    colour = palette[torch.randint(len(palette), (len(canvases),), device=canvases.device)][..., None, None]
    colour = torch.where(
        draw_uniform(canvases) < 0.2,
        draw_uniform(canvases, channels=3),
        colour * draw_uniform(canvases, 0.95, 1.05, 3),
    )
    angle, frequency = draw_uniform(canvases, 0, math.pi), draw_uniform(canvases, 0.25, 1.2)
    along = (frequency * (xs * angle.cos() + ys * angle.sin())).sin()
    across = (frequency * (ys * angle.cos() - xs * angle.sin())).sin() * draw_uniform(canvases).round()
    kind = draw_uniform(canvases)
    pattern = torch.where(kind < 0.08, along + across, 1.5 * draw_smooth_noise(canvases, 24))
    pattern = (3 * (pattern - draw_uniform(canvases, 0, 1.4))).clamp(0, 1) * (kind < 0.16)
    return colour.lerp(draw_uniform(canvases, channels=3), pattern).lerp(scenes, 0.85 * (kind > 0.92))


def add_face_mask(canvases: Tensor, landmarks: Tensor, scenes: Tensor) -> tuple[Tensor, Tensor]:
    """Draws a mask that follows the nose, with pleats, a hem and straps. Returns the images and its alpha."""
    xs, ys = make_axes(canvases)
    noise = draw_smooth_noise(canvases, 7, 3)
    nose_x, nose_y = (landmarks[:, 2, axis].view(-1, 1, 1, 1) for axis in range(2))
    # On a turned head the cheeks lie to one side of the nose, and the mask protrudes on the other.
    centre_x = 96 - 0.45 * (nose_x - 96) + draw_uniform(canvases, -3, 3)
    half_width = draw_uniform(canvases, 38, 52) + 0.25 * (nose_x - 96).abs()
    from_nose = (xs - nose_x) / half_width
    peak = (nose_y - draw_uniform(canvases, 3, 19)).clamp(min=95)
    drop = draw_uniform(canvases, 2, 20)
    top = peak + drop * (from_nose.square() + 0.02).sqrt().clamp(max=1.2) ** draw_uniform(canvases, 0.6, 1.5)
    below_top = ys - top + draw_uniform(canvases, -4, 4) * from_nose + noise[:, :1]
    depth = ((ys - 118) / draw_uniform(canvases, 42, 60)).clamp(min=0)
    lateral = (xs - centre_x - 0.6 * depth * (nose_x - centre_x)) / half_width
    power = draw_uniform(canvases, 1.7, 3.2)
    radius = (lateral.abs() ** power + depth**power) ** (1 / power)
    # The approximate distance to the outline, positive inside.
    distance = torch.minimum(below_top, 45 * (1 - radius) + 1.5 * noise[:, 1:2])
    sharpness = draw_uniform(canvases, 0.35, 1.1)
    alpha = (0.5 + sharpness * distance).clamp(0, 1)

    curved_y = ys - draw_uniform(canvases, -0.6, 0.6) * (ys - 132) * from_nose.square() + 2 * noise[:, 2:]
    phase = curved_y / draw_uniform(canvases, 9, 18) + draw_uniform(canvases)
    pleats = (phase % 1) ** 3 * draw_uniform(canvases, -0.2, 0.3).clamp(min=0) * (below_top > 9)
    seam = (-(((xs - nose_x) / 1.5) ** 2)).exp() * draw_uniform(canvases, -0.4, 0.25).clamp(min=0)
    shading = (
        1
        - draw_uniform(canvases, 0, 0.35) * from_nose.square().clamp(max=1.5)
        - draw_uniform(canvases, 0, 0.35) * depth.square().clamp(max=1.5)
        + draw_uniform(canvases, -0.2, 0.2) * from_nose.clamp(-1, 1)
        + draw_uniform(canvases, 0, 0.06) * draw_smooth_noise(canvases, 14)
        - pleats
        - seam
    )
    hem = (draw_uniform(canvases, 2, 5) - distance).clamp(0, 1) * draw_uniform(canvases, -0.7, 0.7).relu()
    fabric = _draw_fabric(canvases, scenes)
    fabric = fabric + (0.95 - fabric) * hem
    valve_x = nose_x + 22 * draw_uniform(canvases, -1, 1).round()
    valve = (draw_uniform(canvases, 6, 11) - (xs - valve_x).hypot(ys - 136)).clamp(0, 1)
    fabric = fabric.lerp(draw_uniform(canvases), valve * (draw_uniform(canvases) < 0.08))
    # The photo's exposure and colour cast, estimated from its brightest pixels.
    light = canvases[:, :, 40:152:4, 40:152:4].amax((2, 3), keepdim=True)
    light = light.lerp(compute_luma(light), 0.4) * draw_uniform(canvases, 0.7, 1.1)
    fabric = fabric * shading * light + draw_uniform(canvases, 0, 0.015) * torch.randn_like(alpha)
    # A grey photo gets a grey mask.
    chroma = (canvases - compute_luma(canvases))[:, :, 64:128:4, 64:128:4].abs().mean((1, 2, 3), keepdim=True)
    fabric = torch.where(chroma < 0.01, compute_luma(fabric), fabric)

    outside = (xs - centre_x).abs() - half_width
    upper = ys - peak - drop + draw_uniform(canvases, 0.6, 1.6) * (outside + 3)
    lower = ys - 143 + draw_uniform(canvases, 0.8, 1.6) * (outside + 8)
    straps = (draw_uniform(canvases, 0.5, 3) - torch.minimum(upper.abs(), lower.abs())).clamp(0, 1)
    straps = straps * (outside > -8) * (outside < draw_uniform(canvases, 2, 14))
    shadow = 1 - draw_uniform(canvases, 0, 0.4) * (distance.clamp(max=0) / 2.5).exp()
    strap_colour = torch.where(draw_uniform(canvases) < 0.6, 0.9 * light, fabric)
    overlay = (canvases * shadow).lerp(strap_colour, straps).lerp(fabric, alpha) - canvases
    # Most photos are softer than the drawing.
    size = canvases.shape[-1]
    soft = resize_images(resize_images(overlay, size // 2, antialias=True), size)
    return (canvases + overlay.lerp(soft, draw_uniform(canvases, 0, 1.5).clamp(max=1))).clamp(0, 1), alpha


def add_object(canvases: Tensor, strength: Tensor, scenes: Tensor) -> tuple[Tensor, Tensor]:
    """Draws dark glasses, a hat, or a blob of skin, colour or scene. Returns the images and its alpha."""
    xs, ys = make_axes(canvases)
    kind = draw_uniform(canvases)
    is_glasses, is_hat = kind < 0.15, kind > 0.88

    def draw_parameter(glasses: tuple[float, float], hat: tuple[float, float], other: Tensor) -> Tensor:
        other = torch.where(is_hat, draw_uniform(canvases, *hat), other)
        return torch.where(is_glasses, draw_uniform(canvases, *glasses), other)

    dx = xs - draw_parameter((94, 98), (88, 104), draw_uniform(canvases, 50, 142))
    dy = ys - draw_parameter((89, 94), (50, 64), draw_uniform(canvases, 60, 160))
    dx = torch.where(is_glasses, dx.abs() - 20, dx)
    angle = draw_parameter((-0.1, 0.1), (-0.2, 0.2), draw_uniform(canvases, 0, math.pi))
    half_width = draw_parameter((17, 26), (52, 75), 14 + 50 * strength * draw_uniform(canvases, 0.6, 1.6))
    half_height = draw_parameter((9, 22), (24, 45), 10 + 40 * strength)
    u = (dx * angle.cos() + dy * angle.sin()) / half_width
    v = (dy * angle.cos() - dx * angle.sin()) / half_height
    power, noise = draw_uniform(canvases, 2, 5), draw_smooth_noise(canvases, 7, 2)
    radius = (u.abs() ** power + v.abs() ** power) ** (1 / power)
    alpha = (12 * (1 - radius + draw_uniform(canvases, 0, 0.1) * noise[:, :1])).clamp(0, 1)

    plain = draw_uniform(canvases, 0.05, 1) * draw_uniform(canvases, 0.5, 1, 3)
    skin = canvases[:, :, 96:120, 80:112].mean((2, 3), keepdim=True) * draw_uniform(canvases, 0.8, 1.2)
    plain = torch.where(is_glasses, 0.15 * plain, torch.where(draw_uniform(canvases) < 0.35, skin, plain))
    plain_share = torch.where(is_glasses, 0.95, draw_uniform(canvases, 0, 1.6).clamp(max=1))
    texture = scenes.lerp(plain * (1 + 0.08 * noise[:, 1:]), plain_share)
    return canvases.lerp(texture, alpha).clamp(0, 1), alpha


def compute_inner_share(alpha: Tensor) -> Tensor:
    """Returns the share of each inner face that `alpha` covers."""
    return alpha[INNER_FACE].mean((1, 2, 3))
