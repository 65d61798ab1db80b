"""Accuracy, recall bins and the recommendation, on cases with known results."""

import math
from pathlib import Path

import numpy as np
import pytest

from snellen_study.accuracy import Evaluator
from snellen_study.bins import make_recall_bins
from snellen_study.classes import ClassMap
from snellen_study.engine import Detections
from snellen_study.plan import HEVC, JPEG, UNCOMPRESSED, Compression, Source
from snellen_study.recommendation import count_reached_bins, recommend_setting
from snellen_study.report import format_summary
from snellen_study.results import Results, Row
from snellen_train.labels import Photo


def make_photo(boxes, ignored=(), distances=math.nan):
    count = len(boxes)
    flags, metres = np.isin(np.arange(count), ignored), np.broadcast_to(distances, count)
    return Photo(Path("a.jpg"), 4000, 200, np.float32(boxes), np.zeros(count, np.int64), flags, metres)


def make_box(index, height=10):
    return [20 * index, 0, 20 * index + 10, height]


def score(labelled, detections, size=(4000, 200)):
    table = np.float32([[*box, confidence] for _, box, confidence in detections]).reshape(-1, 5)
    evaluator = Evaluator([Source(labelled, 0)], ClassMap([["pedestrian", "person"]]), confidence=0.25)
    return evaluator.evaluate([(Detections(3, [label for label, _, _ in detections], table), size)])


def test_accuracy():
    detections = [
        ("car", make_box(9), 0.99),  # Not a class that is scored.
        ("person", make_box(0), 0.95),  # On an ignored box.
        ("Person", make_box(1), 0.9),
        ("person", make_box(2), 0.2),  # Counts for precision, and is too weak for recall.
        ("person", make_box(3, height=4), 0.1),  # IoU 0.4.
    ]
    accuracy = score(make_photo([make_box(index) for index in range(5)], ignored=[0]), detections)
    # Precision is 1 up to a recall of 2/4 or 3/4, and is sampled at 101 recalls.
    assert (accuracy.ap50, accuracy.ap30) == pytest.approx((51 / 101, 76 / 101))
    assert accuracy.is_found[1:].tolist() == [True, False, False, False]


def test_boxes_go_back_to_the_photos_pixels():
    assert score(
        make_photo([[400, 100, 800, 200]]), [("person", [100, 50, 200, 100], 0.9)], (1000, 100)
    ).is_found[0]


def test_a_crowd_of_more_than_100_can_all_be_found():
    boxes = [make_box(index) for index in range(150)]
    assert score(make_photo(boxes), [("person", box, 0.9) for box in boxes]).ap50 == pytest.approx(1)


def test_no_detections():
    assert score(make_photo([make_box(0)]), [])[:2] == (0, 0)


def test_distance_bins_hold_only_scored_boxes_with_a_distance():
    labelled = make_photo([make_box(0)] * 5, ignored=[4], distances=[5, 10, 45, math.nan, 25])
    bins = make_recall_bins([labelled], [10, 20, 30]).items
    assert [(recall_bin.reach, recall_bin.count) for recall_bin in bins] == [
        ("to 10 m", 1),
        ("to 20 m", 1),
        ("past 30 m", 1),
    ]


def test_without_distances_the_tallest_come_first():
    bins = make_recall_bins([make_photo([make_box(0, height) for height in (20, 30, 40)])])
    assert bins.quantity == "box height"
    assert [recall_bin.reach for recall_bin in bins.items] == [
        "down to 32 px",
        "down to 24 px",
        "below 24 px",
    ]


def make_row(resolution, compression, megabytes, ap50, recalls=(0.8, 0.4, 0)):
    return Row("model", resolution, compression, (3,), 1, megabytes, 30, ap50, ap50, 0.5, recalls, None)


def make_results(*rows):
    return Results(
        list(rows), make_recall_bins([make_photo([make_box(0)] * 3, distances=[5, 15, 25])], [10, 20])
    )


def test_the_recommendation():
    far = make_row(1, Compression(JPEG, 75), 0.3, 0.78)
    small = make_row(0.5, Compression(HEVC, 24), 0.1, 0.73, recalls=(0.8, 0.2, 0))
    study = make_results(
        make_row(1, UNCOMPRESSED, 6, 0.8),
        make_row(1, Compression(HEVC, 24), 0.4, 0.79),
        make_row(1, Compression(HEVC, 38), 0.09, 0.6),
        make_row(1, Compression(HEVC, 51), 0.01, 0.8),  # Noise.
        far,
        make_row(0.5, UNCOMPRESSED, 1.5, 0.75),
        small,
        make_row(0.25, UNCOMPRESSED, 0.02, 0.3),
    )
    recommendation = recommend_setting(study, 0.9)
    assert (recommendation.smallest, recommendation.by_resolution) == (small, [far, small])
    assert recommendation.by_reach == [("to 10 m", small), ("to 20 m", far)]
    assert "HEVC QP 24: 0.1 MB" in format_summary(study, recommendation)
    assert format_summary(study, recommendation).endswith("90% of the recall to 10 m.")


def test_an_easy_bin_where_nothing_is_found_does_not_end_the_reach():
    reference = make_row(1, UNCOMPRESSED, 6, 0.8, recalls=(0, 0.5, 0))
    assert count_reached_bins(reference, reference, 0.9) == 2


def test_a_model_that_finds_nothing_has_no_recommendation():
    assert recommend_setting(make_results(make_row(1, UNCOMPRESSED, 6, 0)), 0.9) is None
