"""The bounds of `accurate` and `fast` on real faces and on extreme images."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from snellen_train.dfqa.weights import load_network

from . import images, reference
from .bounds import FAST_MEAN_SCORE_BOUND, SCORE_BOUNDS
from .engine import ROOT

SHIPPED = ROOT / "weights/dfqa.gguf"


def read_crops(test_data, start, step):
    """Resized here, so that both sides see the same pixels."""
    paths = sorted(test_data.glob("faces/*/crops/*.jpg"))[start::step]
    return [cv2.resize(images.read_rgb(path), (128, 128)) for path in paths]


@pytest.fixture(scope="module", params=["shipped", "dfqa-untrained"])
def scorer(request, default_engine, tmp_path_factory):
    if request.param == "shipped":
        return SimpleNamespace(model=SHIPPED, calibrated=SHIPPED)
    model, directory = (
        request.getfixturevalue("convert_checkpoint")(request.param),
        tmp_path_factory.mktemp("calibration"),
    )
    files = images.write_bmps(directory, read_crops(request.getfixturevalue("test_data"), start=5, step=60))
    return SimpleNamespace(
        model=model, calibrated=default_engine.calibrate(model, files, directory / "fast.gguf")
    )


@pytest.fixture(scope="module", params=["faces", "extremes"])
def case(request, scorer, tmp_path_factory):
    is_real = request.param == "faces"
    faces = (
        read_crops(request.getfixturevalue("test_data"), start=0, step=10)
        if is_real
        else images.make_extreme_images(128, 128)
    )
    files = images.write_bmps(tmp_path_factory.mktemp(request.param), faces)
    return SimpleNamespace(files=files, scores=reference.compute_scores(load_network(scorer.model), faces))


@pytest.mark.parametrize("precision", SCORE_BOUNDS)
def test_every_score(engine, scorer, case, precision):
    errors = np.abs(engine.score(case.files, model=scorer.model, precision=precision) - case.scores)
    assert errors.max() <= SCORE_BOUNDS[precision], case.files[errors.argmax()]


def test_the_mean_score_error_of_fast(engine, scorer, case):
    options = {"model": scorer.calibrated, "precision": "fast"}
    actual = engine.score(case.files, threads=2, **options)
    errors = np.abs(actual - case.scores)
    assert errors.mean() <= FAST_MEAN_SCORE_BOUND, errors.round(3)[:16]
    assert engine.score(case.files[:8], threads=1, **options) == actual[:8]
