"""The paper's recognition experiment: does a recogniser learn better without the useless faces?"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator

from ..images import Array, find_images, read_image
from . import lfw
from .crops import ALIGNED_SIZE, align_face, resize_input
from .degradation import DEGRADATIONS
from .evaluation import USELESS_SCORE, ScoreFunction
from .face_detection import FaceDetector
from .settings import Settings
from .small_recogniser import compute_embeddings, make_thumbnail, train_recogniser
from .tables import format_deviations, format_header, format_row
from .tensors import convert_to_images, convert_to_pixels, draw_uniform

# The part of an LFW photo that the named person's face fills.
LFW_FACE = np.s_[45:205, 45:205]


def _align_photos(photos: Iterable[Array], detector: FaceDetector) -> Iterator[Array]:
    """A photo in which no face is found stays in, as it is: it is the kind that the score should catch."""
    for photo in photos:
        landmarks = detector.find_landmarks(photo)
        yield (
            cv2.resize(photo, (ALIGNED_SIZE, ALIGNED_SIZE))
            if landmarks is None
            else align_face(photo, landmarks)
        )


def _degrade_severely(face: Array, random: Generator) -> Array:
    harmful = [one.apply for one in DEGRADATIONS.values() if one.harmless_strength < 1]
    images = convert_to_images([resize_input(face)])
    return convert_to_pixels(harmful[random.integers(len(harmful))](images, draw_uniform(images, 0.8, 1)))[0]


def compare_selections(
    score: ScoreFunction,
    people: Sequence[Path],
    lfw_directory: Path,
    detector: FaceDetector,
    degraded_share: float,
    settings: Settings,
    seeds: int,
) -> Iterator[str]:
    """Yields a Markdown table. Clean sets have nothing to filter, so `degraded_share` is degraded first."""
    random, trials = np.random.default_rng(settings.seed), lfw.read_trials(lfw_directory)
    files = np.array([file for directory in people for file in find_images(directory)])
    person = np.unique([str(file.parent) for file in files], return_inverse=True)[1]
    chosen = random.random(len(files)) < degraded_share
    torch.manual_seed(settings.seed)
    crops = zip(_align_photos(map(read_image, files), detector), chosen, strict=True)
    faces = [_degrade_severely(crop, random) if is_chosen else crop for crop, is_chosen in crops]
    useful, small = score(faces) >= USELESS_SCORE, np.array([make_thumbnail(face) for face in faces])
    if not useful.any():
        raise ValueError(f"every face scores under {USELESS_SCORE}")
    photos = (read_image(file)[LFW_FACE] for file in trials.files)
    tests = np.array([make_thumbnail(crop) for crop in _align_photos(photos, detector)])

    yield (
        f"Under {USELESS_SCORE}: {(~useful[chosen]).sum():,} of {chosen.sum():,} degraded faces, "
        f"and {(~useful[~chosen]).sum():,} of the {(~chosen).sum():,} others.\n"
    )
    yield format_header("trained on", "faces", "LFW accuracy, %")
    selections = {
        "all": np.ones_like(useful),
        f"those of {USELESS_SCORE} or more": useful,
        "as many, taken at random": random.permutation(useful),
    }
    for name, kept in selections.items():
        accuracies = []
        for seed in range(settings.seed, settings.seed + seeds):
            network = train_recogniser(small[kept], person[kept], replace(settings, seed=seed))
            similarity = compute_embeddings(network, tests)[trials.members].prod(axis=1).sum(axis=1)
            accuracies.append([lfw.compute_accuracy(similarity, trials.same)])
        yield format_row(name, f"{kept.sum():,}", *format_deviations(accuracies))
