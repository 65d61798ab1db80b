"""Random weights that behave like trained ones, for testing and timing layouts that have no checkpoint."""

import torch
from torch import Tensor, nn

from .layout import Layout
from .network import LANDMARK_OUTPUTS, RaYolo
from .start import visit_blocks


@torch.no_grad()
def create_untrained_network(layout: Layout, images: Tensor, seed: int = 0) -> RaYolo:
    """On images like `images`, every layer's output has a usable variance and a few cells hold an object."""
    torch.manual_seed(seed)
    network = RaYolo(layout)
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.orthogonal_(module.weight)
        if isinstance(module, nn.BatchNorm2d):
            module.weight.uniform_(0.3, 0.6)
            module.bias.uniform_(0.0, 0.5)

    def measure(name: str, conv: nn.Conv2d, inputs: Tensor) -> None:
        variance, mean = torch.var_mean(conv(inputs), dim=(0, 2, 3))
        network.get_buffer(f"{name}.norm.running_mean").copy_(mean)
        # By its own variance, a channel that is nearly constant here would amplify rounding errors.
        network.get_buffer(f"{name}.norm.running_var").copy_(variance + variance.mean() / 2)

    # An SPPF below the last level runs only when the network stops there.
    visit_blocks(network.eval(), images, measure, range(len(layout.levels), 2, -1))

    maps = network(images)
    for conv, raw in zip(network.landmarks.values(), maps, strict=False):
        # As in a trained head, the points lie within about half an anchor of the cell.
        outputs = raw.unflatten(1, (layout.anchors_per_head, -1))[:, :, -LANDMARK_OUTPUTS:].flatten(1, 2)
        deviation, mean = torch.std_mean(outputs, dim=(0, 2, 3))
        conv.get_parameter("weight").div_(4 * deviation[:, None, None, None])
        conv.get_parameter("bias").sub_(mean).div_(4 * deviation)

    for head, raw in zip(network.head.values(), maps, strict=True):
        weight, bias = head.get_parameter("weight"), head.get_parameter("bias")
        deviation, mean = torch.std_mean(
            raw.unflatten(1, (layout.anchors_per_head, -1))[:, :, : 5 + len(layout.class_names)].flatten(
                1, 2
            ),
            dim=(0, 2, 3),
        )
        # As in a trained head, a box's four outputs vary less than its scores.
        deviation.view(layout.anchors_per_head, -1)[:, :4] *= 4
        weight.div_(deviation[:, None, None, None])
        bias.sub_(mean).div_(deviation)
        bias.view(layout.anchors_per_head, -1)[:, 4] -= 4
    return network
