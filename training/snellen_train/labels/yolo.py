"""YOLO: a text file for each photo, with a row of `class x y width height` in fractions of its size."""

import functools
import logging
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from .images import read_header
from .landmarks import LANDMARK_COUNT, parse_keypoints
from .paths import (
    DirectoryCache,
    filter_by_suffix,
    is_image,
    make_absolute,
    parse_path,
    replace_component,
    walk_files,
)
from .sets import Label, LabelledSet, Photo, make_photo, pool
from .text import error_context, parse_number, read_lines, read_rows, read_text, to_index

MAX_CLASSES = 100_000
_SAMPLED_ROW_COUNT = 100
_CLASS_LIST_NAMES = ("classes.txt", "classes.names", "obj.names", "_darknet.labels", "labels.txt")
_SUBDIRECTORY_NAME = re.compile(r"(?i)(images|labels|obj(_\w+)?|train(ing)?|val(id(ation)?)?|test(ing)?)\d*")


class ClassInfo(NamedTuple):
    names: tuple[str, ...] = ()  # Without names, classes are named by index.
    keypoint_shape: tuple[int, ...] = ()  # `kpt_shape`. Without it, a row longer than a box is a polygon.


def read_directory(directory: Path, files: list[Path]) -> LabelledSet:
    cache, root = DirectoryCache(), _find_root(directory)

    @functools.cache
    def find_nearest_classes(location: Path) -> ClassInfo:
        if classes := _find_classes(location, cache):
            return classes
        return find_nearest_classes(location.parent) if root in location.parents else ClassInfo()

    groups = defaultdict(list)
    for file in filter(is_image, files):
        groups[file.parent].append(file)
    parts = []
    for photos in groups.values():
        label_files = _find_label_files(photos, cache)
        # A directory without any label file is unlabelled, not a set of negatives.
        if label_file := next(filter(None, label_files.values()), None):
            parts.append(_read_photos(label_files, find_nearest_classes(label_file.parent)))
    return pool(parts)


def read_file(file: Path) -> LabelledSet:
    """Merges the splits that a data.yaml names."""
    settings = _read_yaml(file)
    classes, cache = _parse_classes(file, settings), DirectoryCache()
    parts = []
    for split in ("train", "val", "valid", "test"):
        entries = settings.get(split) or []
        for entry in map(str, entries if isinstance(entries, list) else [entries]):
            source = _resolve_path(
                entry, file.parent / parse_path(str(settings.get("path", ""))), file.parent
            )
            label_files = _find_label_files(list(_list_split_images(source)), cache) if source else {}
            if any(label_files.values()):
                parts.append(_read_photos(label_files, classes))
            else:  # Exporters name all three splits, whether or not they wrote them.
                logging.warning("%s: no labelled images at %s: %s", file, split, entry)
    return pool(parts)


def _read_yaml(file: Path) -> dict[str, Any]:
    try:
        # This loader leaves every scalar as text, so that classes named `no` or `007` keep their names.
        settings = yaml.load(read_text(file), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError(f"{file}: {' '.join(str(error).split())}") from error
    return settings if isinstance(settings, dict) else {}


def _parse_classes(file: Path, settings: dict[str, Any]) -> ClassInfo:
    names = settings.get("names")
    with error_context(file):
        if isinstance(names, dict):
            by_index = {
                _parse_class_index(parse_number(key), MAX_CLASSES): name for key, name in names.items()
            }
            names = [by_index.get(index, str(index)) for index in range(max(by_index, default=-1) + 1)]
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise ValueError(f"`names` is {names!r:.40}; expected a list of class names, or a map by index")
        shape = settings.get("kpt_shape", [])
        if not isinstance(shape, list) or len(shape) not in (0, 2):
            raise ValueError(f"`kpt_shape` is {shape!r}; expected [keypoint count, 2 or 3]")
        return ClassInfo(tuple(names), tuple(to_index(parse_number(size), "kpt_shape") for size in shape))


def _find_root(directory: Path) -> Path:
    """`directory` may be part of a data set, such as images/val, with the class names in an ancestor."""
    while _SUBDIRECTORY_NAME.fullmatch(directory.name):
        directory = directory.parent
    return directory


def _find_classes(directory: Path, cache: DirectoryCache) -> ClassInfo | None:
    entries = cache.get_entries(directory)
    yaml_files = filter(_has_names_key, filter_by_suffix(entries.values(), ".yaml", ".yml"))
    classes = {_parse_classes(file, _read_yaml(file)): file for file in yaml_files}
    if len(classes) > 1:
        raise ValueError(f"{' and '.join(map(str, classes.values()))} list different classes; pass one")
    class_lists = (
        ClassInfo(tuple(line for _, line in read_lines(entries[name])))
        for name in _CLASS_LIST_NAMES
        if name in entries
    )
    return next(iter(classes), None) or next(class_lists, None)


def _has_names_key(file: Path) -> bool:
    return any(line.lstrip("{\"'").startswith("names") for _, line in read_lines(file))


def _resolve_path(entry: str, base: Path, root: Path) -> Path | None:
    """`entry` is often a path on another machine, so each of its suffixes is also tried under `root`."""
    parts = parse_path(entry).parts
    tails = (root.joinpath(*parts[start:]) for start in range(len(parts)))
    return next((path for path in map(make_absolute, (base.joinpath(*parts), *tails)) if path.exists()), None)


def _list_split_images(source: Path) -> Iterator[Path]:
    if source.is_dir():
        yield from filter(is_image, walk_files(source))
        return
    for location, line in read_lines(source):
        if not (photo := _resolve_path(line, source.parent, source.parent)):
            raise ValueError(f"{location}: the image {line!r} does not exist")
        yield photo


def _find_label_files(photos: list[Path], cache: DirectoryCache) -> dict[Path, Path | None]:
    """Returns each image's label file: under labels/ instead of images/, or next to the image."""
    label_directories = {
        directory: replace_component(directory, ("images", "jpegimages"), "labels") or directory / "labels"
        for directory in {photo.parent for photo in photos}
    }
    return {
        photo: cache.find_entry(label_directories[photo.parent], f"{photo.stem}.txt")
        or cache.find_entry(photo.parent, f"{photo.stem}.txt")
        for photo in photos
    }


def _reject_undeclared_landmarks(label_files: list[Path]) -> None:
    """A box with five landmarks has as many numbers as a polygon of seven points."""
    rows = (row for file in label_files for _, row in read_rows(file))
    first_rows = list(islice(rows, _SAMPLED_ROW_COUNT))
    if len(first_rows) > 1 and all(len(row) == 5 + 2 * LANDMARK_COUNT for row in first_rows):
        raise ValueError(
            f"{label_files[0].parent}: every row has 14 numbers after the class, which may be a polygon or a "
            "box with five landmarks; add `kpt_shape: [5, 2]` to data.yaml, or [0, 0] for polygons"
        )


def _read_photos(label_files: dict[Path, Path | None], classes: ClassInfo) -> LabelledSet:
    if not classes.keypoint_shape:
        _reject_undeclared_landmarks([file for file in label_files.values() if file])
    photos = [_read_photo(photo, label_file, classes) for photo, label_file in label_files.items()]
    count = 1 + max(int(photo.classes.max(initial=-1)) for photo in photos)
    return LabelledSet(classes.names or tuple(map(str, range(count))), photos)


def _read_photo(photo: Path, label_file: Path | None, classes: ClassInfo) -> Photo:
    header = read_header(photo)
    labels = []
    for location, row in read_rows(label_file) if label_file else ():
        with error_context(location):
            corners = _parse_corners(row[1:5] if any(classes.keypoint_shape) else row[1:])
            box = [value * side for value, side in zip(corners, header.size * 2, strict=True)]
            class_index = _parse_class_index(row[0], len(classes.names) or MAX_CLASSES)
            landmarks = _parse_landmarks(row[5:], classes.keypoint_shape, header.size)
            labels.append(Label(box, class_index, landmarks=landmarks))
    return make_photo(header, labels)


def _parse_landmarks(values: list[float], shape: tuple[int, ...], size: tuple[int, int]) -> np.ndarray | None:
    """Returns pixels, or None if the row has no keypoints or they are not five face landmarks."""
    if shape not in ((LANDMARK_COUNT, 2), (LANDMARK_COUNT, 3)) or not values:
        return None
    # A detector's output ends with its confidence.
    if len(values) - (count := math.prod(shape)) not in (0, 1):
        raise ValueError(
            f"{len(values)} numbers follow the box; expected {count} for kpt_shape {list(shape)}"
        )
    points = parse_keypoints(values[:count])
    if (np.abs(points) > 2).any():
        raise ValueError(f"a keypoint coordinate is {np.nanmax(points):g}; expected 0 to 1")
    return points * size


def _parse_class_index(value: float, count: int) -> int:
    if to_index(value, "class") >= count:
        raise ValueError(f"the class is {value:g}; expected 0 to {count - 1}")
    return int(value)


def _parse_corners(values: list[float]) -> tuple[float, float, float, float]:
    if len(values) == 5:  # A detector's output ends with its confidence.
        values = values[:4]
    if len(values) < 4 or len(values) % 2:
        raise ValueError(f"{len(values)} numbers follow the class; expected a box of 4, or a polygon")
    if max(map(abs, values)) > 2:  # Some tools let a box extend past the image.
        raise ValueError(f"a coordinate is {max(values, key=abs):g}; expected a fraction of the image size")
    if len(values) == 4:
        x, y, width, height = values
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2
    return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
