"""Test frames made from labelled portraits: tilted faces, close-ups, and small faces in large images."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ..images import Array, read_image
from ..labels import LabelledSet

MIN_FACE_HEIGHT = 150
# A scene's grid cell, and the most by which its face is off its centre.
CELL_SIDE, MAX_OFFSET = 200, 16


class Frame(NamedTuple):
    pixels: Array
    boxes: Array
    """[N, 4]: x1, y1, x2, y2 of each face."""


def read_portraits(labelled: LabelledSet, max_count: int) -> list[Frame]:
    """The first photos whose only label is a face of at least MIN_FACE_HEIGHT pixels."""
    photos = [
        photo
        for photo in labelled.photos
        if photo.ignored.tolist() == [False] and photo.boxes[0, 3] - photo.boxes[0, 1] >= MIN_FACE_HEIGHT
    ]
    return [Frame(read_image(photo.file), photo.boxes) for photo in photos[:max_count]]


def reframe_portrait(
    portrait: Frame, side: int, face_height: float, degrees: float = 0, offset: Array | float = 0
) -> Frame:
    """Scales and rotates a portrait about its face, which ends up `offset` from the centre of a square.

    The box bounds the face's inscribed ellipse, as in training, and is clipped to the square.
    """
    pixels, corners = portrait.pixels, portrait.boxes.reshape(2, 2).astype(float)
    scale = face_height / (corners[1, 1] - corners[0, 1])
    if scale < 1:  # warpAffine would alias.
        pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        corners, scale = corners * scale, 1
    source_centre, centre = corners.mean(0), np.full(2, side / 2) + offset
    matrix = cv2.getRotationMatrix2D((source_centre - 0.5).tolist(), degrees, scale)
    matrix[:, 2] += centre - source_centre
    radii = np.sqrt(matrix[:, :2] ** 2 @ (corners[1] - source_centre) ** 2)
    return Frame(
        cv2.warpAffine(pixels, matrix, (side, side), borderMode=cv2.BORDER_REPLICATE),
        np.hstack([centre - radii, centre + radii]).clip(0, side)[None],
    )


def compose_scene(portraits: Sequence[Frame], width: int, height: int, face_height: float) -> Frame:
    """Puts each portrait in a random cell of a grey image, for as long as there are cells."""
    random, pixels, boxes = np.random.default_rng(0), np.full((height, width, 3), 128, np.uint8), []
    cells = random.permutation(list(np.ndindex(width // CELL_SIDE, height // CELL_SIDE)))
    for portrait, (x, y) in zip(portraits, cells * CELL_SIDE, strict=False):
        offset = random.uniform(-MAX_OFFSET, MAX_OFFSET, 2)
        cell = reframe_portrait(portrait, CELL_SIDE, face_height, offset=offset)
        pixels[y : y + CELL_SIDE, x : x + CELL_SIDE] = cell.pixels
        boxes.append(cell.boxes + np.tile((x, y), 2))
    return Frame(pixels, np.vstack(boxes))
