"""Translates Caffe's layers to ONNX nodes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from ..errors import ConversionError
from .schema_pb2 import Eltwise, Pooling

_POOL_OPS = {Pooling.MAX: "MaxPool", Pooling.AVE: "AveragePool", Pooling.STOCHASTIC: "StochasticPool"}


def make_layer_error(layer: Any, problem: str) -> ConversionError:
    return ConversionError(f"{layer.name} ({layer.type}) {problem}")


class Translator:
    """Each `translate_` method takes a layer and its input tensors' names, and returns its output's name."""

    def __init__(self, blobs: Mapping[str, Mapping[int, np.ndarray]]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._blobs = blobs

    def translate_convolution(self, layer: Any, inputs: list[str]) -> str:
        params, blobs = layer.convolution_param, self._blobs[layer.name]
        attributes = _get_window_attributes(params)
        blob_count = 2 if params.bias_term else 1
        if sorted(blobs) != list(range(blob_count)):
            raise make_layer_error(layer, f"has {len(blobs)} blobs in the .caffemodel; expected {blob_count}")
        shape = blobs[0].shape
        if [*shape[:1], *shape[2:]] != [params.num_output, *attributes["kernel_shape"]]:
            raise make_layer_error(layer, f"does not match its weights in the .caffemodel, of shape {shape}")
        weights = [
            self._add_constant(blobs[index].ravel() if index else blobs[0]) for index in range(blob_count)
        ]
        attributes |= {"dilations": _to_pair(params.dilation, 1), "group": params.group}
        return self._add_node("Conv", layer, [*inputs, *weights], **attributes)

    def translate_relu(self, layer: Any, inputs: list[str]) -> str:
        return self._add_node("LeakyRelu" if layer.relu_param.negative_slope else "Relu", layer, inputs)

    def translate_pooling(self, layer: Any, inputs: list[str]) -> str:
        params = layer.pooling_param
        if params.global_pooling:
            return self._add_node(f"Global{_POOL_OPS[params.pool]}", layer, inputs)
        attributes = _get_window_attributes(params) | {"ceil_mode": int(params.round_mode == Pooling.CEIL)}
        if params.pool == Pooling.AVE:
            attributes["count_include_pad"] = 1
        return self._add_node(_POOL_OPS[params.pool], layer, inputs, **attributes)

    def translate_concat(self, layer: Any, inputs: list[str]) -> str:
        params = layer.concat_param
        axis = params.concat_dim if params.HasField("concat_dim") else params.axis
        return self._add_node("Concat", layer, inputs, axis=axis)

    def translate_eltwise(self, layer: Any, inputs: list[str]) -> str:
        operation, coefficients = layer.eltwise_param.operation, layer.eltwise_param.coeff
        if operation != Eltwise.SUM:
            name = Eltwise.Operation.Name(operation)
            raise make_layer_error(layer, f"has unsupported operation {name}; expected SUM")
        if len(coefficients) not in (0, len(inputs)):
            raise make_layer_error(
                layer, f"has {len(coefficients)} coefficients; expected 0 or {len(inputs)}"
            )
        terms = [self._add_scaling(layer, *term) for term in zip(inputs, coefficients, strict=False)]
        return self._add_node("Sum", layer, terms or inputs)

    def translate_power(self, layer: Any, inputs: list[str]) -> str:
        params = layer.power_param
        if params.power != 1:
            raise make_layer_error(layer, f"has unsupported power {params.power:g}; expected 1")
        scaled = self._add_scaling(layer, inputs[0], params.scale)
        return self._add_node("Add", layer, [scaled, self._add_constant(params.shift)])

    def translate_flatten(self, layer: Any, inputs: list[str]) -> str:
        return self._add_node("Flatten", layer, inputs)

    def translate_identity(self, layer: Any, inputs: list[str]) -> str:
        return self._add_node("Identity", layer, inputs)

    def _add_scaling(self, layer: Any, tensor: str, factor: float) -> str:
        return self._add_node("Mul", layer, [tensor, self._add_constant(factor)])

    def _add_node(self, op: str, layer: Any, inputs: list[str], **attributes: Any) -> str:
        # Caffe's layers may work in place, while ONNX is in SSA form.
        output = f"{layer.name}:{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [output], layer.name, **attributes))
        return output

    def _add_constant(self, values: np.ndarray | float) -> str:
        name = f"constant {len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, np.float32), name))
        return name


TRANSLATIONS = {
    "Convolution": Translator.translate_convolution,
    "ReLU": Translator.translate_relu,
    "Pooling": Translator.translate_pooling,
    "Concat": Translator.translate_concat,
    "Eltwise": Translator.translate_eltwise,
    "Power": Translator.translate_power,
    "Flatten": Translator.translate_flatten,
    "Dropout": Translator.translate_identity,
    "Split": Translator.translate_identity,
}


def _get_window_attributes(params: Any) -> dict[str, Any]:
    def get_pair(prefix: str, shared: Sequence[int], default: int) -> list[int]:
        fields = [f"{prefix}_h", f"{prefix}_w"]
        if any(map(params.HasField, fields)):
            return [getattr(params, field) for field in fields]
        return _to_pair(shared, default)

    return {
        "kernel_shape": get_pair("kernel", params.kernel_size, 0),
        "strides": get_pair("stride", params.stride, 1),
        "pads": get_pair("pad", params.pad, 0) * 2,
    }


def _to_pair(values: Sequence[int], default: int) -> list[int]:
    return list(values) if len(values) > 1 else [values[0] if values else default] * 2
