"""The detector's training loop."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path

import torch
from torch.utils.data import DataLoader

from ..optimizer import Optimizer
from ..schedule import Run
from .blocks import Conv
from .distillation import DISTILLED_BLOCKS, Distillation
from .loss import compute_loss
from .mosaic import MosaicPlanner
from .network import RaYolo
from .rendering import Renderer

MAX_GRADIENT_NORM = 10.0
DISTILLATION_WEIGHT = 10.0
# The learning rate of batch norm and the heads.
ADAM_RATE = 3e-3


def train(
    network: RaYolo,
    planner: MosaicPlanner,
    renderer: Renderer,
    checkpoint: Path,
    identity: Mapping[str, object],
    teacher: Path | None = None,
    validate: Callable[[], None] = lambda: None,
) -> None:
    """Trains in place. A step changes only the layers that its scale count runs."""
    settings, device = planner.settings, renderer.device
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if settings.frozen > len(backbone := [network.stem, *network.backbone.values()]):
        raise ValueError(f"--frozen is {settings.frozen}; expected at most {len(backbone)}")
    for level in backbone[: settings.frozen]:
        level.requires_grad_(False)
    filters = [module.conv.weight for module in network.modules() if isinstance(module, Conv)]
    optimizer = Optimizer(
        network, filters, settings.rate, min(ADAM_RATE, 2 * settings.rate), True, settings.decay
    )
    run = Run(
        network,
        optimizer,
        checkpoint,
        settings.steps,
        settings.minutes,
        {**identity, **settings.get_identity()},
        settings.first_step,
    )
    distillation = Distillation(teacher) if teacher and run.progress < settings.distil else None
    eager = network.run_with_features
    compiled = torch.compile(eager, dynamic=False) if settings.compile else eager
    # Each graph takes minutes to compile, so only that of the most frequent scale count and mode is.
    frequent_graph = network.layout.scale_counts[0], settings.live_norms > 0.5
    steps = range(run.step, settings.steps)
    for plan in DataLoader(
        planner, None, sampler=steps, num_workers=settings.workers, pin_memory=device.type == "cuda"
    ):
        if (progress := run.progress) >= 1:
            break
        # Layers after Tile get other inputs at each scale count, and a batch's own statistics would hide
        # that. With fixed statistics, every scale count is trained as it will run.
        if network.training != (progress < settings.live_norms):
            network.train(not network.training)
        images = renderer.render_batch(plan)
        torch.backends.cudnn.benchmark = True
        forward = compiled if (plan.scales, network.training) == frequent_graph else eager
        with torch.autocast(device.type, torch.bfloat16, enabled=settings.bfloat16):
            maps, features = forward(images, plan.scales, DISTILLED_BLOCKS if distillation else ())
        extra_terms = [images.new_zeros(1)] if distillation else []
        if distillation and progress < settings.distil:
            weight = DISTILLATION_WEIGHT * (1 - progress / settings.distil)
            extra_terms = [weight * distillation.compute_error(images, features)[None]]
        objects, ignored = (rows.to(device, non_blocking=True) for rows in (plan.objects, plan.ignored))
        run.train_step(
            torch.cat([compute_loss(maps, objects, ignored, network.layout), *extra_terms]), MAX_GRADIENT_NORM
        )

        if int(settings.validations * run.progress) > int(settings.validations * progress):
            torch.backends.cudnn.benchmark = False  # Validation photos have many shapes.
            network.eval()
            validate()
    network.eval()
    logging.info("trained for %d steps of %g megapixels", run.step, settings.megapixels)
