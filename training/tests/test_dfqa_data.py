"""Alignment, augmentation, labels and measures."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

from snellen_train.dfqa.crops import CANVAS_CROP, CANVAS_TEMPLATE, TEMPLATE, estimate_similarity, make_canvas
from snellen_train.dfqa.degradation import DEGRADATIONS, compress_jpeg, degrade_batch
from snellen_train.dfqa.examples import Example, compute_probabilities, read_examples, write_examples
from snellen_train.dfqa.face_set import cut_scenes
from snellen_train.dfqa.levels import (
    LEVEL_MEAN,
    NO_GROUP,
    TEACHER_WEIGHTS,
    compute_level_change,
    fit_levels,
    limit_change,
    map_to_scores,
)
from snellen_train.dfqa.occlusion import add_face_mask, compute_inner_share
from snellen_train.dfqa.pairs import compute_discard_area
from snellen_train.dfqa.teachers import SLOW_COLUMNS
from snellen_train.dfqa.tensors import convert_to_images, convert_to_pixels, resize_images
from snellen_train.dfqa.validation import select_pairs
from snellen_train.dfqa.views import render_views
from snellen_train.estimates import estimate_mean
from snellen_train.images import compress, write_image
from snellen_train.voc_photos import read_voc


@pytest.fixture
def canvases():
    torch.manual_seed(0)
    return resize_images(torch.rand(8, 1, 48, 48) * torch.tensor([0.9, 0.7, 0.6])[:, None, None], 192)


def make_landmarks(count):
    return torch.tensor(CANVAS_TEMPLATE, dtype=torch.float32).expand(count, 5, 2)


def test_alignment_inverts_a_similarity():
    matrix = cv2.getRotationMatrix2D((10, 20), 35, 1.7)
    landmarks = TEMPLATE @ matrix[:, :2].T + matrix[:, 2]
    np.testing.assert_allclose(estimate_similarity(landmarks), cv2.invertAffineTransform(matrix), atol=1e-6)


@pytest.mark.parametrize("scale", [1, 6])
def test_a_canvas_has_the_landmarks_at_the_template(scale):
    photo, landmarks = np.zeros((112 * scale, 112 * scale, 3), np.uint8), TEMPLATE * scale
    cv2.circle(photo, tuple(landmarks[2].round().astype(int)), 3 * scale, (255, 255, 255), cv2.FILLED)
    canvas, points = make_canvas(photo, landmarks, np.random.default_rng(0))
    np.testing.assert_allclose(points, CANVAS_TEMPLATE, atol=1e-6)
    np.testing.assert_allclose(np.argwhere(canvas[..., 0] > 128).mean(0)[::-1], CANVAS_TEMPLATE[2], atol=0.7)


@pytest.mark.parametrize("name", [name for name, one in DEGRADATIONS.items() if one.harmless_strength < 1])
def test_a_stronger_degradation_changes_more(canvases, name):
    changes = []
    for strength in (0.1, 0.5, 0.9):
        torch.manual_seed(0)
        degraded = DEGRADATIONS[name].apply(canvases, torch.full((8, 1, 1, 1), strength))
        changes.append((degraded - canvases).abs().mean())
    assert 0 < changes[0] < changes[1] < changes[2]


def test_jpeg_quantisation_matches_the_codec_on_grey_images(canvases):
    grey = convert_to_pixels(canvases[:1, :1].expand(1, 3, -1, -1))
    # Quality 25 doubles the standard table.
    ours = compress_jpeg(convert_to_images(grey), torch.full((1, 1, 1, 1), np.log(5) / np.log(30)))
    expected = convert_to_images([compress(grey[0], 25)])
    assert (ours - expected).abs().mean() < 0.3 * (convert_to_images(grey) - expected).abs().mean()


def test_a_mask_covers_the_mouth_and_not_the_eyes(canvases):
    _, alpha = add_face_mask(canvases, make_landmarks(8), canvases.flip(0))
    columns, rows = CANVAS_TEMPLATE.round().astype(int).T
    assert alpha[:, 0, rows, columns].round().tolist() == [[0, 0, 1, 1, 1]] * 8
    assert ((compute_inner_share(alpha) > 0.35) & (compute_inner_share(alpha) < 0.75)).all()


def test_only_changed_canvases_are_labelled_as_degraded(canvases):
    original = canvases.repeat(4, 1, 1, 1)
    degraded = original.clone()
    occlusion, severity = degrade_batch(degraded, make_landmarks(32), original.flip(0))
    is_unchanged = (degraded == original).flatten(1).all(1)
    assert is_unchanged.any() and occlusion.any()
    assert not occlusion[is_unchanged].any() and not severity[is_unchanged].any()
    assert (severity[occlusion > 0] > 0).all()


@pytest.mark.parametrize("has_landmarks", [False, True])
def test_the_sign_says_which_views_are_mirrored(has_landmarks):
    torch.manual_seed(0)
    ramp = torch.linspace(0, 1, 192).expand(16, 3, 192, 192)
    views, signs = render_views(ramp, ramp, torch.full((16,), has_landmarks))
    assert views.shape == ramp[CANVAS_CROP].shape and set(signs.tolist()) == {-1, 1}
    assert torch.equal((views[:, 0, 64, 74] - views[:, 0, 64, 54]).sign(), signs)


def test_levels_remove_a_bias_against_a_group():
    random, groups = np.random.default_rng(0), np.arange(600) % 3 + NO_GROUP
    scores = random.normal(size=(600, 1)) + (groups == 1)[:, None] + random.normal(0, 0.1, (600, 5))
    scores[:, 4] = 0
    levels = fit_levels(scores, groups).values
    assert [levels[groups == group].mean() for group in (0, 1)] == pytest.approx([LEVEL_MEAN] * 2)
    assert np.corrcoef(levels[groups == 0], scores[groups == 0, 0])[0, 1] > 0.99


def test_a_copy_follows_the_teachers_until_the_identity_is_lost():
    change, levels = torch.tensor([-0.1, -0.1, 0.05]), torch.full((3,), 0.7)
    limited = limit_change(change, levels, torch.tensor([0.95, 0.1, 1]), torch.tensor([0.1, 0.1, 0.01]))
    assert limited[0] == change[0]
    assert map_to_scores(levels + limited)[1] < 0.1
    assert limited[2] < 0


def test_scores_rise_with_levels_from_0_to_1():
    scores = map_to_scores(torch.linspace(-1, 2, 100))
    assert (scores.diff() >= 0).all() and scores[[0, -1]].tolist() == pytest.approx([0, 1])


@pytest.mark.parametrize("has_start", [True, False])
def test_the_quick_teachers_give_the_change_on_which_all_agree(has_start):
    deviations = torch.tensor([0.1, 3, 5, 0.2, 0.15])
    coefficients = torch.tensor(TEACHER_WEIGHTS) / deviations * torch.tensor([1, 1, 1, 1, has_start])
    score_changes = -deviations.repeat(2, 1)
    score_changes[1, SLOW_COLUMNS] = torch.nan
    expected = float(score_changes[0] @ coefficients)
    assert compute_level_change(score_changes, coefficients).tolist() == pytest.approx([expected] * 2)


def test_a_false_detection_in_a_scene_becomes_an_aligned_non_face(tmp_path):
    photo, landmarks = np.zeros((300, 400, 3), np.uint8), TEMPLATE + np.array([200, 100])
    cv2.circle(photo, landmarks[2].round().astype(int).tolist(), 4, (255, 255, 255), -1)
    write_image(tmp_path / "scene.png", photo)
    detector = SimpleNamespace(find_faces=lambda *_: [(None, landmarks)])
    _, false_face = cut_scenes(detector, 0, tmp_path / "scene.png")
    np.testing.assert_allclose(
        np.argwhere(false_face[..., 0] > 128).mean(0)[::-1], CANVAS_TEMPLATE[2], atol=1
    )


def test_pairs_with_an_unrecognisable_photo_are_rejected():
    identities = np.arange(60) // 3
    embeddings = np.eye(21)[identities] + np.random.default_rng(0).normal(0, 0.01, (60, 21))
    embeddings[0] = np.eye(21)[20]
    pairs = select_pairs(identities, embeddings)
    assert len(pairs) == 60 and [(a, b) for a, b, is_rejected in pairs if is_rejected] == [(0, 1), (0, 2)]


def test_pets_of_2009_never_train(tmp_path):
    for directory in ("JPEGImages", "Annotations"):
        (tmp_path / directory).mkdir()
    for name in (f"{year}_{number}" for year in (2008, 2009) for number in range(20)):
        (tmp_path / "JPEGImages" / f"{name}.jpg").touch()
        (tmp_path / "Annotations" / f"{name}.xml").write_text("<a><object><name>cat</name></object></a>")
    training, test = ({photo.file.stem for photo in read_voc(tmp_path, part)} for part in (False, True))
    assert {name[:4] for name in training} == {"2008"} and len(training) + len(test) == len(
        training | test
    ) == 40


def test_the_discard_area_is_1_for_random_scores_and_low_with_foresight():
    random = np.random.default_rng(0)
    rejected = random.random(20_000) < 0.1
    assert compute_discard_area(random.random(len(rejected)), rejected) == pytest.approx(1, abs=0.02)
    assert compute_discard_area(1.0 - rejected, rejected) == pytest.approx(0.173, abs=0.01)


def test_an_interval_has_the_width_that_theory_gives():
    result = estimate_mean(np.random.default_rng(0).normal(size=400))
    assert result.high - result.low == pytest.approx(2 * 1.96 / 20, rel=0.15)


def test_full_balance_gives_each_score_bin_the_same_share():
    probabilities = compute_probabilities(np.array([0.1, 0.1, 0.1, 0.9]), 1, np.array([1, 1, 2, 1]))
    assert probabilities == pytest.approx([0.125, 0.125, 0.25, 0.5])


def test_examples_survive_a_round_trip(tmp_path):
    (file := tmp_path / "é.jpg").touch()
    write_examples(tmp_path / "labels.csv", [Example(file, 0.25, 2, TEMPLATE), Example(file, 0)])
    first, second = read_examples(tmp_path / "labels.csv")
    assert first[:3] == (file, 0.25, 2) and second == Example(file, 0)
    np.testing.assert_allclose(first.landmarks, TEMPLATE, atol=0.05)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,score\na.jpg,1", "needs a header"),
        ("file,score", "lists no images"),
        ("file,score\na.jpg,87", "line 2: the score 87.0 is not between"),
        ("file,score\na.jpg", "line 2"),
        ("file,score\nb.jpg,1", "b.jpg does not exist"),
    ],
)
def test_a_bad_csv_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "a.jpg").touch()
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(ValueError, match=cause):
        read_examples(tmp_path / "labels.csv")
