"""Converts a pickled YOLOv5 or RA-YOLO model."""

import math
from typing import Any

import numpy as np

from .errors import ConversionError
from .model_file import DETECTOR, ModelFile
from .module import Module
from .yolo_layers import LayerParser
from .yolo_padding import equalise_sppf_width
from .yolo_settings import DEFAULT_MAX_SIDE, make_detector_settings, parse_class_names, strides_to_levels

_SUPPORTED_LAYERS = {"Conv", "C3", "SPPF", "Upsample", "Concat", "Detect", "DetectRAYOLO"}
_OTHER_NETWORKS = {
    "Segment": "a segmentation model",
    "Classify": "a classification model",
    "Focus": "a YOLOv5 from before v6.0",
    "IDetect": "a YOLOv7",
    "IAuxDetect": "a YOLOv7",
}
_MAX_SIZE = 2**31 - 1


def convert_yolo(model: Module) -> ModelFile:
    """Raises ConversionError, naming the layer, if `model` is outside the supported family."""
    layers = model.get_child("model").list_children()
    _check_layer_classes(layers)
    detect = layers[-1]
    levels = strides_to_levels(detect.read_tensor("stride").tolist())
    anchors = _read_anchors(detect, levels)
    class_names = parse_class_names(model.get_attribute("names"), detect.get_attribute("nc"))

    parser = LayerParser(layers)
    parser.parse_backbone(levels[-1])
    parser.parse_top_down(levels)
    parser.parse_bottom_up(levels)
    parser.parse_heads(levels, output_count=anchors.shape[1] * (5 + len(class_names)))
    equalise_sppf_width(parser.blocks.convolutions, levels[-1])

    settings = make_detector_settings(class_names, levels, anchors, parser.skips, parser.blocks.activation)
    if detect.class_name == "DetectRAYOLO":
        scale_heights = _read_scale_heights(model, detect, levels)
        settings |= {"max_side": 0, "enlarge": False, "scale_heights": scale_heights}
        parser.check_tile(levels[2])
        parser.check_tile(levels[3])
    else:
        settings["max_side"] = _read_image_size(model.checkpoint.root, stride=2 ** levels[-1])
    return ModelFile(DETECTOR, settings, parser.blocks.convolutions)


def _check_layer_classes(layers: list[Module]) -> None:
    for layer in layers:
        if layer.class_name in _OTHER_NETWORKS:
            raise layer.make_error(f"is not supported: this is {_OTHER_NETWORKS[layer.class_name]}")
    part = "backbone"
    for layer in layers:
        if layer.class_name == "Upsample":
            part = "neck or head"
        if layer.class_name not in _SUPPORTED_LAYERS:
            raise layer.make_error(
                f"is not supported: this model has another {part}; "
                "expected Conv, C3, SPPF, Upsample or Concat"
            )
    if not layers or not layers[-1].class_name.startswith("Detect"):
        raise ConversionError("the model does not end in a Detect layer")


def _read_anchors(detect: Module, levels: range) -> np.ndarray:
    """Returns pixels. The checkpoint stores multiples of each head's stride."""
    anchors = detect.read_tensor("anchors")
    if anchors.ndim != 3 or anchors.shape[::2] != (len(levels), 2):
        raise detect.make_error(f"has anchors of shape {anchors.shape}; expected ({len(levels)}, N, 2)")
    return anchors * 2.0 ** np.array(levels)[:, None, None]


def _read_scale_heights(model: Module, detect: Module, levels: range) -> list[int]:
    if len(levels) != 5:
        raise detect.make_error(f"has {len(levels)} scales; an adaptive model needs 5")
    heights = [int(height) for height in model.get_attribute("scale_thresholds") or ()]
    if len(heights) != 2 or not 0 < heights[0] <= heights[1] <= _MAX_SIZE:
        raise model.make_error(f"has scale_thresholds {heights}; expected two ascending heights")
    return heights


def _read_image_size(root: Any, stride: int) -> int:
    """Returns the training size, from the options that YOLOv5's train.py saves beside the model."""
    options = root.get("opt") if isinstance(root, dict) else None
    options = getattr(options, "state", options)  # Some forks save the argparse.Namespace itself.
    size = options.get("imgsz") if isinstance(options, dict) else None
    if size is None:
        return DEFAULT_MAX_SIDE
    side = max(size) if isinstance(size, list | tuple) else size
    if not isinstance(side, int) or not 0 < side < _MAX_SIZE - stride:
        raise ConversionError(f"opt.imgsz is {size!r:.40}; expected a positive integer")
    # Training rounds the option up in the same way.
    return max(2, math.ceil(side / stride)) * stride
