"""The networks in PyTorch, as the peers get them: from a prepared tensor to the heads' raw maps."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from snellen_convert.model_file import DFQA, ModelFile
from snellen_train.dfqa.network import Dfqa
from snellen_train.ra_yolo import storage
from snellen_train.ra_yolo.detect import make_letterbox


class FaceNetwork(nn.Module):
    def __init__(self, model: ModelFile) -> None:
        super().__init__()
        self.settings = model.settings
        self.features = Dfqa(self.settings["version"]).features
        self.heads = nn.Conv2d(512, len(self.settings["head_weights"]), 1, 1, self.settings["head_padding"])
        fires = [f"fire{n}.{part}" for n in range(2, 10) for part in ("squeeze", "expand1x1", "expand3x3")]
        convs = [module for module in self.modules() if isinstance(module, nn.Conv2d)]
        for name, conv in zip(["conv1", *fires, "heads"], convs, strict=True):
            weight, bias = map(torch.from_numpy, model.convolutions[name])
            conv.load_state_dict({"weight": weight, "bias": bias})

    def prepare(self, rgb: np.ndarray) -> Tensor:
        samples = torch.from_numpy(rgb if self.settings["channel_order"] == "rgb" else rgb[..., ::-1].copy())
        values = (samples - torch.tensor(self.settings["mean"])) * torch.tensor(self.settings["scale"])
        return values.permute(2, 0, 1)[None].contiguous()

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return (self.heads(self.features(images)),)


class DetectorNetwork(nn.Module):
    def __init__(self, model: ModelFile, scales: int | None) -> None:
        super().__init__()
        # snellen computes landmarks only for the cells that pass, so the peers are not charged for them.
        convolutions = {
            name: conv for name, conv in model.convolutions.items() if not name.startswith("landmarks.")
        }
        self.network = storage.build_network(replace(model, convolutions=convolutions))
        self.scales = scales or len(self.network.layout.levels)

    def prepare(self, rgb: np.ndarray) -> Tensor:
        return make_letterbox(rgb, self.network.layout, 0, self.scales).images.contiguous()

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.network(images, self.scales))


Network = FaceNetwork | DetectorNetwork


def build_network(model: ModelFile, scales: int | None) -> Network:
    network = FaceNetwork(model) if model.architecture == DFQA else DetectorNetwork(model, scales)
    return network.eval().requires_grad_(False)
