"""Landmarks, attributes, defects and crops, with the shipped models."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFilter

from .filter_output import KEEP_ALL, list_output, read_score_table
from .program import PHOTO, compute_iou, copy_file, get_detections, run, run_csv, run_json

ATTRIBUTES = ["yaw", "pitch", "roll", "occlusion", "brightness", "sharpness"]
ARCFACE_TEMPLATE = [
    (38.2946, 51.6963),
    (73.5318, 51.5014),
    (56.0252, 71.7366),
    (41.5493, 92.3655),
    (70.7299, 92.2041),
]


def find_face(*arguments):
    [face] = get_detections("faces", *arguments)
    return face


def read_pixels(path):
    return np.asarray(Image.open(path), dtype=int)


def assert_crop_is_aligned(photo, face):
    """The crop equals `photo` under the least-squares similarity from the landmarks to the template."""
    template, landmarks = (np.array(points) @ [1, 1j] for points in (ARCFACE_TEMPLATE, face["landmarks"]))
    factor, offset = np.polyfit(landmarks, template, 1)
    # The inverse, sampled at four times the size and then averaged.
    factor, offset = 1 / (4 * factor), -offset / factor
    matrix = (factor.real, -factor.imag, offset.real, factor.imag, factor.real, offset.imag)
    expected = photo.transform((448, 448), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR).reduce(
        4
    )
    assert np.abs(read_pixels(face["crop"]) - expected).mean() < 3


def test_a_face_has_landmarks_attributes_and_defects():
    face = find_face(PHOTO)
    assert list(face) == ["label", "confidence", "box", "quality", "landmarks", "attributes", "defects"]
    assert list(face["attributes"]) == ATTRIBUTES
    assert face["defects"] == []
    left_eye, right_eye, nose, left_mouth, right_mouth = face["landmarks"]
    assert face["box"][0] < left_eye[0] < nose[0] < right_eye[0] < face["box"][2]
    assert face["box"][1] < left_eye[1] < nose[1] < left_mouth[1] < face["box"][3]
    assert left_mouth[0] < right_mouth[0]


def test_csv_has_what_json_has():
    face = find_face(PHOTO, "--min-size", 1000, "--max-brightness", 0.2)
    [row] = run_csv("faces", PHOTO, "--min-size", 1000, "--max-brightness", 0.2, "--crop", "out")
    assert row["defects"].split(",") == face["defects"] == ["too_small", "too_bright"]
    assert {name: float(row[name]) if row[name] else None for name in ATTRIBUTES} == face["attributes"]
    assert [float(row["nose_x"]), float(row["nose_y"])] == face["landmarks"][2]
    assert row["crop"] == "out/collins-face1.png"


@pytest.mark.parametrize(
    ("degrade", "defect"),
    [
        (lambda photo: photo.point(lambda value: value // 8), "too_dark"),
        (lambda photo: photo.filter(ImageFilter.GaussianBlur(3)), "blurred"),
        (lambda photo: photo.resize((110, 110)), "too_small"),
        (lambda photo: photo.crop((212, 0, 512, 300)), "out_of_frame"),
    ],
)
def test_a_degraded_photo_has_its_defect(degrade, defect):
    degrade(Image.open(PHOTO)).save("photo.png")
    assert defect in find_face("photo.png")["defects"]


@pytest.mark.parametrize(
    ("option", "value", "defect"),
    [
        ("--min-size", 400, "too_small"),
        ("--min-brightness", 0.94, "too_dark"),
        ("--max-brightness", 0.2, "too_bright"),
        ("--min-sharpness", 1, "blurred"),
    ],
)
def test_a_threshold_can_be_set(option, value, defect):
    assert find_face(PHOTO, option, value)["defects"] == [defect]


def find_upright_and_tilted_faces():
    Image.open(PHOTO).rotate(-25, Image.Resampling.BICUBIC, center=(225, 120)).save("tilted.png")
    return [find_face(photo, "--crop", "out") for photo in (PHOTO, "tilted.png")]


def test_roll_follows_the_rotation():
    upright, tilted = find_upright_and_tilted_faces()
    assert tilted["attributes"]["roll"] - upright["attributes"]["roll"] == pytest.approx(25, abs=6)


def test_a_crop_is_aligned_whatever_the_roll():
    upright, tilted = find_upright_and_tilted_faces()
    assert_crop_is_aligned(Image.open(PHOTO), upright)
    assert_crop_is_aligned(Image.open("tilted.png"), tilted)
    assert run_json("score", upright["crop"])[0]["score"] == pytest.approx(upright["quality"], abs=0.03)


def test_min_face_size_sets_the_resolution():
    scene = Image.new("RGB", (2000, 1500), "grey")
    scene.paste(Image.open(PHOTO).resize((200, 200)), (900, 700))
    scene.save("scene.png")
    assert len(get_detections("faces", "scene.png")) == 1
    assert get_detections("faces", "scene.png", "--min-face-size", 300) == []


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_jpeg_decoded_at_reduced_size_gives_the_results_of_its_pixels(degrees):
    # One face is assessed in the reduced image, and the other in a full-resolution region.
    scene = Image.new("RGB", (2001, 1403), "grey")
    scene.paste(Image.open(PHOTO).resize((1400, 1400)), (0, 0))
    scene.paste(Image.open(PHOTO), (1450, 800))
    scene.rotate(degrees, expand=True).save("scene.jpg", quality=95)
    Image.open("scene.jpg").save("pixels.png", compress_level=1)
    options = ("--rotate", degrees, "--crop", "out", "--min-size", 200)
    reduced, full = (
        sorted(get_detections("faces", name, *options), key=lambda face: face["box"][0])
        for name in ("scene.jpg", "pixels.png")
    )
    assert ["too_small" in face["defects"] for face in reduced] == [False, True]
    for face, expected in zip(reduced, full, strict=True):
        assert compute_iou(face["box"], expected["box"]) > 0.9
        assert face["quality"] == pytest.approx(expected["quality"], abs=0.03)
        assert_crop_is_aligned(scene, face)


def test_drawing_and_the_crop_size_do_not_change_a_result():
    Image.open(PHOTO).resize((1600, 1600)).save("large.jpg")
    expected = find_face("large.jpg", "--crop", "small")
    face = find_face("large.jpg", "--draw", "out", "--crop", "large", "--crop-size", 448)
    assert face | {"crop": expected["crop"]} == expected
    assert Image.open("out/large.jpg").size == (1600, 1600)
    shrunk = np.asarray(Image.open(face["crop"]).reduce(4))
    assert np.abs(shrunk - read_pixels(expected["crop"])).mean() < 4


def test_landmarks_and_defects_are_drawn():
    face = find_face(PHOTO, "--draw", "out", "--min-size", 400)
    drawing = read_pixels("out/collins.jpg")
    for x, y in face["landmarks"]:
        assert drawing[int(y), int(x)] == pytest.approx((0, 255, 128), abs=50)
    x1, _, _, y2 = map(round, face["box"])
    assert np.median(drawing[y2 + 1 : y2 + 9, x1 : x1 + 50], axis=(0, 1)) == pytest.approx(
        (170, 20, 20), abs=40
    )


def test_filter_writes_and_owns_crops():
    names = {"ann/1.jpg": "ann/1.png", "bob/1.jpg": "bob/1.jpg.png", "bob/1.png": "bob/1.png.png"}
    for name in names:
        copy_file(Path("in", name), PHOTO)
    run(*KEEP_ALL, "--detect")
    results = run_json(*KEEP_ALL, "--detect", "--crop")
    assert [result["crop"] for result in results] == [f"out/{name}" for name in names.values()]
    assert {row["file"]: row["crop"] for row in read_score_table()} == names
    assert list_output() == set(names.values())
    assert (
        Path("out/ann/1.png").read_bytes() == Path(find_face(PHOTO, "--crop", "crops")["crop"]).read_bytes()
    )

    # With this limit, any file that has to be decoded fails.
    assert run_json(*KEEP_ALL, "--detect", "--crop", "--max-pixels", 1) == results
    Path("in/bob/1.png").unlink()
    run(*KEEP_ALL, "--detect", "--crop", "--crop-size", 64)
    assert {name: Image.open(f"out/{name}").size for name in list_output()} == {
        "ann/1.png": (64, 64),
        "bob/1.png": (64, 64),
    }
