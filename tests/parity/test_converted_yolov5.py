"""YOLOv5 checkpoints with other activations and pruned widths, from the pickle to the engine's boxes."""

from types import SimpleNamespace

import pytest
import torch
from torch import nn
from yolo_checkpoints import make_detector, save_checkpoint
from yolo_exports import compute_head_maps, decode_boxes

from snellen_convert.cli import main as snellen_convert
from snellen_train.ra_yolo.detect import Boxes

from . import images, reference
from .bounds import BOX_BOUNDS

THRESHOLD = 0.3
# The seeds prune SPPF's output to fewer channels than its input, to more, and to as many.
VARIANTS = {"silu": (nn.SiLU(), 4), "relu": (nn.ReLU(), 5), "leaky_relu": (nn.LeakyReLU(0.1), 10)}


@torch.no_grad()
def fit_batch_norm(model, batch):
    """Sets the statistics from `batch`, so that the signal neither vanishes nor explodes with depth."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1
            module.weight *= 0.5
            module.bias *= 0.3
    compute_head_maps(model.train(), batch)
    model.eval()


@pytest.fixture(scope="module", params=VARIANTS)
@torch.no_grad()
def case(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    activation, seed = VARIANTS[request.param]
    model = make_detector(activation=activation, pruned=True, base=14, seed=seed)
    photos = [images.make_noise(160, 96, index) for index in range(6)]
    batch = torch.stack([torch.from_numpy(rgb) for rgb in photos]).permute(0, 3, 1, 2) / 255
    fit_batch_norm(model, batch)
    checkpoint = save_checkpoint({"model": model}, directory / "model.pt")
    assert snellen_convert([str(checkpoint), str(directory / "model.gguf")]) == 0

    # The expected boxes come from the checkpoint's own modules, not from the converted weights.
    detect = model.model[-1]
    rows = decode_boxes(compute_head_maps(model, batch[:1]), detect.anchors * detect.stride.view(-1, 1, 1))[0]
    centres, sizes, objectness, scores = rows.split([2, 2, 1, 2], 1)
    corners = torch.cat([centres - sizes / 2, centres + sizes / 2], 1)
    boxes = Boxes(corners, *(objectness * scores).max(1), landmarks=rows[:, :0])
    return SimpleNamespace(
        model=directory / "model.gguf", files=images.write_bmps(directory, photos[:1]), boxes=boxes
    )


@pytest.mark.parametrize("precision", BOX_BOUNDS)
def test_candidates(engine, case, precision):
    options = {"model": case.model, "precision": precision, **reference.make_candidate_options(THRESHOLD)}
    (result,) = engine.detect_on_one_and_two_threads(case.files, **options)
    assert len(result["detections"]) >= 20
    names, bound = ("person", "face"), BOX_BOUNDS[precision]
    reference.assert_same_candidates(result, case.boxes, names, bound, THRESHOLD, labels=precision == "fp32")
