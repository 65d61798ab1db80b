"""Five-point face landmarks: the eyes, the nose and the mouth corners, image-left first."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

LANDMARK_NAMES = ("image_left_eye", "image_right_eye", "nose", "image_left_mouth", "image_right_mouth")
LANDMARK_COUNT = len(LANDMARK_NAMES)
_PART_PATTERNS = ("eye", "nose", "mouth|lip")


def parse_keypoints(values: Sequence[float]) -> NDArray[np.float64]:
    """Converts five (x, y) or (x, y, visibility) tuples to a [5, 2] array, with NaN for absent points.

    A point is absent if its visibility is not positive or, without visibility, if it is (0, 0) or (-1, -1).
    """
    keypoints = np.array(values, np.float64).reshape(LANDMARK_COUNT, -1)
    points = keypoints[:, :2]
    if keypoints.shape[1] == 3:
        points[keypoints[:, 2] <= 0] = np.nan
    else:
        points[(points == 0).all(axis=1) | (points == -1).all(axis=1)] = np.nan
    return points


def find_landmark_indices(keypoint_names: Any) -> list[int] | None:
    """Returns the indices of the eyes, nose and mouth corners in a COCO category's `keypoint_names`.

    Missing or numeric names imply the standard order. Returns None if the names describe other points.
    """
    names = [str(name).lower() for name in keypoint_names] if isinstance(keypoint_names, list) else []
    if all(name.isdecimal() for name in names):
        return list(range(LANDMARK_COUNT))
    parts = [[i for i, name in enumerate(names) if re.search(pattern, name)] for pattern in _PART_PATTERNS]
    is_face = len(names) == LANDMARK_COUNT and [len(indices) for indices in parts] == [2, 1, 2]
    return [index for indices in parts for index in indices] if is_face else None


def order_left_first(landmarks: NDArray[np.float32]) -> NDArray[np.float32]:
    """Swaps the eyes and the mouth corners of each face in `landmarks` [N, 5, 2] that lists them right first.

    "Left" means the subject's left in some data sets and the image's in others, and an EXIF orientation may
    mirror the image. The winding of the points is independent of both, and of the face's roll. A face that
    lacks an eye or a mouth corner keeps its order.
    """
    eyes, mouth = landmarks[:, :2], landmarks[:, 3:]
    rightward = eyes[:, 1] - eyes[:, 0] + mouth[:, 1] - mouth[:, 0]
    downward = (mouth - eyes).sum(axis=1)
    is_mirrored = rightward[:, 0] * downward[:, 1] < rightward[:, 1] * downward[:, 0]
    return np.where(is_mirrored[:, None, None], landmarks[:, [1, 0, 2, 4, 3]], landmarks)
