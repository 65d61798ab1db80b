"""What the built-in models find in the sample photos, with default settings."""

from pathlib import Path

import pytest
from PIL import Image, ImageFilter

from .program import DETECTOR, PHOTO, PHOTOS, copy_file, run_json

# The tip of the nose, and the face's height from the hairline to the chin, as shares of the photo's sides.
PORTRAITS = {"collins.jpg": (0.44, 0.25, 0.23), "hopper.jpg": (0.52, 0.37, 0.37)}


@pytest.mark.parametrize("name", PORTRAITS)
@pytest.mark.parametrize("height", [160, 240, 360, 512, 720, 1080, 2000, 4000])
def test_a_portrait_gives_exactly_one_face(name, height):
    photo = Image.open(PHOTOS / name)
    width = round(photo.width * height / photo.height)
    photo.resize((width, height)).save(name, quality=92)
    [face] = run_json("faces", name)[0]["detections"]
    x1, y1, x2, y2 = face["box"]
    nose_x, nose_y, face_height = PORTRAITS[name]
    assert x1 < nose_x * width < x2 and y1 < nose_y * height < y2
    assert 2 / 3 < (y2 - y1) / (face_height * height) < 3 / 2
    assert face["quality"] > 0.4


def test_the_built_in_detector_is_the_shipped_file():
    assert run_json("detect", PHOTO) == run_json("detect", PHOTO, "--model", DETECTOR)


def test_each_portrait_has_a_person_and_a_face():
    for record in run_json("detect", PHOTOS):
        assert {detection["label"] for detection in record["detections"]} == {"person", "face"}


def test_filter_keeps_the_sharp_portrait_and_drops_the_empty_wall():
    copy_file(Path("in/sharp.jpg"), PHOTO)
    Image.open(PHOTO).filter(ImageFilter.GaussianBlur(2.5)).save("in/blurred.jpg")
    Image.open(PHOTO).crop((300, 0, 512, 200)).save("in/wall.jpg")
    blurred, sharp, wall = run_json("filter", "in", "--dry-run", "--detect", "--best", 1, "--min-score", 0)
    assert 0 < blurred["score"] < sharp["score"]
    assert wall["score"] is None
    assert [result["kept"] for result in (blurred, sharp, wall)] == [False, True, False]
