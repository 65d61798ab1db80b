"""Holds out validation photos by whole sequences, so that no video has frames on both sides."""

import re
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from ..images import read_image
from ..labels import Photo

VALIDATION_SHARE, MAX_VALIDATION_COUNT = 0.03, 1000
# A longer sequence would take too much of the training set.
MAX_SEQUENCE_SHARE = 0.3
# Of 16x16 thumbnails. Consecutive frames are far above it, and unrelated photos rarely reach it.
MIN_FRAME_CORRELATION = 0.6


def choose_validation_photos(photos: Sequence[Photo]) -> list[Photo]:
    """A sequence is a run of similar images in natural file order, or Roboflow's copies of one photo.

    The result is empty if every sequence is too long, as with a single video.
    """
    ordered = sorted(photos, key=lambda photo: re.sub(r"\d+", lambda m: m[0].zfill(20), str(photo.file)))

    @cache
    def read_thumbnail(index: int) -> np.ndarray:
        values = cv2.resize(read_image(ordered[index].file), (16, 16), interpolation=cv2.INTER_AREA).mean(2)
        values -= values.mean()
        return np.asarray(values.ravel() / (np.linalg.norm(values) + 1e-6))

    def continues_previous(index: int) -> bool:
        if not 0 < index < len(ordered):
            return False
        source, separator, _ = ordered[index].file.name.partition(".rf.")
        if separator and ordered[index - 1].file.name.startswith(source + separator):
            return True
        return bool(read_thumbnail(index - 1) @ read_thumbnail(index) > MIN_FRAME_CORRELATION)

    target_count = min(MAX_VALIDATION_COUNT, round(VALIDATION_SHARE * len(ordered)))
    chosen: list[Photo] = []
    is_visited = np.zeros(len(ordered), bool)
    for index in np.random.default_rng(0).permutation(len(ordered)).tolist():
        if len(chosen) >= target_count:
            break
        if is_visited[index]:
            continue
        start, end = index, index + 1
        while continues_previous(start):
            start -= 1
        while continues_previous(end):
            end += 1
        is_visited[start:end] = True
        if end - start <= MAX_SEQUENCE_SHARE * len(ordered):
            chosen += ordered[start:end]
    return chosen
