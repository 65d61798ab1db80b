"""Measures what a quality score must do. Each function yields named estimates."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from ..estimates import Figures, estimate_mean, estimate_statistic
from ..images import Array, convert_to_grey, find_images, mirror_image, read_image
from ..voc_photos import PETS, VocPhoto
from .crops import ALIGNED_SIZE, CANVAS_CROP, align_face, make_canvas
from .degradation import DEGRADATIONS
from .face_detection import FaceDetector
from .fairface import read_groups
from .non_faces import draw_blank_images, draw_noise_images, draw_patch_landmarks
from .occlusion import add_face_mask
from .pairs import Pairs, compute_discard_area
from .tensors import convert_to_images, convert_to_pixels, draw_uniform

ScoreFunction = Callable[[Iterable[Array]], Array]

USELESS_SCORE, GOOD_SCORE = 0.1, 0.6
# The engine's default threshold for the defect `occluded`.
OCCLUSION_THRESHOLD = 0.2
SCORE_RANGES = ("0.0-0.2", "0.2-0.4", "0.4-0.6", "0.6-0.8", "0.8-1.0")


def measure_ranking(name: str, pairs: Pairs, scores: Array, peers: dict[str, Array]) -> Figures:
    def compute_difference(ours: Array, theirs: Array, rejected: Array) -> float:
        return compute_discard_area(ours, rejected) - compute_discard_area(theirs, rejected)

    ours, rejected = pairs.get_pair_scores(scores), pairs.rejected
    yield f"{name}: error-versus-discard area", estimate_statistic(compute_discard_area, ours, rejected)
    for peer, peer_scores in peers.items():
        theirs = pairs.get_pair_scores(peer_scores)
        yield f"{name}: the same for {peer}", estimate_statistic(compute_discard_area, theirs, rejected)
        yield f"{name}: ours less {peer}'s", estimate_statistic(compute_difference, ours, theirs, rejected)
    for threshold in (0.2, 0.4, 0.5, 0.6):
        yield f"{name}: faces under {threshold}", estimate_mean(scores < threshold)
        yield f"{name}: pairs rejected above {threshold}", estimate_mean(rejected[ours >= threshold])


def measure_fairness(score: ScoreFunction, fairface: Path) -> Figures:
    groups = read_groups(fairface, "val")
    scores = score(map(read_image, groups))
    for index, score_range in enumerate(SCORE_RANGES):
        yield f"share scoring {score_range}", estimate_mean(np.minimum(scores * 5, 4).astype(int) == index)

    def compute_gap(scores: Array, group: Array) -> float:
        return float(np.ptp([scores[group == name].mean() for name in np.unique(group)]))

    worst_fifth = np.quantile(scores, 0.2)
    for kind, group in zip(("race", "gender"), np.array(list(groups.values())).T, strict=True):
        for name in np.unique(group):
            yield f"{name}: mean score", estimate_mean(scores[group == name])
            yield f"{name}: share under {USELESS_SCORE}", estimate_mean(scores[group == name] < USELESS_SCORE)
            yield f"{name}: share in the worst fifth", estimate_mean(scores[group == name] < worst_fifth)
        numbers = np.unique(group, return_inverse=True)[1]
        yield f"widest gap between means by {kind}", estimate_statistic(compute_gap, scores, numbers)


def measure_degradations(score: ScoreFunction, fairface: Path, detector: FaceDetector, count: int) -> Figures:
    """Degrades good faces at strengths drawn evenly from the range that must lower the score."""
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    photos = map(read_image, islice(read_groups(fairface, "val"), 2 * count))
    found = ((photo, detector.find_landmarks(photo)) for photo in photos)
    faces = [make_canvas(photo, points, random) for photo, points in found if points is not None]

    def crop_canvas(canvas: Tensor) -> Array:
        return convert_to_pixels(canvas[CANVAS_CROP])[0]

    before = score(crop_canvas(convert_to_images([canvas])) for canvas, _ in faces)
    good = [face for face, value in zip(faces, before, strict=True) if value >= GOOD_SCORE]
    before = before[before >= GOOD_SCORE]
    for name, (apply, _, harmless_strength) in DEGRADATIONS.items():
        if harmless_strength < 1:
            canvases = (convert_to_images([canvas]) for canvas, _ in good)
            after = score(crop_canvas(apply(one, draw_uniform(one, harmless_strength))) for one in canvases)
            yield f"share that falls under {name}", estimate_mean(after < before)
    inputs = ((convert_to_images([canvas]), torch.tensor(points[None]).float()) for canvas, points in good)
    after = score(crop_canvas(add_face_mask(one, points, one.flip(2))[0]) for one, points in inputs)
    yield "share that falls under a synthetic mask", estimate_mean(after < before)


def _crop_square(photo: Array, box: Array, scale: float, shift: Sequence[float] = (0, 0)) -> Array:
    side = max(1, round(scale * box[2:].max()))
    centre = box[:2] + box[2:] / 2 + side * np.array(shift)
    return cv2.getRectSubPix(photo, (side, side), tuple(map(float, centre)))


def measure_non_faces(
    score: ScoreFunction, voc: Sequence[VocPhoto], detector: FaceDetector, count: int
) -> Figures:
    torch.manual_seed(0)
    random, like = np.random.default_rng(0), torch.empty(1, 3, ALIGNED_SIZE, ALIGNED_SIZE)
    scenes = [photo for photo in voc if "person" not in photo.classes]
    pets = [photo for photo in scenes if photo.classes & PETS][:count]
    others = [photo.file for photo in scenes if not photo.classes & PETS][:count]

    def crop_pet(photo: VocPhoto) -> Array:
        left, top, right, bottom = next(box for name, box in photo.objects if name in PETS)
        return read_image(photo.file)[int(top) : int(bottom) + 1, int(left) : int(right) + 1]

    kinds = {
        "blank images": (convert_to_pixels(draw_blank_images(like))[0] for _ in range(count)),
        "noise": (convert_to_pixels(draw_noise_images(like))[0] for _ in range(count)),
        "scenes with no person": (
            align_face(photo, draw_patch_landmarks(photo, random, 0.15)) for photo in map(read_image, others)
        ),
        "cats and dogs": map(crop_pet, pets),
        "their faces, as YuNet aligns them": (
            align_face(photo, landmarks)
            for photo in (read_image(pet.file) for pet in pets)
            for _, landmarks in detector.find_faces(photo, min_confidence=0.5)
        ),
    }
    for name, images in kinds.items():
        yield f"{name}: share under {USELESS_SCORE}", estimate_mean(score(images) < USELESS_SCORE)


def measure_framing(
    score: ScoreFunction, voc: Sequence[VocPhoto], detector: FaceDetector, count: int
) -> Figures:
    """Uses faces in whole photos, whose loose crops show real surroundings."""
    photos = (read_image(photo.file) for photo in voc if "person" in photo.classes)
    faces = list(islice(((photo, *face) for photo in photos for face in detector.find_faces(photo)), count))
    aligned = [align_face(photo, landmarks) for photo, _, landmarks in faces]
    reference, square_scores = (
        score(aligned),
        score(_crop_square(photo, box, 1.15) for photo, box, _ in faces),
    )
    others = {
        "grey": score(map(convert_to_grey, aligned)),
        "square": square_scores,
        "tight": score(_crop_square(photo, box, 0.85) for photo, box, _ in faces),
        "loose": score(_crop_square(photo, box, 1.7) for photo, box, _ in faces),
        "off-centre": score(_crop_square(photo, box, 1.3, (0.12, -0.1)) for photo, box, _ in faces),
    }
    for name, scores in others.items():
        yield f"{name} against aligned: mean change", estimate_mean(abs(scores - reference))
        correlation = estimate_statistic(lambda a, b: np.corrcoef(a, b)[0, 1], scores, reference)
        yield f"{name} against aligned: correlation", correlation

    yield "mirror: mean change", estimate_mean(abs(score(map(mirror_image, aligned)) - reference))
    shifts = [(0.05, 0), (0, 0.05), (-0.05, 0), (0, -0.05)]
    shifted = score(_crop_square(photo, box, 1.15, shifts[i % 4]) for i, (photo, box, _) in enumerate(faces))
    yield "5% shift: mean change", estimate_mean(abs(shifted - square_scores))
    for name, turns in (("upside-down", 2), ("sideways", 1)):
        scores = score(np.rot90(face, turns * (-1) ** i) for i, face in enumerate(aligned))
        yield f"{name} faces: share under {USELESS_SCORE}", estimate_mean(scores < USELESS_SCORE)


def measure_occlusion(estimate: ScoreFunction, directory: Path, detector: FaceDetector) -> Figures:
    """`estimate` gives occluded shares. Measures the most confident face of each photo that has one."""

    def align_faces() -> Iterator[Array]:
        for photo in map(read_image, find_images(directory)):
            scale = min(1, 320 / max(photo.shape))
            reduced = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            padded = np.pad(reduced, ((32, 32), (32, 32), (0, 0)))
            for _, landmarks in detector.find_faces(padded, min_height=32)[:1]:
                yield align_face(photo, (landmarks - 32) / scale)

    yield f"{directory.name}: share occluded", estimate_mean(estimate(align_faces()) > OCCLUSION_THRESHOLD)
