"""Validates YOLOv5's pickled blocks and folds them into plain convolutions."""

import numpy as np

from .model_file import Convolution
from .module import Module
from .yolo_settings import SUPPORTED_ACTIVATIONS, Activation, merge_activation

_ACTIVATION_NAMES = {"SiLU": "silu", "ReLU": "relu", "LeakyReLU": "leaky_relu"}


def fold_batch_norm(
    conv: Convolution, gamma: np.ndarray, beta: np.ndarray, mean: np.ndarray, variance: np.ndarray, eps: float
) -> Convolution:
    """Returns the single convolution that equals `conv` followed by batch norm."""
    scale = gamma / np.sqrt(variance + eps)
    return Convolution(conv.weight * scale[:, None, None, None], (conv.bias - mean) * scale + beta)


class BlockParser:
    """Collects convolutions under the model format's names.

    Each method takes a block's input channel count and returns its output channel count. Every width is read
    from the weights, so pruned blocks need no special case.
    """

    def __init__(self) -> None:
        self.convolutions: dict[str, Convolution] = {}
        self.activation: Activation | None = None

    def parse_conv2d(
        self, name: str, module: Module, channel_count: int, size: int = 1, stride: int = 1
    ) -> int:
        module.expect("Conv2d", kernel_size=size, stride=stride, padding=(size - 1) // 2)
        module.expect("Conv2d", dilation=1, groups=1, padding_mode="zeros")
        weight = module.read_tensor("weight")
        bias = np.zeros(len(weight)) if module.get_attribute("bias") is None else module.read_tensor("bias")
        if weight.shape[1:] != (channel_count, size, size) or bias.shape != weight.shape[:1]:
            raise module.make_error(
                f"has weights of shape {weight.shape}, but its input has {channel_count} channels"
            )
        self.convolutions[name] = Convolution(weight, bias)
        return len(weight)

    def parse_conv(
        self, name: str, module: Module, channel_count: int, size: int = 1, stride: int = 1
    ) -> int:
        """YOLOv5's Conv: a convolution, batch norm unless it is fused, and the activation."""
        self._parse_activation(module.expect("Conv").get_child("act"))
        output_count = self.parse_conv2d(name, module.get_child("conv"), channel_count, size, stride)
        if module.has_child("bn"):
            norm = module.get_child("bn")
            if norm.class_name != "SyncBatchNorm":
                norm.expect("BatchNorm2d")
            gamma, beta, mean, variance = map(
                norm.read_tensor, ("weight", "bias", "running_mean", "running_var")
            )
            self.convolutions[name] = fold_batch_norm(
                self.convolutions[name], gamma, beta, mean, variance, norm.get_attribute("eps")
            )
        return output_count

    def parse_csp(self, name: str, module: Module, channel_count: int, *, shortcut: bool) -> int:
        module.expect("C3")
        main_count = self.parse_conv(f"{name}.main", module.get_child("cv1"), channel_count)
        bypass_count = self.parse_conv(f"{name}.bypass", module.get_child("cv2"), channel_count)
        for index, bottleneck in enumerate(module.get_child("m").expect("Sequential").list_children()):
            bottleneck.expect("Bottleneck", add=shortcut)
            hidden_count = self.parse_conv(f"{name}.{index}.reduce", bottleneck.get_child("cv1"), main_count)
            output_count = self.parse_conv(
                f"{name}.{index}.spatial", bottleneck.get_child("cv2"), hidden_count, 3
            )
            if shortcut and output_count != main_count:
                raise bottleneck.make_error(
                    f"has {output_count} outputs; expected its shortcut's {main_count}"
                )
            main_count = output_count
        return self.parse_conv(f"{name}.merge", module.get_child("cv3"), main_count + bypass_count)

    def parse_sppf(self, name: str, module: Module, channel_count: int) -> int:
        module.expect("SPPF").get_child("m").expect(
            "MaxPool2d", kernel_size=5, stride=1, padding=2, dilation=1
        )
        hidden_count = self.parse_conv(f"{name}.reduce", module.get_child("cv1"), channel_count)
        return self.parse_conv(f"{name}.merge", module.get_child("cv2"), 4 * hidden_count)

    def _parse_activation(self, module: Module) -> None:
        if module.class_name not in _ACTIVATION_NAMES:
            raise module.make_error(f"is not supported; expected {SUPPORTED_ACTIVATIONS}")
        slope = module.get_attribute("negative_slope") or 0
        activation = Activation(_ACTIVATION_NAMES[module.class_name], slope)
        self.activation = merge_activation(self.activation, activation, module.make_error)
