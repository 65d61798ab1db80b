"""Every detector in weights/ against PyTorch, box by box. These tests need no external data."""

from types import SimpleNamespace

import cv2
import pytest

from snellen_train.ra_yolo.detect import find_candidates

from . import images, reference
from .bounds import BOX_BOUNDS
from .engine import ROOT

THRESHOLD = 0.05
# Width, height and exposure. The heights select each of nano's scale counts.
VARIANTS = ((120, 150, 1), (333, 401, 1), (320, 400, 0.25), (650, 810, 1))


@pytest.fixture(
    scope="module", params=sorted(ROOT.glob("weights/ra-yolo-*.gguf")), ids=lambda path: path.stem
)
def case(request, tmp_path_factory):
    network = reference.load_single_level_detector(request.param)
    photo = images.read_rgb(ROOT / "samples/photos/collins.jpg")
    pixels = [
        cv2.convertScaleAbs(cv2.resize(photo, (width, height), interpolation=cv2.INTER_AREA), alpha=exposure)
        for width, height, exposure in VARIANTS
    ]
    return SimpleNamespace(
        model=request.param,
        class_names=network.layout.class_names,
        files=images.write_bmps(tmp_path_factory.mktemp("shipped"), pixels),
        boxes=[find_candidates(network, rgb, max_side=0) for rgb in pixels],
    )


@pytest.mark.parametrize("precision", BOX_BOUNDS)
def test_candidates(engine, case, precision):
    options = {"model": case.model, "precision": precision, "overview": 0}
    results = engine.detect(case.files, **options, **reference.make_candidate_options(THRESHOLD))
    for result, boxes in zip(results, case.boxes, strict=True):
        assert result["detections"]
        reference.assert_same_candidates(result, boxes, case.class_names, BOX_BOUNDS[precision], THRESHOLD)
