"""Matches DFQA: one SqueezeNet trunk, or a copy of it for each stream, under 1x1 heads."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..dfqa import DfqaOptions, make_dfqa_model
from ..errors import ConversionError
from ..model_file import Convolution, ModelFile
from .dfqa_fusion import measure_head_weights
from .dfqa_input import fold_normalisation
from .evaluate import evaluate_constant
from .graph import Graph, Node
from .layers import ConvolutionMatcher, check_input, check_window, get_pads, match_concat

INPUT_SIDE = 128
_MAX_HEAD_COUNT = 4
# By conv1's kernel size: the fire modules that follow a max pool, and the side of that pool's input.
_POOL_INPUT_SIDES = {7: {2: 61, 5: 30, 9: 15}, 3: {2: 63, 4: 31, 6: 15}}


def convert_dfqa_graph(graph: Graph, options: DfqaOptions, defaults: DfqaOptions) -> ModelFile:
    """`defaults` is the preprocessing to assume where neither `graph` nor `options` specifies it."""
    heads = graph.find_heads()
    output_counts = {head: len(evaluate_constant(head, 1)) for head in heads}
    if (head_count := sum(output_counts.values())) > _MAX_HEAD_COUNT:
        raise heads[-1].make_error(
            f"ends the network with {head_count} output channels: this is a classifier or another backbone; "
            f"expected DFQA's SqueezeNet with 1 to {_MAX_HEAD_COUNT}, or YOLOv5"
        )
    padding = min(get_pads(heads[0], 1)[0], 1)
    (trunk, stem_input), *other_streams = (_match_stream(head, padding) for head in heads)
    head_convs = [trunk.pop("heads")]
    for head, (other_trunk, other_input) in zip(heads[1:], other_streams, strict=True):
        head_convs.append(other_trunk.pop("heads"))
        check_input(head, other_input, stem_input)
        for name, conv in other_trunk.items():
            if not all(np.array_equal(*pair, equal_nan=True) for pair in zip(conv, trunk[name], strict=True)):
                raise head.make_error(f"has a {name} of its own; expected the streams to share weights")
    _, _, height, width = graph.input_shape
    if any(side not in (INPUT_SIDE, None) for side in (height, width)):
        raise graph.image.make_error(f"is {width}x{height}; expected DFQA's {INPUT_SIDE}x{INPUT_SIDE}")

    if options.head_padding not in (padding, None):
        raise ConversionError(
            f"--head-padding is {options.head_padding}, but the file's is {padding}: omit the option"
        )
    head_weights = measure_head_weights(graph, output_counts, 7 + 2 * padding, options.head_weights)
    options = fold_normalisation(graph, stem_input, options, defaults)
    trunk["heads"] = Convolution(*map(np.concatenate, zip(*head_convs, strict=True)))
    return make_dfqa_model(trunk, replace(options, head_padding=padding, head_weights=head_weights))


class _Cursor(NamedTuple):
    """ReLU commutes with Concat and MaxPool, so the backward traversal records whether it has passed one."""

    node: Node
    passed_relu: bool


def _skip_relu(node: Node, passed_relu: bool = False) -> _Cursor:
    return _Cursor(node.get_input(), True) if node.op == "Relu" else _Cursor(node, passed_relu)


def _match_stream(head: Node, head_padding: int) -> tuple[dict[str, Convolution], Node]:
    """Returns the convolutions from conv1 to `head`, and conv1's input."""
    stem_size = _get_stem_size(head)
    matcher = ConvolutionMatcher()

    def match_conv(
        name: str, cursor: _Cursor, size: int = 1, stride: int = 1, padding: int | None = None
    ) -> Node:
        node, passed_relu = _skip_relu(*cursor)
        if not passed_relu:
            raise node.make_error("is not supported; expected Relu")
        return matcher.match_conv2d(name, node, size, stride, padding)

    cursor = _skip_relu(matcher.match_conv2d("heads", head, padding=head_padding))
    for number in range(9, 1, -1):
        expand1x1, expand3x3 = (_Cursor(node, cursor.passed_relu) for node in match_concat(cursor.node, 2))
        squeezed = match_conv(f"fire{number}.expand1x1", expand1x1)
        check_input(expand3x3.node, match_conv(f"fire{number}.expand3x3", expand3x3, 3), squeezed)
        cursor = _skip_relu(match_conv(f"fire{number}.squeeze", _skip_relu(squeezed)))
        if side := _POOL_INPUT_SIDES[stem_size].get(number):
            cursor = _skip_relu(_match_max_pool(cursor.node, side), cursor.passed_relu)
    stem_input = match_conv("conv1", cursor, stem_size, 2, padding=0)
    return matcher.collect_convolutions(), stem_input


def _get_stem_size(head: Node) -> int:
    stem = node = head
    while node.producers:
        stem, node = (node if node.op == "Conv" else stem), node.get_data_input()
    size = evaluate_constant(stem, 1).shape[-1]
    if size not in _POOL_INPUT_SIDES:
        raise stem.make_error(f"is {size}x{size}; expected SqueezeNet's 7x7 or 3x3")
    return size


def _match_max_pool(node: Node, input_side: int) -> Node:
    """Accepts any encoding of ceil mode: an odd side needs none, and old exporters use end padding."""
    check_window(node.expect_op("MaxPool"), 3, 2, *([0, 0, end, end] for end in range(3)))
    round_side = math.ceil if node.get_attribute("ceil_mode") else math.floor
    output_side = round_side((input_side + get_pads(node, 3)[2] - 3) / 2) + 1
    if output_side != input_side // 2:
        raise node.make_error(
            f"pools a side of {input_side} to {output_side}; expected ceil mode's {input_side // 2}"
        )
    return node.get_input()
