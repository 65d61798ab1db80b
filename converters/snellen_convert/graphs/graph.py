"""An ONNX model as a graph whose nodes link to the producers of their inputs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper

from ..errors import ConversionError

FLOAT_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)


@dataclass(eq=False, repr=False)
class Node:
    """The image is a node with op Input, and an initializer a node with op Constant.

    `producers` has None for an omitted optional input. `index` is the position in topological order.
    """

    op: str
    proto: onnx.NodeProto
    producers: list["Node | None"] = field(default_factory=list)
    depends_on_image: bool = False
    tensor: TensorProto | None = None
    index: int = 0
    opset: int = 0

    @property
    def label(self) -> str:
        return f"{self.proto.name or self.proto.output[0]} ({self.op})"

    def has_input(self, index: int) -> bool:
        return index < len(self.producers) and self.producers[index] is not None

    def get_input(self, index: int = 0) -> "Node":
        producer = self.producers[index] if index < len(self.producers) else None
        if producer is None:
            raise self.make_error(f"has no input {index}")
        return producer.skip_identities()

    def list_inputs(self) -> list["Node"]:
        return [producer.skip_identities() for producer in self.producers if producer]

    def get_data_input(self) -> "Node":
        """Returns the first input that depends on the image."""
        return next((node for node in self.list_inputs() if node.depends_on_image), self.get_input())

    def skip_identities(self) -> "Node":
        """Returns the nearest node, from this one back, that is not Identity, Dropout or a float Cast."""
        node = self
        while node.op in ("Identity", "Dropout") or (
            node.op == "Cast" and node.get_attribute("to") in FLOAT_TYPES
        ):
            if not node.producers or node.producers[0] is None:
                break
            node = node.producers[0]
        return node

    def get_attribute(self, name: str, default: Any = None) -> Any:
        for attribute in self.proto.attribute:
            if attribute.name == name:
                value = helper.get_attribute_value(attribute)
                return value.decode() if isinstance(value, bytes) else value
        return default

    def expect_op(self, op: str, description: str = "") -> "Node":
        if self.op != op:
            raise self.make_error(f"is not supported; expected {description or op}")
        return self

    def expect_attribute(self, name: str, *allowed: Any, default: Any = None) -> None:
        if (value := self.get_attribute(name, default)) not in allowed:
            raise self.make_error(f"has unsupported {name}={value!r}; expected {allowed[0]!r}")

    def make_error(self, problem: str) -> ConversionError:
        return ConversionError(f"{self.label} {problem}")


def collect_ancestors(outputs: Iterable[Node], is_boundary: Callable[[Node], bool]) -> list[Node]:
    """Returns `outputs` and their ancestors in topological order. The search ends at a boundary node."""
    visited, stack = set(), list(outputs)
    while stack:
        node = stack.pop()
        if node not in visited:
            visited.add(node)
            stack += [] if is_boundary(node) else filter(None, node.producers)
    return sorted(visited, key=lambda node: node.index)


class Graph:
    """`nodes` is in topological order. `input_shape` is the image's NCHW, with None for a dynamic axis."""

    def __init__(self, model: onnx.ModelProto) -> None:
        versions = [opset.version for opset in model.opset_import if opset.domain in ("", "ai.onnx")]
        if not versions or not model.graph.output:
            raise ConversionError("the ONNX file is truncated, or holds no graph")
        self.opset = versions[0]
        self.metadata = {entry.key: entry.value for entry in model.metadata_props}
        self.nodes: list[Node] = []
        self._producers: dict[str, Node] = {}
        for tensor in model.graph.initializer:
            self._add_node(Node("Constant", helper.make_node("Constant", [], [tensor.name]), tensor=tensor))
        self._add_image([value for value in model.graph.input if value.name not in self._producers])
        for proto in model.graph.node:
            op = proto.op_type if proto.domain in ("", "ai.onnx") else f"{proto.domain}.{proto.op_type}"
            producers = [self._get_producer(name) if name else None for name in proto.input]
            self._add_node(
                Node(op, proto, producers, any(node and node.depends_on_image for node in producers))
            )
        self.outputs = {value.name: self._get_producer(value.name) for value in model.graph.output}

    def find_nodes(self, *ops: str) -> list[Node]:
        return [node for node in self.nodes if node.op in ops]

    def find_heads(self) -> list[Node]:
        """Returns the last convolution on each path to an output."""
        tail = collect_ancestors(self.outputs.values(), lambda node: node.op == "Conv")
        heads = [node for node in tail if node.op == "Conv"]
        if not heads:
            raise ConversionError("no convolution leads to the outputs: this is neither DFQA nor YOLOv5")
        return heads

    def _add_image(self, inputs: list[onnx.ValueInfoProto]) -> None:
        if len(inputs) != 1:
            raise ConversionError(f"the graph has {len(inputs)} inputs; expected one image")
        self.image = Node("Input", helper.make_node("Input", [], [inputs[0].name]), depends_on_image=True)
        self._add_node(self.image)
        tensor_type = inputs[0].type.tensor_type
        self.has_uint8_input = tensor_type.elem_type == TensorProto.UINT8
        shape = [axis.dim_value if axis.dim_value > 0 else None for axis in tensor_type.shape.dim]
        self.input_shape = shape or [None] * 4
        if len(self.input_shape) != 4 or self.input_shape[1] not in (3, None):
            raise self.image.make_error(f"has shape {shape}; expected batch, 3 channels, height and width")

    def _add_node(self, node: Node) -> None:
        node.index, node.opset = len(self.nodes), self.opset
        self.nodes.append(node)
        for name in filter(None, node.proto.output):
            if self._producers.setdefault(name, node) is not node:
                raise ConversionError(f"the graph is corrupt: the tensor {name!r} is written twice")

    def _get_producer(self, name: str) -> Node:
        if name not in self._producers:
            raise ConversionError(f"the graph is corrupt: the tensor {name!r} is read before it is written")
        return self._producers[name]


def read_onnx(path: Path) -> Graph:
    """Raises ConversionError if the file is corrupt, or its external weights cannot be read."""
    try:
        return Graph(onnx.load(path, format="protobuf"))
    except DecodeError as error:
        raise ConversionError("the ONNX file is truncated or corrupt") from error
    except onnx.checker.ValidationError as error:
        raise ConversionError(f"the weights are in another file, which cannot be read: {error}") from error
