"""Measures a face detector in the engine, for `evaluate-faces`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

import snellen

from ..estimates import Estimate, Figures, estimate_mean
from ..images import Array, read_image
from ..labels import LabelledSet
from ..labels.images import read_header
from ..labels.wider import MIN_CONFIDENCE, compute_wider_ap50
from .boxes import compute_ious
from .detect import MAX_CANDIDATES, MAX_DETECTIONS
from .portraits import Frame, compose_scene, reframe_portrait

WIDER_SIDE, MIN_LANDMARK_FACE_HEIGHT = 640, 64
MIN_IOU = 0.5
TILT_DEGREES, TILT_SIDE, TILT_FACE_HEIGHT = (0, 45, 90), 480, 130
CLOSE_UP_SIDES, CLOSE_UP_RATIOS = (112, 160, 256, 512, 1000, 2000, 4000), (1, 1.25)
SCENE_SIZES, SCENE_FACE_HEIGHT = ((4000, 3000), (12000, 900), (1080, 9000)), 40

# Gives the boxes [N, 4] of an RGB image's faces.
BoxFinder = Callable[[Array], Array]


def make_box_finder(model: Path, confidence: float | None) -> BoxFinder:
    """Without a `confidence`, it finds what `snellen faces` does by default."""
    finder = snellen.FaceFinder(model)
    return lambda pixels: np.reshape(
        [face.box for face in finder.find(pixels, confidence=confidence)], (-1, 4)
    )


def measure_wider_ap50(detector: snellen.Detector, wider: LabelledSet) -> float:
    results = (_detect_reduced(detector, read_image(photo.file)) for photo in wider.photos)
    return compute_wider_ap50(
        wider, (np.column_stack([one.boxes, one.confidences, np.zeros(len(one))]) for one in results)
    )


def measure_landmark_errors(detector: snellen.Detector, image_directory: Path, label_file: Path) -> Figures:
    """`label_file` is RetinaFace's label.txt. Absent photos and undetected faces are skipped."""
    errors = []
    for name, rows in _read_retinaface_labels(label_file).items():
        if not (file := image_directory / name).is_file():
            continue
        heights = rows[:, 3] * min(1, WIDER_SIDE / max(read_header(file).size))
        if not len(faces := rows[(heights >= MIN_LANDMARK_FACE_HEIGHT) & (rows[:, 4] >= 0)]):
            continue
        found = _detect_reduced(detector, read_image(file))
        boxes = np.hstack([faces[:, :2], faces[:, :2] + faces[:, 2:4]])
        for face, is_match in zip(faces, _match_boxes(boxes, found.boxes), strict=True):
            if is_match.any():
                offsets = found.landmarks[is_match.argmax()] - face[4:19].reshape(5, 3)[:, :2]
                errors.append(np.linalg.norm(offsets, axis=1).mean() / np.sqrt(face[2] * face[3]))
    yield "landmark error", estimate_mean(np.array(errors))


def measure_photos(find_boxes: BoxFinder, name: str, files: Iterable[Path]) -> Figures:
    has_face = np.array([len(find_boxes(read_image(file))) > 0 for file in files])
    yield f"{name}: photos that give a face", estimate_mean(has_face)


def measure_portraits(find_boxes: BoxFinder, portraits: Sequence[Frame]) -> Figures:
    def estimate_recall(frames: Iterable[Frame]) -> Estimate:
        is_found = [_match_boxes(frame.boxes, find_boxes(frame.pixels)).any(1) for frame in frames]
        return estimate_mean(np.hstack(is_found))

    for degrees in TILT_DEGREES:
        frames = (
            reframe_portrait(portrait, TILT_SIDE, TILT_FACE_HEIGHT, sign * degrees)
            for portrait in portraits
            for sign in ((1, -1) if degrees else (1,))
        )
        yield f"found at a tilt of {degrees} degrees", estimate_recall(frames)
    for width, height in SCENE_SIZES:
        scene = compose_scene(portraits, width, height, SCENE_FACE_HEIGHT)
        yield f"found at {SCENE_FACE_HEIGHT} px in {width}x{height}", estimate_recall([scene])
    for ratio in CLOSE_UP_RATIOS:
        for side in CLOSE_UP_SIDES:
            frames = (reframe_portrait(portrait, side, ratio * side) for portrait in portraits)
            yield f"found at {ratio} times a frame of {side} px", estimate_recall(frames)


def _detect_reduced(detector: snellen.Detector, pixels: Array) -> snellen.Detections:
    return detector.detect(
        pixels,
        classes="face",
        confidence=MIN_CONFIDENCE,
        max_side=WIDER_SIDE,
        max_candidates=MAX_CANDIDATES,
        max_detections=MAX_DETECTIONS,
    )


def _match_boxes(expected: Array, found: Array) -> Array:
    return compute_ious(expected, found) > MIN_IOU


def _read_retinaface_labels(file: Path) -> dict[str, Array]:
    """Each photo's rows of x, y, width, height, then five points as x, y and a flag. -1 is no point."""
    rows, name = defaultdict(list), ""
    for line in filter(str.strip, file.read_text().splitlines()):
        if line.startswith("#"):
            name = line[1:].strip()
        else:
            rows[name].append(line.split())
    return {name: np.array(values, float) for name, values in rows.items()}
