"""Detects the label format of a data set."""

from pathlib import Path

from . import coco, mot, voc, yolo
from .paths import make_absolute, walk_files
from .sets import LabelledSet


def read_labels(path: Path) -> LabelledSet:
    """Reads a COCO .json, a YOLO data.yaml, or a directory of COCO, YOLO, VOC or MOTChallenge labels.

    Splits and sequences under a directory are merged. Raises ValueError, with the file, location and cause.
    """
    path = make_absolute(path)
    if not path.exists():
        raise ValueError(f"{path}: no such file or directory")
    if path.is_dir():
        labelled = _read_directory(path)
    elif path.suffix.lower() == ".json":
        labelled = coco.read_file(path)
    elif path.suffix.lower() in (".yaml", ".yml"):
        labelled = yolo.read_file(path)
    else:
        raise ValueError(f"{path}: expected a COCO .json, a YOLO data.yaml or a directory")
    if not labelled.photos:
        raise ValueError(f"{path}: found no images with COCO, YOLO, VOC or MOTChallenge labels")
    return labelled


def _read_directory(directory: Path) -> LabelledSet:
    files = list(walk_files(directory))
    layouts = {
        "MOTChallenge": mot.read_directory(files),
        "COCO": coco.read_directory(files),
        "VOC": voc.read_directory(directory, files),
        "YOLO": yolo.read_directory(directory, files),
    }
    present = {name: labelled for name, labelled in layouts.items() if labelled.photos}
    # A converted set often keeps its old labels. The formats are listed in order of detail.
    if len({_collect_labelled_files(labelled) for labelled in present.values()}) > 1:
        raise ValueError(
            f"{directory}: holds {' and '.join(present)} labels that differ; pass a file or subdirectory"
        )
    return next(iter(present.values()), LabelledSet((), []))


def _collect_labelled_files(labelled: LabelledSet) -> frozenset[Path]:
    return frozenset(photo.file for photo in labelled.photos if not photo.ignored.all())
