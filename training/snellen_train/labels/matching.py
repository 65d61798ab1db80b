"""Matches detections with labels, by pycocotools."""

import io
import math
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from .coco import to_coco
from .sets import LabelledSet


class Matches(NamedTuple):
    precisions: np.ndarray  # AP by IoU threshold and class; NaN for a class with no labelled box.
    confidences: np.ndarray  # Per label: that of its match at the first IoU threshold, or -1.


class Matcher:
    def __init__(self, labelled: LabelledSet, min_height: float = 0, recall_steps: int = 100) -> None:
        """Ignores labels, and unmatched detections, that are under `min_height` pixels high.

        AP samples the precision at `recall_steps` + 1 recalls; the default is COCO's.
        """
        self._min_height, self._recalls = min_height, np.linspace(0, 1, recall_steps + 1)
        self._labels = to_coco(labelled, Path())
        # pycocotools filters only by `area`, so that field holds the height, here and in the detections.
        for annotation in self._labels["annotations"]:
            annotation["area"] = annotation["bbox"][3]
        self._ground_truth = _make_index(self._labels)
        # COCO's limit of 100 detections per class and image would truncate a crowd.
        self._max_detections = max([100, *(2 * len(photo.boxes) for photo in labelled.photos)])

    def match(self, tables: Iterable[np.ndarray], iou_thresholds: Sequence[float] = (0.5,)) -> Matches:
        """`tables` has each photo's rows of x1, y1, x2, y2, confidence and class. Class -1 is ignored."""
        detections: list[dict[str, Any]] = []
        for image_id, table in enumerate(tables, 1):
            ranked = table[np.argsort(-table[:, 4], kind="stable")]
            for index in np.unique(table[table[:, 5] >= 0, 5]):
                for x1, y1, x2, y2, score, _ in ranked[ranked[:, 5] == index][
                    : self._max_detections
                ].tolist():
                    ids = {"id": len(detections) + 1, "image_id": image_id, "category_id": int(index) + 1}
                    width, height = x2 - x1, y2 - y1
                    detections.append(
                        {**ids, "bbox": [x1, y1, width, height], "area": height, "score": score}
                    )

        evaluation = COCOeval(
            self._ground_truth, _make_index({**self._labels, "annotations": detections}), "bbox"
        )
        params = evaluation.params
        params.iouThrs, params.maxDets = np.array(iou_thresholds), [self._max_detections]
        params.recThrs = self._recalls
        params.areaRng, params.areaRngLbl = [[self._min_height, math.inf]], ["all"]
        with redirect_stdout(io.StringIO()):
            evaluation.evaluate()
            evaluation.accumulate()

        confidences = np.full(len(self._labels["annotations"]), -1.0)
        for image in filter(None, evaluation.evalImgs):
            for label_id, detection_id in zip(image["gtIds"], image["gtMatches"][0], strict=True):
                if detection_id:
                    confidences[label_id - 1] = detections[int(detection_id) - 1]["score"]
        precisions = evaluation.eval["precision"][..., 0, 0].mean(1)
        return Matches(np.where(precisions < 0, np.nan, precisions), confidences)


def _make_index(dataset: dict[str, Any]) -> COCO:
    index = COCO()
    index.dataset = dataset
    with redirect_stdout(io.StringIO()):
        index.createIndex()
    return index
