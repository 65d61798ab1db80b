"""`ra-yolo evaluate-faces`, and the frames that it makes from portraits."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import snellen
from snellen_train.cli import main
from snellen_train.images import read_image, write_image
from snellen_train.ra_yolo import face_evaluation
from snellen_train.ra_yolo.portraits import Frame, compose_scene, reframe_portrait

ROOT = Path(__file__).parents[2]
DETECTOR, PHOTO = ROOT / "weights/ra-yolo-pico.gguf", ROOT / "samples/photos/collins.jpg"


@pytest.fixture
def ellipse():
    """A white ellipse of 100x200 pixels on black, off the image's centre."""
    y, x = np.mgrid[:500, :400] + 0.5
    is_inside = np.hypot((x - 120) / 50, (y - 300) / 100) < 1
    return Frame(np.dstack([is_inside] * 3).astype(np.uint8) * 255, np.array([[70, 200, 170, 400]]))


def compute_bright_bounds(pixels):
    rows, columns = np.nonzero(pixels[..., 0] > 140)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


@pytest.mark.parametrize("degrees", [0, 45, -90])
@pytest.mark.parametrize("face_height", [40, 250, 500])
def test_a_reframed_box_bounds_its_face(ellipse, face_height, degrees):
    frame = reframe_portrait(ellipse, 320, face_height, degrees, np.array([8, -5]))
    assert frame.pixels.shape == (320, 320, 3)
    np.testing.assert_allclose(frame.boxes[0], compute_bright_bounds(frame.pixels), atol=2)


def test_a_scene_holds_one_face_in_each_cell(ellipse):
    scene = compose_scene([ellipse] * 7, 650, 400, 40)
    assert len({(x // 200, y // 200) for x, y, _, _ in scene.boxes}) == len(scene.boxes) == 6
    for box in scene.boxes:
        x, y = (box[:2] // 200 * 200).astype(int)
        bounds = compute_bright_bounds(scene.pixels[y : y + 200, x : x + 200])
        np.testing.assert_allclose(box - [x, y, x, y], bounds, atol=2)


def test_the_command_scores_the_detectors_own_labels(tmp_path, capsys, monkeypatch, write_wider_labels):
    """The labels are the detector's results, with each landmark moved by a tenth of the face's size."""
    monkeypatch.setattr(face_evaluation, "CLOSE_UP_SIDES", (256,))
    monkeypatch.setattr(face_evaluation, "SCENE_SIZES", ((640, 480),))
    directory = tmp_path / "WIDER_train/images/event"
    write_image(directory / "a.jpg", read_image(PHOTO)[:300, 80:380].repeat(2, 0).repeat(2, 1))
    shutil.copy(directory / "a.jpg", directory / "b.jpg")
    face = snellen.Detector(DETECTOR).detect(directory / "a.jpg", max_side=face_evaluation.WIDER_SIDE)[0]
    x, y, width, height = box = [*face.box[:2], *np.subtract(face.box[2:], face.box[:2])]
    points = np.column_stack([face.landmarks + np.array([0.1 * np.sqrt(width * height), 0]), np.zeros(5)])
    row = " ".join(map(str, [x, y, width, height, *points.flat, 1]))
    (tmp_path / "label.txt").write_text("".join(f"# event/{name}.jpg\n{row}\n" for name in "abc"))
    write_wider_labels("train", ["a", "b"], np.array([box]), np.zeros((1, 1)))
    for name in "ab":
        write_image(tmp_path / "blank" / f"{name}.png", np.zeros((64, 64, 3), np.uint8))

    options = ["--wider", tmp_path, "--split", "train", "--landmarks", tmp_path / "label.txt"]
    options += ["--photos", directory, tmp_path / "blank"]
    assert main(["ra-yolo", "evaluate-faces", *map(str, [DETECTOR, *options])]) == 0
    figures = {line[:44].strip(): float(line[44:49]) for line in capsys.readouterr().out.splitlines()}
    assert figures.pop("landmark error") == pytest.approx(0.1, abs=0.003)
    assert figures.pop("blank: photos that give a face") == 0
    assert len(figures) == 8
    assert set(figures.values()) == {1}
