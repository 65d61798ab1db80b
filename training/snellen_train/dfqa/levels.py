"""Fuses the teachers' scores into a quality level, and maps levels to scores."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..images import Array
from .tensors import get_constant

# In units of each teacher's standard deviation: the columns of `Teachers.score_canvases`.
TEACHER_WEIGHTS = (0.36, 0.2, 0.14, 0.25, 0.3)
LEVEL_MEAN, LEVEL_DEVIATION = 0.56, 0.2
# (level, score) pairs. Between them the map is linear. They give FairFace's training faces the quantiles
# that the released scale has, so that users' thresholds hold.
SCORE_KNOTS = ((-0.3, 0), (-0.12, 0.08), (0, 0.19), (0.35, 0.4), (0.6, 0.595), (0.98, 1))
NO_GROUP = -1


class Levels(NamedTuple):
    values: Array
    coefficients: Array
    """The change of level for a unit of each teacher's score."""


def fit_levels(teacher_scores: Array, groups: Array) -> Levels:
    """Gives each group the same mean level, so that the teachers' bias is not taught.

    The faces that have a group set the scale. The others get no correction.
    """
    has_group = groups != NO_GROUP
    deviations = teacher_scores[has_group].std(0)
    weights = np.divide(TEACHER_WEIGHTS, deviations, out=np.zeros(len(deviations)), where=deviations > 0)
    utility = teacher_scores @ weights
    if not utility[has_group].std() > 0:
        raise ValueError(
            f"the teachers give one score to all {has_group.sum()} FairFace faces; expected a range"
        )
    means = np.full(len(utility), utility[has_group].mean())
    for group in np.unique(groups[has_group]):
        means[groups == group] = utility[groups == group].mean()
    gain = LEVEL_DEVIATION / utility[has_group].std()
    return Levels(LEVEL_MEAN + gain * (utility - means), gain * weights)


def compute_level_change(score_changes: Tensor, coefficients: Tensor) -> Tensor:
    """Returns each row's change of level. A teacher whose column is NaN has its weight shared by the rest."""
    weights = get_constant(TEACHER_WEIGHTS, coefficients.device) * (coefficients != 0)
    gains = weights.sum() / (weights * score_changes.isfinite()).sum(1)
    return gains * (score_changes * coefficients).nansum(1)


def limit_change(change: Tensor, levels: Tensor, similarity: Tensor, severity: Tensor) -> Tensor:
    """Bounds the `change` of level that the teachers give a degraded copy: they overrate ruined faces.

    `similarity` is the cosine between the copy's embedding and the original's.
    """
    drift_limit = 0.08 - 0.85 * (levels.clamp(min=0) + 0.5) * (1 - similarity)
    return change.minimum(drift_limit).minimum(torch.where(severity > 0, -0.012 - 0.12 * severity, 0.02))


def map_to_scores(levels: Tensor) -> Tensor:
    segments = [
        (levels.clamp(low, high) - low) * (high_score - low_score) / (high - low)
        for (low, low_score), (high, high_score) in pairwise(SCORE_KNOTS)
    ]
    return torch.stack(segments).sum(0)
