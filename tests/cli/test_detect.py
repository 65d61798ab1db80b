from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from .program import PHOTO, PHOTOS, copy_file, get_detections, list_files, run, run_csv, run_json


@pytest.fixture
def detect(detector):
    """A function that builds the arguments of this command."""
    return lambda *more: ("detect", "--model", detector, *more)


def test_a_record_has_boxes_within_the_photo(detect):
    _, record = run_json(*detect(PHOTOS))
    assert list(record) == ["file", "width", "height", "scales", "detections"]
    assert (record["width"], record["height"], record["scales"]) == (512, 600, 3)
    assert record["detections"]
    for detection in record["detections"]:
        x1, y1, x2, y2 = detection["box"]
        assert 0 <= x1 <= x2 <= 512 and 0 <= y1 <= y2 <= 600
        assert detection["label"] in ("person", "face")
        assert 0.25 <= detection["confidence"] <= 1


def test_csv_and_the_table_have_a_row_for_each_box(detect):
    found = get_detections(*detect(PHOTO))
    assert found == [
        {
            "label": row["label"],
            "confidence": float(row["confidence"]),
            "box": [float(row[corner]) for corner in ("x1", "y1", "x2", "y2")],
        }
        for row in run_csv(*detect(PHOTO))
    ]
    assert len(run(*detect(PHOTO)).stdout.splitlines()) == 1 + len(found)


def test_a_photo_with_no_boxes_is_still_reported(detect):
    assert get_detections(*detect(PHOTO, "--confidence", 1)) == []
    [row] = run_csv(*detect(PHOTO, "--confidence", 1))
    assert (row["width"], row["label"], row["y2"], row["error"]) == ("512", "", "", "")


@pytest.mark.parametrize("inputs", [PHOTO, PHOTOS])
def test_threads_do_not_change_the_boxes(detect, inputs):
    assert run_json(*detect(inputs, "--threads", 3)) == run_json(*detect(inputs, "--threads", 1))


def test_scales_follow_the_height_unless_they_are_set(detect):
    Image.open(PHOTO).resize((64, 900)).save("tall.png")
    assert run_json(*detect("tall.png"))[0]["scales"] == 3
    assert run_json(*detect("tall.png", "--max-side", 0, "--scales", "auto"))[0]["scales"] == 4
    assert run_json(*detect("tall.png", "--scales", 5))[0]["scales"] == 5


def test_suppression_can_be_tuned(detect):
    def count(*options):
        return len(get_detections(*detect(PHOTO, *options)))

    assert count("--iou", 0, "--across-classes") < count("--iou", 0) < count("--iou", 1)


@pytest.mark.parametrize("what", ["candidates", "detections"])
def test_reaching_a_cap_is_reported(detect, what):
    [record] = run_json(*detect(PHOTO, f"--max-{what}", 1))
    assert len(record["detections"]) == 1
    assert record[f"{what}_capped"] is True
    assert f"--max-{what}" in run(*detect(PHOTO, f"--max-{what}", 1)).stderr


def test_a_bad_photo_does_not_stop_the_rest(detect):
    failed, found = run_json(*detect("gone.jpg", PHOTO), status=1)
    assert failed == {"file": "gone.jpg", "error": "no such file"}
    assert found == run_json(*detect(PHOTO))[0]


def test_a_box_is_drawn_where_it_was_found(detect):
    [detection] = get_detections(*detect(PHOTO, "--max-detections", 1, "--draw", "out"))
    drawn, photo = (np.asarray(Image.open(path), dtype=int) for path in ("out/collins.jpg", PHOTO))
    change = np.abs(drawn - photo).max(axis=2)
    x1, _, x2, y2 = map(round, detection["box"])
    assert change[y2 - 2 : y2, x1:x2].mean() > 30
    assert np.median(change) < 5


def test_drawing_beside_the_photo_leaves_it_alone(detect):
    photo = copy_file(Path("in/photo.jpg"), PHOTO)
    run(*detect("in", "--draw", "in"))
    assert photo.read_bytes() == PHOTO.read_bytes()
    assert list_files(Path("in")) == ["photo-2.jpg", "photo.jpg"]


@pytest.mark.parametrize("size", [(1, 1), (10_000, 8)])
def test_odd_sizes_are_drawn(detect, size):
    Image.open(PHOTO).resize(size).save("odd.png")
    run(*detect("odd.png", "--draw", "out", "--confidence", 0.001))
    assert Image.open("out/odd.jpg").size == size


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotate_turns_the_photo_clockwise_first(detect, degrees):
    photo = Image.open(PHOTO).crop((0, 0, 256, 192))
    photo.save("upright.png")
    photo.rotate(degrees, expand=True).save("anticlockwise.png")
    [expected] = run_json(*detect("upright.png", "--overview", 0, "--draw", "out"))
    [rotated] = run_json(*detect("anticlockwise.png", "--overview", 0, "--draw", "out", "--rotate", degrees))
    assert expected["detections"] and rotated | {"file": "upright.png"} == expected
    assert Path("out/anticlockwise.jpg").read_bytes() == Path("out/upright.jpg").read_bytes()


@pytest.mark.parametrize("name", ["person", "face"])
def test_classes_selects_before_the_cap(detect, name):
    expected = [detection for detection in get_detections(*detect(PHOTO)) if detection["label"] == name]
    assert expected and get_detections(*detect(PHOTO, "--classes", name)) == expected
    assert get_detections(*detect(PHOTO, "--max-detections", 1, "--classes", name)) == expected[:1]


def test_classes_takes_several_names_and_rejects_an_unknown_one(detect):
    for names in (["face", "person"], ["face,person"]):
        assert run_json(*detect(PHOTO, "--classes", *names)) == run_json(*detect(PHOTO))
    assert "'cat'; expected one of: person, face" in run(*detect(PHOTO, "--classes", "cat"), status=2).stderr
