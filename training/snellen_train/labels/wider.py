"""WIDER FACE: WIDER_SPLIT/images/EVENT/NAME.jpg, with the boxes in wider_face_split/wider_face_SPLIT.mat."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from .images import read_header
from .matching import Matcher
from .sets import Label, LabelledSet, make_photo

MIN_FACE_HEIGHT = 32
MIN_CONFIDENCE = 0.03


def read_wider(directory: Path, split: str = "val") -> LabelledSet:
    """Reads the images of `split` that are present. Faces that are marked invalid are ignored.

    Raises OSError if the label file is missing, and ValueError if no image is present.
    """
    with (directory / "wider_face_split" / f"wider_face_{split}.mat").open("rb") as stream:
        document = loadmat(stream)
    image_directory = directory / f"WIDER_{split}" / "images"
    columns = (
        document[key][:, 0] for key in ("event_list", "file_list", "face_bbx_list", "invalid_label_list")
    )
    photos = []
    for event, *event_columns in zip(*columns, strict=True):
        for name, boxes, invalid in zip(*(column[:, 0] for column in event_columns), strict=True):
            if (file := image_directory / event.item() / f"{name.item()}.jpg").is_file():
                labels = [
                    Label((x, y, x + width, y + height), 0, bool(is_invalid))
                    for (x, y, width, height), is_invalid in zip(boxes.tolist(), invalid.flat, strict=True)
                ]
                photos.append(make_photo(read_header(file), labels))
    if not photos:
        raise ValueError(f"{image_directory} has none of the images that the labels list")
    return LabelledSet(("face",), photos)


def compute_wider_ap50(labelled: LabelledSet, tables: Iterable[np.ndarray]) -> float:
    """Returns AP50 on faces at least MIN_FACE_HEIGHT pixels high. `tables` is for `Matcher`."""
    return Matcher(labelled, MIN_FACE_HEIGHT, recall_steps=1000).match(tables).precisions.item()
