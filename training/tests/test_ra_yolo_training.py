"""The detector's training, on bright rectangles that a few steps can learn."""

import copy
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from snellen_convert.model_file import read_model
from snellen_train.cli import main
from snellen_train.labels import LabelledSet, Photo, with_classes, write_coco
from snellen_train.optimizer import Optimizer
from snellen_train.ra_yolo import start, storage
from snellen_train.ra_yolo.detect import decode
from snellen_train.ra_yolo.evaluation import load_detector
from snellen_train.ra_yolo.hard_examples import HardExamples
from snellen_train.ra_yolo.label_table import CLASS, LANDMARKS, Role
from snellen_train.ra_yolo.layout import yolov5
from snellen_train.ra_yolo.loss import compute_loss
from snellen_train.ra_yolo.mosaic import MosaicPlanner
from snellen_train.ra_yolo.network import RaYolo
from snellen_train.ra_yolo.presets import NANO, PICO
from snellen_train.ra_yolo.rendering import Renderer, TileParameters, render_by_pixel, render_by_tile
from snellen_train.ra_yolo.settings import Settings
from snellen_train.ra_yolo.splits import choose_validation_photos
from snellen_train.ra_yolo.training import train
from snellen_train.ra_yolo.untrained import create_untrained_network

ROOT = Path(__file__).parents[2]
PORTRAIT = ROOT / "samples" / "photos" / "collins.jpg"
NAMES = ("pedestrian", "face")
SMALL = replace(NANO, class_names=NAMES, widths=(8, 8, 16, 16, 16, 16), depths=(1,) * 5)
SMALL_PICO = replace(PICO, class_names=("face",), widths=(8, 8, 16, 16, 16), has_landmarks=True)
QUICK = Settings(steps=2, megapixels=0.02, validations=0, device="cpu")
CPU = torch.device("cpu")
IMAGES = torch.rand(2, 3, 128, 128, generator=torch.Generator().manual_seed(0))
# As shares of the box: the eyes, the nose and the mouth's corners.
TEMPLATE = np.array([[0.3, 0.3], [0.7, 0.3], [0.5, 0.5], [0.35, 0.75], [0.65, 0.75]])


def make_photo(file, pixels, box=(1, 1, 9, 9), class_index=0):
    cv2.imwrite(str(file), pixels)
    boxes = np.array([box], np.float32)
    landmarks = (boxes[:, :2] + TEMPLATE * (boxes[:, 2:] - boxes[:, :2]))[None].astype(np.float32)
    columns = np.array([class_index]), np.zeros(1, bool), np.full(1, np.nan)
    return Photo(file, *pixels.shape[1::-1], boxes, *columns, landmarks * (1 if class_index else np.nan))


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    directory, random, photos = tmp_path_factory.mktemp("photos"), np.random.default_rng(0), []
    for index in range(8):
        pixels = np.zeros((150, 200, 3), np.uint8)
        (x, y), (width, height) = random.integers(5, 60, 2), random.integers(40, 80, 2)
        pixels[y : y + height, x : x + width] = 255
        photos.append(
            make_photo(directory / f"{index}.png", pixels, (x, y, x + width, y + height), index % 2)
        )
    return photos


def run_training(photos, checkpoint, settings, network=None, validate=lambda: None):
    torch.manual_seed(0)
    network, planner = network or RaYolo(SMALL), MosaicPlanner(photos, SMALL, settings)
    train(network, planner, Renderer(planner.store, CPU), checkpoint, {}, validate=validate)
    return network


@pytest.mark.parametrize("memory", [1.0, 3e-4])
def test_labels_follow_their_pixels_into_a_mosaic(photos, memory):
    planner = MosaicPlanner(photos, SMALL, replace(QUICK, memory=memory))
    plan = planner.plan_batch(np.random.default_rng(1), 4, 320, 12, len(planner.store.partitions) - 1)
    lighting = TileParameters._fields.index("red_gain")
    plan.tiles[..., lighting : lighting + 8] = torch.tensor([1, 1, 1, 1, 1, 0, -1e4, -1e4])
    images = Renderer(planner.store, CPU).render_batch(plan).amin(1)
    assert (plan.objects[..., 2] > 0).sum() > 12
    for image, objects, ignored in zip(images, plan.objects, plan.ignored, strict=True):
        is_unlabelled = image > 0.8
        for row in objects[objects[:, 2] > 0]:
            points = row[LANDMARKS].view(5, 2)
            if row[CLASS] == 1:
                assert points[0, 0] < points[1, 0] and points[3, 0] < points[4, 0]
                is_inside = ((points > row[:2] + 1) & (points < row[2:4] - 1)).all(1)
                assert (image[tuple(points[is_inside].long().T.flip(0))] > 0.8).all()
        for x1, y1, x2, y2 in torch.cat([objects, ignored])[:, :4].tolist():
            # A tilted rectangle's corners lie outside the bounds of its ellipse.
            margin = 3 + 0.25 * max(x2 - x1, y2 - y1)
            rows, columns = (slice(max(0, int(a - margin)), int(b + margin)) for a, b in ((y1, y2), (x1, x2)))
            is_unlabelled[rows, columns] = False
        assert is_unlabelled.float().mean() < 0.002


def test_the_store_holds_every_photo_within_its_capacity(photos):
    store = MosaicPlanner(photos, SMALL, replace(QUICK, memory=3e-4)).store
    assert sorted(np.concatenate(store.partitions)) == list(range(len(photos)))
    assert 3 * store.pixel_count <= 3e5


def test_both_renderers_give_the_same_pixels(photos):
    planner = MosaicPlanner(photos, SMALL, QUICK)
    plan, renderer = planner.plan_batch(np.random.default_rng(2), 4, 256, 8), Renderer(planner.store, CPU)
    renderer.render_batch(plan)
    arguments = renderer.pixels, *plan[:3], torch.randn(256, 256)
    # OpenCV rounds samples to bytes.
    assert (render_by_pixel(*arguments) - render_by_tile(*arguments)).abs().mean() < 0.002


def test_small_photos_still_train_every_scale_count(photos):
    planner = MosaicPlanner(photos, SMALL, replace(QUICK, shares=(1, 1, 1)))
    plans = [planner[step] for step in range(12)]
    assert {plan.scales for plan in plans} == {3, 4, 5}
    assert all(plan.side % SMALL.get_max_stride(plan.scales) == 0 for plan in plans)


def test_a_fixed_scale_count_trains_on_even_and_odd_maps(photos):
    planner, network = MosaicPlanner(photos, SMALL_PICO, QUICK), RaYolo(SMALL_PICO)
    sides = {planner[step].side for step in range(12)}
    parities = {tuple(one.shape[2] % 2 for one in network(torch.zeros(2, 3, side, side))) for side in sides}
    assert parities == {(0, 0, 0, 0), (1, 1, 1, 0)}


def remove_labels(photo):
    return with_classes(LabelledSet(NAMES, [photo]), []).photos[0]


def test_tiles_centre_on_hard_negatives_without_labelling_them(tmp_path):
    pixels = np.zeros((1000, 1000, 3), np.uint8)
    pixels[100:140, 100:140] = 255
    unlabelled = [remove_labels(make_photo(tmp_path / "square.png", pixels))]
    bright_counts = []
    for hard_examples in (None, HardExamples(np.array([[100, 100, 140, 140]]), np.zeros(1, bool))):
        planner = MosaicPlanner(unlabelled, SMALL, QUICK, hard_examples)
        plan = planner.plan_batch(np.random.default_rng(0), 4, 256, 24)
        assert not plan.objects.any()
        assert not plan.ignored.any()
        bright_counts.append((Renderer(planner.store, CPU).render_batch(plan).amin(1) > 0.7).sum())
    assert bright_counts[1] > 5 * bright_counts[0]


def test_a_hard_negative_has_occluders_independent_of_the_next_photos_class(photos):
    hard_examples = HardExamples(np.array([[20, 20, 60, 60], [np.nan] * 4]), np.zeros(2, bool))
    plans = []
    for class_index in range(len(NAMES)):
        pair = [remove_labels(photos[0]), replace(photos[1], classes=np.array([class_index]))]
        planner = MosaicPlanner(pair, SMALL, QUICK, hard_examples)
        plans.append(planner.plan_batch(np.random.default_rng(0), 4, 256, 24))
    is_negative = torch.isin(plans[0].offsets, torch.from_numpy(planner.store.offsets[0]))
    assert is_negative.any()
    assert torch.equal(plans[0].tiles[is_negative], plans[1].tiles[is_negative])


def test_a_hard_photo_is_drawn_three_times_as_often(photos):
    hard_examples = HardExamples.create_empty(2)._replace(is_hard=np.array([False, True]))
    planner = MosaicPlanner(photos[:2], SMALL, QUICK, hard_examples)
    plan = planner.plan_batch(np.random.default_rng(0), 4, 512, 200)
    rows = plan.objects[plan.objects.any(2)]
    assert rows[:, CLASS].mean() == pytest.approx(0.75, abs=0.06)


def test_hard_examples_are_the_errors_of_the_start_model(tmp_path):
    """The first portrait has no label, so its face counts as a false positive."""
    pixels, model = cv2.imread(str(PORTRAIT)), ROOT / "weights" / "ra-yolo-pico.gguf"
    face_box = load_detector(model).detect(pixels[..., ::-1]).boxes[0]
    data = [
        remove_labels(make_photo(tmp_path / "portrait.png", pixels)),
        make_photo(tmp_path / "found.png", pixels, face_box, class_index=1),
        make_photo(tmp_path / "missed.png", pixels, (1, 1, 40, 40), class_index=1),
        make_photo(tmp_path / "too_small.png", pixels, (1, 1, 9, 9), class_index=1),
        make_photo(tmp_path / "no_detection.png", np.zeros_like(pixels), face_box, class_index=1),
        remove_labels(make_photo(tmp_path / "blank.png", np.zeros((150, 200, 3), np.uint8))),
    ]
    options = "--start", model, "--classes", "face"
    assert run_command(data, tmp_path, *options, "--hard-examples") == 0
    (cache,) = (tmp_path / "run" / "hard-examples").iterdir()
    with np.load(cache) as arrays:
        negatives, is_hard = HardExamples(**arrays)
    assert is_hard.tolist() == [True, False, True, False, True, False]
    np.testing.assert_allclose(negatives[0], face_box, atol=1)
    assert np.isnan(negatives[1:]).all()
    assert run_command(data, tmp_path, *options) == 1


def test_hard_examples_need_a_start_that_knows_a_class(photos, tmp_path, capsys):
    assert run_command(photos, tmp_path, "--hard-examples") == 1
    assert "--hard-examples needs --start" in capsys.readouterr().err
    options = "--start", ROOT / "weights" / "ra-yolo-pico.gguf", "--classes", "pedestrian"
    assert run_command(photos, tmp_path, *options, "--hard-examples") == 1
    assert "detects one of pedestrian" in capsys.readouterr().err


def test_small_photos_give_the_deepest_level_large_objects_of_every_class(photos):
    rows = (
        MosaicPlanner(photos, SMALL, QUICK)
        .plan_batch(np.random.default_rng(1), 5, 768, 32)
        .objects.flatten(0, 1)
    )
    large = rows[(rows[:, 2:4] - rows[:, :2]).amax(1) > 250]
    assert large[:, CLASS].long().bincount(minlength=2).min() >= 2


@pytest.mark.parametrize("live_norms", [0.0, 1.0])
def test_a_step_leaves_unused_layers_unchanged(photos, tmp_path, monkeypatch, live_norms):
    """The deep layers have momentum from a five-scale step, and the decay is heavy."""
    monkeypatch.setattr(
        MosaicPlanner,
        "__getitem__",
        lambda self, step: self.plan_batch(np.random.default_rng(0), (5, 3)[step], 128, 2),
    )
    settings, network, states = (
        replace(QUICK, decay=10, live_norms=live_norms, validations=2),
        RaYolo(SMALL),
        [],
    )
    run_training(
        photos,
        tmp_path / "run.pt",
        settings,
        network,
        lambda: states.append(copy.deepcopy(network.state_dict())),
    )

    unused = ("backbone.5", "backbone.6", "sppf.5", "sppf.6", "top_down.5", "top_down.4.reduce")
    unused += ("bottom_up.5", "bottom_up.6", "head.5", "head.6")
    for name, value in states[1].items():
        is_learned = live_norms or name.endswith(("weight", "bias"))
        assert torch.equal(value, states[0][name]) == (name.startswith(unused) or not is_learned), name


def test_frozen_levels_keep_their_weights(photos, tmp_path):
    torch.manual_seed(0)
    start_state = copy.deepcopy((network := RaYolo(SMALL)).state_dict())
    run_training(photos, tmp_path / "run.pt", replace(QUICK, frozen=2, shares=(0, 0, 1)), network)
    for name, value in network.named_parameters():
        if name.startswith(("stem", "backbone")):
            assert torch.equal(value, start_state[name]) == name.startswith(("stem", "backbone.2")), name


@pytest.mark.parametrize(("frozen", "expected"), [(-1, "expected 0 or more"), (7, "expected at most 6")])
def test_a_frozen_count_outside_the_backbone_is_refused(photos, tmp_path, frozen, expected):
    with pytest.raises(ValueError, match=f"--frozen is {frozen}; {expected}"):
        run_training(photos, tmp_path / "run.pt", replace(QUICK, frozen=frozen))


def test_an_interrupted_run_ends_with_the_same_weights(photos, tmp_path, monkeypatch):
    monkeypatch.setattr("snellen_train.schedule.LOG_INTERVAL_SECONDS", 0)
    settings = replace(QUICK, steps=4, shares=(3, 1, 0), memory=3e-4)
    expected = run_training(photos, tmp_path / "whole.pt", settings)

    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_training(photos, tmp_path / "parts.pt", replace(settings, validations=2), validate=interrupt)
    resumed = run_training(photos, tmp_path / "parts.pt", settings, RaYolo(SMALL))
    torch.testing.assert_close(resumed.state_dict(), expected.state_dict(), rtol=0, atol=0)


def test_first_step_continues_the_schedule(photos, tmp_path, monkeypatch):
    rate_factors = []
    monkeypatch.setattr(Optimizer, "step", lambda self, rate_factor: rate_factors.append(rate_factor))
    run_training(photos, tmp_path / "run.pt", replace(QUICK, steps=100, first_step=98, shares=(1, 0, 0)))
    assert rate_factors == pytest.approx([0.025, 0.0125])


def make_rows(*labels):
    """From tuples of box, class and role. Only the class `face` has landmarks."""
    rows = [
        [*box, *(box[:2] + TEMPLATE * np.subtract(box[2:], box[:2])).ravel(), class_index, role, class_index]
        for box, class_index, role in labels
    ]
    return torch.tensor([rows or [[0] * 17]], dtype=torch.float32)


def make_zero_maps(channel_count=21):
    return [
        torch.zeros(1, channel_count, 128 >> level, 128 >> level, requires_grad=True) for level in (2, 3, 4)
    ]


def test_the_loss_is_least_where_decoding_gives_the_labels():
    layout, maps = replace(SMALL, has_landmarks=True), make_zero_maps(51)
    objects = make_rows(((0, 0, 9, 12), 0, 0), ((30, 20, 127, 128), 1, 0), ((60, 5, 80, 50), 0, 0))
    optimizer = torch.optim.Adam(maps)
    for step in range(200):
        optimizer.param_groups[0]["lr"] = 0.2 * (1 - step / 200)
        optimizer.zero_grad()
        compute_loss(maps, objects, make_rows(), layout).sum().backward()
        optimizer.step()
    found = decode([one.detach() for one in maps], layout).filter_by_confidence(0.5).suppress()
    found = found.select(found.corners[:, 0].argsort())
    assert found.classes.tolist() == [0, 1, 0]
    np.testing.assert_allclose(found.corners, objects[0, :, :4], atol=2)
    np.testing.assert_allclose(found.landmarks[1], objects[0, 1, LANDMARKS], atol=2)


@pytest.fixture
def every_slot_tested(monkeypatch):
    monkeypatch.setattr("snellen_train.ra_yolo.loss.TESTED_SLOT_COUNT", 10**6)


def test_an_ignored_region_is_not_taught_as_background(every_slot_tested):
    maps = make_zero_maps()
    compute_loss(maps, make_rows(), make_rows(((0, 0, 64, 128), 0, Role.REGION)), SMALL).sum().backward()
    objectness = maps[0].grad[0, 4]
    assert not objectness[2:-2, 2:14].any()
    assert (objectness[:, 18:] > 0).all()


def test_a_truncated_object_exempts_its_own_box_but_not_the_small_ones_on_it(every_slot_tested):
    maps = make_zero_maps()
    compute_loss(maps, make_rows(), make_rows(((0, 0, 100, 128), 0, Role.IGNORED)), SMALL).sum().backward()
    assert (maps[0].grad[0, 4] > 0).all()
    largest_anchor = maps[2].grad[0, 2 * 7 + 4]
    assert not largest_anchor[3:5, 2:4].any()


@pytest.mark.parametrize("layout", [SMALL, SMALL_PICO])
def test_a_model_file_resumes_as_the_same_function(tmp_path, layout):
    storage.save(create_untrained_network(layout, IMAGES), tmp_path / "old.gguf")
    folded = start.create_folded_network(layout)
    start.copy_weights(folded, read_model(tmp_path / "old.gguf"), IMAGES)
    network, old = start.unfold_norms(folded, IMAGES), storage.load(tmp_path / "old.gguf")
    for scales in layout.scale_counts:
        torch.testing.assert_close(network(IMAGES, scales), old(IMAGES, scales), rtol=1e-4, atol=1e-4)


def test_removing_the_bottom_up_path_keeps_the_first_head(tmp_path):
    storage.save(create_untrained_network(replace(SMALL_PICO, neck="pan"), IMAGES), tmp_path / "pan.gguf")
    folded = start.create_folded_network(SMALL_PICO)
    start.copy_weights(folded, read_model(tmp_path / "pan.gguf"), IMAGES)
    first, *others = folded(IMAGES)
    assert not folded.bottom_up
    torch.testing.assert_close(first, storage.load(tmp_path / "pan.gguf")(IMAGES)[0])
    assert all(one[:, 4].sigmoid().max() < 0.01 for one in others)


@pytest.mark.parametrize("video_count", [1, 8])
def test_no_video_has_frames_on_both_sides_of_the_split(tmp_path, video_count):
    random, frames = np.random.default_rng(0), []
    for video_index in range(video_count):
        scene = cv2.resize(random.integers(0, 256, (12, 16, 3), np.uint8), (160, 120))
        for shift in range(20):
            frames.append(make_photo(tmp_path / f"{20 * video_index + shift}.png", np.roll(scene, shift, 1)))
    video_indices = [int(photo.file.stem) // 20 for photo in choose_validation_photos(frames)]
    assert np.unique(video_indices, return_counts=True)[1].tolist() == [20] * (video_count > 1)


def run_command(photos, directory, *options):
    write_coco(LabelledSet(NAMES, photos), directory / "labels.json")
    data = ["--data", str(directory / "labels.json"), "--steps", "1", "--megapixels", "0.02"]
    return main(["ra-yolo", "train", str(directory / "run"), *data, *map(str, options)])


@pytest.mark.parametrize(
    ("scales", "sppf", "levels"), [(3, "every", (4, 5, 6)), (4, "five", (6,)), (5, "none", ())]
)
def test_baselines_start_from_a_yolov5_model(photos, tmp_path, scales, sppf, levels):
    storage.save(
        create_untrained_network(yolov5(("face", "car"), width=0.0625), IMAGES), tmp_path / "v5.gguf"
    )
    assert (
        run_command(photos, tmp_path, "--start", tmp_path / "v5.gguf", "--scales", scales, "--sppf", sppf)
        == 0
    )

    old, new = read_model(tmp_path / "v5.gguf"), read_model(tmp_path / "run" / "ra-yolo.gguf")
    layout = storage.infer_layout(new)
    assert (layout.class_names, layout.sppf_levels) == (NAMES, levels)
    assert {layout.select_scale_count(height) for height in (1, 500, 60_000)} == {scales}
    for name in ("stem", "backbone.4.csp.merge", "bottom_up.5.down"):
        np.testing.assert_allclose(new.convolutions[name].weight, old.convolutions[name].weight, 0.01, 0.01)


def test_pico_gets_landmarks_and_resumes_only_its_own_run(photos, tmp_path, capsys):
    options = "--layout", "pico", "--classes", "face"
    assert run_command(photos, tmp_path, *options) == 0
    layout = storage.infer_layout(read_model(tmp_path / "run" / "ra-yolo.gguf"))
    assert (layout.stem_stride, layout.activation, layout.has_landmarks) == (4, "relu", True)
    assert run_command(photos, tmp_path, *options, "--validations", 0) == 0
    assert run_command(photos, tmp_path, *options, "--rate", 0.002) == 1
    assert "rate is 0.002 and was 0.001" in capsys.readouterr().err
    assert run_command(photos[:-1], tmp_path, *options) == 1
    assert "belongs to another run: data is" in capsys.readouterr().err


def test_a_class_with_no_box_is_named(photos, tmp_path, capsys):
    assert run_command(photos, tmp_path, "--classes", "pedestrian", "Rider") == 1
    assert "no box of the class 'Rider'" in capsys.readouterr().err
