"""The loss of a batch of labelled canvases."""

from typing import NamedTuple

import torch
from torch import Tensor

from .degradation import add_defocus, add_noise, change_lighting
from .network import Scorer, normalise_images
from .settings import Settings
from .tensors import draw_uniform, get_constant
from .views import render_views

# One canvas in this many gets a second view, and one view in this many a mildly degraded copy.
SECOND_VIEW_INTERVAL, DEGRADED_COPY_INTERVAL = 8, 12
# Slight blur is the degradation that a network most easily overlooks.
MILD_DEGRADATIONS = (add_defocus, add_defocus, add_defocus, change_lighting, add_noise)
RANKING_MARGIN = 0.01
# The weights of yaw, pitch and occlusion, relative to the score.
ATTRIBUTE_WEIGHTS = (0.04, 0.04, 0.15)


class Batch(NamedTuple):
    canvases: Tensor
    scenes: Tensor
    """As many canvases with no face, for backgrounds."""
    has_landmarks: Tensor
    scores: Tensor
    attributes: Tensor
    """[N, 3], as the network gives them."""
    has_attributes: Tensor


class Views(NamedTuple):
    """`images` holds a view of each canvas, then second views of some, then degraded copies of some views."""

    images: Tensor
    mirror_signs: Tensor
    repeated: Tensor
    """The index of the canvas behind each second view."""
    degraded: Tensor
    """The index of the view behind each degraded copy."""


@torch.no_grad()
def render_batch(batch: Batch) -> Views:
    count = len(batch.scores)
    order = torch.randperm(count, device=batch.scores.device)
    repeated, degraded = (
        order[: count // SECOND_VIEW_INTERVAL],
        order.flip(0)[: count // DEGRADED_COPY_INTERVAL],
    )
    images, signs = render_views(batch.canvases, batch.scenes, batch.has_landmarks)
    parts = [images]
    if len(repeated):
        parts.append(render_views(*(column[repeated] for column in batch[:3]))[0])
    if len(degraded):
        degrade = MILD_DEGRADATIONS[int(torch.randint(len(MILD_DEGRADATIONS), ()))]
        parts.append(degrade(images[degraded], draw_uniform(degraded, 0, 0.12)).clamp(0, 1))
    return Views(torch.cat(parts), signs, repeated, degraded)


def compute_losses(network: Scorer, batch: Batch, views: Views, settings: Settings) -> Tensor:
    """Returns the paper's SVR (L1) or Euclidean loss, the loss between views, and any attributes' losses."""
    inputs = normalise_images(views.images)
    with torch.autocast(inputs.device.type, torch.bfloat16, enabled=settings.bfloat16):
        # The heads stay outside, as bfloat16 would round the score to two digits.
        features = network.extract_features(inputs).float()
    # The score's clamp is left out: an overshoot would have no gradient.
    counts = [len(batch.scores), len(views.repeated), len(views.degraded)]
    scores, second_scores, degraded_scores = network.fuse_heads(features).mean((1, 2)).split(counts)

    distance = torch.abs if settings.loss == "l1" else torch.square
    disagreement = distance(scores[views.repeated] - second_scores)
    inversion = distance((degraded_scores - scores[views.degraded] + RANKING_MARGIN).relu())
    between = torch.cat([disagreement, inversion * batch.scores[views.degraded]])
    losses = [
        distance(scores - batch.scores).mean(),
        settings.steadiness * between.sum() / max(len(between), 1),
    ]
    if network.attributes is not None:
        expected = torch.cat(
            [batch.attributes[:, :1] * views.mirror_signs[:, None], batch.attributes[:, 1:]], 1
        )
        errors = (network.attributes(features[: counts[0]].mean((2, 3))) - expected).abs()
        weights = get_constant(ATTRIBUTE_WEIGHTS, errors.device)
        losses += (weights * (errors * batch.has_attributes[:, None]).mean(0)).unbind()
    return torch.stack(losses)
