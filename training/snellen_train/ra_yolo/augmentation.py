"""Random geometry, lighting and occluders for the tiles of mosaics. Every array has one row for each tile."""

import numpy as np
from numpy.random import Generator

from .label_table import HAS_LANDMARKS

# The greatest enlargement of most tiles, of a few, and of a close-up, in which one object fills the tile.
MAX_SCALE, MAX_ZOOMED_SCALE, ZOOMED_SHARE, MAX_CLOSE_UP_SCALE = 1.6, 3.0, 0.15, 6.0
MASK_SHARE, OCCLUDER_SHARE = 0.22, 0.1
# Rows of the share of the faces, and the ranges of the centre's x and y and of the two radii, in units of
# the face's box: a mask, a hat, dark glasses, and a head in front. The other faces may get any occluder.
FACE_OCCLUDERS = (
    (MASK_SHARE, (0.46, 0.54), (0.7, 0.82), (0.44, 0.62), (0.25, 0.36)),
    (0.06, (0.4, 0.6), (-0.1, 0.08), (0.55, 0.8), (0.25, 0.35)),
    (0.02, (0.45, 0.55), (0.36, 0.44), (0.42, 0.52), (0.08, 0.13)),
    (0.07, (1.0, 1.25), (0.5, 1.15), (0.45, 0.6), (0.55, 0.75)),
)
OTHER_OCCLUDER = ((0, 1), (0, 1), (0.1, 0.33), (0.1, 0.33))
# Surgical blue, white and black, with their shares. The other masks have any colour.
MASK_COLOURS, MASK_COLOUR_SHARES = (
    ((0.55, 0.75, 0.9), (0.92, 0.92, 0.92), (0.1, 0.1, 0.11)),
    (0.35, 0.25, 0.15),
)


def draw_angles(random: Generator, count: int, faces_only: bool) -> np.ndarray:
    """A face detector must find a face at any tilt up to sideways; people are nearly always upright."""
    kind = random.random(count)
    if not faces_only:
        return np.radians(random.uniform(-25, 25, count) * (kind > 0.88))
    magnitudes = np.where(kind < 0.91, random.uniform(10, 60, count), random.uniform(60, 110, count))
    tilts = random.choice([-1, 1], count) * magnitudes
    return np.radians(np.where(kind < 0.7, random.normal(0, 5, count), tilts))


def draw_geometry(
    random: Generator,
    photo_sizes: np.ndarray,
    tile_sizes: np.ndarray,
    focus: np.ndarray,
    has_focus: np.ndarray,
    angles: np.ndarray,
    close_up_share: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The matrix from photo to tile, and the photo's point at the tile's centre, usually near `focus`."""
    count = len(focus)
    min_scale = 0.75 * np.sqrt((tile_sizes / photo_sizes).prod(1))
    max_scale = np.where(random.random(count) < ZOOMED_SHARE, MAX_ZOOMED_SCALE, MAX_SCALE)
    overflow_scale = 1.4 * tile_sizes.max(1) / (focus[:, 2:4] - focus[:, :2]).max(1).clip(1)
    max_scale = np.where(has_focus, np.minimum(max_scale, overflow_scale), max_scale).clip(1.3 * min_scale)
    scales = np.exp(random.uniform(np.log(min_scale), np.log(max_scale)))
    close_up_scales = (overflow_scale * random.uniform(0.25, 0.85, count)).clip(
        min_scale, np.maximum(min_scale, MAX_CLOSE_UP_SCALE)
    )
    scales = np.where(has_focus & (random.random(count) < close_up_share), close_up_scales, scales)

    extents = tile_sizes / scales[:, None]
    near_focus = (focus[:, :2] + focus[:, 2:4]) / 2 + random.uniform(-0.35, 0.35, (count, 2)) * extents
    is_near = has_focus & (random.random(count) < 0.85)
    centres = np.where(is_near[:, None], near_focus, random.random((count, 2)) * photo_sizes)
    margins = np.minimum(0.45 * extents, photo_sizes / 2)

    aspects, cosines, sines = np.exp(random.normal(0, 0.05, count)), np.cos(angles), np.sin(angles)
    axis_scales = scales[:, None] * np.column_stack([random.choice([-1, 1], count) * aspects, 1 / aspects])
    rotations = np.column_stack([cosines, -sines, sines, cosines]).reshape(-1, 2, 2)
    return rotations * axis_scales[:, None], centres.clip(margins, photo_sizes - margins)


def draw_lighting(random: Generator, count: int) -> np.ndarray:
    """Columns of red, green and blue gain, tone bias, saturation, and the deviation of the noise."""

    def draw_factors(deviation: float, columns: int = 1) -> np.ndarray:
        return np.exp(random.normal(0, deviation, (count, columns)))

    def draw_flags(share: float) -> np.ndarray:
        return random.random((count, 1)) < share

    exposure = np.where(draw_flags(0.08), random.uniform(0.08, 0.5, (count, 1)), draw_factors(0.2))
    noise = draw_flags(0.2) * random.uniform(0, 0.05, (count, 1)) * exposure.clip(0.3, 1)
    saturation = ~draw_flags(0.12) * draw_factors(0.3)
    return np.hstack([exposure * draw_factors(0.06, 3), draw_factors(0.3), saturation, noise])


def draw_occluders(
    random: Generator, focus: np.ndarray, has_focus: np.ndarray, is_face: np.ndarray
) -> np.ndarray:
    """A face mask or another rounded shape on `focus`, in the photo's coordinates.

    Columns of centre, half size, colour, and the amplitudes of horizontal pleats and of a pattern.
    """
    count, kind = len(focus), random.random(len(focus))
    shares, ranges = [row[0] for row in FACE_OCCLUDERS], [row[1:] for row in FACE_OCCLUDERS]
    shape_indices = np.where(is_face, np.searchsorted(np.cumsum(shares), kind), len(ranges))
    is_mask = shape_indices == 0
    is_present = has_focus & ((shape_indices < len(ranges)) | (kind > 1 - OCCLUDER_SHARE))
    shapes = random.uniform(*np.array([*ranges, OTHER_OCCLUDER])[shape_indices].transpose(2, 0, 1))
    shapes[:, 0] = 0.5 + random.choice([-1, 1], count) * (shapes[:, 0] - 0.5)
    sizes = focus[:, 2:4] - focus[:, :2]
    centres, radii = focus[:, :2] + sizes * shapes[:, :2], sizes * shapes[:, 2:]
    towards_mouth = is_mask * focus[:, HAS_LANDMARKS] * 0.4
    centres[:, 0] += towards_mouth * ((focus[:, 10] + focus[:, 12]) / 2 - centres[:, 0])

    colour_indices = np.searchsorted(np.cumsum(MASK_COLOUR_SHARES), random.random(count))
    is_usual = is_mask & (colour_indices < len(MASK_COLOURS))
    usual = np.take(MASK_COLOURS, colour_indices, 0, mode="clip") * random.uniform(0.9, 1.05, (count, 3))
    colours = np.where(
        is_usual[:, None], usual, random.random((count, 1)) * random.uniform(0.35, 1, (count, 3))
    )
    pleats, patterns = random.uniform(0, 0.12, count), random.uniform(-0.6, 0.6, count).clip(0) * ~is_usual
    centres[~is_present] = -1e4
    return np.column_stack([centres, radii.clip(1), colours, pleats, patterns])
