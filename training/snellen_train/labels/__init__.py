"""Detection labels: reads COCO, YOLO, VOC and MOTChallenge, and writes COCO."""

from .coco import write_coco
from .layouts import read_labels
from .sets import Label, LabelledSet, Photo, pool, with_classes

__all__ = ["Label", "LabelledSet", "Photo", "pool", "read_labels", "with_classes", "write_coco"]
