"""Aligning and resizing face crops.

Training works on canvases: 192x192 images whose central 128x128 pixels are the aligned crop.
"""

import cv2
import numpy as np
import PIL.Image

from ..images import Array
from .network import INPUT_SIZE

ALIGNED_SIZE, CANVAS_SIZE = 112, 192
CANVAS_MARGIN = (CANVAS_SIZE - INPUT_SIZE) // 2
CANVAS_CROP = np.s_[..., CANVAS_MARGIN:-CANVAS_MARGIN, CANVAS_MARGIN:-CANVAS_MARGIN]
# ArcFace's positions of the eyes, the nose and the mouth's corners in an aligned crop.
TEMPLATE = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)
CANVAS_TEMPLATE = TEMPLATE * INPUT_SIZE / ALIGNED_SIZE + CANVAS_MARGIN


def resize_input(image: Array) -> Array:
    """Resizes a crop to the network's input with the engine's filter."""
    size = (INPUT_SIZE, INPUT_SIZE)
    return np.array(PIL.Image.fromarray(image).resize(size, PIL.Image.Resampling.BILINEAR))


def estimate_similarity(landmarks: Array, template: Array = TEMPLATE) -> Array:
    """Returns the 2x3 similarity transform that maps `landmarks` to `template` with least squared error."""
    source, target = landmarks @ [1, 1j], template @ [1, 1j]
    centred = source - source.mean()
    rotation = np.vdot(centred, target - target.mean()) / np.vdot(centred, centred)
    shift = target.mean() - rotation * source.mean()
    return np.array([[rotation.real, -rotation.imag, shift.real], [rotation.imag, rotation.real, shift.imag]])


def _warp_face(image: Array, landmarks: Array, template: Array, size: int, border: int) -> Array:
    scale = np.hypot(*estimate_similarity(landmarks, template)[0, :2])
    if scale < 0.5:  # warpAffine does not antialias.
        height, width = image.shape[:2]
        reduced = np.maximum(1, np.round(scale * np.array([width, height]))).astype(int)
        image = cv2.resize(image, tuple(reduced), interpolation=cv2.INTER_AREA)
        landmarks = (landmarks + 0.5) * reduced / (width, height) - 0.5
    return cv2.warpAffine(image, estimate_similarity(landmarks, template), (size, size), borderMode=border)


def align_face(image: Array, landmarks: Array) -> Array:
    """Returns the 112x112 crop that recognisers take, black outside `image`."""
    return _warp_face(image, landmarks, TEMPLATE, ALIGNED_SIZE, cv2.BORDER_CONSTANT)


def make_canvas(image: Array, landmarks: Array | None, random: np.random.Generator) -> tuple[Array, Array]:
    """Returns a canvas, and `landmarks` in its coordinates. Without landmarks, `image` is its crop."""
    if landmarks is None:
        margin = (CANVAS_MARGIN, CANVAS_MARGIN)
        return np.pad(resize_input(image), (margin, margin, (0, 0)), "edge"), CANVAS_TEMPLATE
    borders = (cv2.BORDER_REPLICATE, cv2.BORDER_REFLECT, cv2.BORDER_CONSTANT)
    border = int(random.choice(borders, p=(0.45, 0.3, 0.25)))
    matrix = estimate_similarity(landmarks, CANVAS_TEMPLATE)
    canvas = _warp_face(image, landmarks, CANVAS_TEMPLATE, CANVAS_SIZE, border)
    return canvas, landmarks @ matrix[:, :2].T + matrix[:, 2]
