"""The paper's comparisons of losses, head counts and ResNet-10, each at the same budget."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode
from torchvision.models.resnet import BasicBlock, ResNet

from ..images import Array, read_image
from .crops import align_face
from .csv_batches import CsvBatches
from .examples import Example, compute_examples_digest, compute_probabilities
from .network import FEATURE_COUNT, INPUT_SIZE, Dfqa, Scorer
from .scoring import score_images
from .settings import Settings
from .tables import format_deviations, format_header, format_row
from .training import train_network
from .weights import has_trained_heads, load_network

TOLERANCES = (0.2, 0.1, 0.05)
TEST_IMAGES = 1000
# The faces of one photo are in consecutive rows, and rarely more than this many.
BLOCK_SIZE = 10


class ResNet10(Scorer):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(*list(ResNet(BasicBlock, [1, 1, 1, 1]).children())[:-2])
        self.head = nn.Conv2d(FEATURE_COUNT, 1, kernel_size=1)
        self.attributes = None

    def fuse_heads(self, features: torch.Tensor) -> torch.Tensor:
        return self.head(features)[:, 0]


def _list_variants(start: Path) -> dict[str, tuple[Callable[[], Scorer], str]]:
    # torchvision has no trained ResNet-10, so its counterpart is a DFQA that starts from random weights too.
    return {
        "2 heads": (lambda: load_network(start, 2), "l1"),
        "2 heads Euclidean": (lambda: load_network(start, 2), "euclidean"),
        "1 head": (lambda: load_network(start, 1), "l1"),
        "3 heads": (lambda: load_network(start, 3), "l1"),
        "4 heads": (lambda: load_network(start, 4), "l1"),
        "2 heads from scratch": (Dfqa, "l1"),
        "ResNet-10 from scratch": (ResNet10, "l1"),
    }


def _read_crop(example: Example) -> Array:
    image = read_image(example.file)
    return image if example.landmarks is None else align_face(image, example.landmarks)


def split_examples(examples: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    """Holds out a block of rows in twenty. Its neighbours are dropped, as they may hold the same photos."""
    blocks = [(example, number // BLOCK_SIZE % 20) for number, example in enumerate(examples)]
    return [one for one, block in blocks if block > 2], [one for one, block in blocks if block == 1]


def compare_networks(
    examples: Sequence[Example], start: Path, run: Path, settings: Settings, seeds: int
) -> Iterator[str]:
    """Yields a Markdown table: the share of scores within each tolerance."""
    if has_trained_heads(start):
        raise ValueError(f"{start} already has heads: start from a plain SqueezeNet")
    training, held = split_examples(examples)
    if not training:
        raise ValueError(f"the comparison needs more than {3 * BLOCK_SIZE} images")
    # As in the paper, the test takes about as many from each score level.
    labels = np.array([example.score for example in held])
    random = np.random.default_rng(0)
    drawn = random.choice(len(held), min(TEST_IMAGES, len(held)), False, compute_probabilities(labels, 1))
    images = [_read_crop(held[index]) for index in drawn]
    identity = {"data": compute_examples_digest(training)}

    yield format_header("network", *(f"within {tolerance}, %" for tolerance in TOLERANCES))
    for name, (make, loss) in _list_variants(start).items():
        accuracies = []
        for seed in range(settings.seed, settings.seed + seeds):
            torch.manual_seed(seed)
            network = make()
            checkpoint = run / f"{name.replace(' ', '-')}-{seed}.pt"
            options = replace(settings, loss=loss, seed=seed)
            train_network(network, CsvBatches(training, network, options), checkpoint, options, identity)
            errors = abs(score_images(network.eval(), images) - labels[drawn])
            accuracies.append([(errors < tolerance).mean() for tolerance in TOLERANCES])
        yield format_row(name, *format_deviations(accuracies))


@torch.inference_mode()
def measure_costs() -> Iterator[str]:
    """Yields a Markdown table of each network's size, work and median time for one face on the CPU."""
    networks = {f"DFQA, heads: {heads}": Dfqa(heads=heads) for heads in range(1, 5)}
    image = torch.rand(1, 3, INPUT_SIZE, INPUT_SIZE)
    yield format_header("network", "weights", "multiply-adds", "PyTorch, ms")
    for name, network in (networks | {"ResNet-10": ResNet10()}).items():
        with FlopCounterMode(display=False) as counter:
            network.eval()(image)
        times = []
        for _ in range(51):
            started = time.perf_counter()
            network(image)
            times.append(1000 * (time.perf_counter() - started))
        size = sum(parameter.numel() for parameter in network.parameters())
        yield format_row(
            name, f"{size:,}", f"{counter.get_total_flops() / 2e6:.1f} M", f"{np.median(times):.2f}"
        )
