"""A detector's settings, as both the checkpoint converter and the ONNX converter derive them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .errors import ConversionError

DEFAULT_MAX_SIDE = 640
SUPPORTED_ACTIVATIONS = "SiLU, ReLU or leaky ReLU"


class Activation(NamedTuple):
    name: str  # The value of `rayolo.activation`.
    slope: float = 0  # Of leaky ReLU, for negative inputs.

    def __str__(self) -> str:
        return f"{self.name}({self.slope:g})" if self.name == "leaky_relu" else self.name


def merge_activation(
    previous: Activation | None, activation: Activation, make_error: Callable[[str], ConversionError]
) -> Activation:
    """Returns the model's activation. Raises `make_error(...)` if this layer's differs or is invalid."""
    activation = activation._replace(slope=float(np.float32(activation.slope)))
    if not 0 <= activation.slope <= 1:
        raise make_error(f"has negative slope {activation.slope:g}; expected 0 to 1")
    if activation == Activation("leaky_relu", 0):
        activation = Activation("relu")
    if previous not in (None, activation):
        raise make_error(f"is {activation}, but another layer has {previous}; expected one activation")
    return activation


def make_detector_settings(
    class_names: list[str],
    levels: range,
    anchors: np.ndarray,
    skips: list[str],
    activation: Activation | None,
) -> dict[str, Any]:
    """Returns the settings of a stock YOLOv5. `anchors` is in pixels."""
    assert activation, "a detector has at least one activation"
    if (invalid := anchors[~(np.isfinite(anchors) & (anchors > 0))]).size:
        raise ConversionError(f"an anchor's side is {invalid[0]:g}; expected a positive number")
    return {
        "class_names": class_names,
        "first_level": levels[0],
        "scales": len(levels),
        "anchors": anchors.ravel().tolist(),
        "skips": skips,
        "stem_stride": 2,
        "activation": activation.name,
        **({"leaky_relu_slope": activation.slope} if activation.name == "leaky_relu" else {}),
        "max_side": DEFAULT_MAX_SIDE,
        "enlarge": True,
        "resize": "bilinear",
    }


def strides_to_levels(strides: Sequence[float]) -> range:
    """Returns the levels of heads with these `strides`, or raises ConversionError."""
    for first_level in (2, 3):
        levels = range(first_level, first_level + len(strides))
        if 3 <= len(levels) <= 5 and strides == [2**level for level in levels]:
            return levels
    raise ConversionError(f"the heads have strides {strides}; expected 3 to 5 that double from 4 or 8")


def parse_class_names(names: Any, class_count: int) -> list[str]:
    """`names` is a list, or a dict by index. If it is empty, the classes are named by index."""
    names = names or range(class_count)
    if len(names) != class_count:
        raise ConversionError(f"there are {len(names)} class names for {class_count} classes")
    return [str(names[index]).encode(errors="replace").decode() for index in range(class_count)]
