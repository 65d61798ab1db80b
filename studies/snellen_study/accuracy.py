"""Average precision and recall."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from snellen_train.labels import LabelledSet
from snellen_train.labels.matching import Matcher

from .classes import ClassMap
from .engine import Detections
from .images import Size
from .plan import Source


class Accuracy(NamedTuple):
    ap50: float
    ap30: float
    is_found: np.ndarray  # Per label: whether a detection above the threshold matches it at IoU 0.5.


class Evaluator:
    def __init__(self, sources: Sequence[Source], classes: ClassMap, confidence: float) -> None:
        self._photos = [source.photo for source in sources]
        self._classes, self._confidence = classes, confidence
        self._matcher = Matcher(LabelledSet(classes.names, self._photos))

    def evaluate(self, results: Iterable[tuple[Detections, Size]]) -> Accuracy:
        """`results` has, for each photo, the detections and the size of the image that they refer to."""
        tables = []
        for photo, (detections, size) in zip(self._photos, results, strict=True):
            scale = np.divide((photo.width, photo.height), size)
            table = detections.table * np.array([*scale, *scale, 1])
            tables.append(np.column_stack([table, self._classes.get_indices(detections.labels)]))
        precisions, confidences = self._matcher.match(tables, (0.5, 0.3))
        ap50, ap30 = np.nanmean(precisions, axis=1).tolist()
        # Matching is greedy by confidence, so detections under the threshold do not affect these matches.
        return Accuracy(ap50, ap30, confidences >= self._confidence)
