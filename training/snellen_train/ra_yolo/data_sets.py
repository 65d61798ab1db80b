"""Reads a run's labelled sets, adds model-labelled faces on request, and splits off the validation photos."""

import argparse
import logging
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..face_teachers import PORTRAIT_PASSES, FaceEnsemble, list_teacher_files
from ..images import find_images
from ..labels import LabelledSet, pool, read_labels, with_classes, write_coco
from ..schedule import compute_digest
from .face_labels import FaceModel, add_faces, label_portraits, read_noses
from .splits import choose_validation_photos

PORTRAIT_SIDE = 256


def read_people(path: Path, is_portraits: bool) -> LabelledSet:
    """`path` is a set with a class called person, or with `is_portraits` a directory of close-ups."""
    return label_portraits(find_images(path)) if is_portraits else read_labels(path)


def label_faces(
    people: LabelledSet,
    is_portraits: bool,
    teachers: Path,
    keypoints: Path | None,
    device: str,
    student: FaceModel | None = None,
) -> LabelledSet:
    teacher = FaceModel(teachers) if teachers.suffix.lower() == ".gguf" else FaceEnsemble(teachers, device)
    if is_portraits:
        return add_faces(people, teacher, {}, PORTRAIT_PASSES, PORTRAIT_SIDE, student)
    return add_faces(people, teacher, read_noses(keypoints) if keypoints else {}, student=student)


def read_data_sets(args: argparse.Namespace) -> tuple[LabelledSet, LabelledSet]:
    """The training and validation sets that the `train` command's arguments name."""
    if args.portraits and not args.face_teachers:
        raise ValueError("--portraits needs --face-teachers")
    if args.confirm_faces and not (args.face_teachers and args.start):
        raise ValueError("--confirm-faces needs --face-teachers and --start")
    student = FaceModel(args.start) if args.confirm_faces else None
    read_sets = partial(_read_sets, args, _compute_teacher_digest(args) if args.face_teachers else "")
    data = pool([*read_sets(args.data, False, student), *read_sets(args.portraits, True, student)])
    data = with_classes(data, args.classes or data.class_names)
    classes = np.concatenate([photo.classes[~photo.ignored] for photo in data.photos])
    counts = np.bincount(classes, minlength=len(data.class_names))
    if not counts.all():
        raise ValueError(f"the data has no box of the class {data.class_names[counts.argmin()]!r}")
    if args.validation:
        # No student, or the labels would favour the start model.
        validation_sets = read_sets(args.validation, False, None)
        validation = with_classes(pool(validation_sets), data.class_names).photos
    elif not (validation := choose_validation_photos(data.photos)):
        logging.info("the data has too few separate scenes to hold any out; name a set with --validation")
    validation_files = {photo.file for photo in validation}
    photos = [photo for photo in data.photos if photo.file not in validation_files]
    if not photos:
        raise ValueError("every photo of --data is also in --validation")
    logging.info("%d photos to train on and %d to validate on", len(photos), len(validation))
    return replace(data, photos=photos), replace(data, photos=validation)


def compute_data_digest(data: LabelledSet) -> str:
    """Covers each photo's name, file size and labels, but not its directory, so that a data set can move."""
    return compute_digest(
        value
        for photo in data.photos
        for value in (
            (photo.file.name, photo.file.stat().st_size),
            *(labels.tobytes() for labels in (photo.boxes, photo.classes, photo.ignored, photo.landmarks)),
        )
    )


def _compute_teacher_digest(args: argparse.Namespace) -> str:
    files = [*list_teacher_files(args.face_teachers), *filter(None, [args.keypoints])]
    return compute_digest(file.read_bytes() for file in files)


def _read_sets(
    args: argparse.Namespace,
    teacher_digest: str,
    paths: Iterable[Path],
    is_portraits: bool,
    student: FaceModel | None,
) -> Iterable[LabelledSet]:
    for path in paths:
        if not args.face_teachers:
            yield read_labels(path)
            continue
        people = read_people(path, is_portraits)
        # The cache holds the photos' paths, so its key has the set's path too.
        key = [path.resolve(), compute_data_digest(people), teacher_digest]
        if student:
            key.append(student.digest)
        cache = args.run / "face-labels" / f"{compute_digest(key)}.json"
        if not cache.exists():
            labelled = label_faces(
                people, is_portraits, args.face_teachers, args.keypoints, args.device, student
            )
            write_coco(labelled, cache)
        yield read_labels(cache)
