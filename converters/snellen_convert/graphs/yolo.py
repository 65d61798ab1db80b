"""Matches YOLOv5 backwards from its heads: the bottom-up path, the top-down path, then the backbone."""

import ast

from ..errors import ConversionError
from ..model_file import DETECTOR, ModelFile
from ..yolo_padding import equalise_sppf_width
from ..yolo_settings import make_detector_settings, parse_class_names, strides_to_levels
from .graph import Graph, Node
from .layers import check_input, match_concat
from .yolo_blocks import BlockMatcher, is_sppf, match_upsample
from .yolo_decoding import measure_anchors
from .yolo_variants import reject_other_networks


def convert_yolo_graph(graph: Graph) -> ModelFile:
    """Raises ConversionError, naming a node, if `graph` is outside the supported family."""
    reject_other_networks(graph)
    by_level = sorted(((_get_level(head), head) for head in graph.find_heads()), key=lambda pair: pair[0])
    levels, heads = strides_to_levels([2**level for level, _ in by_level]), dict(by_level)
    matcher = BlockMatcher()
    head_inputs = {level: matcher.match_conv2d(f"head.{level}", head) for level, head in heads.items()}
    reduced = _match_bottom_up(matcher, levels, head_inputs)
    backbone_output, concats = _match_top_down(graph, matcher, head_inputs[levels[0]], reduced)
    skips = _match_backbone(matcher, levels[-1], backbone_output, concats)
    convolutions = matcher.collect_convolutions()
    equalise_sppf_width(convolutions, levels[-1])

    anchors, class_count = measure_anchors(graph, heads, matcher.get_output_count(f"head.{levels[0]}"))
    class_names = parse_class_names(_read_class_names(graph), class_count)
    settings = make_detector_settings(class_names, levels, anchors, skips, matcher.activation)
    height, width = graph.input_shape[2:]
    if height and width:
        settings["max_side"] = max(height, width)
    return ModelFile(DETECTOR, settings, convolutions)


def _get_level(node: Node) -> int:
    level = 0
    while node.producers:
        level += (node.get_attribute("strides") == [2, 2]) - (node.op in ("Resize", "Upsample"))
        node = node.get_data_input()
    return level


def _match_bottom_up(matcher: BlockMatcher, levels: range, head_inputs: dict[int, Node]) -> dict[int, Node]:
    """Returns each level's lateral input, which must be the output of `top_down.N.reduce`."""
    reduced = {}
    for level in levels[1:]:
        concat = matcher.match_csp(f"bottom_up.{level}.csp", head_inputs[level], shortcut=False)
        down, reduced[level - 1] = match_concat(concat, 2)
        check_input(down, matcher.match_conv(f"bottom_up.{level}.down", down, 3, 2), head_inputs[level - 1])
    return reduced


def _match_top_down(
    graph: Graph, matcher: BlockMatcher, node: Node, reduced: dict[int, Node]
) -> tuple[Node, dict[int, Node]]:
    """Returns the backbone's output, and each level's Concat with a skip connection."""
    concats = {}
    for level in reduced:
        concats[level] = matcher.match_csp(f"top_down.{level}.csp", node, shortcut=False)
        upsampled, _ = match_concat(concats[level], 2)
        check_input(upsampled, match_upsample(graph, upsampled, level), reduced[level])
        node = matcher.match_conv(f"top_down.{level}.reduce", reduced[level])
    return node, concats


def _match_backbone(
    matcher: BlockMatcher, last_level: int, node: Node, concats: dict[int, Node]
) -> list[str]:
    """Returns the value of `rayolo.skips`."""
    if is_sppf(node):
        node = matcher.match_sppf(f"sppf.{last_level}", node)
    skips: list[str] = []
    for level in range(last_level, 1, -1):
        down = matcher.match_csp(f"backbone.{level}.csp", node, shortcut=True)
        if level in concats:
            skip = concats[level].get_input(1)
            check_input(concats[level], skip, down if skip is down else node)
            skips.insert(0, "down" if skip is down else "csp")
        node = matcher.match_conv(f"backbone.{level}.down", down, 3, 2)
    matcher.match_conv("stem", node, 6, 2).expect_op("Input", "the image, as RGB from 0 to 1")
    return skips


def _read_class_names(graph: Graph) -> object:
    """From v6.2, the exporter writes them as the repr of a list or a dict."""
    text = graph.metadata.get("names", "[]")
    try:
        names = ast.literal_eval(text)
    except (SyntaxError, ValueError):
        names = None
    if not isinstance(names, list | tuple | dict):
        raise ConversionError(f"the metadata's `names` is {text!r:.40}; expected a Python list or dict")
    return names
