"""The face scorer's training loop."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path

import torch
from torch import nn

from ..optimizer import Optimizer
from ..schedule import Run, compute_digest
from .loss import Batch, compute_losses, render_batch
from .network import Scorer
from .settings import Settings

# `--rate` is on AdamW's scale. Muon's step of the same length rotates a filter by this multiple of it.
MUON_RATE_FACTOR = 3
# A head sums 512 positive features, so a step of the usual size would swing the score.
ADAM_RATE_FACTOR = 0.1
BatchSource = Callable[[Iterable[int]], Iterator[Batch]]


def make_optimizer(network: nn.Module, settings: Settings) -> Optimizer:
    """Muon takes the convolutions other than the first and the heads."""
    filters = [one for one in network.parameters() if one.ndim == 4 and len(one) > 1 and one.shape[1] > 3]
    rate, adam_rate = MUON_RATE_FACTOR * settings.rate, ADAM_RATE_FACTOR * settings.rate
    return Optimizer(
        network, filters, rate, adam_rate, unit_norm=False, decay=settings.decay / MUON_RATE_FACTOR
    )


def compute_weights_digest(network: nn.Module) -> str:
    return compute_digest(value.cpu().numpy().tobytes() for value in network.state_dict().values())


def train_network(
    network: Scorer,
    batches: BatchSource,
    checkpoint: Path,
    settings: Settings,
    identity: Mapping[str, object],
    validate: Callable[[], None] = lambda: None,
) -> None:
    """Trains in place until the steps or the minutes are spent, resuming from `checkpoint` if it exists.

    `identity` describes the data. `validate` is called halfway and at the end.
    """
    if settings.frozen >= len(network.features):
        raise ValueError(f"--frozen is {settings.frozen}; expected less than {len(network.features)}")
    options = {name: value for name, value in asdict(settings).items() if name not in ("device", "workers")}
    identity = {**options, **identity, "start": compute_weights_digest(network)}
    network.to(settings.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    network.features[: settings.frozen].requires_grad_(False)
    run = Run(
        network, make_optimizer(network, settings), checkpoint, settings.steps, settings.minutes, identity
    )
    for batch in batches(range(run.step, settings.steps)):
        if (previous_progress := run.progress) >= 1:
            break
        torch.manual_seed(1_000_003 * settings.seed + run.step)
        run.train_step(compute_losses(network, batch, render_batch(batch), settings), max_gradient_norm=1.0)
        if int(2 * run.progress) > int(2 * previous_progress):
            validate()
