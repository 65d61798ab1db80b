"""Batches that the teachers label as they are drawn: degraded faces, morphs of two faces, and non-faces."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from snellen_convert.support import atomic_path

from ..images import Array
from .crops import CANVAS_SIZE
from .degradation import degrade_batch, fade_colour
from .examples import compute_probabilities
from .face_set import FaceSet
from .levels import NO_GROUP, compute_level_change, limit_change, map_to_scores
from .loss import Batch
from .non_faces import draw_blank_images, draw_noise_images
from .occlusion import INNER_FACE, compute_inner_share
from .settings import Settings
from .teachers import Teachers
from .tensors import convert_to_images, draw_smooth_noise, draw_uniform, make_axes

# One image in this many is a scene, a rotated face, noise, or blank.
SCENE_INTERVAL, ROTATED_INTERVAL, NOISE_INTERVAL, BLANK_INTERVAL = 16, 32, 64, 64
# Below this cosine to the original's embedding, an unoccluded copy is too degraded to show its pose.
MIN_SIMILARITY = 0.15
MAX_RESIDENT_BYTES = 6 << 30
# The standard deviation of the difference in yaw between a morph's faces, in the network's units.
MORPH_YAW_DEVIATION = 0.1


def morph_faces(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Blends canvases by a smooth random field, and warps them. Also returns the second face's share [N].

    Most take their hair and surroundings from `second`: FairFace's photos end at the forehead.
    """
    first_colour, second_colour = (one[INNER_FACE].mean((2, 3), keepdim=True) for one in (first, second))
    second = (second * ((first_colour + 0.05) / (second_colour + 0.05))).clamp(0, 1)
    field = draw_uniform(first, 0, 5) * draw_smooth_noise(first, 5) + draw_uniform(first, -3, 0)
    xs, ys = make_axes(first)
    radius = ((xs - 96) / draw_uniform(first, 36, 48)).hypot((ys - 116) / draw_uniform(first, 38, 50))
    inner_face = 0.15 * field + draw_uniform(first, 8, 16) * (radius - 1)
    weight = torch.where(draw_uniform(first) < 0.6, inner_face, field + 20 * (radius - 1).relu()).sigmoid()
    offsets = draw_smooth_noise(first, 6, 2) * draw_uniform(first, 0, 3)
    grid = torch.stack([xs[0] + offsets[:, 0], ys[0] + offsets[:, 1]], 3) * (2 / CANVAS_SIZE) - 1
    # Bicubic, since bilinear sampling would blur every morph.
    morphs = functional.grid_sample(
        first.lerp(second, weight), grid, "bicubic", "border", align_corners=False
    )
    morphs = torch.where(draw_uniform(first) < 0.2, fade_colour(morphs, weight), morphs)
    return morphs.clamp(0, 1), compute_inner_share(weight)


class CanvasStore:
    """Reads memory-mapped canvases, from a copy on the GPU if they are few enough."""

    def __init__(self, pixels: Array, device: torch.device) -> None:
        self.pixels, self.device = pixels, device
        self.resident = None
        if device.type == "cuda" and pixels.nbytes <= MAX_RESIDENT_BYTES:
            self.resident = torch.empty(pixels.shape, dtype=torch.uint8, device=device)
            for first in range(0, len(pixels), 2048):
                self.resident[first : first + 2048] = torch.from_numpy(np.array(pixels[first : first + 2048]))

    def read_canvases(self, indices: Array) -> Tensor:
        if self.resident is None:
            return convert_to_images(self.pixels[indices], self.device)
        return convert_to_images(self.resident[_upload(indices, self.device)], self.device)


def _upload(values: Array, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(values)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


class TeacherBatches:
    """Each batch depends only on the seed and its step, so a resumed run sees what it would have.

    With `settings.copies`, the batches repeat in a cycle, and their labels are kept in `cache_directory`.
    """

    def __init__(
        self, face_set: FaceSet, teachers: Teachers, settings: Settings, cache_directory: Path
    ) -> None:
        self.teachers, self.settings, self.cache_directory = teachers, settings, cache_directory
        self.device = torch.device(settings.device)
        self.faces, self.scenes = (
            CanvasStore(face_set.faces, self.device),
            CanvasStore(face_set.scenes, self.device),
        )
        table = {name: torch.tensor(column, dtype=torch.float32) for name, column in face_set.table.items()}
        self.probabilities = compute_probabilities(map_to_scores(table["levels"]).numpy(), settings.balance)
        self.yaws = face_set.table["poses"][:, 0]
        # A morph's second face is from a whole photo, if the set has any.
        in_photo = face_set.table["groups"] == NO_GROUP
        partners = np.flatnonzero(in_photo | ~in_photo.any())
        self.partners = partners[np.argsort(self.yaws[partners])]
        self.table = {name: column.to(self.device) for name, column in table.items()}
        self.cycle_length = -(-settings.copies * len(face_set.faces) // settings.batch)

    def __call__(self, steps: Iterable[int]) -> Iterator[Batch]:
        for step in steps:
            yield self._draw_batch(step % self.cycle_length if self.cycle_length else step)

    @torch.no_grad()
    def _draw_batch(self, number: int) -> Batch:
        random = np.random.default_rng([self.settings.seed, number])
        torch.manual_seed(int(random.integers(1 << 62)))
        size, table = self.settings.batch, self.table
        scene_count, rotated_count = size // SCENE_INTERVAL, size // ROTATED_INTERVAL
        noise_count, blank_count = size // NOISE_INTERVAL, size // BLANK_INTERVAL
        face_count = size - scene_count - rotated_count - noise_count - blank_count
        morph_count = int(self.settings.morphs * face_count)

        # The rows are morphs, degraded faces, rotated faces, scenes, noise and blank images.
        drawn = random.choice(len(self.probabilities), size, p=self.probabilities)
        canvases, index = self.faces.read_canvases(drawn), _upload(drawn, self.device)
        scenes = self.scenes.read_canvases(random.integers(len(self.scenes.pixels), size=size))
        _, rotated, scene_rows, noise, blank = canvases.split(
            [face_count, rotated_count, scene_count, noise_count, blank_count]
        )
        rotated.copy_(rotated.rot90(int(random.choice([1, 2, 2, 3])), (2, 3)).clone())
        scene_rows.copy_(scenes[:scene_count])
        occlusion, severity = canvases.new_zeros(2, size)
        degraded = slice(morph_count, size - noise_count - blank_count)
        occlusion[degraded], severity[degraded] = degrade_batch(
            canvases[degraded], table["landmarks"][index[degraded]], scenes[degraded]
        )
        if noise_count:
            noise.copy_(draw_noise_images(noise))
            blank.copy_(draw_blank_images(blank))

        levels, clean_scores, poses = (table[name][index] for name in ("levels", "scores", "poses"))
        if morph_count:
            yaws = random.normal(self.yaws[drawn[:morph_count]], MORPH_YAW_DEVIATION)
            partners = self.partners.take(np.searchsorted(self.yaws[self.partners], yaws), mode="clip")
            canvases[:morph_count], share = morph_faces(
                canvases[:morph_count], self.faces.read_canvases(partners)
            )
            partner_index = _upload(partners, self.device)
            levels[:morph_count].lerp_(table["levels"][partner_index], share)
            clean_scores[:morph_count].lerp_(table["scores"][partner_index], share[:, None])
            poses[:morph_count].lerp_(table["poses"][partner_index], share[:, None])

        faces = slice(face_count)
        teacher_scores, similarity = self._get_scores(number, canvases[faces], index[faces])
        change = compute_level_change(teacher_scores - clean_scores[faces], table["coefficients"])
        limited = limit_change(change, levels[faces], similarity, severity[faces])
        change[morph_count:] = limited[morph_count:]
        padding = (0, size - face_count)
        return Batch(
            canvases=canvases,
            scenes=scenes,
            has_landmarks=torch.ones(size, dtype=torch.bool, device=self.device),
            scores=functional.pad(map_to_scores(levels[faces] + change), padding),
            attributes=torch.cat([poses, occlusion[:, None]], 1),
            has_attributes=functional.pad(
                ((similarity > MIN_SIMILARITY) | (occlusion[faces] > 0)).float(), padding
            ),
        )

    def _get_scores(self, number: int, canvases: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the result of `_score_canvases`, from the cache if batch `number` is there."""
        file = self.cache_directory / f"{number}.pt"
        if self.cycle_length and file.exists():
            scores, similarity = torch.load(file, map_location=self.device, weights_only=True)
            return scores, similarity
        scores, similarity = self._score_canvases(canvases, index)
        if self.cycle_length:
            self.cache_directory.mkdir(parents=True, exist_ok=True)
            with atomic_path(file) as temporary:
                torch.save((scores, similarity), temporary)
        return scores, similarity

    def _score_canvases(self, canvases: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the teachers' scores, and each embedding's cosine to that of the face at `index`."""
        scores, similarity = self.table["scores"][index], canvases.new_ones(len(index))
        rows: Tensor | slice = slice(None)
        if self.device.type == "cpu":  # On a GPU, each new batch size costs more than the rows that it saves.
            rows = (canvases != self.faces.read_canvases(index.numpy())).flatten(1).any(1)
        if len(changed := canvases[rows]):
            scores[rows], embeddings = self.teachers.score_canvases(changed, self.settings.quick_copies)
            originals = self.table["embeddings"][index[rows], : embeddings.shape[1]]
            similarity[rows] = functional.cosine_similarity(embeddings, originals)
        return scores, similarity
