"""Plans batches of mosaics: each tile's photo, transform and labels. `rendering` produces the pixels."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import Dataset

from ..face_teachers import MIRRORED_LANDMARKS
from ..labels import Photo
from . import augmentation
from .hard_examples import HardExamples
from .label_table import (
    CLASS,
    COLUMN_COUNT,
    HAS_LANDMARKS,
    LANDMARKS,
    ROLE,
    LabelTable,
    Role,
    rank_within_groups,
)
from .layout import Layout
from .photo_store import MIP_LEVEL_COUNT, PhotoStore
from .settings import Settings

MAX_GRID_SIZE = 4
# A mosaic's side, by the stride of the deepest level in use. A fixed scale count uses DEFAULT_SIDE.
SIDES_BY_STRIDE, DEFAULT_SIDE = {16: 160, 32: 448, 64: 768}, 512
# By scale count. The fifth scale learns only from very large objects, which small photos lack.
CLOSE_UP_SHARES = {3: 0.1, 4: 0.03, 5: 0.3}
# In a mosaic's pixels. A smaller object is ignored.
MIN_FACE_SIDE, MIN_OBJECT_SIDE = 8, 11
# Bilinear sampling may alias by up to this reduction, as cheap resizing does.
MAX_ALIASING = 1.6
# A partition is replaced once each photo has filled about this many tiles, which amortizes decoding, or
# sooner, so that a run visits each partition this many times.
TILES_PER_DECODE, MIN_VISIT_COUNT = 64, 4
HARD_PHOTO_WEIGHT = 3


class BatchPlan(NamedTuple):
    """Tiles are indexed by image, row and column of a MAX_GRID_SIZE grid; unused ones have no area."""

    edges: Tensor  # [N, 2, MAX_GRID_SIZE - 1]: the inner x and y boundaries of the tiles
    offsets: Tensor  # [N, tiles]: of each tile's mipmap in the store
    tiles: Tensor  # [N, tiles, parameters]: see rendering.TileParameters
    objects: Tensor  # [N, count, COLUMN_COUNT], padded with zeros
    ignored: Tensor  # Likewise, the rows of the other roles
    side: int
    scales: int
    partition_index: int
    noise_seed: int


class MosaicPlanner(Dataset[BatchPlan]):
    """A step's plan depends only on the seed and the step, so a resumed run gets the same batches."""

    def __init__(
        self,
        photos: Sequence[Photo],
        layout: Layout,
        settings: Settings,
        hard_examples: HardExamples | None = None,
    ) -> None:
        self.layout, self.settings = layout, settings
        self.store = PhotoStore(photos, settings.memory * 1e9, settings.seed)
        self.labels = LabelTable(photos, self.store.gains)
        self.face_class = layout.class_names.index("face") if "face" in layout.class_names else -1
        hard_negatives, is_hard = hard_examples or HardExamples.create_empty(len(photos))
        self.hard_negatives = hard_negatives * self.store.gains[:, None]
        self.has_focus = (self.labels.object_counts > 0) | np.isfinite(hard_negatives[:, 0])
        # Larger photos hold more detail, and those with no object or hard negative teach less.
        weights = (np.sqrt(self.store.sizes[:, 0].prod(1)) / 256).clip(0.8, 2.2) ** 1.5
        weights *= np.where(self.has_focus, 1, 0.35) * np.where(is_hard, HARD_PHOTO_WEIGHT, 1)
        self.cumulative_weights = [weights[indices].cumsum() for indices in self.store.partitions]
        tile_count = TILES_PER_DECODE * len(photos) / len(self.store.partitions)
        step_count = tile_count * settings.tile_side**2 / (settings.megapixels * 1e6)
        self.steps_per_partition = math.ceil(
            min(step_count, settings.steps / MIN_VISIT_COUNT / len(self.store.partitions))
        )

    def __getitem__(self, step: int) -> BatchPlan:
        random, shares = np.random.default_rng([self.settings.seed, step]), np.array(self.settings.shares)
        scales, side = len(self.layout.levels), DEFAULT_SIDE
        if self.layout.scale_heights:
            scales = int(random.choice((3, 4, 5), p=shares / shares.sum()))
            side = SIDES_BY_STRIDE[self.layout.get_max_stride(scales)]
        elif random.random() < 0.5:
            # Each stride-2 layer gets an odd side, so that it also learns the right and bottom padding.
            side -= self.layout.get_max_stride(scales) - self.layout.stem_stride
        image_count = max(1, round(self.settings.megapixels * 1e6 / side**2))
        partition_index = step // self.steps_per_partition % len(self.store.partitions)
        return self.plan_batch(random, scales, side, image_count, partition_index)

    def plan_batch(
        self, random: Generator, scales: int, side: int, image_count: int, partition_index: int = 0
    ) -> BatchPlan:
        edges = self._draw_edges(random, side, image_count)
        bounds = np.pad(edges, ((0, 0), (0, 0), (1, 1)), constant_values=(0, side))
        has_extent = np.diff(bounds) > 0
        images, rows, columns = np.nonzero(has_extent[:, 1, :, None] & has_extent[:, 0, None, :])
        starts, ends = (
            np.column_stack([bounds[images, 0, columns + end], bounds[images, 1, rows + end]])
            for end in (0, 1)
        )
        count, cumulative = len(images), self.cumulative_weights[partition_index]
        photos = self.store.partitions[partition_index][
            cumulative.searchsorted(random.random(count) * cumulative[-1])
        ]

        object_counts = self.labels.object_counts[photos]
        focus = self.labels.rows[
            self.labels.offsets[photos] + (random.random(count) * object_counts).astype(int)
        ]
        is_negative = np.isfinite(self.hard_negatives[photos, 0])
        focus[is_negative, :4] = self.hard_negatives[photos[is_negative]]
        focus[is_negative, HAS_LANDMARKS] = 0
        # Hard negatives get each class's occluders too, or an occluder alone would be evidence of an object.
        focus[is_negative, CLASS] = random.integers(len(self.layout.class_names), size=is_negative.sum())
        angles = augmentation.draw_angles(random, count, self.layout.class_names == ("face",))
        matrices, centres = augmentation.draw_geometry(
            random,
            self.store.sizes[photos, 0],
            ends - starts,
            focus,
            self.has_focus[photos],
            angles,
            CLOSE_UP_SHARES[scales],
        )
        origins = (starts + ends) / 2 - np.einsum("nij,nj->ni", matrices, centres)

        # One level coarser than necessary blurs a tile.
        levels = np.ceil(np.log2(abs(np.linalg.det(matrices)) ** -0.5 / MAX_ALIASING)).clip(0)
        levels = (levels + (random.random(count) < 0.08)).astype(int).clip(0, MIP_LEVEL_COUNT - 1)
        inverses = np.linalg.inv(matrices) / 2.0 ** levels[:, None, None]
        occluders = augmentation.draw_occluders(
            random, focus, self.has_focus[photos], focus[:, CLASS] == self.face_class
        )
        occluders[:, :4] /= 2.0 ** levels[:, None]
        sampling = [
            inverses.reshape(-1, 4),
            -np.einsum("nij,nj->ni", inverses, origins),
            self.store.sizes[photos, levels],
        ]
        parameters = np.hstack([*sampling, augmentation.draw_lighting(random, count), occluders])

        offsets = np.zeros((image_count, MAX_GRID_SIZE**2), np.int64)
        tiles = np.ones((*offsets.shape, parameters.shape[1]), np.float32)
        tile_indices = images, rows * MAX_GRID_SIZE + columns
        offsets[tile_indices], tiles[tile_indices] = self.store.offsets[photos, levels], parameters

        labels, owners = self.labels.gather_rows(photos)
        is_visible = self._transform_labels(
            labels, matrices[owners], origins[owners], starts[owners], ends[owners]
        )
        objects, ignored = (
            _pad_by_image(labels[is_visible & chosen], images[owners][is_visible & chosen], image_count)
            for chosen in (labels[:, ROLE] == Role.OBJECT, labels[:, ROLE] != Role.OBJECT)
        )
        return BatchPlan(
            torch.from_numpy(edges),
            torch.from_numpy(offsets),
            torch.from_numpy(tiles),
            objects,
            ignored,
            side,
            scales,
            partition_index,
            int(random.integers(2**31)),
        )

    def _draw_edges(self, random: Generator, side: int, image_count: int) -> np.ndarray:
        """Tiles grow with the square root of the side, so that deep levels get large objects."""
        typical_grid_size = math.sqrt(side * DEFAULT_SIDE) / self.settings.tile_side
        if self.layout.scale_heights:
            typical_grid_size *= 0.75  # People need more context than faces.
        grid_sizes = (typical_grid_size * random.uniform(0.35, 1.65, (image_count, 1, 1))).round()
        grid_sizes = grid_sizes.clip(1, MAX_GRID_SIZE)
        indices = np.arange(1, MAX_GRID_SIZE)
        edges = (indices + random.uniform(-0.3, 0.3, (image_count, 2, len(indices)))) * side / grid_sizes
        return np.where(indices < grid_sizes, edges, side).astype(np.int64)

    def _transform_labels(
        self,
        labels: np.ndarray,
        matrices: np.ndarray,
        origins: np.ndarray,
        starts: np.ndarray,
        ends: np.ndarray,
    ) -> np.ndarray:
        """Maps the rows into their tiles, in place, and returns which of them remain visible."""
        centres = np.einsum("nij,nj->ni", matrices, (labels[:, :2] + labels[:, 2:4]) / 2) + origins
        # The bounds of the inscribed ellipse, which rotation enlarges less than those of the box.
        radii = np.sqrt(np.einsum("nij,nj->ni", matrices**2, ((labels[:, 2:4] - labels[:, :2]) / 2) ** 2))
        points = labels[:, LANDMARKS].reshape(-1, 5, 2) @ matrices.mT + origins[:, None]
        is_mirrored = np.linalg.det(matrices) < 0
        points[is_mirrored] = points[is_mirrored][:, MIRRORED_LANDMARKS]
        labels[:, LANDMARKS] = points.reshape(-1, 10)
        labels[:, :2], labels[:, 2:4] = (
            (centres - radii).clip(starts, ends),
            (centres + radii).clip(starts, ends),
        )

        sizes, is_face = labels[:, 2:4] - labels[:, :2], labels[:, CLASS] == self.face_class
        is_truncated = sizes.prod(1) < np.where(is_face, 0.45, 0.25) * 4 * radii.prod(1)
        is_small = sizes.max(1) < np.where(is_face, MIN_FACE_SIDE, MIN_OBJECT_SIDE)
        labels[(is_truncated | is_small) & (labels[:, ROLE] == Role.OBJECT), ROLE] = Role.IGNORED
        labels[sizes[:, 1] < 12, HAS_LANDMARKS] = 0
        return np.asarray((sizes > 1).all(1))


def _pad_by_image(rows: np.ndarray, image_indices: np.ndarray, image_count: int) -> Tensor:
    ranks = rank_within_groups(image_indices)
    padded = np.zeros((image_count, ranks.max(initial=0) + 1, COLUMN_COUNT), np.float32)
    padded[image_indices, ranks] = rows
    return torch.from_numpy(padded)
