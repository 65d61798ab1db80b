"""The error bounds of `accurate` and `fast` for trained detectors, on labelled photos and extreme images."""

import functools
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from snellen_train.labels import read_labels, with_classes
from snellen_train.labels.matching import Matcher
from snellen_train.ra_yolo.detect import find_candidates

from . import images, reference
from .bounds import BOX_BOUNDS, FAST_AP50_BOUND, DetectionTable
from .engine import ROOT

AP_THRESHOLD = 0.01
CALIBRATION_PHOTO_COUNT = 24
EVALUATION_PHOTO_COUNT = 228
# Every instruction set is compared box by box on one photo in this many.
PHOTO_STEP = 8


def compute_person_ap50(matcher, tables):
    rows = [np.column_stack([*table[:2], np.where(table.labels == "person", 0, -1)]) for table in tables]
    return matcher.match(rows).precisions.item()


@pytest.fixture(scope="module")
def load_case(test_data, convert_checkpoint, default_engine, tmp_path_factory):
    """Returns a calibrated model, with photos and PyTorch's results for them."""

    @functools.cache
    def load(model_name, set_name):
        labelled, directory = read_labels(test_data / "people" / set_name), tmp_path_factory.mktemp(set_name)
        photos = labelled.photos[:EVALUATION_PHOTO_COUNT]
        if model_name == "shipped":
            model = ROOT / "weights/ra-yolo-nano.gguf"
        else:
            held_out = labelled.photos[EVALUATION_PHOTO_COUNT:][-CALIBRATION_PHOTO_COUNT:]
            samples, output = [photo.file for photo in held_out], directory / "calibrated.gguf"
            model = default_engine.calibrate(convert_checkpoint(model_name), samples, output, max_side=0)
        network = reference.load_single_level_detector(model)
        class_names = network.layout.class_names
        pixels = [images.read_rgb(photo.file) for photo in photos]
        boxes = [
            find_candidates(network, rgb, max_side=0).filter_by_confidence(AP_THRESHOLD) for rgb in pixels
        ]
        tables = [
            DetectionTable.from_reference(item.suppress().clip(photo.width, photo.height), class_names)
            for item, photo in zip(boxes, photos, strict=True)
        ]
        matcher = Matcher(with_classes(replace(labelled, photos=photos), ["person"]))
        return SimpleNamespace(
            model=model,
            class_names=class_names,
            files=images.write_bmps(directory, pixels),
            boxes=boxes,
            matcher=matcher,
            reference_ap50=compute_person_ap50(matcher, tables),
        )

    return load


@pytest.fixture(scope="module")
def extreme_case(convert_checkpoint, tmp_path_factory):
    network = reference.load_single_level_detector(convert_checkpoint("yolov5n"))
    pixels = images.make_extreme_images(256, 192)
    return SimpleNamespace(
        class_names=network.layout.class_names,
        files=images.write_bmps(tmp_path_factory.mktemp("extremes"), pixels),
        boxes=[find_candidates(network, rgb, max_side=0) for rgb in pixels],
    )


def assert_accurate_boxes(engine, case, step):
    options = {"model": case.model, "precision": "accurate", "overview": 0}
    results = engine.detect(case.files[::step], **options, **reference.make_candidate_options(0.1))
    assert any(result["detections"] for result in results)
    for result, boxes in zip(results, case.boxes[::step], strict=True):
        # A box whose two best classes nearly tie may change its label. AP50 checks the labels.
        reference.assert_same_candidates(
            result, boxes, case.class_names, BOX_BOUNDS["accurate"], 0.1, labels=False
        )


def assert_ap50(engine, case, precision):
    options = {"precision": precision, "confidence": AP_THRESHOLD, "max_side": 0, "overview": 0}
    results = engine.detect(case.files, model=case.model, **options)
    actual = compute_person_ap50(case.matcher, map(DetectionTable.from_json, results))
    print(f"person AP50: {actual:.4f} in {precision}, {case.reference_ap50:.4f} in PyTorch")
    assert case.reference_ap50 > 0.4
    assert actual >= case.reference_ap50 - FAST_AP50_BOUND


@pytest.mark.parametrize("set_name", ["coco", "kitti"])
def test_accurate_boxes_on_every_photo(default_engine, load_case, set_name):
    assert_accurate_boxes(default_engine, load_case("yolov5n", set_name), step=1)


@pytest.mark.parametrize("set_name", ["coco", "kitti"])
def test_accurate_boxes(engine, load_case, set_name):
    assert_accurate_boxes(engine, load_case("yolov5n", set_name), PHOTO_STEP)


def test_fast_ap50(engine, load_case):
    assert_ap50(engine, load_case("yolov5n", "coco"), "fast")


@pytest.mark.parametrize(
    ("model_name", "set_name", "precision"),
    [("yolov5n", "coco", "accurate"), ("yolov5n", "kitti", "fast"), ("shipped", "coco", "fast")],
)
def test_ap50_on_the_default_instruction_set(default_engine, load_case, model_name, set_name, precision):
    assert_ap50(default_engine, load_case(model_name, set_name), precision)


def test_fast_does_not_depend_on_the_thread_count(engine, load_case):
    case = load_case("yolov5n", "coco")
    results = engine.detect_on_one_and_two_threads(case.files[:3], model=case.model, precision="fast")
    assert any(result["detections"] for result in results)


@pytest.mark.parametrize("precision", BOX_BOUNDS)
def test_boxes_on_extreme_images(engine, convert_checkpoint, extreme_case, precision):
    """These images have no objects, so the threshold is 0 and the 200 most confident boxes are compared."""
    options = reference.make_candidate_options(0) | {"max_detections": 200, "precision": precision}
    results = engine.detect(extreme_case.files, model=convert_checkpoint("yolov5n"), **options)
    for result, boxes in zip(results, extreme_case.boxes, strict=True):
        assert len(result["detections"]) == 200
        names, threshold = extreme_case.class_names, result["detections"][-1]["confidence"]
        reference.assert_same_candidates(result, boxes, names, BOX_BOUNDS[precision], threshold, labels=False)


@pytest.mark.parametrize("set_name", ["coco", "kitti"])
def test_fast_has_no_false_positive_on_extreme_images(engine, load_case, extreme_case, set_name):
    model = load_case("yolov5n", set_name).model
    results = engine.detect(extreme_case.files, model=model, precision="fast", max_side=0)
    is_empty = [boxes.confidences.max() < 0.1 for boxes in extreme_case.boxes]
    assert sum(is_empty) >= 8
    assert not [
        result for result, empty in zip(results, is_empty, strict=True) if empty and result["detections"]
    ]
