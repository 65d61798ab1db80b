"""Runs a model in the engine. Training imports it, and needs the extension, only to run `--start`."""

import tempfile
from pathlib import Path

import numpy as np

import snellen
from snellen_convert.convert import convert
from snellen_convert.model_file import write_model

from ..images import read_image
from ..labels import LabelledSet, Photo
from .detect import MAX_CANDIDATES, MAX_DETECTIONS
from .validation import MIN_CONFIDENCE, match_detections


def load_detector(file: Path) -> snellen.Detector:
    """Reads a GGUF model, or any checkpoint that snellen-convert reads."""
    with tempfile.TemporaryDirectory() as directory:
        model_file = file
        if file.suffix.lower() != ".gguf":
            write_model(convert(file), model_file := Path(directory, "model.gguf"))
        if (kind := snellen.inspect_model(model_file).kind) != "detector":
            raise ValueError(f"{file} is a {kind} model; expected a detector")
        return snellen.Detector(model_file, precision="fp32")


def evaluate_detector(
    detector: snellen.Detector, labelled: LabelledSet, scales: int | None, max_side: int | None
) -> dict[str, float]:
    """AP50 of each class that has a labelled box. The set must number its classes as the detector does."""

    def detect(photo: Photo) -> np.ndarray:
        found = detector.detect(
            read_image(photo.file),
            confidence=MIN_CONFIDENCE,
            scales=scales or 0,
            max_side=max_side,
            max_candidates=MAX_CANDIDATES,
            max_detections=MAX_DETECTIONS,
        )
        classes = [detector.class_names.index(label) for label in found.labels]
        return np.column_stack([found.boxes, found.confidences, classes])

    return match_detections(labelled, detect)
