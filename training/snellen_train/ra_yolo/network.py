"""RA-YOLO. YOLOv5 is the same network with a fixed scale count."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from .blocks import Conv, Csp, Sppf
from .layout import Layout

LANDMARK_OUTPUTS = 10


class RaYolo(nn.Module):
    """Takes RGB in [0, 1], padded to a multiple of the stem's stride, and returns each head's map.

    A map's channels are, for each anchor: the box, objectness, the classes, and any landmarks.
    """

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        width, levels = layout.width, layout.levels
        outputs = layout.anchors_per_head * (5 + len(layout.class_names))
        self.stem = Conv(3, width(1), 6, layout.stem_stride)
        self.backbone = _by_level({n: _backbone_level(layout, n) for n in range(2, levels.stop)})
        self.sppf = _by_level({n: Sppf(width(n)) for n in layout.sppf_levels})
        self.top_down = _by_level({n: _top_down_level(layout, n) for n in reversed(levels[:-1])})
        self.bottom_up = _by_level(
            {n: _bottom_up_level(layout, n) for n in levels[1:] if layout.neck == "pan"}
        )
        self.head = _by_level({n: nn.Conv2d(width(n), outputs, 1) for n in levels})
        outputs = layout.anchors_per_head * LANDMARK_OUTPUTS
        self.landmarks = _by_level(
            {n: nn.Conv2d(width(n), outputs, 1) for n in levels if layout.has_landmarks}
        )
        activation = getattr(functional, layout.activation)
        if layout.activation == "leaky_relu":
            activation = partial(activation, negative_slope=layout.leaky_relu_slope)
        for module in self.modules():
            if isinstance(module, Conv):
                module.activation = activation

    def forward(self, images: Tensor, scales: int | None = None) -> list[Tensor]:
        """`scales` defaults to all of them; `Layout.select_scale_count` gives the adaptive choice."""
        return self.run_with_features(images, scales, ())[0]

    def run_with_features(
        self, images: Tensor, scales: int | None, block_names: Sequence[str]
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Returns the heads' maps, and the outputs of the named blocks of `backbone` and `top_down`."""
        levels = self.layout.levels[:scales]
        deepest = levels[-1]
        skips = dict(zip(self.layout.levels[:-1], self.layout.skips, strict=True))

        x = self.stem(images)
        features = {}
        for n in range(2, deepest + 1):
            for name in (f"backbone.{n}.down", f"backbone.{n}.csp"):
                features[name] = x = self._run(name, x)
        if deepest in self.layout.sppf_levels:
            x = self._run(f"sppf.{deepest}", x)
        if deepest < self.layout.levels[-1]:
            features[f"top_down.{deepest}.csp"] = x = self._run(f"top_down.{deepest}.csp", x, x)  # Tile

        reduced, outputs = {}, {deepest: x}
        for n in reversed(levels[:-1]):
            reduced[n] = self._run(f"top_down.{n}.reduce", x)
            skip = features[f"backbone.{n}.{skips[n]}"]
            upsampled = functional.interpolate(reduced[n], scale_factor=2.0).to(x.dtype)
            if upsampled.shape[2:] != skip.shape[2:]:
                upsampled = upsampled[..., : skip.shape[2], : skip.shape[3]]
            outputs[n] = features[f"top_down.{n}.csp"] = x = self._run(f"top_down.{n}.csp", upsampled, skip)

        for n in levels[1:] if self.layout.neck == "pan" else ():
            downsampled = self._run(f"bottom_up.{n}.down", x)
            outputs[n] = x = self._run(f"bottom_up.{n}.csp", downsampled, reduced[n - 1])
        return [self._run_head(n, outputs[n]) for n in levels], [features[name] for name in block_names]

    def _run_head(self, level: int, x: Tensor) -> Tensor:
        if not self.layout.has_landmarks:
            return self._run(f"head.{level}", x)
        convs, by_anchor = (
            (self.head[str(level)], self.landmarks[str(level)]),
            (self.layout.anchors_per_head, -1),
        )
        weight, bias = (
            torch.cat([getattr(conv, part).unflatten(0, by_anchor) for conv in convs], 1).flatten(0, 1)
            for part in ("weight", "bias")
        )
        return functional.conv2d(x, weight, bias)

    def _run(self, name: str, *inputs: Tensor) -> Tensor:
        return self.get_submodule(name)(torch.cat(inputs, 1) if len(inputs) > 1 else inputs[0])


def _by_level(modules: dict[int, nn.Module]) -> nn.ModuleDict:
    return nn.ModuleDict({str(level): module for level, module in modules.items()})


def _backbone_level(layout: Layout, level: int) -> nn.Module:
    width = layout.width(level)
    down = Conv(layout.width(level - 1), width, 3, 2)
    return nn.ModuleDict({"down": down, "csp": Csp(width, width, layout.depths[level - 2], shortcut=True)})


def _top_down_level(layout: Layout, level: int) -> nn.Module:
    width = layout.width(level)
    reduce = Conv(layout.width(level + 1), width)
    return nn.ModuleDict({"reduce": reduce, "csp": Csp(2 * width, width, layout.neck_depth, shortcut=False)})


def _bottom_up_level(layout: Layout, level: int) -> nn.Module:
    below = layout.width(level - 1)
    csp = Csp(2 * below, layout.width(level), layout.neck_depth, shortcut=False)
    return nn.ModuleDict({"down": Conv(below, below, 3, 2), "csp": csp})
