"""Dispatches a graph to the YOLOv5 or the DFQA converter."""

from ..dfqa import IMAGENET, DfqaOptions
from ..model_file import ModelFile
from .dfqa import convert_dfqa_graph
from .graph import Graph
from .yolo import convert_yolo_graph

_QUANTISED_OPS = ("DequantizeLinear", "QuantizeLinear", "DynamicQuantizeLinear", "QLinearConv", "ConvInteger")


def convert_graph(graph: Graph, options: DfqaOptions) -> ModelFile:
    """Raises ConversionError, naming a node, if `graph` is neither network."""
    if quantised := graph.find_nodes(*_QUANTISED_OPS):
        raise quantised[0].make_error("is not supported; expected the model as it was before quantising")
    convs = graph.find_nodes("Conv")
    if convs and (graph.find_nodes("Resize", "Upsample") or convs[0].get_attribute("kernel_shape") == [6, 6]):
        return convert_yolo_graph(graph)
    return convert_dfqa_graph(graph, options, IMAGENET)
