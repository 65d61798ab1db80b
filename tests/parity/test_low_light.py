"""The shipped models at the fast precision on underexposed frames, with and without a lamp in view."""

import cv2
import numpy as np
import pytest

from . import images
from .bounds import FAST_MEAN_SCORE_BOUND, DetectionTable
from .engine import ROOT

EXPOSURE = 0.08
MEAN_CONFIDENCE_BOUND = 0.04
DETECTORS = pytest.mark.parametrize(
    "model", sorted(ROOT.glob("weights/ra-yolo-*.gguf")), ids=lambda path: path.stem
)


def write_dark_copies(directory, paths, *, lamp):
    frames = [cv2.convertScaleAbs(images.read_rgb(path), alpha=EXPOSURE) for path in paths]
    for frame in frames if lamp else []:
        frame[: frame.shape[0] // 8, : frame.shape[1] // 8] = 255
    return images.write_bmps(directory, frames)


def compute_confidence_errors(engine, model, files):
    """Returns, for each box of fp32, the error of the most confident box of fast that overlaps it."""
    options = {"model": model, "max_side": 640, "overview": 0}
    expected = map(
        DetectionTable.from_json, engine.detect(files, **options, precision="fp32", confidence=0.25)
    )
    actual = map(
        DetectionTable.from_json, engine.detect(files, **options, precision="fast", confidence=0.02, iou=0.6)
    )
    errors = []
    for reference, table in zip(expected, actual, strict=True):
        for corners, confidence, label in zip(*reference, strict=True):
            sides = np.tile(corners[2:] - corners[:2], 2)
            matches = (table.labels == label) & (np.abs(table.corners - corners) < sides / 4).all(axis=1)
            errors.append(abs(table.confidences[matches].max(initial=0) - confidence))
    return errors


@pytest.mark.parametrize("lamp", [False, True])
def test_scores(engine, test_data, tmp_path, lamp):
    files = write_dark_copies(tmp_path, sorted((test_data / "faces/lfw/crops").iterdir())[::20], lamp=lamp)
    model = ROOT / "weights/dfqa.gguf"
    expected, actual = (engine.score(files, model=model, precision=name) for name in ("fp32", "fast"))
    assert np.abs(np.subtract(actual, expected)).mean() <= FAST_MEAN_SCORE_BOUND


@DETECTORS
@pytest.mark.parametrize("lamp", [False, True])
def test_confidences(default_engine, test_data, tmp_path, model, lamp):
    files = write_dark_copies(tmp_path, sorted((test_data / "people/coco/photos").iterdir())[::8], lamp=lamp)
    errors = compute_confidence_errors(default_engine, model, files)
    assert len(errors) >= 10
    assert np.mean(errors) <= MEAN_CONFIDENCE_BOUND


def test_night_photo(engine, test_data):
    files = [test_data / "regressions/faces/night.png"]
    errors = compute_confidence_errors(engine, ROOT / "weights/ra-yolo-nano.gguf", files)
    assert len(errors) >= 7
    assert np.mean(errors) <= MEAN_CONFIDENCE_BOUND
