"""Zero-pads the widths that pruning makes unequal, where the model format requires equal ones."""

import numpy as np

from .model_file import Convolution


def equalise_sppf_width(convolutions: dict[str, Convolution], level: int) -> None:
    """Makes the input and output of `sppf.<level>` equally wide, in place, without changing the function.

    The engine runs SPPF in place. Every supported activation maps 0 to 0, so the added channels stay 0.
    """
    sppf = f"sppf.{level}"
    if f"{sppf}.merge" not in convolutions:
        return
    edges = {f"backbone.{level}.csp.merge": f"{sppf}.reduce", f"{sppf}.merge": f"top_down.{level - 1}.reduce"}
    width = max(len(convolutions[producer].bias) for producer in edges)
    for producer, consumer in edges.items():
        weight, bias = convolutions[producer]
        added, none = (0, width - len(bias)), (0, 0)
        convolutions[producer] = Convolution(np.pad(weight, (added, none, none, none)), np.pad(bias, added))
        weight, bias = convolutions[consumer]
        convolutions[consumer] = Convolution(np.pad(weight, (none, added, none, none)), bias)
