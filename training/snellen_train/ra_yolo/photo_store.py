"""Decoded photos in one flat buffer of bounded size, each with its mipmaps."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import torch
from torch import Tensor

from ..images import compress, read_image
from ..labels import Photo

MIP_LEVEL_COUNT = 5
MAX_SIDE = 4096
# The paper's mixed set holds compressed copies: this share of the photos, at a JPEG quality in this range.
COMPRESSED_SHARE, QUALITY_RANGE = 0.1, (8, 60)
PHOTOS_PER_COPY = 128


class PhotoStore:
    """Splits the photos into random partitions of about `capacity` bytes, and decodes one at a time.

    `sizes[photo, level]` is a mipmap's width and height, and `offsets[photo, level]` the index of its first
    RGB pixel in its partition's buffer.
    """

    def __init__(self, photos: Sequence[Photo], capacity: float, seed: int) -> None:
        self.files, random = [photo.file for photo in photos], np.random.default_rng(seed)
        source_sizes = np.array([(photo.width, photo.height) for photo in photos])
        self.gains = np.minimum(1, MAX_SIDE / source_sizes.max(1))
        sizes = (source_sizes * self.gains[:, None]).round().astype(np.int64)
        self.sizes = np.maximum(1, sizes[:, None] >> np.arange(MIP_LEVEL_COUNT)[:, None])
        is_compressed = random.random(len(photos)) < COMPRESSED_SHARE
        self.qualities = random.integers(*QUALITY_RANGE, len(photos)) * is_compressed

        areas, order = self.sizes.prod(2), random.permutation(len(photos))
        ends = 3 * areas[order].sum(1).cumsum()
        partition_indices = (ends - 1) * int(np.ceil(ends[-1] / capacity)) // ends[-1]
        self.partitions = np.split(order, np.flatnonzero(np.diff(partition_indices)) + 1)
        self.offsets = np.zeros_like(areas)
        for indices in self.partitions:
            self.offsets[indices] = areas[indices].cumsum().reshape(len(indices), -1) - areas[indices]
        self.pixel_count = int((self.offsets + areas).max())

    def load_partition(self, partition_index: int, pixels: Tensor) -> None:
        """Fills `pixels`, a [pixel_count, 3] tensor of bytes."""
        indices = self.partitions[partition_index]

        def load_photos(first: int) -> None:
            photo_indices = indices[first : first + PHOTOS_PER_COPY]
            values = np.concatenate([mipmap for index in photo_indices for mipmap in self._decode(index)])
            offset = self.offsets[photo_indices[0], 0]
            pixels[offset : offset + len(values)] = torch.from_numpy(values)

        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            list(pool.map(load_photos, range(0, len(indices), PHOTOS_PER_COPY)))

    def _decode(self, index: int) -> list[np.ndarray]:
        sizes = self.sizes[index].tolist()
        mipmaps = [cv2.resize(read_image(self.files[index]), sizes[0], interpolation=cv2.INTER_AREA)]
        if self.qualities[index]:
            mipmaps[0] = compress(mipmaps[0], int(self.qualities[index]))
        for width, height in sizes[1:]:
            even_part = mipmaps[-1][: 2 * height, : 2 * width]
            mipmaps.append(cv2.resize(even_part, (width, height), interpolation=cv2.INTER_AREA))
        return [mipmap.reshape(-1, 3) for mipmap in mipmaps]
