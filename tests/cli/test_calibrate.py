from pathlib import Path
from statistics import mean

import pytest

from .program import (
    FACES,
    GOOD_FACE,
    PHOTO,
    PHOTOS,
    SCORER,
    copy_file,
    limit_file_size,
    list_files,
    run,
    run_json,
)


def test_calibration_enables_the_fast_precision(detector):
    assert "calibrate" in run("detect", PHOTO, "--model", detector, "--precision", "fast", status=2).stderr
    run("calibrate", detector, PHOTOS, "--out", "fast.gguf")
    assert run_json("info", "fast.gguf")[0]["model"]["calibrated"] is True
    assert run_json("detect", PHOTO, "--model", "fast.gguf", "--precision", "fast")[0]["detections"]


def test_a_calibrated_scorer_keeps_its_scores():
    run("calibrate", SCORER, FACES, "--out", "fast.gguf")
    exact = run_json("score", FACES, "--precision", "fp32")
    assert run_json("score", FACES, "--precision", "fp32", "--model", "fast.gguf") == exact
    fast = run_json("score", FACES, "--precision", "fast", "--model", "fast.gguf")
    assert mean(abs(a["score"] - b["score"]) for a, b in zip(fast, exact, strict=True)) < 0.01


def test_a_bad_image_is_reported_and_left_out():
    run("calibrate", SCORER, GOOD_FACE, "--out", "out.gguf")
    expected = Path("out.gguf").read_bytes()
    assert (
        "gone.jpg" in run("calibrate", SCORER, "gone.jpg", GOOD_FACE, "--out", "other.gguf", status=1).stderr
    )
    assert Path("other.gguf").read_bytes() == expected


def test_no_good_image_gives_no_model():
    run("calibrate", SCORER, "gone.jpg", "--out", "out.gguf", status=1)
    assert list_files(Path()) == []


@pytest.mark.parametrize("out", ["model.gguf", "face.jpg"])
def test_an_input_is_never_overwritten(out):
    model, face = copy_file(Path("model.gguf"), SCORER), copy_file(Path("face.jpg"))
    before = Path(out).read_bytes()
    assert "overwrite" in run("calibrate", model, face, "--out", f"./{out}", status=2).stderr
    assert Path(out).read_bytes() == before


def test_a_failed_write_keeps_the_older_model():
    older = copy_file(Path("out.gguf"), SCORER)
    assert (
        "cannot write"
        in run("calibrate", SCORER, GOOD_FACE, "--out", older, status=1, **limit_file_size()).stderr
    )
    assert older.read_bytes() == SCORER.read_bytes()
    assert list_files(Path()) == ["out.gguf"]
