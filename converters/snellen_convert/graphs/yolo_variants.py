"""Identifies the relatives of YOLOv5 that cannot be converted, so that the error says what the model is."""

from ..errors import ConversionError
from .evaluate import evaluate_constant
from .graph import Graph, Node
from .yolo_blocks import ACTIVATION_OPS


def reject_other_networks(graph: Graph) -> None:
    """Raises ConversionError if `graph` is a recognised but unsupported network or export style."""
    # An anchor-free box is the mean of a distribution: a Softmax, then a convolution.
    head_inputs = [head.get_input() for head in graph.find_heads()]
    head_inputs += [producer for node in head_inputs for producer in node.list_inputs()]
    if "task" in graph.metadata or any(node.op == "Softmax" for node in head_inputs):
        raise ConversionError("YOLOv8, YOLOv5u and their successors are anchor-free and are not supported")
    if not graph.find_nodes("Resize", "Upsample") and (linear := graph.find_nodes("Gemm")):
        raise linear[0].make_error("is not supported: this is a classification model")
    if nms := graph.find_nodes("NonMaxSuppression"):
        raise nms[0].make_error("is not supported: export the model without NMS")
    _reject_other_backbones(graph)
    _reject_other_outputs([output.skip_identities() for output in graph.outputs.values()])


def _reject_other_backbones(graph: Graph) -> None:
    convs = graph.find_nodes("Conv")
    stem_shape = evaluate_constant(convs[0], 1).shape
    if stem_shape[1] == 12:
        raise ConversionError("the graph starts with Focus: this is YOLOX, or a YOLOv5 from before v6.0")
    for conv in convs:
        if (group_count := conv.get_attribute("group", 1)) != 1:
            raise conv.make_error(
                f"has group={group_count}: this model has another backbone, such as MobileNet, ShuffleNet or "
                "GhostNet; expected YOLOv5's CSPDarknet, with group=1"
            )
    if stem_shape[2:] != (6, 6):
        raise convs[0].make_error(
            f"has weights of shape {stem_shape}: this model has another backbone, such as YOLOv7's or a "
            "ResNet; expected YOLOv5's CSPDarknet, with a 6x6 stem"
        )


def _reject_other_outputs(outputs: list[Node]) -> None:
    for output in outputs:
        # The mask prototypes are the only output that comes directly from an activation.
        if output.op in ACTIVATION_OPS and any(node.op == "Conv" for node in output.list_inputs()):
            raise output.make_error("is not supported: this is a segmentation model")
    if all(map(_is_undecoded_head, outputs)):
        raise ConversionError(
            f"this is an RKNN-style export: its {len(outputs)} outputs are undecoded head maps, "
            "so it holds no anchors. Convert the checkpoint, or export it with Detect's decoding (no --rknpu)"
        )


def _is_undecoded_head(node: Node) -> bool:
    while node.op in ("Reshape", "Sigmoid", "Transpose"):
        node = node.get_input()
    return node.op == "Conv"
