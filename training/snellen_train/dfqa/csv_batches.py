"""Batches of the images in a CSV of scores."""

import copy
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ..images import read_image
from .crops import CANVAS_CROP, CANVAS_SIZE, make_canvas
from .examples import Example, compute_probabilities
from .loss import Batch
from .network import Scorer, normalise_images
from .settings import Settings
from .tensors import convert_to_images

BACKGROUNDS_PER_BATCH = 4


class CsvDataset(Dataset[tuple[Tensor, ...]]):
    """Each item is a batch, which depends only on the seed and its step."""

    def __init__(self, examples: Sequence[Example], settings: Settings) -> None:
        self.examples, self.settings = examples, settings
        scores, weights = np.array([(example.score, example.weight) for example in examples]).T
        self.probabilities = compute_probabilities(scores, settings.balance, weights)
        self.backgrounds = [example.file for example in examples if example.score == 0]

    def __getitem__(self, step: int) -> tuple[Tensor, ...]:
        """Returns the canvases' and backgrounds' bytes, which canvases have landmarks, and the scores."""
        random = np.random.default_rng([self.settings.seed, step])
        drawn = [
            self.examples[i]
            for i in random.choice(len(self.examples), self.settings.batch, p=self.probabilities)
        ]
        canvases = np.array([make_canvas(read_image(one.file), one.landmarks, random)[0] for one in drawn])
        backgrounds = np.full((BACKGROUNDS_PER_BATCH, CANVAS_SIZE, CANVAS_SIZE, 3), 114, np.uint8)
        if self.backgrounds:
            for row, index in enumerate(random.integers(len(self.backgrounds), size=BACKGROUNDS_PER_BATCH)):
                backgrounds[row] = make_canvas(read_image(self.backgrounds[index]), None, random)[0]
        return (
            torch.from_numpy(canvases),
            torch.from_numpy(backgrounds[np.arange(len(drawn)) % BACKGROUNDS_PER_BATCH]),
            torch.tensor([one.landmarks is not None for one in drawn]),
            torch.tensor([one.score for one in drawn], dtype=torch.float32),
        )


class CsvBatches:
    """A CSV has no attributes, so those of `start` are the labels: they would drift as the trunk changes."""

    def __init__(self, examples: Sequence[Example], start: Scorer, settings: Settings) -> None:
        self.dataset, self.settings = CsvDataset(examples, settings), settings
        self.start = copy.deepcopy(start).to(settings.device)

    def __call__(self, steps: Iterable[int]) -> Iterator[Batch]:
        device = self.settings.device
        loader = DataLoader(self.dataset, batch_size=None, sampler=steps, num_workers=self.settings.workers)
        for pixels, backgrounds, has_landmarks, scores in loader:
            canvases, scores = convert_to_images(pixels, device), scores.to(device)
            attributes = scores.new_zeros(len(scores), 3)
            if self.start.attributes is not None:
                with torch.no_grad():
                    features = self.start.extract_features(normalise_images(canvases[CANVAS_CROP]))
                    attributes = self.start.attributes(features.mean((2, 3)))
            scenes = convert_to_images(backgrounds, device)
            yield Batch(
                canvases, scenes, has_landmarks.to(device), scores, attributes, torch.ones_like(scores)
            )
