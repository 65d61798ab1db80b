"""What the detector takes from pretrained models: first weights, and face labels."""

import os
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import onnx
import pytest
import torch

from snellen_train.cli import main
from snellen_train.images import read_image, write_image
from snellen_train.labels import read_labels, write_coco
from snellen_train.onnx_teacher import TorchTeacher, load_teacher
from snellen_train.ra_yolo import data_sets, start, storage
from snellen_train.ra_yolo.distillation import DISTILLED_BLOCKS, Distillation
from snellen_train.ra_yolo.face_labels import FaceModel, add_faces, label_portraits
from snellen_train.ra_yolo.mosaic import MosaicPlanner
from snellen_train.ra_yolo.presets import NANO
from snellen_train.ra_yolo.rendering import Renderer
from snellen_train.ra_yolo.settings import Settings
from snellen_train.ra_yolo.teacher_initialization import init_from_teacher

PHOTOS = Path(__file__).parents[2] / "samples" / "photos"
PICO = PHOTOS.parents[1] / "weights" / "ra-yolo-pico.gguf"


@pytest.fixture
def teachers():
    if not os.environ.get("SNELLEN_TEST_DATA"):
        pytest.skip("SNELLEN_TEST_DATA is not set")
    return Path(os.environ["SNELLEN_TEST_DATA"], "teachers")


def test_initialization_reproduces_most_of_the_teachers_features(teachers):
    layout, teacher = replace(NANO, class_names=("person",)), teachers / "yolox-nano.onnx"
    planner = MosaicPlanner(label_portraits(sorted(PHOTOS.glob("*.jpg"))).photos, layout, Settings())
    renderer = Renderer(planner.store, torch.device("cpu"))
    fitted, held_out = (
        renderer.render_batch(planner.plan_batch(np.random.default_rng(count), 4, 256, count))
        for count in (24, 2)
    )
    network = start.create_folded_network(layout)
    init_from_teacher(network, teacher, fitted)

    _, features = network.run_with_features(held_out, 4, DISTILLED_BLOCKS)
    assert Distillation(teacher).compute_error(held_out, features) < 0.4


def test_distillation_ends_after_its_share_of_the_run(teachers, tmp_path, monkeypatch):
    compute_error = Mock(return_value=torch.zeros(()))
    monkeypatch.setattr(Distillation, "compute_error", compute_error)
    write_coco(label_portraits(sorted(PHOTOS.glob("*.jpg"))), tmp_path / "people.json")
    command = ["ra-yolo", "train", str(tmp_path / "run"), "--data", str(tmp_path / "people.json")]
    command += [
        "--start",
        str(PICO.with_stem("ra-yolo-nano")),
        "--teacher",
        str(teachers / "yolox-nano.onnx"),
    ]
    command += ["--steps", "4", "--distil", "0.5", "--megapixels", "0.02", "--shares", "1", "0", "0"]
    assert main([*command, "--validations", "0"]) == 0
    assert compute_error.call_count == 2


@pytest.mark.parametrize("name", ["centerface", "ediffiqa-tiny", "mobilefacenet"])
def test_the_gpu_interpreter_matches_onnx_runtime(teachers, name):
    model, side = onnx.load(teachers / f"{name}.onnx"), 128 if name == "centerface" else 112
    images = torch.rand(2, 3, side, side, generator=torch.Generator().manual_seed(0))
    interpreter = TorchTeacher(model, [output.name for output in model.graph.output], "cpu", torch.float32)
    expected = load_teacher(teachers / f"{name}.onnx", "cpu")(images)
    torch.testing.assert_close(interpreter(images), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("teacher", ["yunet.onnx", ".", PICO], ids=["yunet", "ensemble", "pico"])
def test_each_portrait_gets_one_face_with_landmarks(teachers, tmp_path, teacher):
    command = ["ra-yolo", "label-faces", str(PHOTOS), str(tmp_path / "faces.json"), "--portraits"]
    command += ["--teacher", str(teachers / teacher)]
    assert main(command) == 0
    labelled = read_labels(tmp_path / "faces.json")
    assert labelled.class_names == ("person", "face")
    for photo in labelled.photos:
        assert photo.classes[~photo.ignored].tolist() == [0, 1]
        box, (left_eye, right_eye, nose, left_corner, _) = photo.boxes[1], photo.landmarks[1]
        assert 0.1 < (box[2] - box[0]) / photo.width < 0.5
        assert box[0] < left_eye[0] < nose[0] < right_eye[0] < box[2]
        assert box[1] < left_eye[1] < nose[1] < left_corner[1] < box[3]
    assert main(command) == 1


def test_a_model_as_the_teacher_adds_no_face_where_it_detects_none(tmp_path):
    write_image(file := tmp_path / "black.png", np.zeros((100, 100, 3), np.uint8))
    (photo,) = add_faces(label_portraits([file]), FaceModel(PICO), {}).photos
    assert photo.classes.tolist() == [0]


def test_training_labels_faces_once_for_each_set_and_teacher(teachers, tmp_path, monkeypatch):
    write_coco(label_portraits(sorted(PHOTOS.glob("*.jpg"))), tmp_path / "people.json")
    command = ["ra-yolo", "train", str(tmp_path / "run"), "--data", str(tmp_path / "people.json")]
    command += ["--layout", "pico", "--classes", "face", "--steps", "1", "--megapixels", "0.02"]
    assert main([*command, "--face-teachers", str(teachers / "yunet.onnx")]) == 0
    assert storage.load(tmp_path / "run" / "ra-yolo.gguf").layout.has_landmarks

    label_faces = Mock(wraps=data_sets.label_faces)
    monkeypatch.setattr(data_sets, "label_faces", label_faces)
    assert main([*command, "--face-teachers", str(teachers / "yunet.onnx")]) == 0
    assert label_faces.call_count == 0
    # Other teachers give other labels, which the checkpoint refuses.
    assert main([*command, "--face-teachers", str(teachers)]) == 1
    assert label_faces.call_count == 1


@pytest.mark.parametrize(
    ("teacher_score", "has_nose", "expected_alone", "expected_with_student"),
    [
        (0.4, False, ["ignored"], ["object"]),
        (0.25, False, [], []),
        (None, True, ["ignored"], ["object"]),
        (None, False, [], []),
        (0.9, True, ["object"], ["object"]),
    ],
)
def test_a_student_confirms_only_faces_with_other_evidence(
    teacher_score, has_nose, expected_alone, expected_with_student
):
    file, student = PHOTOS / "collins.jpg", FaceModel(PICO)
    box = student.detector.detect(read_image(file)).boxes[0]
    rows = np.array([[*box, teacher_score, *np.zeros(10)]] if teacher_score else [], np.float32)
    ensemble = Mock(find_faces=Mock(return_value=[rows.reshape(-1, 15)]))
    noses = {file.name: [(box[:2] + box[2:]) / 2]} if has_nose else {}
    for confirmer, expected in ((None, expected_alone), (student, expected_with_student)):
        (photo,) = add_faces(
            label_portraits([file]), ensemble, noses, max_side=4096, student=confirmer
        ).photos
        assert ["ignored" if flag else "object" for flag in photo.ignored[1:]] == expected
        assert np.isfinite(photo.landmarks).any() == (teacher_score == 0.9)


def test_a_student_that_detects_nothing_changes_no_face():
    faces = np.array([[10, 10, 50, 50, 0.4, *range(10)]], np.float32)
    confirmed = FaceModel(PICO).confirm_faces(np.zeros((100, 100, 3), np.uint8), faces)
    np.testing.assert_array_equal(confirmed, faces)


def test_training_with_confirmed_faces_needs_a_start(teachers, tmp_path, capsys):
    write_coco(label_portraits(sorted(PHOTOS.glob("*.jpg"))), tmp_path / "people.json")
    command = ["ra-yolo", "train", str(tmp_path / "run"), "--data", str(tmp_path / "people.json")]
    command += ["--face-teachers", str(teachers / "yunet.onnx"), "--classes", "face", "--confirm-faces"]
    command += ["--validation", str(tmp_path / "validation.json"), "--steps", "1", "--megapixels", "0.02"]
    write_coco(label_portraits([PHOTOS / "collins.jpg"]), tmp_path / "validation.json")
    assert main(command) == 1
    assert "--confirm-faces needs --face-teachers and --start" in capsys.readouterr().err
    assert main([*command, "--start", str(PICO)]) == 0
    assert len(list((tmp_path / "run" / "face-labels").iterdir())) == 2
