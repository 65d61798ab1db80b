"""Members of the detector's family that no checkpoint covers, with random weights."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from snellen_train.ra_yolo import storage
from snellen_train.ra_yolo.detect import find_candidates, make_letterbox
from snellen_train.ra_yolo.layout import ra_yolo, yolov5
from snellen_train.ra_yolo.presets import PICO
from snellen_train.ra_yolo.untrained import create_untrained_network

from . import images, reference
from .bounds import BOX_BOUNDS, DetectionTable, assert_same_boxes

THRESHOLD = 0.05
NAMES = ("person", "face", "rider")
HEIGHTS = (100, 160)
# Heights on each side of both scale thresholds. Most need padding, some by an odd number of pixels.
SIZES = ((171, 99), (128, 100), (75, 160), (203, 161))
SMALL = ra_yolo(NAMES, width=0.125, scale_heights=HEIGHTS)
LAYOUTS = {
    "sppf-at-five-scales": SMALL,
    "sppf-nowhere": replace(SMALL, sppf_levels=()),
    "sppf-at-every-count": replace(SMALL, sppf_levels=(4, 5, 6)),
    "other-skips": replace(SMALL, skips=("csp", "down", "down", "csp")),
    "five-fixed-scales": replace(SMALL, scale_heights=()),
    "odd-channels": replace(SMALL, widths=(5, 14, 22, 38, 66, 102), sppf_levels=(4, 5, 6)),
    "deep": replace(SMALL, depths=(2, 4, 6, 3, 2), neck_depth=3),
    "one-class-two-anchors": replace(SMALL, class_names=("face",), anchors=SMALL.anchors[:20]),
    "overview": replace(SMALL, overview=48, confidences=(0.5, 0.25, 0.75)),
    "yolov5-p6": yolov5(NAMES, p6=True),
    "yolov5-width-0.375": yolov5(NAMES, width=0.375, depth=0.67),
    # Without `object_sizes`, the engine runs one level, as the reference does.
    "pico": replace(PICO, class_names=("face",), has_landmarks=True, object_sizes=()),
    "leaky-relu-stride-4": replace(SMALL, stem_stride=4, activation="leaky_relu", leaky_relu_slope=0.125),
    "landmarks-and-overview": replace(SMALL, has_landmarks=True, overview=48),
}


@pytest.fixture(scope="module", params=LAYOUTS)
def case(request, tmp_path_factory):
    layout, directory = LAYOUTS[request.param], tmp_path_factory.mktemp("layout")
    # The samples are padded by different amounts, so that the batch norm statistics include grey borders.
    samples = [images.make_noise(256 - 8 * n, 192 - 8 * (3 * n % 8), seed=100 + n) for n in range(8)]
    network = create_untrained_network(
        layout,
        torch.cat(
            [
                make_letterbox(rgb, replace(SMALL, stem_stride=layout.stem_stride), 0, 5).images
                for rgb in samples
            ]
        ),
    )
    storage.save(network, directory / "model.gguf")
    photos = [images.make_noise(*size, seed) for seed, size in enumerate(SIZES)]
    boxes = [find_candidates(network, rgb, max_side=0) for rgb in photos]
    assert all(len(item.filter_by_confidence(THRESHOLD + 0.01).classes) for item in boxes)
    files, model = images.write_bmps(directory, photos), directory / "model.gguf"
    return SimpleNamespace(
        layout=layout, network=network, model=model, photos=photos, files=files, boxes=boxes
    )


@pytest.mark.parametrize("precision", BOX_BOUNDS)
def test_candidates(engine, case, precision):
    options = {"model": case.model, "precision": precision, **reference.make_candidate_options(THRESHOLD)}
    results = engine.detect_on_one_and_two_threads(case.files, **options)
    scales = [3, 4, 4, 5] if case.layout.scale_heights else [len(case.layout.levels)] * 4
    assert [result["scales"] for result in results] == scales
    for result, boxes in zip(results, case.boxes, strict=True):
        # Random weights leave many near ties between classes, which a lower precision may break either way.
        names, bound, labels = case.layout.class_names, BOX_BOUNDS[precision], precision == "fp32"
        reference.assert_same_candidates(result, boxes, names, bound, THRESHOLD, labels=labels)


@pytest.mark.parametrize("case", ["sppf-at-every-count"], indirect=True)
@pytest.mark.parametrize("scales", [3, 4, 5])
def test_an_explicit_scale_count_overrides_the_height(default_engine, case, scales):
    options = {"model": case.model, "precision": "fp32", "confidence": THRESHOLD, "iou": 0.3}
    (result,) = default_engine.detect(case.files[1:2], scales=scales, **options)
    boxes = (
        find_candidates(case.network, case.photos[1], scales=scales)
        .filter_by_confidence(THRESHOLD)
        .suppress(0.3)
    )
    expected = DetectionTable.from_reference(boxes.clip(*SIZES[1]), NAMES)
    assert result["scales"] == scales
    assert_same_boxes(DetectionTable.from_json(result), expected, BOX_BOUNDS["fp32"], THRESHOLD)


def test_the_reference_reads_back_what_it_wrote(case):
    loaded = storage.load(case.model)
    assert loaded.layout == case.layout
    boxes = find_candidates(loaded, case.photos[-1], max_side=0)
    assert torch.allclose(boxes.confidences, case.boxes[-1].confidences, atol=1e-4)
