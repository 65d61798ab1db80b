"""Makes validation pairs from photos with known identities, which never train the network."""

import csv
from functools import partial
from pathlib import Path

import numpy as np

from snellen_convert.support import atomic_path

from ..images import Array, find_images, read_image, write_image
from .chunks import map_files, split_indices
from .crops import align_face
from .face_detection import FaceDetector
from .face_set import cut_faces, score_faces
from .teachers import Teachers

FALSE_MATCH_RATE = 0.001
MAX_PHOTOS, PARTNERS_PER_PHOTO, IMPOSTOR_PAIRS = 4000, 6, 200_000


def select_pairs(identities: Array, embeddings: Array) -> list[tuple[int, int, bool]]:
    """Returns same-person pairs of indices, each with whether the cosine of its embeddings rejects it."""
    random, similarity = np.random.default_rng(0), embeddings @ embeddings.T
    a, b = random.integers(len(identities), size=(2, IMPOSTOR_PAIRS))
    threshold = np.quantile(similarity[a, b][identities[a] != identities[b]], 1 - FALSE_MATCH_RATE)
    # The cap on partners keeps a much-photographed person from filling the list.
    a, b = np.nonzero(np.triu(identities[:, None] == identities, 1))
    kept = random.random(len(a)) < 2 * PARTNERS_PER_PHOTO / np.bincount(identities)[identities[a]]
    a, b = a[kept], b[kept]
    return list(zip(a.tolist(), b.tolist(), (similarity[a, b] < threshold).tolist(), strict=True))


def write_validation(
    people: Path, teacher_directory: Path, teachers: Teachers, coefficients: Array, directory: Path
) -> None:
    """Writes `crops/`, `pairs.csv` and `teachers.csv` for the first photos of `people`, by subdirectory."""
    cut = partial(cut_faces, FaceDetector(teacher_directory), lambda _: True)
    files = find_images(people)[:MAX_PHOTOS]
    owners: list[str] = []
    parts = []
    directory.parent.mkdir(exist_ok=True)
    with atomic_path(directory) as temporary:
        for faces in filter(None, (map_files(cut, files, indices) for indices in split_indices(len(files)))):
            parts.append(score_faces(teachers, faces))
            for face in faces:
                crop = align_face(read_image(face.file), face.landmarks)
                write_image(temporary / "crops" / f"{len(owners)}.jpg", crop)
                owners.append(str(face.file.parent))
        if len(set(owners)) < 2:
            raise ValueError(
                f"{people} has faces in {len(set(owners))} directories; expected one for each person"
            )
        scores, embeddings = (
            np.concatenate([part[name] for part in parts]) for name in ("scores", "embeddings")
        )
        pairs = select_pairs(np.unique(owners, return_inverse=True)[1], embeddings)
        tables: dict[str, list[tuple[object, ...]]] = {
            "pairs.csv": [("a", "b", "rejected"), *((f"{a}.jpg", f"{b}.jpg", int(r)) for a, b, r in pairs)],
            "teachers.csv": [
                ("file", "score"),
                *((f"{n}.jpg", s) for n, s in enumerate(scores @ coefficients)),
            ],
        }
        for name, rows in tables.items():
            with (temporary / name).open("w", newline="") as stream:
                csv.writer(stream).writerows(rows)
