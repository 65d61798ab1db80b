from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from .program import PHOTO, PHOTOS, SCORER, copy_file, list_files, parse_csv, run, run_csv, run_json


@pytest.fixture
def faces(detector):
    """A function that builds the arguments of this command."""
    return lambda *more: ("faces", "--model", detector, *more)


@pytest.fixture
def filter_photos(detector):
    """Lays out two photos and a blank image, and gives the start of a command line."""
    for photo in PHOTOS.glob("*.jpg"):
        copy_file(Path("in/people", photo.name), photo)
    Image.new("RGB", (64, 64), (114, 114, 114)).save("in/blank.png")
    return lambda *more: ("filter", "in", "--out", "out", "--detect", "--model", detector, *more)


def get_area(face):
    x1, y1, x2, y2 = face["box"]
    return (x2 - x1) * (y2 - y1)


def remove_nested(faces):
    def is_nested(face, better):
        a, b = face["box"], better["box"]
        width, height = (max(0, min(a[n + 2], b[n + 2]) - max(a[n], b[n])) for n in (0, 1))
        return width * height > 0.7 * min(get_area(face), get_area(better))

    kept = []
    for face in faces:
        if not any(is_nested(face, better) for better in kept):
            kept.append(face)
    return kept


def test_a_record_is_detects_with_only_faces_and_their_quality(faces, detector):
    [found] = run_json(*faces(PHOTO))
    [everything] = run_json("detect", PHOTO, "--model", detector)
    assert {detection["label"] for detection in everything["detections"]} == {"person", "face"}
    for face in found["detections"]:
        assert 0 <= face.pop("quality") <= 1
        assert face.pop("attributes")["roll"] is None
        del face["defects"]
    only_faces = [box for box in everything["detections"] if box["label"] == "face" and get_area(box) > 0]
    assert found == everything | {"detections": remove_nested(only_faces)}


def test_without_landmarks_a_quality_is_the_score_of_a_square_around_the_box(faces):
    Image.open(PHOTO).save("exact.png")
    found = run_json(*faces("exact.png", "--confidence", 0.05))[0]["detections"]
    for number, face in enumerate(found):
        x1, y1, x2, y2 = face["box"]
        side = min(round(1.15 * max(x2 - x1, y2 - y1)), 512)
        x, y = (min(max(round((a + b - side) / 2), 0), 512 - side) for a, b in ((x1, x2), (y1, y2)))
        Image.open(PHOTO).crop((x, y, x + side, y + side)).save(f"{number}.png")
    scores = [record["score"] for record in run_json("score", *(f"{n}.png" for n in range(len(found))))]
    assert max(scores) > 0
    assert [face["quality"] for face in found] == scores


def test_csv_and_the_table_have_the_quality(faces):
    found = run_json(*faces(PHOTO))[0]["detections"]
    rows = run_csv(*faces(PHOTO))
    assert [(float(row["quality"]), float(row["y2"])) for row in rows] == [
        (face["quality"], face["box"][3]) for face in found
    ]
    header, *lines = (line.split() for line in run(*faces(PHOTO)).stdout.splitlines())
    assert [line[header.index("quality")] for line in lines] == [f"{face['quality']:.3f}" for face in found]


def test_a_photo_with_no_faces_is_still_reported(faces):
    [row] = run_csv(*faces(PHOTO, "--confidence", 1))
    assert (row["width"], row["quality"], row["y2"], row["error"]) == ("512", "", "", "")


@pytest.mark.parametrize("inputs", [PHOTO, PHOTOS])
def test_threads_change_nothing(faces, inputs):
    assert run_json(*faces(inputs, "--threads", 3)) == run_json(*faces(inputs, "--threads", 1))


def test_the_quality_model_can_be_named(faces, detector):
    assert run_json(*faces(PHOTO, "--quality-model", SCORER)) == run_json(*faces(PHOTO))
    assert run(*faces(PHOTO, "--quality-model", "gone.gguf"), status=1).stderr.startswith(
        "snellen: gone.gguf: "
    )
    assert str(detector) in run(*faces(PHOTO, "--quality-model", detector), status=1).stderr


def test_a_detector_with_no_face_class_is_rejected(make_detector):
    model = make_detector("person", "car")
    message = run("faces", PHOTO, "--model", model, status=2).stderr
    assert message == f"snellen: {model}: the detector has no class called face\n"


def test_a_face_is_drawn_in_the_colour_of_its_quality(faces):
    [face] = run_json(*faces(PHOTO, "--max-detections", 1, "--draw", "out"))[0]["detections"]
    x1, _, x2, y2 = map(round, face["box"])
    edge = np.median(np.asarray(Image.open("out/collins.jpg"))[y2 - 2, x1:x2], axis=0)
    red, yellow, blue = (215, 48, 39), (254, 224, 120), (44, 140, 220)
    expected = [
        np.interp(face["quality"], [0, 0.5, 1], stops) for stops in zip(red, yellow, blue, strict=True)
    ]
    assert edge == pytest.approx(expected, abs=20)


def test_filter_scores_a_photo_by_its_largest_face_and_drops_those_with_none(faces, filter_photos):
    blank, *photos = run_json(*faces("in"))
    assert blank["detections"] == []
    largest = [max(photo["detections"], key=get_area) for photo in photos]
    assert largest != [photo["detections"][0] for photo in photos]

    assert run_json(*filter_photos("--min-score", 0)) == [
        {"file": "in/blank.png", "score": None, "kept": False},
        *(
            {"file": photo["file"], "score": face["quality"], "kept": True}
            for photo, face in zip(photos, largest, strict=True)
        ),
    ]
    assert list_files(Path("out/people")) == list_files(Path("in/people"))
    assert not Path("out/blank.png").exists()
    rows = parse_csv(Path("out/scores.csv").read_text())
    assert rows[0] == {"file": "blank.png", "score": "", "kept": "no", "error": ""}


def test_filter_reuses_its_scores_until_the_detection_changes(filter_photos, make_detector):
    assert run(*filter_photos("--min-score", 0)).stderr.endswith(
        "kept 2 of 3 in out; no face was found in 1\n"
    )
    # With this limit, any file that has to be decoded fails.
    no_decoding = ("--max-pixels", 1, "--dry-run")
    assert run_json(*filter_photos(*no_decoding)) == run_json(*filter_photos())
    other = make_detector("face", "person")
    for changed in (
        filter_photos("--confidence", 0.3),
        filter_photos("--max-side", 100),
        ("filter", "in", "--out", "out", "--detect", "--model", other),
        ("filter", "in", "--out", "out"),
    ):
        assert all("error" in record for record in run_json(*changed, *no_decoding, status=1))
