"""Random network inputs that keep a canvas's label: other crops, surroundings, tints and a mirror."""

import torch
from torch import Tensor
from torch.nn import functional

from .crops import ALIGNED_SIZE, CANVAS_SIZE
from .degradation import compress_jpeg
from .network import INPUT_SIZE
from .tensors import draw_uniform, make_axes, resize_images

ALIGNED_SHARE = 0.68


def render_views(canvases: Tensor, scenes: Tensor, has_landmarks: Tensor) -> tuple[Tensor, Tensor]:
    """Returns 128x128 views, aligned or cut as a detector's box, and -1 for each mirrored view, else 1.

    `scenes` fill some of the surroundings. A canvas without landmarks is only shifted slightly and mirrored.
    """
    has_landmarks = has_landmarks.view(-1, 1, 1, 1)
    is_box = has_landmarks & (draw_uniform(canvases) > ALIGNED_SHARE)
    log_zoom = torch.where(is_box, draw_uniform(canvases, -0.33, 0.55), draw_uniform(canvases, -0.05, 0.05))
    zoom = log_zoom.exp() * INPUT_SIZE / CANVAS_SIZE
    sign = 1 - 2 * draw_uniform(canvases).round()
    width = sign * torch.where(is_box, draw_uniform(canvases, 0.72, 1.3).clamp(max=1), 1)
    spread = torch.where(is_box, 1, 0.27)
    angle, shift_x, shift_y = (deviation * spread * torch.randn_like(zoom) for deviation in (0.16, 0.1, 0.1))
    u, v = (2 * axis / INPUT_SIZE - 1 for axis in make_axes(canvases[..., :INPUT_SIZE]))
    x = zoom * (angle.cos() * width * u - angle.sin() * v) + shift_x
    y = zoom * (angle.sin() * width * u + angle.cos() * v) + shift_y
    grid = torch.stack([x[:, 0], y[:, 0]], 3)
    plain = functional.grid_sample(canvases, grid, padding_mode="border", align_corners=False)

    # Portraits end at the hairline, so the surroundings of a loose box are synthetic.
    outside = 8 * ((1.1 * x).hypot(y) - draw_uniform(canvases, 0.68, 1.0))
    outside = outside.clamp(0, 1) * (is_box & (draw_uniform(canvases) < 0.5))
    views = plain.lerp(scenes[..., :INPUT_SIZE, :INPUT_SIZE], outside)
    # Aligning a tight photo leaves black borders, which are tilted by the face's roll.
    roll, margins = 0.12 * torch.randn_like(zoom), draw_uniform(canvases, 0.75, 1.2, 4)
    across, down = u + roll * v, v - roll * u
    is_inside = (across > -margins[:, :1]) & (across < margins[:, 1:2])
    is_inside = is_inside & (down > -margins[:, 2:3] - 0.05) & (down < margins[:, 3:] + 0.08)
    views = views * (is_inside | is_box | (draw_uniform(canvases) > 0.35))
    # Exposure and white balance vary mildly, so that skin tone does not predict the score.
    gain = draw_uniform(canvases, 0.88, 1.08) * draw_uniform(canvases, 0.97, 1.03, 3)
    views = (views.clamp(1e-6, 1) ** draw_uniform(canvases, 0.88, 1.14) * gain).clamp(0, 1)

    # Most aligned crops are 112x112, and many are JPEG files of quality 80 or more.
    index = torch.randperm(len(views), device=views.device)[: len(views) * 3 // 5]
    if len(index):
        reduced, half = resize_images(views[index], ALIGNED_SIZE), (len(index) + 1) // 2
        reduced[:half] = compress_jpeg(reduced[:half], draw_uniform(reduced[:half], -0.6, 0)).clamp(0, 1)
        views[index] = resize_images(reduced, INPUT_SIZE)
    return torch.where(has_landmarks, views, plain), sign.flatten()
