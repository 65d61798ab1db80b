"""Matches the layers common to both networks: `match_*` takes a layer's last node and returns its input."""

import numpy as np

from ..model_file import Convolution
from ..yolo_blocks import fold_batch_norm
from .evaluate import evaluate_constant
from .graph import Node


def get_pads(node: Node, kernel_size: int) -> list[int]:
    """Returns the top, left, bottom and right padding."""
    auto_pad = node.get_attribute("auto_pad")
    if auto_pad == "VALID":
        return [0] * 4
    if auto_pad in ("SAME_UPPER", "SAME_LOWER") and node.get_attribute("strides", [1, 1]) == [1, 1]:
        return [kernel_size // 2] * 4
    node.expect_attribute("auto_pad", "NOTSET", default="NOTSET")
    return list(node.get_attribute("pads", [0] * 4))


def check_window(node: Node, kernel_size: int, stride: int, *allowed_pads: list[int]) -> None:
    node.expect_attribute("kernel_shape", [kernel_size] * 2, None)
    node.expect_attribute("strides", [stride] * 2, default=[1, 1])
    node.expect_attribute("dilations", [1, 1], None)
    if (pads := get_pads(node, kernel_size)) not in allowed_pads:
        raise node.make_error(f"has unsupported pads={pads}; expected {allowed_pads[0]}")


def check_input(consumer: Node, actual: Node, expected: Node) -> None:
    if actual is not expected:
        raise consumer.make_error(f"reads {actual.label}; expected {expected.label}")


def match_concat(node: Node, input_count: int) -> list[Node]:
    node.expect_op("Concat").expect_attribute("axis", 1, -3)
    if len(inputs := node.list_inputs()) != input_count:
        raise node.make_error(f"has {len(inputs)} inputs; expected {input_count}")
    return inputs


class ConvolutionMatcher:
    """Collects convolutions under the model format's names."""

    def __init__(self) -> None:
        self._matches: dict[str, tuple[Node, Convolution]] = {}

    def match_conv2d(
        self, name: str, node: Node, size: int = 1, stride: int = 1, padding: int | None = None
    ) -> Node:
        """Matches a convolution, and the batch norm after it if the exporter did not fuse that."""
        norm, node = (node, node.get_input()) if node.op == "BatchNormalization" else (None, node)
        node.expect_op("Conv").expect_attribute("group", 1, None)
        weight = evaluate_constant(node, 1).copy()  # onnx returns read-only views.
        if weight.shape[2:] != (size, size):
            raise node.make_error(f"has weights of shape {weight.shape}; expected a {size}x{size} kernel")
        check_window(node, size, stride, [(size - 1) // 2 if padding is None else padding] * 4)
        bias = evaluate_constant(node, 2).copy() if node.has_input(2) else np.zeros(len(weight))
        if bias.shape != weight.shape[:1] or not weight.size:
            raise node.make_error(f"has a bias of shape {bias.shape} for {len(weight)} outputs")
        conv = Convolution(weight, bias)
        if norm:
            norm.expect_attribute("training_mode", 0, None)
            gamma, beta, mean, variance = (evaluate_constant(norm, index) for index in range(1, 5))
            conv = fold_batch_norm(conv, gamma, beta, mean, variance, norm.get_attribute("epsilon", 1e-5))
        self._matches[name] = node, conv
        return node.get_input()

    def get_output_count(self, name: str) -> int:
        return len(self._matches[name][1].bias)

    def collect_convolutions(self) -> dict[str, Convolution]:
        """Checks the channel counts, and returns the convolutions in topological order."""
        output_counts = {node: len(conv.bias) for node, conv in self._matches.values()}

        def count_channels(node: Node) -> int:
            while node not in output_counts and node.op not in ("Concat", "Input"):
                node = node.get_data_input()
            if node.op == "Concat":
                return sum(map(count_channels, node.list_inputs()))
            return output_counts.get(node, 3)

        for node, conv in self._matches.values():
            if conv.weight.shape[1] != (channel_count := count_channels(node.get_input())):
                raise node.make_error(
                    f"has weights of shape {conv.weight.shape}, but its input has {channel_count} channels"
                )
        ordered = sorted(self._matches.items(), key=lambda item: item[1][0].index)
        return {name: conv for name, (_, conv) in ordered}
