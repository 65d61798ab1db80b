"""Training, resuming, and the shipped weights."""

import csv
import os
from pathlib import Path

import numpy as np
import pytest
import torch

from snellen_train.cli import main
from snellen_train.dfqa.crops import ALIGNED_SIZE, CANVAS_TEMPLATE
from snellen_train.dfqa.csv_batches import CsvBatches
from snellen_train.dfqa.examples import read_examples
from snellen_train.dfqa.face_set import FaceSet
from snellen_train.dfqa.lightqnet import INPUT_SIZE, LightQNet
from snellen_train.dfqa.loss import ATTRIBUTE_WEIGHTS, RANKING_MARGIN, Batch, Views, compute_losses
from snellen_train.dfqa.network import DEVIATION, MEAN, Dfqa, Scorer
from snellen_train.dfqa.non_faces import draw_blank_images, draw_noise_images
from snellen_train.dfqa.pairs import read_pairs
from snellen_train.dfqa.scoring import run_network, score_images
from snellen_train.dfqa.settings import Settings
from snellen_train.dfqa.teacher_batches import TeacherBatches
from snellen_train.dfqa.tensors import convert_to_images, convert_to_pixels, resize_images
from snellen_train.dfqa.training import train_network
from snellen_train.dfqa.weights import load_network, save_gguf
from snellen_train.images import mirror_image, read_image, write_image

SHIPPED = Path(__file__).parents[2] / "weights" / "dfqa.gguf"
TEST_DATA = Path(os.environ.get("SNELLEN_TEST_DATA", ""))
needs_test_data = pytest.mark.skipif(
    "SNELLEN_TEST_DATA" not in os.environ, reason="SNELLEN_TEST_DATA is not set"
)


@pytest.fixture
def csv_file(tmp_path):
    torch.manual_seed(0)
    for number, image in enumerate(convert_to_pixels(draw_noise_images(torch.empty(4, 3, 64, 64)))):
        write_image(tmp_path / f"{number}.jpg", image)
    (tmp_path / "scores.csv").write_text("file,score\n" + "".join(f"{n}.jpg,0.9\n" for n in range(4)))
    return tmp_path / "scores.csv"


def train_on_csv(network, checkpoint, settings, validate=lambda: None):
    batches = CsvBatches(read_examples(checkpoint.with_name("scores.csv")), network, settings)
    train_network(network, batches, checkpoint, settings, {}, validate)


@pytest.mark.parametrize(("version", "heads", "attributes"), [("1.0", 1, False), ("1.1", 4, True)])
def test_gguf_gives_back_the_rounded_weights(tmp_path, version, heads, attributes):
    torch.manual_seed(0)
    network = Dfqa(version, heads, attributes)
    if attributes:
        network.attributes.reset_parameters()
    assert network.compute_quality_map(torch.zeros(1, 3, 128, 128)).shape == (1, 9, 9)
    save_gguf(network, tmp_path / "model.gguf")
    loaded = load_network(tmp_path / "model.gguf")
    torch.testing.assert_close(loaded.state_dict(), network.state_dict(), rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_the_trunk_gives_what_torchvisions_does(version):
    torch.manual_seed(0)
    network, images = Dfqa(version), torch.randn(2, 3, 128, 128)
    torch.testing.assert_close(network.extract_features(images), network.features(images), rtol=0, atol=0)


class PixelScorer(Scorer):
    """Its score is the image's red value, and its attributes are the three colours."""

    def __init__(self):
        super().__init__()
        self.attributes = torch.nn.Identity()

    def extract_features(self, images):
        return images * torch.tensor(DEVIATION)[:, None, None] + torch.tensor(MEAN)[:, None, None]

    def fuse_heads(self, features):
        return features[:, 0]


@pytest.mark.parametrize(
    ("second", "degraded", "sign", "between", "yaw_error"),
    [(0.5, 0.4, 1, 0, 0), (0.7, 0.4, 1, 0.2, 0), (0.5, 0.6, -1, (0.1 + RANKING_MARGIN) / 2, 1)],
)
def test_views_must_agree_copies_must_fall_and_a_mirror_negates_yaw(
    second, degraded, sign, between, yaw_error
):
    images = torch.tensor([0.5, second, degraded]).view(3, 1, 1, 1).expand(3, 3, 1, 1)
    batch = Batch(None, None, None, torch.tensor([0.5]), torch.full((1, 3), 0.5), torch.ones(1))
    views = Views(images, torch.tensor([sign]), torch.tensor([0]), torch.tensor([0]))
    losses = compute_losses(PixelScorer(), batch, views, Settings(steadiness=2, device="cpu"))
    assert losses.tolist() == pytest.approx([0, between, yaw_error * ATTRIBUTE_WEIGHTS[0], 0, 0], abs=1e-5)


class BrightnessTeachers:
    def __init__(self):
        self.batch_sizes = []

    def score_canvases(self, canvases, is_quick):
        self.batch_sizes.append(len(canvases))
        return canvases.mean((1, 2, 3))[:, None].expand(-1, 5), torch.ones(len(canvases), 1)


def test_a_cycle_of_copies_is_labelled_once(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(32, 192, 192, 3), dtype=np.uint8)
    table = {
        "levels": np.full(32, 0.7),
        "scores": np.full((32, 5), 0.5),
        "coefficients": np.full(5, 0.1),
        "embeddings": np.ones((32, 1)),
        "poses": np.zeros((32, 2)),
        "landmarks": np.tile(CANVAS_TEMPLATE, (32, 1, 1)),
        "groups": np.zeros(32),
    }
    teachers, settings = BrightnessTeachers(), Settings(batch=32, copies=2, device="cpu")
    first, second, third = TeacherBatches(FaceSet(pixels, pixels, table), teachers, settings, tmp_path)(
        range(3)
    )
    assert len(teachers.batch_sizes) == 2 and not torch.equal(first.canvases, second.canvases)
    # The teachers see only the faces that differ from their originals.
    originals = convert_to_images(pixels)
    is_changed = [
        not any(torch.equal(one, original) for original in originals) for one in first.canvases[:29]
    ]
    assert teachers.batch_sizes[0] == sum(is_changed) < 29
    torch.testing.assert_close(third, first, rtol=0, atol=0)
    # The last rows are a rotated face and two scenes.
    assert (first.scores > 0).tolist() == first.has_attributes.bool().tolist() == [True] * 29 + [False] * 3


def test_frozen_layers_do_not_change(csv_file):
    network, before = load_network(SHIPPED), load_network(SHIPPED)
    train_on_csv(network, csv_file.with_name("run.pt"), Settings(1, batch=2, frozen=6, device="cpu"))
    assert torch.equal(network.features[4].squeeze.weight, before.features[4].squeeze.weight)
    assert not torch.equal(network.features[6].squeeze.weight, before.features[6].squeeze.weight)


def test_an_interrupted_run_ends_with_the_same_weights(csv_file, monkeypatch):
    monkeypatch.setattr("snellen_train.schedule.LOG_INTERVAL_SECONDS", 0)

    def run_training(name, *validate):
        torch.manual_seed(0)
        network = Dfqa()
        train_on_csv(network, csv_file.with_name(name), Settings(2, batch=2, device="cpu"), *validate)
        return network.state_dict()

    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_training("interrupted.pt", interrupt)
    assert torch.load(csv_file.with_name("interrupted.pt"))["step"] == 1
    torch.testing.assert_close(run_training("interrupted.pt"), run_training("whole.pt"), rtol=0, atol=0)


def test_the_shipped_weights_learn_from_a_csv_and_refuse_to_resume_on_another(csv_file, capsys):
    run = csv_file.with_name("run")
    command = ["dfqa", "train", str(run), "--csv", str(csv_file), "--start", str(SHIPPED), "--steps", "4"]
    command += ["--batch", "4", "--rate", "0.02"]
    assert main(command) == 0
    images = [read_image(example.file) for example in read_examples(csv_file)]
    before, after = (score_images(load_network(file), images).mean() for file in (SHIPPED, run / "dfqa.gguf"))
    assert after > before
    csv_file.write_text(csv_file.read_text().replace("0.9", "0.8"))
    assert main(command) == 1
    assert "belongs to another run: data is" in capsys.readouterr().err


def test_training_with_no_labels_says_what_is_missing(tmp_path, capsys):
    assert main(["dfqa", "train", str(tmp_path), "--start", str(SHIPPED)]) == 1
    assert "give --csv" in capsys.readouterr().err


def test_the_shipped_weights_score_blanks_and_noise_as_useless():
    torch.manual_seed(0)
    like = torch.empty(1, 3, ALIGNED_SIZE, ALIGNED_SIZE)
    images = [convert_to_pixels(draw(like))[0] for draw in (draw_blank_images, draw_noise_images) * 16]
    assert score_images(load_network(SHIPPED), images).max() < 0.1


@needs_test_data
def test_lightqnet_gives_the_reference_scores():
    with (TEST_DATA / "faces" / "lfw" / "lightqnet.csv").open() as stream:
        rows = list(csv.DictReader(stream))[::150]
    images = convert_to_images(
        [read_image(TEST_DATA / "faces" / "lfw" / "crops" / row["file"]) for row in rows]
    )
    scores = LightQNet(TEST_DATA / "teachers" / "lightqnet.pb")(
        (255 * resize_images(images, INPUT_SIZE) - 128) / 128
    )
    assert np.abs(scores.numpy() - [float(row["score"]) for row in rows]).mean() < 0.01


@needs_test_data
def test_the_shipped_weights_rank_real_faces():
    pairs = read_pairs(TEST_DATA / "faces" / "lfw")
    assert pairs.compute_area(score_images(load_network(SHIPPED), map(read_image, pairs.files))) < 0.8


@needs_test_data
def test_the_shipped_weights_reject_upside_down_faces_and_negate_yaw_in_a_mirror():
    network = load_network(SHIPPED)
    faces = [read_image(file) for file in sorted((TEST_DATA / "faces" / "lfw" / "crops").iterdir())[::90]]
    assert (score_images(network, [np.rot90(face, 2) for face in faces]) < 0.1).mean() >= 0.95
    yaw, mirrored_yaw = (run_network(network, one)[:, 1] for one in (faces, map(mirror_image, faces)))
    assert np.corrcoef(yaw, mirrored_yaw)[0, 1] < -0.8
