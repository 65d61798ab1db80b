"""Photos in which version 0.1.0 missed or misjudged faces. The parity tests have the night photo."""

import pytest
from PIL import Image

from .program import compute_iou, get_detections, get_test_data


def find_faces(name, *options):
    return get_detections("faces", get_test_data(f"regressions/faces/{name}"), *options)


@pytest.mark.parametrize(
    ("name", "expected_box"),
    [
        ("close-up-512.jpg", (41, 0, 470, 511)),
        ("close-up-webcam-640x480.jpg", (137, 21, 502, 458)),
        ("surgical-mask.jpg", (40, 25, 183, 198)),
        ("sideways.jpg", (337, 178, 451, 269)),
    ],
)
def test_the_one_face_is_found(name, expected_box):
    [face] = find_faces(name)
    assert compute_iou(face["box"], expected_box) >= 0.5


def test_a_masked_face_is_occluded():
    [face] = find_faces("surgical-mask.jpg")
    assert "occluded" in face["defects"]


def test_a_sideways_face_scores_like_the_upright_one():
    Image.open(get_test_data("regressions/faces/sideways.jpg")).rotate(90, expand=True).save("upright.png")
    [sideways], [upright] = find_faces("sideways.jpg"), get_detections("faces", "upright.png")
    assert sideways["quality"] == pytest.approx(upright["quality"], abs=0.1)


def test_every_face_of_a_panorama_is_found():
    boxes = sorted(face["box"] for face in find_faces("panorama-ten-faces.jpg"))
    assert len(boxes) == 10
    for index, (x1, y1, x2, y2) in enumerate(boxes):
        assert x1 < 260 + 780 * index < x2 and y1 < 660 < y2


def test_a_tall_screenshot_gives_the_face_of_its_full_size():
    [face], [expected] = find_faces("tall.png"), find_faces("tall.png", "--max-side", 0)
    assert compute_iou(face["box"], expected["box"]) >= 0.5
