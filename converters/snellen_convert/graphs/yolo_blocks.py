"""Matches YOLOv5's blocks. A `match_` function takes a block's last node and returns the block's input."""

from itertools import pairwise

from ..yolo_settings import SUPPORTED_ACTIVATIONS, Activation, merge_activation
from .evaluate import evaluate_constant
from .graph import Graph, Node
from .layers import ConvolutionMatcher, check_input, check_window, match_concat

# An activation's last node. SiLU is a Sigmoid and a Mul, or from opset 24 a Swish.
ACTIVATION_OPS = ("LeakyRelu", "Mul", "Relu", "Swish")
# By coordinate transformation: the rounding modes with which 2x nearest upsampling repeats each cell.
_NEAREST_MODES = {
    "asymmetric": ("floor", "round_prefer_floor"),
    "half_pixel": ("round_prefer_floor", "round_prefer_ceil"),
    "pytorch_half_pixel": ("round_prefer_floor", "round_prefer_ceil"),
}


def match_upsample(graph: Graph, node: Node, level: int) -> Node:
    if node.op != "Upsample":
        node.expect_op("Resize").expect_attribute("axes", None)
    node.expect_attribute("mode", "nearest", None)
    if graph.opset >= 11:
        node.expect_attribute("coordinate_transformation_mode", *_NEAREST_MODES, None)
        nearest_modes = _NEAREST_MODES[node.get_attribute("coordinate_transformation_mode", "half_pixel")]
        node.expect_attribute("nearest_mode", *nearest_modes, default="round_prefer_floor")
    if node.has_input(3):
        sizes = evaluate_constant(node, 3).tolist()
        if [side << level for side in sizes[2:]] != graph.input_shape[2:]:
            raise node.make_error(f"has sizes={sizes}; expected twice its input's height and width")
    else:
        scales = (
            node.get_attribute("scales") or evaluate_constant(node, 1 if graph.opset < 11 else 2).tolist()
        )
        if scales != [1, 1, 2, 2]:
            raise node.make_error(f"has scales={scales}; expected [1, 1, 2, 2]")
    return node.get_input()


def is_sppf(node: Node) -> bool:
    return any(source.op == "MaxPool" for source in _get_conv2d(node).get_input().list_inputs())


class BlockMatcher(ConvolutionMatcher):
    def __init__(self) -> None:
        super().__init__()
        self.activation: Activation | None = None

    def match_conv(self, name: str, node: Node, size: int = 1, stride: int = 1) -> Node:
        """Matches a convolution and its activation."""
        activation, conv = _match_activation(node)
        self.activation = merge_activation(self.activation, activation, node.make_error)
        return self.match_conv2d(name, conv, size, stride)

    def match_csp(self, name: str, node: Node, *, shortcut: bool) -> Node:
        main, bypass = match_concat(self.match_conv(f"{name}.merge", node), 2)
        block_input = self.match_conv(f"{name}.bypass", bypass)
        # A bottleneck's index is known only once the traversal has reached the first, so they match twice.
        bottlenecks: list[Node] = []
        while main.op == "Add" if shortcut else _get_kernel_size(main) == 3:
            bottlenecks.insert(0, main)
            main = self._match_bottleneck(f"{name}.0", main, shortcut=shortcut)
        check_input(main, self.match_conv(f"{name}.main", main), block_input)
        main_count = self.get_output_count(f"{name}.main")
        for index, bottleneck in enumerate(bottlenecks):
            self._match_bottleneck(f"{name}.{index}", bottleneck, shortcut=shortcut)
            if shortcut and (output_count := self.get_output_count(f"{name}.{index}.spatial")) != main_count:
                raise bottleneck.make_error(
                    f"adds {output_count} channels; expected its shortcut's {main_count}"
                )
        return block_input

    def match_sppf(self, name: str, node: Node) -> Node:
        pyramid = match_concat(self.match_conv(f"{name}.merge", node), 4)
        for previous, pool in pairwise(pyramid):
            check_window(pool.expect_op("MaxPool"), 5, 1, [2] * 4)
            check_input(pool, pool.get_input(), previous)
        return self.match_conv(f"{name}.reduce", pyramid[0])

    def _match_bottleneck(self, name: str, node: Node, *, shortcut: bool) -> Node:
        skip, branch = (
            sorted(node.list_inputs(), key=lambda source: source.index) if shortcut else (None, node)
        )
        block_input = self.match_conv(f"{name}.reduce", self.match_conv(f"{name}.spatial", branch, 3))
        check_input(node, skip or block_input, block_input)
        return block_input


def _match_activation(node: Node) -> tuple[Activation, Node]:
    """Returns the activation that ends at `node`, and its input."""
    if node.op == "Relu":
        return Activation("relu"), node.get_input()
    if node.op == "LeakyRelu":
        return Activation("leaky_relu", node.get_attribute("alpha", 0.01)), node.get_input()
    if node.op == "Swish":
        node.expect_attribute("alpha", 1, None)
        return Activation("silu"), node.get_input()
    first, second = node.expect_op("Mul", SUPPORTED_ACTIVATIONS).list_inputs()
    for value, gate in ((first, second), (second, first)):
        if gate.op == "Sigmoid" and gate.get_input() is value:
            return Activation("silu"), value
    raise node.make_error(f"is not supported; expected {SUPPORTED_ACTIVATIONS}")


def _get_kernel_size(node: Node) -> int:
    return evaluate_constant(_get_conv2d(node), 1).shape[-1]


def _get_conv2d(activation: Node) -> Node:
    _, node = _match_activation(activation)
    return (node.get_input() if node.op == "BatchNormalization" else node).expect_op("Conv")
