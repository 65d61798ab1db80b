"""A face recogniser that trains in a minute on a CPU, for the filtering experiment."""

from itertools import pairwise

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ..images import Array
from .network import normalize_pixels
from .settings import Settings
from .training import make_optimizer

THUMBNAIL_SIZE, EMBEDDING_SIZE = 48, 128
WIDTHS = (3, 32, 64, 96, 128)
# CosFace's scale and margin.
SCALE, MARGIN = 20, 0.2


def make_thumbnail(aligned: Array) -> Array:
    margin = len(aligned) // 14
    return cv2.resize(
        aligned[2 * margin :, margin:-margin], (THUMBNAIL_SIZE, THUMBNAIL_SIZE), interpolation=cv2.INTER_AREA
    )


def _make_network() -> nn.Sequential:
    layers: list[nn.Module] = []
    for (inputs, outputs), stride in zip(pairwise(WIDTHS), (2, 2, 1, 2), strict=True):
        layers += [nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
    last = nn.Conv2d(WIDTHS[-1], EMBEDDING_SIZE, THUMBNAIL_SIZE // 8, bias=False)
    return nn.Sequential(*layers, last, nn.BatchNorm2d(EMBEDDING_SIZE), nn.Flatten())


def train_recogniser(faces: Array, person: Array, settings: Settings) -> nn.Module:
    """Learns to tell the people apart, from thumbnails."""
    torch.manual_seed(settings.seed)
    random, device = np.random.default_rng(settings.seed), torch.device(settings.device)
    network, centres = _make_network(), nn.Linear(EMBEDDING_SIZE, person.max() + 1, bias=False)
    model = nn.ModuleList([network, centres])
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = make_optimizer(model, settings)
    for step in range(settings.steps):
        drawn = random.integers(len(faces), size=settings.batch)
        pixels, expected = faces[drawn], torch.from_numpy(person[drawn]).to(device)
        pixels[::2] = pixels[::2, :, ::-1]
        with torch.autocast(device.type, torch.bfloat16, enabled=settings.bfloat16):
            embeddings = network(normalize_pixels(torch.from_numpy(pixels).to(device))).float()
        cosines = functional.normalize(embeddings) @ functional.normalize(centres.weight).T
        logits = SCALE * (cosines - MARGIN * functional.one_hot(expected, len(centres.weight)))
        model.zero_grad()
        functional.cross_entropy(logits, expected).backward()
        optimizer.step(1 - step / settings.steps)
    return network.eval().cpu()


@torch.inference_mode()
def compute_embeddings(network: nn.Module, faces: Array) -> Array:
    """Unit embeddings of thumbnails."""
    batches = torch.from_numpy(faces).split(64)
    return functional.normalize(torch.cat([network(normalize_pixels(batch)) for batch in batches])).numpy()
