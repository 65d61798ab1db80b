"""Aligns and labels the public photos once, into files that training reads."""

import logging
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from snellen_convert.support import atomic_path

from ..images import Array, find_images, read_image
from ..schedule import compute_digest
from ..voc_photos import read_voc
from .chunks import CHUNK_SIZE, Columns, map_files, write_canvases
from .crops import CANVAS_SIZE, make_canvas
from .examples import Example, write_examples
from .face_detection import FaceDetector
from .fairface import read_groups
from .levels import NO_GROUP, fit_levels, map_to_scores
from .non_faces import draw_patch_landmarks
from .teachers import TEACHER_FILES, Teachers
from .tensors import convert_to_images

MIN_FACE_HEIGHT = 48
# In a photo with no person, a detection of this height and confidence is a non-face to learn.
MIN_FALSE_FACE_HEIGHT, MIN_FALSE_FACE_CONFIDENCE = 24, 0.3


@dataclass(frozen=True)
class Sources:
    """The files that a face set is made from."""

    portraits: dict[Path, tuple[str, str]]
    """FairFace's photos, each with its race and gender."""
    photos: list[Path]
    scenes: list[Path]
    teacher_directory: Path

    def compute_digest(self) -> str:
        teachers = (self.teacher_directory / name for name in TEACHER_FILES)
        files = [*self.portraits, *self.photos, *self.scenes, *teachers]
        return compute_digest(
            [*((file.resolve(), file.stat().st_size) for file in files), *self.portraits.values()]
        )


def find_sources(
    fairface: Path,
    voc: Path,
    photo_directories: Sequence[Path],
    scene_directories: Sequence[Path],
    teachers: Path,
) -> Sources:
    voc_photos = read_voc(voc, for_testing=False)
    scenes = [photo.file for photo in voc_photos if "person" not in photo.classes]
    if not scenes:
        raise ValueError(f"{voc} has no training photo without a person; expected some, for the non-faces")
    scenes += [file for directory in scene_directories for file in find_images(directory)]
    photos = [photo.file for photo in voc_photos if "person" in photo.classes]
    photos += [file for directory in photo_directories for file in find_images(directory)]
    return Sources(read_groups(fairface, "train"), photos, scenes, teachers)


class FaceSet(NamedTuple):
    """The canvases are memory-mapped. `table` has a row for each face, apart from its `coefficients`."""

    faces: Array
    scenes: Array
    table: dict[str, Array]


def load_face_set(directory: Path) -> FaceSet:
    faces, scenes = (
        np.memmap(directory / name, np.uint8, "r").reshape(-1, CANVAS_SIZE, CANVAS_SIZE, 3)
        for name in ("faces.rgb", "scenes.rgb")
    )
    return FaceSet(faces, scenes, dict(np.load(directory / "faces.npz")))


def prepare_face_set(sources: Sources, teachers: Teachers, directory: Path, digest: str) -> FaceSet:
    """Loads the set in `directory`, after writing it if it is absent. One of another `digest` is refused."""
    if not (directory / "faces.npz").exists():
        _write_face_set(sources, teachers, directory, digest)
    face_set = load_face_set(directory)
    if face_set.table.pop("digest") != digest:
        raise ValueError(f"{directory} holds labels made from other photos or teachers; name a new directory")
    return face_set


class Face(NamedTuple):
    file: Path
    landmarks: Array
    canvas: Array
    canvas_landmarks: Array


def cut_faces(
    detector: FaceDetector, is_portrait: Callable[[Path], bool], index: int, file: Path
) -> list[Face]:
    """Returns a portrait's main face, or every large face of a whole photo."""
    photo, random = read_image(file), np.random.default_rng(index)
    if is_portrait(file):
        found = [points for points in [detector.find_landmarks(photo)] if points is not None]
    else:
        found = [points for _, points in detector.find_faces(photo, MIN_FACE_HEIGHT)]
    return [Face(file, points, *make_canvas(photo, points, random)) for points in found]


def score_faces(teachers: Teachers, faces: Sequence[Face]) -> dict[str, Array]:
    """Returns the teachers' `scores`, `embeddings` and `poses` of `faces`."""
    results = []
    batch_size = 32 if teachers.device == "cpu" else CHUNK_SIZE
    for first in range(0, len(faces), batch_size):
        batch = faces[first : first + batch_size]
        canvases = convert_to_images([face.canvas for face in batch], teachers.device)
        landmarks = canvases.new_tensor(np.array([face.canvas_landmarks for face in batch]))
        results.append((*teachers.score_canvases(canvases), teachers.estimate_pose(canvases, landmarks)))
    scores, embeddings, poses = (torch.cat(column).cpu().numpy() for column in zip(*results, strict=True))
    return {"scores": scores, "embeddings": embeddings, "poses": poses}


def cut_scenes(detector: FaceDetector, index: int, file: Path) -> list[Array]:
    """Returns canvases of a photo with no person: a random patch, and each false detection, aligned."""
    photo, random = read_image(file), np.random.default_rng(index)
    false_faces = detector.find_faces(photo, MIN_FALSE_FACE_HEIGHT, MIN_FALSE_FACE_CONFIDENCE)
    # Patches are warped as faces are, so that the borders do not tell them apart.
    landmarks = [draw_patch_landmarks(photo, random), *(points for _, points in false_faces)]
    return [make_canvas(photo, points, random)[0] for points in landmarks]


def _write_face_set(sources: Sources, teachers: Teachers, directory: Path, digest: str) -> None:
    detector, files = FaceDetector(sources.teacher_directory), [*sources.portraits, *sources.photos]
    cache_directory = directory / f"chunks-{digest}"

    def cut_scene_chunk(indices: range) -> Columns:
        return {"canvases": np.array(map_files(partial(cut_scenes, detector), sources.scenes, indices))}

    def label_face_chunk(indices: range) -> Columns:
        if not (
            faces := map_files(partial(cut_faces, detector, sources.portraits.__contains__), files, indices)
        ):
            return {}
        index_by_file = {files[index]: index for index in indices}
        return score_faces(teachers, faces) | {
            "canvases": np.array([face.canvas for face in faces]),
            "landmarks": np.array([face.canvas_landmarks for face in faces]),
            "photo_indices": np.array([index_by_file[face.file] for face in faces]),
            "photo_landmarks": np.array([face.landmarks for face in faces]),
        }

    write_canvases(cut_scene_chunk, len(sources.scenes), directory / "scenes.rgb", cache_directory)
    table = write_canvases(label_face_chunk, len(files), directory / "faces.rgb", cache_directory)
    face_files = [files[index] for index in table.pop("photo_indices", ())]
    numbers = {group: number for number, group in enumerate(sorted(set(sources.portraits.values())))}
    groups = np.array([numbers.get(sources.portraits.get(file, ("", "")), NO_GROUP) for file in face_files])
    if not (groups != NO_GROUP).any():
        raise ValueError(f"no face was found in the {len(sources.portraits)} FairFace photos")
    table["groups"] = groups
    table["levels"], table["coefficients"] = fit_levels(table["scores"], groups)
    with np.errstate(invalid="ignore"):  # An absent teacher's scores are constant.
        correlations = np.corrcoef(table["levels"], table["scores"].T)[0, 1:].round(2)
    logging.info(
        "labelled %d faces; each teacher's correlation with the labels: %s", len(groups), correlations
    )

    scores = map_to_scores(torch.from_numpy(table["levels"])).tolist()
    examples = [
        Example(file, score, 1, points)
        for file, score, points in zip(face_files, scores, table.pop("photo_landmarks"), strict=True)
    ]
    write_examples(directory / "labels.csv", [*examples, *(Example(file, 0) for file in sources.scenes)])
    with atomic_path(directory / "faces.npz") as temporary:
        np.savez(temporary, allow_pickle=False, digest=digest, **table)
    shutil.rmtree(cache_directory)
