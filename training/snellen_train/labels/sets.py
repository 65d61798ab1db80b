"""Labelled photos, independent of the label format."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .images import ImageHeader
from .landmarks import LANDMARK_COUNT, order_left_first


@dataclass(frozen=True)
class Photo:
    """Sizes and boxes are in pixels of the image as it is after its EXIF orientation."""

    file: Path
    width: int
    height: int
    boxes: NDArray[np.float32]  # [N, 4]: x1, y1, x2, y2
    classes: NDArray[np.int64]  # [N]: indices into the set's class names
    ignored: NDArray[np.bool_]  # [N]: neither a false negative nor a false positive
    distances: NDArray[np.float64]  # [N]: metres, or NaN
    # [N, 5, 2]: the eyes, nose and mouth corners, image-left first; NaN where absent (the default).
    landmarks: NDArray[np.float32] = field(default_factory=lambda: np.empty(0, np.float32))

    def __post_init__(self) -> None:
        if not self.landmarks.size:
            absent = np.full((len(self.boxes), LANDMARK_COUNT, 2), np.nan, np.float32)
            object.__setattr__(self, "landmarks", absent)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Photo)
            and self.file == other.file
            and all(
                np.array_equal(getattr(self, member.name), getattr(other, member.name), equal_nan=True)
                for member in fields(self)[1:]
            )
        )


@dataclass(frozen=True)
class LabelledSet:
    class_names: tuple[str, ...]
    photos: list[Photo]


class Label(NamedTuple):
    box: Sequence[float]  # Any two opposite corners, in pixels.
    class_index: int
    ignored: bool = False
    distance: float = math.nan
    landmarks: NDArray[np.floating] | None = None  # [5, 2] in pixels; NaN for a point that is absent.


def make_photo(
    header: ImageHeader, labels: Sequence[Label], declared_size: tuple[int, int] = (0, 0)
) -> Photo:
    """Clips the boxes to the photo, and drops those left with no area.

    `declared_size` is the size in the label file, or zeros. It tells whether the labels are in upright or in
    stored coordinates. Raises ValueError if it matches neither.
    """
    corners = np.array([label.box for label in labels], np.float64).reshape(-1, 2, 2)
    landmarks = np.full((len(labels), LANDMARK_COUNT, 2), np.nan)
    for index, label in enumerate(labels):
        if label.landmarks is not None:
            landmarks[index] = label.landmarks
    if all(declared_size) and declared_size != header.size:
        if declared_size != header.stored_size:
            raise ValueError(
                f"the labels are for an image of {declared_size[0]}x{declared_size[1]}, "
                f"but {header.file} is {header.size[0]}x{header.size[1]}"
            )
        corners, landmarks = header.orient_points(corners), header.orient_points(landmarks)
    boxes = np.sort(corners, axis=1).clip(0, header.size).reshape(-1, 4).astype(np.float32)
    keep = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    return Photo(
        header.file,
        *header.size,
        boxes[keep],
        np.array([label.class_index for label in labels], np.int64)[keep],
        np.array([label.ignored for label in labels], np.bool_)[keep],
        np.array([label.distance for label in labels], np.float64)[keep],
        order_left_first(landmarks[keep].astype(np.float32)),
    )


def pool(sets: Iterable[LabelledSet]) -> LabelledSet:
    """Merges `sets`, matching classes by name. Raises ValueError if they label one photo differently."""
    indices: dict[str, int] = {}
    photos: dict[Path, Photo] = {}
    for part in sets:
        class_map = np.array([indices.setdefault(name, len(indices)) for name in part.class_names], np.int64)
        for photo in part.photos:
            photo = replace(photo, classes=class_map[photo.classes])
            first = photos.setdefault(photo.file, photo)
            if first is not photo and first != photo:
                raise ValueError(f"{photo.file}: labelled twice, differently; pass a single label file")
    return LabelledSet(tuple(indices), list(photos.values()))


def remap_classes(photo: Photo, class_map: NDArray[np.int64]) -> Photo:
    """Maps class N to `class_map[N]`, and drops the boxes whose class maps to -1."""
    classes = class_map[photo.classes]
    keep = {
        name: getattr(photo, name)[classes >= 0] for name in ("boxes", "ignored", "distances", "landmarks")
    }
    return replace(photo, classes=classes[classes >= 0], **keep)


def with_classes(labelled: LabelledSet, class_names: Sequence[str]) -> LabelledSet:
    """Reindexes the classes as in `class_names`, and drops the boxes of other classes."""
    class_map = np.array(
        [class_names.index(n) if n in class_names else -1 for n in labelled.class_names], np.int64
    )
    return LabelledSet(tuple(class_names), [remap_classes(photo, class_map) for photo in labelled.photos])
