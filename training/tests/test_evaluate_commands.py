"""The `evaluate` commands, which run the engine."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import snellen
from snellen_train.cli import main
from snellen_train.dfqa.engine_scoring import estimate_occlusion, load_scorer
from snellen_train.dfqa.scoring import run_network
from snellen_train.dfqa.weights import load_network
from snellen_train.images import read_image

ROOT = Path(__file__).parents[2]
SCORER, DETECTOR = ROOT / "weights/dfqa.gguf", ROOT / "weights/ra-yolo-pico.gguf"
FACES, PHOTO = ROOT / "samples/faces", ROOT / "samples/photos/collins.jpg"


def test_a_state_dict_is_scored_as_in_pytorch(tmp_path):
    network = load_network(SCORER)
    torch.save(network.state_dict(), tmp_path / "model.pt")
    scorer = load_scorer(tmp_path / "model.pt")
    # At the network's own size, so that neither side resizes.
    images = [read_image(PHOTO)[50:178, x : x + 128] for x in (130, 160)]
    images[1] = np.where(np.arange(128)[:, None, None] < 64, images[1], np.uint8(230))  # Occluded.
    expected = run_network(network, images)
    assert expected[1, 3] > 0
    np.testing.assert_allclose(scorer.score(images), expected[:, 0], atol=1e-4)
    np.testing.assert_allclose(estimate_occlusion(scorer, images), expected[:, 3].clip(0, 1), atol=1e-4)


def test_dfqa_evaluate_ranks_pairs(tmp_path, capsys):
    shutil.copytree(FACES, tmp_path / "set/crops")
    rows = ["a,b,rejected", "hopper.jpg,hopper-tiny.jpg,1", *["collins.jpg,hopper.jpg,0"] * 9]
    (tmp_path / "set/pairs.csv").write_text("\n".join(rows))
    assert main(["dfqa", "evaluate", str(SCORER), "--pairs", str(tmp_path / "set")]) == 0
    # The one rejected pair is the first of the three that are discarded.
    assert capsys.readouterr().out.split()[3] == "0.250"


def test_ra_yolo_evaluate_matches_labels(tmp_path, capsys):
    shutil.copy(PHOTO, tmp_path)
    height, width, _ = read_image(PHOTO).shape
    x1, y1, x2, y2 = snellen.Detector(DETECTOR).detect(PHOTO).boxes[0] / ([width, height] * 2)
    (tmp_path / "classes.txt").write_text("face")
    (tmp_path / "collins.txt").write_text(f"0 {(x1 + x2) / 2} {(y1 + y2) / 2} {x2 - x1} {y2 - y1}")
    assert main(["ra-yolo", "evaluate", str(DETECTOR), str(tmp_path)]) == 0
    assert "face AP50 1.000" in capsys.readouterr().out
    assert main(["ra-yolo", "evaluate", str(SCORER), str(tmp_path)]) == 1
    assert "expected a detector" in capsys.readouterr().err


def test_only_evaluation_needs_the_engine(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("snellen_train")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "snellen", None)
    with pytest.raises(SystemExit, match="the module 'snellen' is not installed"):
        main(["ra-yolo", "evaluate", str(DETECTOR), "labels"])
