"""The error bounds of each precision, and the comparison of boxes."""

from typing import NamedTuple

import numpy as np

SCORE_BOUNDS = {"fp32": 1e-4, "accurate": 0.002}
FAST_MEAN_SCORE_BOUND = 0.01
FAST_AP50_BOUND = 0.01


class BoxBound(NamedTuple):
    """An edge may differ by `pixels`, or by `fraction` of the box's side, whichever is more."""

    confidence: float
    pixels: float
    fraction: float = 0


BOX_BOUNDS = {"fp32": BoxBound(1e-3, 0.1), "accurate": BoxBound(0.01, 0.5, 0.005)}
RESIZED_BOUND = BoxBound(0.02, 1.5)


class DetectionTable(NamedTuple):
    corners: np.ndarray
    confidences: np.ndarray
    labels: np.ndarray

    @classmethod
    def from_json(cls, result):
        columns = (
            [detection[key] for detection in result["detections"]] for key in ("box", "confidence", "label")
        )
        corners, confidences, labels = map(np.array, columns)
        return cls(corners.reshape(-1, 4), confidences, labels.astype(str))

    @classmethod
    def from_reference(cls, boxes, class_names):
        return cls(
            boxes.corners.numpy(), boxes.confidences.numpy(), np.array(class_names)[boxes.classes.numpy()]
        )

    def filter_by_confidence(self, confidence):
        return DetectionTable(*(column[self.confidences > confidence] for column in self))

    def format_row(self, index):
        corners = ", ".join(f"{edge:.3f}" for edge in self.corners[index])
        return f"{self.labels[index]} {self.confidences[index]:.5f} [{corners}]"


def assert_same_boxes(actual, expected, bound, threshold, *, labels=True):
    """Every box must have a match on the other side, unless it is within `bound` of `threshold`."""
    confident = threshold + bound.confidence
    assert_each_has_match(
        actual.filter_by_confidence(confident), expected, bound, "the engine's", labels=labels
    )
    assert_each_has_match(expected.filter_by_confidence(confident), actual, bound, "PyTorch's", labels=labels)
    assert len(actual.filter_by_confidence(confident).labels) <= len(expected.labels), (
        "the engine repeats a box"
    )


def assert_each_has_match(boxes, others, bound, source_name, *, labels=True):
    for index, (corners, confidence, label) in enumerate(zip(*boxes, strict=True)):
        tolerances = np.maximum(bound.pixels, bound.fraction * np.tile(corners[2:] - corners[:2], 2))
        errors = np.maximum(
            (np.abs(others.corners - corners) / tolerances).max(axis=1),
            np.abs(others.confidences - confidence) / bound.confidence,
        )
        if labels:
            errors[others.labels != label] = np.inf
        assert np.isfinite(errors).any(), f"{source_name} {boxes.format_row(index)} has no match"
        assert errors.min() <= 1, (
            f"{source_name} {boxes.format_row(index)} is {errors.min():.2f} times the bound"
            f" from the nearest, {others.format_row(errors.argmin())}"
        )
