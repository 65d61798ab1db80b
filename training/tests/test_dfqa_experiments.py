"""The parts of the paper's experiments."""

import cv2
import numpy as np
import pytest

from snellen_train.dfqa import lfw
from snellen_train.dfqa.examples import Example
from snellen_train.dfqa.experiments import BLOCK_SIZE, measure_costs, split_examples
from snellen_train.dfqa.settings import Settings
from snellen_train.dfqa.small_recogniser import THUMBNAIL_SIZE, compute_embeddings, train_recogniser
from snellen_train.dfqa.tables import format_deviations


def test_a_photo_and_its_copies_stay_on_one_side():
    photos = np.repeat(np.arange(500), np.random.default_rng(0).integers(1, BLOCK_SIZE + 1, 500))
    training, test = ({one.file for one in side} for side in split_examples([Example(n, 0) for n in photos]))
    assert training and test and not training & test


def test_the_cost_of_dfqa_is_counted_in_multiply_adds():
    line = next(line for line in measure_costs() if "heads: 2" in line)
    assert "| 723,522 | 80." in line


def test_spreads_are_sample_deviations():
    assert format_deviations([[0.1, 0.5], [0.2, 0.5], [0.3, 0.5]]) == ["20.0 ± 10.0", "50.0 ± 0.0"]


def test_both_kinds_of_lfw_pair_are_read(tmp_path):
    (tmp_path / "pairs.txt").write_text("5\t1\n" + "Ann\t1\t12\r\nAnn\t1\tBo\t3\n" * 5 + "\n")
    trials = lfw.read_trials(tmp_path)
    assert trials.same.tolist() == [True, False] * 5
    assert [trials.files[i] for i in trials.members[1]] == [
        tmp_path / "Ann" / "Ann_0001.jpg",
        tmp_path / "Bo" / "Bo_0003.jpg",
    ]
    (tmp_path / "pairs.txt").write_text("5\t1\nAnn\t1\n")
    with pytest.raises(ValueError, match="line 2"):
        lfw.read_trials(tmp_path)


def test_a_fold_has_no_say_in_its_own_threshold():
    same = np.arange(100) % 2 == 0
    similarity = same.astype(float)
    assert lfw.compute_accuracy(similarity, same) == 1
    similarity[:10] += 5
    assert lfw.compute_accuracy(similarity, same) == 0.95


def test_the_small_recogniser_learns_to_ignore_what_varies_within_a_person():
    random = np.random.default_rng(0)
    person = np.arange(160) % 4
    pattern = random.normal(0, 12, (4, 6, 1, 3))[person] + random.normal(128, 40, (160, 1, 6, 3))
    faces = (
        np.array([cv2.resize(one, (THUMBNAIL_SIZE, THUMBNAIL_SIZE)) for one in pattern])
        .clip(0, 255)
        .astype("u1")
    )
    network = train_recogniser(faces[:120], person[:120], Settings(40, batch=16, rate=0.01, device="cpu"))
    known, new = compute_embeddings(network, faces[:120]), compute_embeddings(network, faces[120:])
    assert (person[(new @ known.T).argmax(axis=1)] == person[120:]).mean() > 0.9
