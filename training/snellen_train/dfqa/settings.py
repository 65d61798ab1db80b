"""The options of a training run. Each field is also an option of the command."""

from dataclasses import dataclass

import torch

from ..options import option

HAS_GPU = torch.cuda.is_available()


@dataclass(frozen=True)
class Settings:
    steps: int = option(30_000, "the length of the run")
    minutes: float = option(float("inf"), "fit the run into this time, if the steps would take longer")
    batch: int = option(64, "labelled images in a step")
    rate: float = option(1e-3, "the peak learning rate")
    decay: float = option(0.05, "weight decay")
    balance: float = option(0.1, "1 draws every score level equally often, 0 in proportion to its size")
    steadiness: float = option(0.15, "the weight of the losses between two views of one image")
    morphs: float = option(0.25, "without --csv, the share of faces that are blends of two")
    copies: int = option(
        0 if HAS_GPU else 8,
        "without --csv, cycle through this many images a face, with cached labels; 0 is off",
    )
    quick_copies: bool = option(False, "without --csv, label degraded faces with the three fastest teachers")
    frozen: int = option(
        0, "first layers of the trunk that are not trained; 6 is up to SqueezeNet 1.1's fire3"
    )
    loss: str = option("l1", "l1 or euclidean")
    seed: int = option(0, "for new heads and the batches")
    device: str = option("cuda" if HAS_GPU else "cpu", "a PyTorch device")
    workers: int = option(0, "processes that decode the images of --csv; a GPU needs several")
    bfloat16: bool = option(False, "compute the trunk in bfloat16, where the processor has it")

    def __post_init__(self) -> None:
        if self.loss not in ("l1", "euclidean"):
            raise ValueError(f"--loss is {self.loss}; expected l1 or euclidean")
        if not 0 <= self.morphs < 1:
            raise ValueError(f"--morphs is {self.morphs}; expected 0 or more, and less than 1")
        for name in ("steps", "minutes", "batch", "rate"):
            if not getattr(self, name) > 0:
                raise ValueError(f"--{name} is {getattr(self, name)}; expected more than 0")
        for name in ("decay", "balance", "steadiness", "copies", "frozen", "seed", "workers"):
            if not getattr(self, name) >= 0:
                raise ValueError(f"--{name} is {getattr(self, name)}; expected 0 or more")
