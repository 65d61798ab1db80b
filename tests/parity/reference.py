"""PyTorch's results, and the comparison of the engine's candidates with them."""

from dataclasses import replace

import numpy as np
import torch

from snellen_train.dfqa.network import normalize_pixels
from snellen_train.ra_yolo import storage
from snellen_train.ra_yolo.detect import MAX_CANDIDATES

from .bounds import DetectionTable, assert_each_has_match


@torch.inference_mode()
def compute_scores(network, faces):
    batches = torch.from_numpy(np.stack(faces)).split(32)
    return torch.cat([network.eval()(normalize_pixels(batch)) for batch in batches]).numpy()


def make_candidate_options(threshold):
    """Disables NMS, which would turn a tiny error at a near tie into a different box."""
    return {"confidence": threshold, "iou": 1, "max_side": 0, "max_detections": MAX_CANDIDATES}


def assert_same_candidates(result, boxes, class_names, bound, threshold, *, labels=True):
    """`result` is from `make_candidate_options(threshold)`, and `boxes` extend below the threshold."""
    near = boxes.filter_by_confidence(threshold - bound.confidence).clip(result["width"], result["height"])
    actual, expected = DetectionTable.from_json(result), DetectionTable.from_reference(near, class_names)
    assert_each_has_match(actual, expected, bound, f"{result['file']}: the engine's", labels=labels)
    confident = expected.filter_by_confidence(threshold + bound.confidence)
    assert_each_has_match(confident, actual, bound, f"{result['file']}: PyTorch's", labels=labels)
    if boxes.landmarks.shape[1]:
        _assert_same_landmarks(result, boxes.filter_by_confidence(threshold - bound.confidence), bound)


def _assert_same_landmarks(result, boxes, bound):
    """A face's points have the bound of a box edge, relative to the longer side of the unclipped box."""
    sides = (boxes.corners[:, 2:] - boxes.corners[:, :2]).amax(1).numpy()
    tolerances = np.maximum(bound.pixels, bound.fraction * sides)
    corners = boxes.clip(result["width"], result["height"]).corners
    expected = torch.cat([corners, boxes.landmarks], 1).numpy()
    for detection in result["detections"]:
        assert bool(detection.get("landmarks")) == (detection["label"] == "face")
        if detection["label"] == "face":
            actual = np.concatenate([detection["box"], np.ravel(detection["landmarks"])])
            error = (np.abs(expected - actual).max(axis=1) / tolerances).min()
            assert error <= 1, f"{result['file']}: {detection} is {error:.2f} times the bound from PyTorch's"


def load_single_level_detector(path):
    """Loads the network without its overview, as the option `overview=0` runs it."""
    network = storage.load(path)
    network.layout = replace(network.layout, overview=None)
    return network
