"""Real checkpoints, against the results recorded from their own code."""

import json

import numpy as np
import pytest

from snellen_train.dfqa.weights import load_network
from snellen_train.ra_yolo import storage
from snellen_train.ra_yolo.detect import find_candidates

from . import images, reference
from .bounds import BOX_BOUNDS, RESIZED_BOUND, SCORE_BOUNDS, DetectionTable, assert_same_boxes

THRESHOLDS = {"yolov5n": 0.25, "yolov5n-v6.0": 0.25, "ra-yolo-untrained": 0.1}


def read_records(test_data, name):
    lines = [json.loads(line) for line in (test_data / "parity" / f"{name}.jsonl").read_text().splitlines()]
    assert lines
    return [test_data / "parity" / line["file"] for line in lines], lines


def assert_same_results(results, expected, bound, threshold):
    for result, record in zip(results, expected, strict=True):
        assert (result["width"], result["height"]) == (record["width"], record["height"])
        assert result["scales"] == record.get("scales", 3)
        assert_same_boxes(
            DetectionTable.from_json(result), DetectionTable.from_json(record), bound, threshold
        )


@pytest.mark.parametrize("name", THRESHOLDS)
def test_the_pytorch_reference_gives_the_recorded_boxes(test_data, convert_checkpoint, name):
    network = storage.load(convert_checkpoint(name))
    for file, record in zip(*read_records(test_data, name), strict=True):
        boxes = (
            find_candidates(network, images.read_rgb(file), max_side=0)
            .filter_by_confidence(THRESHOLDS[name])
            .suppress()
        )
        actual = DetectionTable.from_reference(
            boxes.clip(record["width"], record["height"]), network.layout.class_names
        )
        assert len(actual.labels) == len(record["detections"])
        assert_same_boxes(actual, DetectionTable.from_json(record), BOX_BOUNDS["fp32"], threshold=0)


def test_the_pytorch_reference_gives_the_recorded_scores(test_data, convert_checkpoint):
    files, expected = read_records(test_data, "dfqa-untrained")
    actual = reference.compute_scores(
        load_network(convert_checkpoint("dfqa-untrained")), list(map(images.read_rgb, files))
    )
    assert actual == pytest.approx([record["score"] for record in expected], abs=1e-5)


@pytest.mark.parametrize(
    ("name", "precision"),
    [*((name, "fp32") for name in THRESHOLDS), ("yolov5n", "accurate"), ("yolov5n-v6.0", "accurate")],
)
def test_boxes(engine, test_data, convert_checkpoint, name, precision):
    files, expected = read_records(test_data, name)
    options = {"model": convert_checkpoint(name), "precision": precision, "confidence": THRESHOLDS[name]}
    results = engine.detect_on_one_and_two_threads(files, **options)
    assert_same_results(results, expected, BOX_BOUNDS[precision], THRESHOLDS[name])


@pytest.mark.parametrize("precision", BOX_BOUNDS)
def test_boxes_of_resized_photos(engine, test_data, convert_checkpoint, precision):
    files, expected = read_records(test_data, "yolov5n-resized")
    results = engine.detect_on_one_and_two_threads(
        files, model=convert_checkpoint("yolov5n"), precision=precision
    )
    assert_same_results(results, expected, RESIZED_BOUND, 0.25)


@pytest.mark.parametrize("precision", SCORE_BOUNDS)
def test_scores(engine, test_data, convert_checkpoint, precision):
    files, expected = read_records(test_data, "dfqa-untrained")
    options = {"model": convert_checkpoint("dfqa-untrained"), "precision": precision}
    actual = engine.score(files, threads=1, **options)
    assert actual == pytest.approx([record["score"] for record in expected], abs=SCORE_BOUNDS[precision])
    assert engine.score(files, threads=2, **options) == actual
    assert engine.score(files[:1], threads=2, **options) == actual[:1]


def test_a_half_detector_matches_its_rounded_weights(engine, test_data, convert_checkpoint):
    model, file = convert_checkpoint("yolov5n", half=True), test_data / "parity/photos/coco-4134.png"
    network = storage.load(model)
    (result,) = engine.detect([file], model=model, precision="fp32", **reference.make_candidate_options(0.1))
    assert result["detections"]
    boxes = find_candidates(network, images.read_rgb(file), max_side=0)
    reference.assert_same_candidates(result, boxes, network.layout.class_names, BOX_BOUNDS["fp32"], 0.1)


def test_a_half_scorer_matches_its_rounded_weights(engine, test_data, convert_checkpoint):
    model, (files, _) = (
        convert_checkpoint("dfqa-untrained", half=True),
        read_records(test_data, "dfqa-untrained"),
    )
    expected = reference.compute_scores(load_network(model), list(map(images.read_rgb, files)))
    actual = engine.score(files, model=model, precision="fp32")
    assert np.abs(actual - expected).max() <= SCORE_BOUNDS["fp32"]
