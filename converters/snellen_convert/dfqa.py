"""Converts a DFQA state dict: SqueezeNet's `features`, heads conv10 to conv13, and `attributes`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .errors import ConversionError
from .model_file import DFQA, Convolution, ModelFile

# By conv1's kernel size: SqueezeNet's version, and the indices of fire2 to fire9 in `features`.
_VERSIONS = {7: ("1.0", (3, 4, 5, 7, 8, 9, 10, 12)), 3: ("1.1", (3, 4, 6, 7, 9, 10, 11, 12))}
_HEAD_NAMES = ("conv10", "conv11", "conv12", "conv13")
_ATTRIBUTE_COUNT = 3


@dataclass(frozen=True)
class DfqaOptions:
    """Settings that a file may lack. `mean` and `std` are for samples of 0 to 255, in `channel_order`."""

    channel_order: str | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    head_weights: Sequence[float] | None = None
    head_padding: int | None = None
    ignore_crop: bool = False

    def resolve_preprocessing(self, defaults: "DfqaOptions") -> tuple[str, np.ndarray, np.ndarray]:
        """Returns the channel order, mean and std. Values taken from `defaults` are reordered to match."""
        channel_order = self.channel_order or str(defaults.channel_order)
        step = 1 if channel_order == defaults.channel_order else -1
        mean = np.array(defaults.mean)[::step] if self.mean is None else np.array(self.mean)
        std = np.array(defaults.std)[::step] if self.std is None else np.array(self.std)
        return channel_order, mean, std


IMAGENET = DfqaOptions("rgb", mean=(123.675, 116.28, 103.53), std=(58.395, 57.12, 57.375))


def convert_dfqa(state: Mapping[str, np.ndarray], options: DfqaOptions) -> ModelFile:
    """Raises ConversionError if `state` has a missing, extra or misshapen tensor."""
    remaining = dict(state)
    stem = state.get("features.0.weight", np.empty(0))
    if stem.ndim != 4 or stem.shape[-1] not in _VERSIONS:
        raise ConversionError(
            f"not a DFQA state dict: features.0.weight has shape {stem.shape}; expected a 7x7 or 3x3 kernel"
        )
    _, fire_indices = _VERSIONS[stem.shape[-1]]

    convolutions = {"conv1": _pop_convolution(remaining, "features.0", 3, stem.shape[-1])}
    channel_count = len(stem)
    for number, index in enumerate(fire_indices, start=2):
        squeeze = _pop_convolution(remaining, f"features.{index}.squeeze", channel_count, 1)
        convolutions[f"fire{number}.squeeze"] = squeeze
        channel_count = 0
        for name, kernel_size in (("expand1x1", 1), ("expand3x3", 3)):
            expand = _pop_convolution(remaining, f"features.{index}.{name}", len(squeeze.bias), kernel_size)
            convolutions[f"fire{number}.{name}"] = expand
            channel_count += len(expand.bias)
    convolutions["heads"] = _pop_heads(remaining, channel_count)
    if "attributes.weight" in remaining:
        convolutions["attributes"] = _pop_linear(remaining, "attributes", channel_count, _ATTRIBUTE_COUNT)
    if remaining:
        raise ConversionError(f"the tensor {next(iter(remaining))!r} is not part of DFQA")
    return make_dfqa_model(convolutions, options)


def make_dfqa_model(convolutions: dict[str, Convolution], options: DfqaOptions) -> ModelFile:
    """Raises ConversionError if `options` is invalid for these `convolutions`."""
    version, _ = _VERSIONS[convolutions["conv1"].weight.shape[-1]]
    settings = {"version": version, **_make_settings(options, head_count=len(convolutions["heads"].bias))}
    return ModelFile(DFQA, settings, convolutions)


def _pop_convolution(state: dict[str, np.ndarray], name: str, channel_count: int, size: int) -> Convolution:
    if f"{name}.weight" not in state or f"{name}.bias" not in state:
        raise ConversionError(f"the state dict lacks the weight or bias of {name}")
    weight, bias = state.pop(f"{name}.weight"), state.pop(f"{name}.bias")
    if weight.shape[1:] != (channel_count, size, size) or bias.shape != weight.shape[:1]:
        raise ConversionError(
            f"{name} has shapes {weight.shape} and {bias.shape}; "
            f"expected {size}x{size} on {channel_count} channels, and one bias per output"
        )
    return Convolution(weight, bias)


def _pop_linear(
    state: dict[str, np.ndarray], name: str, channel_count: int, output_count: int
) -> Convolution:
    """Takes a 1x1 convolution or an nn.Linear."""
    if state[f"{name}.weight"].ndim == 2:
        state[f"{name}.weight"] = state[f"{name}.weight"][..., None, None]
    conv = _pop_convolution(state, name, channel_count, 1)
    if len(conv.bias) != output_count:
        raise ConversionError(f"{name} has {len(conv.bias)} outputs; expected {output_count}")
    return conv


def _pop_heads(state: dict[str, np.ndarray], channel_count: int) -> Convolution:
    heads = [_pop_linear(state, name, channel_count, 1) for name in _HEAD_NAMES if f"{name}.weight" in state]
    if not heads:
        raise ConversionError("this is a SqueezeNet with no DFQA head: conv10.weight is missing")
    return Convolution(*map(np.concatenate, zip(*heads, strict=True)))


def _make_settings(options: DfqaOptions, head_count: int) -> dict[str, object]:
    head_weights = options.head_weights or [1 / head_count] * head_count
    if len(head_weights) != head_count:
        raise ConversionError(f"--head-weights has {len(head_weights)} values; expected {head_count}")
    channel_order, mean, std = options.resolve_preprocessing(IMAGENET)
    for option, values in (("--head-weights", head_weights), ("--mean", mean), ("--std", std)):
        if not np.isfinite(values).all():
            raise ConversionError(f"{option} is {np.array(values)}; expected finite values")
    if std.min() <= 0:
        raise ConversionError(f"--std is {std}; expected positive values")
    if 0 < mean.max() < 1 and std.max() < 1:
        raise ConversionError(
            f"--mean {mean} and --std {std} are for samples of 0 to 1: multiply both by 255"
        )
    return {
        "channel_order": channel_order,
        "mean": [float(value) for value in mean],
        "scale": [1 / float(value) for value in std],
        "head_weights": [float(weight) for weight in head_weights],
        "head_padding": 1 if options.head_padding is None else options.head_padding,
    }
