"""DFQA: a SqueezeNet trunk, and 1x1 heads whose maps are averaged into a score."""

from abc import ABC, abstractmethod

import torch
from torch import nn
from torchvision.models.squeezenet import Fire, SqueezeNet

from .tensors import get_constant

INPUT_SIZE = 128
MEAN = (0.485, 0.456, 0.406)
DEVIATION = (0.229, 0.224, 0.225)
FEATURE_COUNT = 512
# The attributes are yaw and pitch, in units of this many degrees, and the occluded share of the face.
ANGLE_UNIT = 30


class Scorer(nn.Module, ABC):
    """A network whose score is the mean of a map."""

    features: nn.Sequential
    attributes: nn.Linear | None

    def extract_features(self, images: torch.Tensor) -> torch.Tensor:
        """Features, [N, 512, H, W]."""
        return self.features(images)

    @abstractmethod
    def fuse_heads(self, features: torch.Tensor) -> torch.Tensor:
        """The map of scores that the trunk's features give."""

    def compute_quality_map(self, images: torch.Tensor) -> torch.Tensor:
        return self.fuse_heads(self.extract_features(images))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Scores in [0, 1], of shape [N]."""
        return self.compute_quality_map(images).mean(dim=(1, 2)).clamp(0, 1)


class Dfqa(Scorer):
    """Takes normalised RGB of shape [N, 3, 128, 128]. The trunk keeps torchvision's parameter names."""

    def __init__(self, version: str = "1.1", heads: int = 2, attributes: bool = False) -> None:
        super().__init__()
        if version not in ("1.0", "1.1"):
            raise ValueError(f"the SqueezeNet version must be 1.0 or 1.1, not {version}")
        if not 1 <= heads <= 4:
            raise ValueError(f"DFQA has 1 to 4 heads, not {heads}")
        self.features = SqueezeNet(version.replace(".", "_")).features
        self.heads = [nn.Conv2d(FEATURE_COUNT, 1, kernel_size=1, padding=1) for _ in range(heads)]
        for number, head in enumerate(self.heads, start=10):
            # A head that starts below zero gets no gradient through its ReLU. The bias is the value of the
            # padded cells, and so sets the lowest score.
            nn.init.uniform_(head.weight, 0, 1e-3)
            nn.init.zeros_(head.get_parameter("bias"))
            self.add_module(f"conv{number}", head)
        self.attributes = None
        if attributes:
            self.add_attributes()

    def add_attributes(self) -> None:
        """Adds a zeroed linear layer on the mean of the features, unless the network has one."""
        if self.attributes is None:
            self.attributes = nn.Linear(FEATURE_COUNT, 3)
            for parameter in self.attributes.parameters():
                nn.init.zeros_(parameter)

    def extract_features(self, images: torch.Tensor) -> torch.Tensor:
        # Equal to `self.features`, with each ReLU deferred until after the concatenation and the pool: its
        # gradient is many times slower on a slice.
        x = images
        for layer in self.features:
            if isinstance(layer, Fire):
                squeezed = layer.squeeze(x.relu()).relu_()
                x = torch.cat([layer.expand1x1(squeezed), layer.expand3x3(squeezed)], dim=1)
            elif not isinstance(layer, nn.ReLU):
                x = layer(x)
        return x.relu_()

    def fuse_heads(self, features: torch.Tensor) -> torch.Tensor:
        """The mean of the heads' maps, [N, 9, 9]."""
        features = features.to(self.heads[0].weight.dtype)
        return torch.cat([head(features) for head in self.heads], dim=1).relu().mean(dim=1)


def normalize_pixels(pixels: torch.Tensor) -> torch.Tensor:
    """Turns RGB bytes [N, H, W, 3] into the network's input, which stays channels-last in memory."""
    mean, deviation = (255 * get_constant(values, pixels.device) for values in (MEAN, DEVIATION))
    return ((pixels - mean) / deviation).permute(0, 3, 1, 2)


def normalise_images(images: torch.Tensor) -> torch.Tensor:
    """The same for float RGB in [0, 1], of shape [N, 3, H, W]."""
    return normalize_pixels(255 * images.permute(0, 2, 3, 1).contiguous())
