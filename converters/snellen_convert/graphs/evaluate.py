"""Evaluates small subgraphs with onnx's reference evaluator, in F32 whatever the file's precision."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from ..errors import ConversionError
from .graph import FLOAT_TYPES, Graph, Node, collect_ancestors

RESHAPE_OPS = {"Flatten", "Reshape", "Squeeze", "Unsqueeze"}
# Data movement, shape computation and smooth arithmetic. Random inputs could miss the breakpoint of a Clip.
_SMOOTH_OPS = RESHAPE_OPS | {
    *("Cast", "CastLike", "Constant", "ConstantOfShape", "Dropout", "Identity", "Range", "Shape"),
    *("Concat", "Expand", "Gather", "ScatterND", "Slice", "Split", "Tile", "Transpose"),
    *("Add", "Div", "Mean", "Mul", "Pow", "Sub", "Sum", "Equal", "NonZero", "Where"),
}
_MAX_ELEMENT_COUNT = 2**27


def evaluate_constant(node: Node, index: int) -> np.ndarray:
    """Returns input `index` of `node`. Raises ConversionError if that depends on the image."""
    source = node.get_input(index)
    if source.depends_on_image:
        raise node.make_error(f"has an input {index} that depends on the image; expected a constant")
    if source.tensor is not None:
        return _to_array(source.tensor)
    producer = node.producers[index] or source
    return _evaluate({node.proto.input[index]: producer}, {}, node.opset, _SMOOTH_OPS)[0]


def evaluate_postprocessing(
    graph: Graph,
    outputs: Mapping[str, Node],
    head_maps: Mapping[Node, np.ndarray],
    image_shape: Sequence[int],
    extra_ops: set[str],
) -> list[np.ndarray]:
    """Computes `outputs` from `head_maps`. The subgraph may use `extra_ops`, and only the image's shape."""
    feeds = {**head_maps, graph.image: np.broadcast_to(np.float32("nan"), image_shape)}
    return _evaluate(outputs, feeds, graph.opset, _SMOOTH_OPS | extra_ops)


def make_zero_maps(shapes: Mapping[Node, tuple[int, ...]]) -> dict[Node, np.ndarray]:
    element_count = sum(map(math.prod, shapes.values()))
    if element_count > _MAX_ELEMENT_COUNT:
        raise ConversionError(
            f"the heads output {element_count:,} values; expected at most {_MAX_ELEMENT_COUNT:,}: "
            "export a smaller batch"
        )
    return {head: np.zeros(shape, np.float32) for head, shape in shapes.items()}


def _evaluate(
    outputs: Mapping[str, Node], feeds: Mapping[Node, np.ndarray], opset: int, allowed_ops: set[str]
) -> list[np.ndarray]:
    values, protos = {}, []
    for node in collect_ancestors(outputs.values(), feeds.__contains__):
        if node in feeds:
            values[node.proto.output[0]] = feeds[node]
        elif node.tensor is not None:
            values[node.proto.output[0]] = _to_array(node.tensor)
        elif node.op in allowed_ops:
            protos.append(_convert_to_f32(node.proto))
        else:
            raise node.make_error("is not supported in post-processing or in a constant expression")
    input_infos, output_infos = (
        [*map(helper.make_empty_tensor_value_info, names)] for names in (values, outputs)
    )
    try:
        subgraph = helper.make_graph(protos, "subgraph", input_infos, output_infos)
        return [np.asarray(result) for result in ReferenceEvaluator(subgraph, {"": opset}).run(None, values)]
    except Exception as error:  # The evaluator propagates whatever an operator raises.
        raise ConversionError(f"the graph is corrupt: {', '.join(outputs)} cannot be computed") from error


def _to_array(tensor: TensorProto) -> np.ndarray:
    values = numpy_helper.to_array(tensor)
    return values.astype(np.float32, copy=False) if tensor.data_type in FLOAT_TYPES else values


def _convert_to_f32(proto: NodeProto) -> NodeProto:
    result = NodeProto()
    result.CopyFrom(proto)
    result.domain = ""
    for attribute in result.attribute:
        if attribute.HasField("t"):
            attribute.t.CopyFrom(numpy_helper.from_array(_to_array(attribute.t)))
        elif attribute.name == "to" and attribute.i in FLOAT_TYPES:
            attribute.i = TensorProto.FLOAT
    return result
