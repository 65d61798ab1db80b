"""COCO: one JSON file of images, annotations and categories.

An annotation may add `distance`, in metres, and five face `keypoints`.
"""

import json
import math
import os
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from snellen_convert.support import write_atomically

from .images import read_header
from .landmarks import LANDMARK_COUNT, LANDMARK_NAMES, find_landmark_indices, parse_keypoints
from .paths import ImageIndex, filter_by_suffix, make_absolute, parse_path
from .sets import Label, LabelledSet, Photo, make_photo, pool
from .text import error_context, parse_number, read_text

# COCO's own download has these files next to the boxes, for the same images.
_OTHER_TASK_PREFIXES = ("captions_", "image_info_", "panoptic_", "person_keypoints_", "stuff_")


def read_directory(files: list[Path]) -> LabelledSet:
    candidates = (
        file for file in filter_by_suffix(files, ".json") if not file.name.startswith(_OTHER_TASK_PREFIXES)
    )
    return pool(read_file(file) for file in candidates if _has_coco_keys(file))


def read_file(file: Path) -> LabelledSet:
    text = read_text(file)
    with error_context(file):
        document = json.loads(text)
        images, annotations, categories = (
            _get_list(document, key) for key in ("images", "annotations", "categories")
        )
        names = {
            key: str(_get_field(entry, "name"))
            for key, entry in _index_by_id(categories, "categories").items()
        }
        if all(key.isdecimal() for key in names):
            names = {key: names[key] for key in sorted(names, key=int)}
        class_indices = {key: index for index, key in enumerate(names)}
        keypoint_names = {str(entry["id"]): entry.get("keypoints") for entry in categories}
        landmark_indices = {key: find_landmark_indices(value) for key, value in keypoint_names.items()}

        labels: dict[str, list[Label]] = {key: [] for key in _index_by_id(images, "images")}
        for index, annotation in enumerate(annotations):
            with error_context(f"annotations[{index}]"):
                _resolve_reference(annotation, "image_id", labels).append(
                    _parse_label(annotation, class_indices, landmark_indices)
                )

        directories, image_index = _list_image_directories(file), ImageIndex(file.parent)
        photos = []
        for index, (image, image_labels) in enumerate(zip(images, labels.values(), strict=True)):
            with error_context(f"images[{index}]"):
                header = read_header(
                    _find_image(str(_get_field(image, "file_name")), directories, image_index)
                )
                width, height = (round(parse_number(image.get(key) or 0)) for key in ("width", "height"))
                photos.append(make_photo(header, image_labels, (width, height)))
        return pool([LabelledSet(tuple(names.values()), photos)])


def to_coco(labelled: LabelledSet, directory: Path) -> dict[str, Any]:
    """Returns the COCO document. Ids count from 1, in order, and file names are relative to `directory`."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id, photo in enumerate(labelled.photos, 1):
        name = _make_relative(make_absolute(photo.file), make_absolute(directory))
        images.append(
            {"id": image_id, "file_name": name, "width": int(photo.width), "height": int(photo.height)}
        )
        for index in range(len(photo.boxes)):
            annotations.append(
                {"id": len(annotations) + 1, "image_id": image_id, **_format_annotation(photo, index)}
            )
    with_landmarks = {annotation["category_id"] for annotation in annotations if "keypoints" in annotation}
    categories = [
        {"id": index, "name": name, **({"keypoints": LANDMARK_NAMES} if index in with_landmarks else {})}
        for index, name in enumerate(labelled.class_names, 1)
    ]
    return {"info": {}, "images": images, "annotations": annotations, "categories": categories}


def write_coco(labelled: LabelledSet, path: Path) -> None:
    """Writes `labelled` to `path` atomically, creating its directory. File names are relative to that."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, json.dumps(to_coco(labelled, path.parent), allow_nan=False).encode("ascii"))


def _has_coco_keys(file: Path) -> bool:
    """Does not parse, so that a corrupt label file is reported and not skipped."""
    data = file.read_bytes().replace(b"\0", b"")  # UTF-16 then reads as ASCII.
    return b'"images"' in data and (b'"file_name"' in data or b'"annotations"' in data)


def _get_field(entry: Any, key: str) -> Any:
    if not isinstance(entry, dict) or entry.get(key) is None:
        raise ValueError(f'"{key}" is missing')
    return entry[key]


def _get_list(document: Any, key: str) -> list[Any]:
    if not isinstance(document, dict) or not isinstance(document.get(key), list):
        raise ValueError(f'not COCO labels: there is no list of "{key}"')
    return document[key]


def _index_by_id(entries: list[Any], list_name: str) -> dict[str, Any]:
    """Keys are strings, because some tools write the same id as both 7 and "7"."""
    by_id: dict[str, Any] = {}
    for index, entry in enumerate(entries):
        with error_context(f"{list_name}[{index}]"):
            if by_id.setdefault(str(_get_field(entry, "id")), entry) is not entry:
                raise ValueError(f"the id {entry['id']!r} is used twice")
    return by_id


def _resolve_reference(annotation: Any, key: str, targets: dict[str, Any]) -> Any:
    if str(_get_field(annotation, key)) not in targets:
        raise ValueError(f'"{key}" is {annotation[key]!r}, which is not an id in the file')
    return targets[str(annotation[key])]


def _parse_label(
    annotation: Any, class_indices: dict[str, int], landmark_indices: dict[str, list[int] | None]
) -> Label:
    box = _get_field(annotation, "bbox")
    if not isinstance(box, list) or len(box) != 4:
        raise ValueError(f'"bbox" is {box!r:.60}; expected [x, y, width, height]')
    x, y, width, height = map(parse_number, box)
    distance = annotation.get("distance")
    is_unknown = distance in (None, "") or (isinstance(distance, float) and math.isnan(distance))
    return Label(
        (x, y, x + width, y + height),
        _resolve_reference(annotation, "category_id", class_indices),
        any(parse_number(annotation.get(flag) or 0) for flag in ("iscrowd", "ignore")),
        math.nan if is_unknown or parse_number(distance) < 0 else parse_number(distance),
        _parse_landmarks(
            annotation.get("keypoints"), _resolve_reference(annotation, "category_id", landmark_indices)
        ),
    )


def _parse_landmarks(keypoints: Any, indices: list[int] | None) -> np.ndarray | None:
    """Returns None for any other kind of keypoints, such as COCO's 17 body joints."""
    if indices is None or not isinstance(keypoints, list) or len(keypoints) != 3 * LANDMARK_COUNT:
        return None
    return parse_keypoints([parse_number(value) for value in keypoints])[indices]


def _list_image_directories(file: Path) -> list[Path]:
    """Returns the usual image directories for a file like annotations/instances_val2017.json, in order."""
    parent, split = file.parent, file.stem.rpartition("_")[2]
    root = ImageIndex(parent).root
    subdirectories = (split, f"images/{split}", f"{split}/images", "images", "photos", "data", "")
    directories = [parent, parent.resolve(), *(root / name for name in subdirectories)]
    return [directory for directory in dict.fromkeys(directories) if directory.is_dir()]


def _find_image(name: str, directories: list[Path], image_index: ImageIndex) -> Path:
    for directory in directories:
        for variant in (name, parse_path(name)):
            if (file := make_absolute(directory / variant)).is_file():
                return file
    return image_index.find_image(parse_path(name))


def _make_relative(file: Path, directory: Path) -> str:
    if file.is_relative_to(directory):
        return file.relative_to(directory).as_posix()
    if file.drive != directory.drive:
        return file.as_posix()
    return Path(os.path.relpath(file, directory.resolve())).as_posix()


def _format_annotation(photo: Photo, index: int) -> dict[str, Any]:
    # The shortest decimals that give the same float32s, subtracted exactly.
    x1, y1, x2, y2 = (Decimal(str(value)) for value in photo.boxes[index])
    distance = float(photo.distances[index])
    return {
        "category_id": int(photo.classes[index]) + 1,
        "bbox": [float(value) for value in (x1, y1, x2 - x1, y2 - y1)],
        "area": float((x2 - x1) * (y2 - y1)),
        "iscrowd": int(photo.ignored[index]),
        **({} if math.isnan(distance) else {"distance": distance}),
        **_format_keypoints(photo.landmarks[index]),
    }


def _format_keypoints(landmarks: np.ndarray) -> dict[str, Any]:
    present = np.isfinite(landmarks).all(axis=1)
    if not present.any():
        return {}
    keypoints: list[float] = []
    for (x, y), is_present in zip(landmarks, present, strict=True):
        keypoints += (float(str(x)), float(str(y)), 2) if is_present else (0, 0, 0)
    return {"keypoints": keypoints, "num_keypoints": int(present.sum())}
