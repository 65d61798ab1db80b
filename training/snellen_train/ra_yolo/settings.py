"""The settings of a training run. Each field is also an option of the command."""

from dataclasses import asdict, dataclass

import torch

from ..options import option


@dataclass(frozen=True)
class Settings:
    steps: int = option(20_000, "the length of the run")
    first_step: int = option(
        0, "continue the schedule of the run that had trained --start for this many steps"
    )
    minutes: float = option(float("inf"), "fit the run into this time, if the steps would take longer")
    megapixels: float = option(0.6, "the area of a batch")
    shares: tuple[float, float, float] = option((0.06, 0.7, 0.24), "of the steps, at 3, 4 and 5 scales")
    tile_side: int = option(200, "the typical side of a photo's tile in a mosaic of 512 pixels")
    rate: float = option(1e-3, "the peak learning rate, which falls linearly to 0")
    decay: float = option(0.01, "weight decay")
    live_norms: float = option(0.0, "the share of the run for which batch norm uses each batch's statistics")
    frozen: int = option(0, "first levels of the backbone that are not trained; 1 is the stem")
    distil: float = option(1.0, "the share of the run over which the distillation loss falls to 0")
    memory: float = option(4.0, "gigabytes of decoded photos to hold on the device")
    seed: int = option(0, "for new weights and the batches")
    validations: int = option(4, "how many times to measure the network")
    device: str = option("cuda" if torch.cuda.is_available() else "cpu", "a PyTorch device")
    workers: int = option(0, "processes that plan batches; a GPU needs one or two")
    bfloat16: bool = option(False, "compute in bfloat16, where the processor has it")
    compile: bool = option(False, "use torch.compile, which takes minutes and needs a C++ compiler")

    def __post_init__(self) -> None:
        for name in ("steps", "minutes", "megapixels", "tile_side", "rate", "memory"):
            if not (value := getattr(self, name)) > 0:
                raise ValueError(f"--{name.replace('_', '-')} is {value}; expected a value above 0")
        if not 0 <= self.first_step < self.steps:
            raise ValueError(f"--first-step is {self.first_step}; expected 0 to {self.steps - 1}")
        if self.frozen < 0:
            raise ValueError(f"--frozen is {self.frozen}; expected 0 or more")
        if min(self.shares) < 0 or not sum(self.shares) > 0:
            raise ValueError(f"--shares is {self.shares}; expected no negative value and a positive sum")

    def get_identity(self) -> dict[str, object]:
        """The settings that a resumed run must repeat."""
        execution = ("validations", "device", "workers", "bfloat16", "compile")
        return {name: value for name, value in asdict(self).items() if name not in execution}
