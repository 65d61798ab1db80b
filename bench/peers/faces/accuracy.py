"""Each side's AP50 on WIDER FACE, with the photos downscaled to a longest side."""

import hashlib
import json
from pathlib import Path

import cv2
import numpy as np

from snellen_train.labels import LabelledSet
from snellen_train.labels.wider import MIN_CONFIDENCE, compute_wider_ap50

from ..cache import make_cached
from ..engine import Engine
from ..workloads import Case
from .yunet_pipeline import NMS_IOU


def measure_snellen_ap50(engine: Engine, model: Path, labelled: LabelledSet, max_side: int) -> float:
    files = [photo.file for photo in labelled.photos]
    options = ("--model", model, "--max-side", max_side, "--confidence", MIN_CONFIDENCE, "--json")
    tables = []
    for line in engine.run("detect", *files, *options).splitlines():
        detections = json.loads(line)["detections"]
        rows = [[*item["box"], item["confidence"], 0] for item in detections if item["label"] == "face"]
        tables.append(np.reshape(rows, (-1, 6)))
    return compute_wider_ap50(labelled, tables)


def measure_yunet_ap50(case: Case, model: Path, labelled: LabelledSet) -> float:
    """Uses OpenCV's own FaceDetectorYN, at the width of `case` as the longest side. The result is cached."""
    names = hashlib.sha256(" ".join(photo.file.name for photo in labelled.photos).encode()).hexdigest()[:12]

    def write_ap50(path: Path) -> None:
        detector = cv2.FaceDetectorYN.create(str(model), "", (320, 320), MIN_CONFIDENCE, NMS_IOU)
        tables = [_detect(detector, photo.file, case.workload.width) for photo in labelled.photos]
        path.write_text(str(compute_wider_ap50(labelled, tables)))

    return float(make_cached(case.get_sized_path(f"ap50-{names}.txt"), write_ap50).read_text())


def _detect(detector: cv2.FaceDetectorYN, file: Path, max_side: int) -> np.ndarray:
    image = np.asarray(cv2.imread(str(file)))
    scale = min(1, max_side / max(image.shape[:2]))
    image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    detector.setInputSize(image.shape[1::-1])
    _, faces = detector.detect(image)
    if faces is None:
        return np.empty((0, 6))
    corners = np.hstack([faces[:, :2], faces[:, :2] + faces[:, 2:4]]) / scale
    return np.column_stack([corners, faces[:, -1], np.zeros(len(faces))])
