"""Compares NumPy boxes, whose rows are x1, y1, x2, y2."""

import torch
from torchvision.ops import box_iou

from ..images import Array


def compute_ious(first: Array, second: Array) -> Array:
    """Returns [len(first), len(second)]."""
    return box_iou(torch.tensor(first).float(), torch.tensor(second).float()).numpy()
