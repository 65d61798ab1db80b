"""Starts nano from YOLOX-Nano: each convolution in turn is fitted to its counterpart by least squares."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from .network import RaYolo
from .start import normalize_outputs, visit_blocks
from .yolox import Yolox

MAX_SAMPLE_COUNT = 50_000
RIDGE = 2e-3
# SiLU is nearly a line above this, so a layer can pass its input through.
LINEAR_OFFSET = 1.5


class Projection(NamedTuple):
    """A layer that the teacher lacks. It outputs principal components of one of the teacher's outputs."""

    number: int
    first: int = 0


def _map_csp(name: str, main: int, depth: int, merge: int) -> dict[str, int | Projection]:
    """The teacher's order is main, bypass, and reduce, depthwise and pointwise for each bottleneck."""
    parts: dict[str, int | Projection] = {"main": main, "bypass": main + 1, "merge": merge}
    for index in range(depth):
        parts |= {f"{index}.reduce": main + 2 + 3 * index, f"{index}.spatial": main + 4 + 3 * index}
    return {f"{name}.csp.{part}": source for part, source in parts.items()}


def _map_projections(name: str, number: int, half: int) -> dict[str, int | Projection]:
    parts = {"main": Projection(number), "bypass": Projection(number, half), "merge": Projection(number)}
    return {f"{name}.csp.{part}": source for part, source in parts.items()}


SOURCES: dict[str, int | Projection] = {
    "stem": 0,
    **{"backbone.2.down": 2, **_map_csp("backbone.2", 3, 1, 8)},
    **{"backbone.3.down": 10, **_map_csp("backbone.3", 11, 2, 22)},
    **{"backbone.4.down": 24, **_map_csp("backbone.4", 25, 3, 36)},
    **{"sppf.4.reduce": Projection(36), "sppf.4.merge": 36},
    # The teacher pools before its last CSP block, so Tile's block replaces that one.
    **{"backbone.5.down": 38, **_map_projections("backbone.5", 38, 128)},
    **{"sppf.5.reduce": 39, "sppf.5.merge": 40, **_map_csp("top_down.5", 41, 1, 46)},
    **{"backbone.6.down": Projection(39), **_map_projections("backbone.6", 39, 0)},
    **{"sppf.6.reduce": Projection(39), "sppf.6.merge": Projection(40), "top_down.5.reduce": 40},
    **{"top_down.4.reduce": 47, **_map_csp("top_down.4", 48, 1, 53)},
    **{"top_down.3.reduce": 54, **_map_csp("top_down.3", 55, 1, 60)},
    **{
        "top_down.2.reduce": Projection(60),
        "bottom_up.3.csp.bypass": Projection(60),
        "bottom_up.3.csp.merge": 60,
    },
    **{"bottom_up.4.down": 62, **_map_csp("bottom_up.4", 63, 1, 68)},
    **{"bottom_up.5.down": 70, **_map_csp("bottom_up.5", 71, 1, 76)},
}


@torch.no_grad()
def init_from_teacher(network: RaYolo, teacher_file: Path, images: Tensor) -> None:
    """Fits a folded nano in place. Layers with no counterpart keep their random weights."""
    numbers = (source.number if isinstance(source, Projection) else source for source in SOURCES.values())
    outputs = Yolox(teacher_file, numbers)(images)

    def fit_convolution(name: str, conv: nn.Conv2d, inputs: Tensor) -> None:
        normalize_outputs(conv, inputs)
        if (source := SOURCES.get(name)) is None:
            return
        target = (
            functional.silu(outputs[source.number]) if isinstance(source, Projection) else outputs[source]
        )
        if target.shape[2] * conv.stride[0] > inputs.shape[2]:
            target = functional.avg_pool2d(target, 2)
        # At five scales the first half of Tile's input comes from level 6, which is fitted to match.
        if name in ("top_down.5.csp.main", "top_down.5.csp.bypass"):
            inputs = inputs * (torch.arange(conv.in_channels) < conv.in_channels // 2)[:, None, None]
        transform = (
            partial(_compute_components, source, conv.out_channels)
            if isinstance(source, Projection)
            else nn.Identity()
        )
        _regress(conv, inputs, target, transform)

    visit_blocks(network, images, fit_convolution)


def _compute_components(projection: Projection, count: int, rows: Tensor) -> Tensor:
    centred = rows - rows.mean(0)
    axes = torch.linalg.eigh(centred.T @ centred).eigenvectors.flip(1)[
        :, projection.first : projection.first + count
    ]
    components = centred @ axes
    return 0.6 * components / (components.std(0) + 1e-3) + LINEAR_OFFSET


def _regress(conv: nn.Conv2d, inputs: Tensor, target: Tensor, transform: Callable[[Tensor], Tensor]) -> None:
    sample_step = 1 + target[:, 0].numel() // MAX_SAMPLE_COUNT
    patches = (
        functional.unfold(image, conv.kernel_size, padding=conv.padding, stride=conv.stride)  # type: ignore[arg-type]
        for image in inputs
    )
    x = torch.cat([columns.T[::sample_step].clone() for columns in patches])
    y = transform(target.flatten(2).mT[:, ::sample_step].flatten(0, 1))
    mean = x.mean(0)
    x -= mean
    gram = (x.T @ x).double()
    gram += torch.diag(RIDGE * (gram.diagonal() + 0.1 * gram.diagonal().mean()))
    weight = torch.linalg.solve(gram, (x.T @ y).double()).T.float()
    conv.weight[: len(weight)] = weight.view(len(weight), *conv.weight.shape[1:])
    conv.get_parameter("bias")[: len(weight)] = y.mean(0) - weight @ mean
