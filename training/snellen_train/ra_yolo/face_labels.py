"""Adds model-labelled faces, with landmarks, to photos of people."""

import json
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from snellen_convert.support import require_extra

from ..face_teachers import MIN_SCORE, PASSES, FaceEnsemble
from ..images import Array, read_image
from ..labels import LabelledSet, Photo
from ..schedule import compute_digest
from .boxes import compute_ious

CLASS_NAMES = ("person", "face")
MAX_SIDE, PHOTOS_PER_CALL = 640, 1024
# Scores of the ensemble. Between the uncertain and the certain, a face is an ignored label.
# One teacher of three cannot reach the uncertain score: alone, each mistakes hands and elbows for faces.
CERTAIN_SCORE, CERTAIN_SCORE_WITH_NOSE, UNCERTAIN_SCORE, UNCERTAIN_SCORE_OFF_PERSON = 0.5, 0.2, 0.32, 0.6
MIN_LANDMARK_SCORE, MIN_LANDMARK_HEIGHT = 0.55, 16
# A student's detection confirms a face from this confidence and IoU. Under NEW_FACE_IOU it is another face.
STUDENT_CONFIDENCE, CONFIRMING_IOU, NEW_FACE_IOU = 0.25, 0.5, 0.3


class FaceModel:
    """A face detector in the engine. It can replace the ensemble, or confirm its uncertain faces."""

    def __init__(self, model: Path) -> None:
        with require_extra("snellen-train", "train"):
            from .evaluation import load_detector

        self.detector, self.digest = load_detector(model), compute_digest([model.read_bytes()])
        if "face" not in self.detector.class_names:
            raise ValueError(f"{model} detects {', '.join(self.detector.class_names)}; expected face")

    def find_faces(self, images: Sequence[Array], passes: Sequence[tuple[float, bool]]) -> list[Array]:
        """Returns rows as the ensemble does. Only the largest pass runs, since overviews find large faces."""
        scale, faces = max(passes)[0], []
        for image in images:
            resized = cv2.resize(image, None, fx=scale, fy=scale)
            found = self.detector.detect(resized, classes="face", confidence=MIN_SCORE)
            landmarks = found.landmarks.reshape(-1, 10)
            faces.append(np.column_stack([found.boxes / scale, found.confidences, landmarks / scale]))
        return faces

    def confirm_faces(self, image: Array, faces: Array) -> Array:
        """Raises the scores of the ensemble's uncertain `faces` that this model detects in `image`.

        Its other detections are appended with the score at which only a labelled nose makes a face an object.
        """
        boxes = self.detector.detect(image, classes="face", confidence=STUDENT_CONFIDENCE).boxes
        iou, scores = compute_ious(faces[:, :4], boxes), faces[:, 4]
        is_confirmed = (iou > CONFIRMING_IOU).any(1) & (scores >= UNCERTAIN_SCORE)
        is_new = (iou[scores >= CERTAIN_SCORE_WITH_NOSE] < NEW_FACE_IOU).all(0)
        rows = np.vstack([faces, np.pad(boxes[is_new], ((0, 0), (0, 11)))])
        rows[:, 4] = np.pad(
            np.maximum(scores, is_confirmed * CERTAIN_SCORE),
            (0, is_new.sum()),
            constant_values=CERTAIN_SCORE_WITH_NOSE,
        )
        return rows


def read_noses(file: Path) -> dict[str, list[list[float]]]:
    """The visible noses of a COCO person_keypoints file, by the photo's file name."""
    document, noses = json.loads(file.read_bytes()), defaultdict(list)
    try:
        names = {image["id"]: Path(image["file_name"]).name for image in document["images"]}
        for annotation in document["annotations"]:
            if annotation["keypoints"][2] == 2:
                noses[names[annotation["image_id"]]].append(annotation["keypoints"][:2])
    except (LookupError, TypeError) as error:
        raise ValueError(f"{file}: expected COCO's person keypoints ({error!r})") from error
    return noses


def label_portraits(files: Sequence[Path]) -> LabelledSet:
    """Close-ups with no labels, in each of which one person fills the frame."""

    def label_portrait(file: Path) -> Photo:
        height, width = read_image(file).shape[:2]
        box = np.array([[0, 0, width, height]], np.float32)
        return Photo(file, width, height, box, np.zeros(1, int), np.zeros(1, bool), np.full(1, np.nan))

    return LabelledSet(CLASS_NAMES[:1], [label_portrait(file) for file in files])


def add_faces(
    labelled: LabelledSet,
    teacher: FaceEnsemble | FaceModel,
    noses: Mapping[str, list[list[float]]],
    passes: Sequence[tuple[float, bool]] = PASSES,
    max_side: int = MAX_SIDE,
    student: FaceModel | None = None,
) -> LabelledSet:
    """Keeps the set's people, drops its other classes, and adds faces to the photos that have people."""
    names = [name.lower() for name in labelled.class_names]
    if "person" not in names:
        raise ValueError(f"the classes are {', '.join(labelled.class_names)}; expected one called person")
    person_class = names.index("person")

    def get_gain(photo: Photo) -> float:
        return min(1, max_side / max(photo.width, photo.height))

    def read_reduced(photo: Photo) -> Array:
        size = [max(1, round(side * get_gain(photo))) for side in (photo.width, photo.height)]
        return cv2.resize(read_image(photo.file), size, interpolation=cv2.INTER_AREA)

    # Sorted by shape, so that an ensemble's batches are full.
    with_people = [photo for photo in labelled.photos if person_class in photo.classes]
    with_people.sort(key=lambda photo: (photo.width, photo.height))
    faces: dict[Path, Array] = defaultdict(lambda: np.empty((0, 15), np.float32))
    for first in range(0, len(with_people), PHOTOS_PER_CALL):
        photos = with_people[first : first + PHOTOS_PER_CALL]
        with ThreadPoolExecutor(4) as pool:
            images = list(pool.map(read_reduced, photos))
        found = teacher.find_faces(images, passes)
        if student:
            found = list(map(student.confirm_faces, images, found))
        for photo, rows in zip(photos, found, strict=True):
            faces[photo.file] = np.where(np.arange(15) == 4, rows, rows / get_gain(photo))
        logging.info("labelled %d of %d photos", first + len(photos), len(with_people))
    photos = [
        _merge_labels(photo, photo.classes == person_class, faces[photo.file], noses.get(photo.file.name, []))
        for photo in labelled.photos
    ]
    return LabelledSet(CLASS_NAMES, photos)


def _find_contained(boxes: Array, points: Array) -> Array:
    return np.asarray(((points >= boxes[:, None, :2]) & (points <= boxes[:, None, 2:4])).all(2))


def _merge_labels(photo: Photo, is_person: Array, faces: Array, nose_list: list[list[float]]) -> Photo:
    """A face is an object if the teachers agree on it, or at a lower score where a nose is labelled."""
    people, scores, noses = photo.boxes[is_person], faces[:, 4], np.reshape(nose_list, (-1, 2))
    is_on_person = _find_contained(people, (faces[:, :2] + faces[:, 2:4]) / 2).any(0)
    # A nose belongs to the most confident face that contains it.
    owns_nose = _find_contained(faces, noses)
    owns_nose &= scores[:, None] >= (owns_nose * scores[:, None]).max(0, initial=0)
    has_nose = owns_nose.any(1)
    is_certain = is_on_person & (scores >= np.where(has_nose, CERTAIN_SCORE_WITH_NOSE, CERTAIN_SCORE))
    is_kept = (scores >= UNCERTAIN_SCORE_OFF_PERSON) | is_on_person & (has_nose | (scores >= UNCERTAIN_SCORE))
    has_landmarks = (scores >= MIN_LANDMARK_SCORE) & (faces[:, 3] - faces[:, 1] >= MIN_LANDMARK_HEIGHT)
    landmarks = np.where((is_certain & has_landmarks)[:, None], faces[:, 5:], np.nan)[is_kept]

    # A nose that no teacher found marks a region, sized by the smallest person who contains it.
    noses, areas = noses[~owns_nose.any(0)], (people[:, 2:] - people[:, :2]).prod(1)
    owner_areas = np.where(_find_contained(people, noses), areas[:, None], np.inf)
    radii = 0.2 * np.sqrt(owner_areas.min(0, initial=photo.width * photo.height))[:, None]
    boxes = np.vstack([people, faces[is_kept, :4], np.hstack([noses - radii, noses + radii])])
    face_count = len(boxes) - len(people)
    return replace(
        photo,
        boxes=boxes.clip(0, (photo.width, photo.height) * 2).astype(np.float32),
        classes=np.repeat([0, 1], [len(people), face_count]),
        ignored=np.concatenate([photo.ignored[is_person], ~is_certain[is_kept], np.ones(len(noses), bool)]),
        distances=np.concatenate([photo.distances[is_person], np.full(face_count, np.nan)]),
        landmarks=np.pad(landmarks, ((len(people), len(noses)), (0, 0)), constant_values=np.nan)
        .reshape(-1, 5, 2)
        .astype(np.float32),
    )
