"""Scores images with a PyTorch network, as the engine would."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
import torch

from ..images import Array
from .crops import resize_input
from .network import ANGLE_UNIT, Scorer, normalize_pixels


@torch.no_grad()
def run_network(network: Scorer, images: Iterable[Array]) -> Array:
    """Returns rows of score, yaw and pitch in degrees, and occlusion; NaN for attributes that are absent."""
    device = next(network.parameters()).device
    inputs, rows = map(resize_input, images), [np.empty((0, 4))]
    while batch := list(islice(inputs, 16 if device.type == "cpu" else 512)):
        features = network.extract_features(normalize_pixels(torch.from_numpy(np.stack(batch)).to(device)))
        scores = network.fuse_heads(features).mean((1, 2)).clamp(0, 1)
        attributes = np.full((len(batch), 3), np.nan)
        if network.attributes is not None:
            attributes = network.attributes(features.mean((2, 3))).cpu().numpy() * (ANGLE_UNIT, ANGLE_UNIT, 1)
        rows.append(np.column_stack([scores.cpu().numpy(), attributes]))
    return np.concatenate(rows)


def score_images(network: Scorer, images: Iterable[Array]) -> Array:
    return run_network(network, images)[:, 0]
