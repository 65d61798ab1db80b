"""Labelling photos into a face set, with fakes of the pretrained models."""

import numpy as np
import pytest
import torch

from snellen_train.dfqa.crops import TEMPLATE
from snellen_train.dfqa.examples import read_examples
from snellen_train.dfqa.face_set import Sources, prepare_face_set
from snellen_train.dfqa.levels import NO_GROUP
from snellen_train.images import write_image

# In chunks of two, the second chunk has no face.
PORTRAIT_VALUES = (40, 80, 0, 0, 120, 160)
PHOTO_VALUE, SCENE_VALUE = 200, 0


class BrightnessDetector:
    """Finds one face in a portrait and two in a whole photo, unless it is black."""

    def __init__(self, teacher_directory):
        pass

    def find_landmarks(self, portrait):
        return TEMPLATE if portrait.any() else None

    def find_faces(self, photo, *limits):
        return [(None, TEMPLATE), (None, TEMPLATE + 1)] if photo.any() else []


class BrightnessTeachers:
    device = "cpu"

    def __init__(self, max_face_count=np.inf):
        self.face_count, self.max_face_count = 0, max_face_count

    def score_canvases(self, canvases):
        self.face_count += len(canvases)
        if self.face_count > self.max_face_count:
            raise KeyboardInterrupt
        return canvases[:, 0, 96, 96, None].expand(-1, 5), torch.ones(len(canvases), 1)

    def estimate_pose(self, canvases, landmarks):
        return torch.zeros(len(canvases), 2)


@pytest.fixture
def sources(tmp_path, monkeypatch):
    monkeypatch.setattr("snellen_train.dfqa.chunks.CHUNK_SIZE", 2)
    monkeypatch.setattr("snellen_train.dfqa.face_set.FaceDetector", BrightnessDetector)
    files = []
    for index, value in enumerate((*PORTRAIT_VALUES, PHOTO_VALUE, SCENE_VALUE)):
        files.append(tmp_path / "photos" / f"{index}.png")
        write_image(files[-1], np.full((112, 112, 3), value, np.uint8))
    return Sources(dict.fromkeys(files[:-2], ("race", "gender")), [files[-2]], [files[-1]], tmp_path)


def test_each_face_keeps_its_photo_canvas_and_label(sources, tmp_path):
    face_set = prepare_face_set(sources, BrightnessTeachers(), tmp_path, "digest")
    expected = [40, 80, 120, 160, PHOTO_VALUE, PHOTO_VALUE]
    assert face_set.faces[:, 96, 96, 0].tolist() == expected
    assert 255 * face_set.table["scores"][:, 0] == pytest.approx(expected)
    assert face_set.table["groups"].tolist() == [0, 0, 0, 0, NO_GROUP, NO_GROUP]
    assert len(face_set.scenes) == 1
    examples = read_examples(tmp_path / "labels.csv")
    assert [int(example.file.stem) for example in examples] == [0, 1, 4, 5, 6, 6, 7]
    np.testing.assert_allclose(examples[5].landmarks, TEMPLATE + 1, atol=0.06)


def test_interrupted_labelling_resumes_at_its_chunk(sources, tmp_path):
    whole_directory, resumed_directory = tmp_path / "whole", tmp_path / "resumed"
    whole_directory.mkdir()
    resumed_directory.mkdir()
    expected = prepare_face_set(sources, BrightnessTeachers(), whole_directory, "digest")
    with pytest.raises(KeyboardInterrupt):
        prepare_face_set(sources, BrightnessTeachers(max_face_count=4), resumed_directory, "digest")
    actual = prepare_face_set(sources, teachers := BrightnessTeachers(), resumed_directory, "digest")
    assert teachers.face_count == 2
    np.testing.assert_equal(tuple(actual), tuple(expected))
    assert not list(resumed_directory.glob("chunks-*"))


def test_chunks_of_other_sources_are_not_reused(sources, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        prepare_face_set(sources, BrightnessTeachers(max_face_count=4), tmp_path, "first")
    prepare_face_set(sources, teachers := BrightnessTeachers(), tmp_path, "second")
    assert teachers.face_count == 6


def test_portraits_without_a_face_are_refused(sources, tmp_path):
    black_portraits = dict(list(sources.portraits.items())[2:4])
    with pytest.raises(ValueError, match="no face was found in the 2 FairFace photos"):
        prepare_face_set(
            Sources(black_portraits, [], sources.scenes, tmp_path), BrightnessTeachers(), tmp_path, "digest"
        )
