"""Finds the errors of a run's start model, so that the mosaics can show them more often."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

from snellen_convert.support import atomic_path, require_extra

from ..images import Array, read_image
from ..labels import LabelledSet, Photo
from .boxes import compute_ious

# Tiles centre on a false positive from the first confidence, and its photo is hard from the second.
MIN_CONFIDENCE, HARD_NEGATIVE_CONFIDENCE = 0.15, 0.35
# A photo is also hard if an object of at least this height has no detection of this confidence and IoU.
MIN_HEIGHT, EASY_CONFIDENCE, MIN_IOU = 16, 0.6, 0.5


class HardExamples(NamedTuple):
    negatives: Array
    """[photos, 4]: the most confident box in each photo that has no label, or NaN."""
    is_hard: Array
    """[photos]: whether there is a confident false positive, or an object with no confident detection."""

    @classmethod
    def create_empty(cls, photo_count: int) -> "HardExamples":
        return cls(np.full((photo_count, 4), np.nan), np.zeros(photo_count, bool))


def find_hard_examples(model: Path, data: LabelledSet, cache: Path) -> HardExamples:
    """The result is read from `cache`, a .npz file, if that exists, and otherwise written to it."""
    if not cache.exists():
        examples = _detect_errors(model, data)
        cache.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(cache) as temporary, temporary.open("wb") as stream:
            np.savez(stream, negatives=examples.negatives, is_hard=examples.is_hard)
    with np.load(cache) as arrays:
        examples = HardExamples(**arrays)
    negative_count = np.isfinite(examples.negatives[:, 0]).sum()
    logging.info("%d photos are hard, and %d have a hard negative", examples.is_hard.sum(), negative_count)
    return examples


def _detect_errors(model: Path, data: LabelledSet) -> HardExamples:
    with require_extra("snellen-train", "train"):
        from .evaluation import load_detector

    detector, examples = load_detector(model), HardExamples.create_empty(len(data.photos))
    if not (names := [name for name in data.class_names if name in detector.class_names]):
        raise ValueError(f"--hard-examples needs a --start that detects one of {', '.join(data.class_names)}")
    known_classes = [data.class_names.index(name) for name in names]
    for index, photo in enumerate(data.photos):
        found = detector.detect(read_image(photo.file), classes=names, confidence=MIN_CONFIDENCE)
        if len(photo.boxes):
            classes = np.array([data.class_names.index(label) for label in found.labels])
            is_easy = found.confidences >= EASY_CONFIDENCE
            is_missed = _find_missed_objects(photo, found.boxes[is_easy], classes[is_easy])
            examples.is_hard[index] = np.isin(photo.classes[is_missed], known_classes).any()
        elif len(found):
            examples.negatives[index] = found.boxes[0]
            examples.is_hard[index] = found.confidences[0] >= HARD_NEGATIVE_CONFIDENCE
    return examples


def _find_missed_objects(photo: Photo, boxes: Array, classes: Array) -> Array:
    is_match = compute_ious(photo.boxes, boxes) > MIN_IOU
    is_found = (is_match & (photo.classes[:, None] == classes)).any(1)
    return np.asarray(~is_found & ~photo.ignored & (photo.boxes[:, 3] - photo.boxes[:, 1] >= MIN_HEIGHT))
