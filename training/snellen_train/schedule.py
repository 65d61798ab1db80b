"""A training run's learning-rate schedule and checkpoint, so that it can be stopped and resumed."""

import hashlib
import logging
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from snellen_convert.support import atomic_path

from .optimizer import Optimizer

LOG_INTERVAL_SECONDS = 30.0
MAX_WARMUP_STEPS = 200
# The learning rate is constant up to this share of the run, and then falls linearly to 0.
DECAY_START = 0.2


def compute_digest(values: Iterable[object]) -> str:
    """A short hash of the bytes or the text of each value, to identify a data set."""
    digest = hashlib.sha256()
    for value in values:
        digest.update((value if isinstance(value, bytes) else ascii(value).encode()) + b"\0")
    return digest.hexdigest()[:16]


class Run:
    """Lasts for `steps` or `minutes`, whichever ends first, and resumes from `checkpoint` if it exists.

    `identity` holds the data's digest and each option that changes the result. A checkpoint with another
    identity is refused with a ValueError that names the differences. Without a checkpoint, the schedule
    starts at `first_step`.
    """

    def __init__(
        self,
        network: nn.Module,
        optimizer: Optimizer,
        checkpoint: Path,
        steps: int,
        minutes: float,
        identity: Mapping[str, object],
        first_step: int = 0,
    ) -> None:
        self.network, self.optimizer, self.checkpoint = network, optimizer, checkpoint
        self.steps, self.minutes = steps, minutes
        self.identity = {k: str(v) for k, v in {**identity, "steps": steps, "minutes": minutes}.items()}
        self.step, self.seconds = first_step, 0.0
        self.losses: list[Tensor] = []
        if checkpoint.exists():
            self._resume()
        self.start_time, self.saved_seconds = time.monotonic() - self.seconds, self.seconds

    @property
    def progress(self) -> float:
        return max(self.step / self.steps, self.seconds / 60 / self.minutes)

    def train_step(self, losses: Tensor, max_gradient_norm: float) -> None:
        """Takes one optimizer step on the sum of `losses`. It waits for the device only when it saves."""
        self.network.zero_grad()
        losses.sum().backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), max_gradient_norm)
        warmup = (self.step + 1) / min(MAX_WARMUP_STEPS, 1 + self.steps // 20)
        self.optimizer.step(max(0.0, min(warmup, 1.0, (1 - self.progress) / (1 - DECAY_START))))

        self.losses.append(losses.detach().flatten())
        self.step, self.seconds = self.step + 1, time.monotonic() - self.start_time
        if self.seconds - self.saved_seconds >= LOG_INTERVAL_SECONDS or self.progress >= 1:
            self._save()

    def _resume(self) -> None:
        saved = torch.load(self.checkpoint, map_location="cpu", weights_only=True)
        identity = saved.get("identity", {})
        differences = [
            f"{name} is {self.identity.get(name)} and was {identity.get(name, 'not recorded')}"
            for name in sorted({*identity, *self.identity})
            if identity.get(name) != self.identity.get(name)
        ]
        if differences:
            raise ValueError(
                f"{self.checkpoint} belongs to another run: {'; '.join(differences)}. "
                "Repeat that run's command, or name a new directory"
            )
        self.step, self.seconds = saved["step"], saved["seconds"]
        self.network.load_state_dict(saved["network"])
        self.optimizer.load_state_dict(saved["optimizer"])
        logging.info("resuming at step %d", self.step)

    def _save(self) -> None:
        means = torch.stack(self.losses).mean(0)
        if not means.isfinite().all():
            raise ValueError(f"the losses at step {self.step} are {means.tolist()}; lower --rate")
        terms = " + ".join(f"{mean:.4f}" for mean in means.tolist())
        logging.info("step %d (%.0f%%): loss %s", self.step, 100 * self.progress, terms)
        state: dict[str, object] = {
            "network": self.network.state_dict(),
            "optimizer": self.optimizer.state_dict(),
        }
        state |= {"identity": self.identity, "step": self.step, "seconds": self.seconds}
        with atomic_path(self.checkpoint) as temporary:
            torch.save(state, temporary)
        self.losses, self.saved_seconds = [], self.seconds
