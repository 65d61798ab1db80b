"""The labels of all photos in one array, as the mosaic planner and the loss read them."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from ..labels import Photo

# A row is x1, y1, x2, y2, ten landmark coordinates, then these columns.
LANDMARKS = slice(4, 14)
CLASS, ROLE, HAS_LANDMARKS, COLUMN_COUNT = 14, 15, 16, 17


class Role(IntEnum):
    OBJECT = 0
    IGNORED = 1  # Too small or too truncated to learn. A prediction of this box is not penalized.
    REGION = 2  # A crowd or an uncertain label. Nor is any prediction inside it.


class LabelTable:
    """Photo I owns `counts[I]` rows from `offsets[I]`, its `object_counts[I]` objects first."""

    def __init__(self, photos: Sequence[Photo], gains: np.ndarray) -> None:
        self.counts = np.array([len(photo.boxes) for photo in photos])
        self.offsets = self.counts.cumsum() - self.counts
        owners = np.repeat(np.arange(len(photos)), self.counts)
        boxes, landmarks, classes, ignored = (
            np.concatenate([getattr(photo, name) for photo in photos])
            for name in ("boxes", "landmarks", "classes", "ignored")
        )
        points = np.column_stack([boxes, landmarks.reshape(-1, 10)]) * gains[owners, None]
        rows = np.column_stack(
            [np.nan_to_num(points), classes, ignored * Role.REGION, np.isfinite(points).all(1)]
        )
        # The last row lets a photo with no labels be indexed like any other.
        self.rows = np.vstack([rows[np.lexsort([ignored, owners])], np.ones(COLUMN_COUNT)])
        self.object_counts = np.bincount(owners[~ignored], minlength=len(photos))

    def gather_rows(self, photo_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A copy of those photos' rows, and for each row its photo's index in `photo_indices`."""
        owners = np.repeat(np.arange(len(photo_indices)), self.counts[photo_indices])
        return self.rows[self.offsets[photo_indices][owners] + rank_within_groups(owners)], owners


def rank_within_groups(sorted_keys: np.ndarray) -> np.ndarray:
    """Each element's index among those with the same key."""
    return np.arange(len(sorted_keys)) - np.searchsorted(sorted_keys, sorted_keys)
