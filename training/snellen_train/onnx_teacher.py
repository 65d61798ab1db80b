"""Runs a teacher's ONNX graph at any batch and image size: ONNX Runtime on a CPU, PyTorch on a GPU."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import torch
from onnx import numpy_helper
from torch import Tensor
from torch.nn import functional

Teacher = Callable[[Tensor], list[Tensor]]
OutputSelector = Callable[[onnx.GraphProto], list[str]]


def load_teacher(
    path: Path, device: str | torch.device, select_outputs: OutputSelector | None = None
) -> Teacher:
    """`select_outputs` names the tensors that the teacher returns; by default, the graph's outputs."""
    model = onnx.load(path)
    outputs = select_outputs(model.graph) if select_outputs else [one.name for one in model.graph.output]
    if torch.device(device).type == "cpu":
        return RuntimeTeacher(model, outputs)
    return TorchTeacher(model, outputs, device, torch.float16)


def _get_input_name(graph: onnx.GraphProto) -> str:
    initializers = {tensor.name for tensor in graph.initializer}
    return next(value.name for value in graph.input if value.name not in initializers)


class RuntimeTeacher:
    """Runs one image at a time, since some graphs fix the batch size."""

    def __init__(self, model: onnx.ModelProto, outputs: list[str]) -> None:
        graph, options = model.graph, onnxruntime.SessionOptions()
        self.input_name = _get_input_name(graph)
        for field, names in (
            (graph.input, [self.input_name]),
            (graph.output, outputs),
            (graph.value_info, []),
        ):
            del field[:]
            field.extend(
                onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names
            )
        model.ir_version = max(model.ir_version, 4)  # Before 4, every initializer must also be an input.
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
        self.session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def __call__(self, images: Tensor) -> list[Tensor]:
        results = [
            self.session.run(None, {self.input_name: one[None].contiguous().numpy()}) for one in images
        ]
        return [torch.cat([torch.from_numpy(part) for part in parts]) for parts in zip(*results, strict=True)]


def _run_conv(x: Tensor, weight: Tensor, bias: Tensor | None = None, **attributes: Any) -> Tensor:
    strides, dilations, groups = (attributes.get(name, 1) for name in ("strides", "dilations", "group"))
    return functional.conv2d(x, weight, bias, strides, attributes.get("pads", (0, 0))[:2], dilations, groups)


def _run_max_pool(
    x: Tensor, kernel_shape: list[int], strides: list[int], pads: Sequence[int] = (0, 0), **attributes: Any
) -> Tensor:
    return functional.max_pool2d(
        x, kernel_shape, strides, list(pads[:2]), ceil_mode=bool(attributes.get("ceil_mode"))
    )


# These cover the documented teachers only: each upsamples by 2, and reshapes only before a dense layer.
_SHAPE_OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Resize": lambda x, **_: functional.interpolate(x, scale_factor=2.0),
    "Reshape": lambda x, **_: x.flatten(1),
    "ReduceSum": lambda x, **_: x.sum(1, keepdim=True),
}
_OPERATORS: dict[str, Callable[..., Tensor]] = {
    **_SHAPE_OPERATORS,
    **{name: getattr(torch, name.lower()) for name in ("Relu", "Sigmoid", "Erf", "Abs", "Pow", "MatMul")},
    **{name: getattr(torch, name.lower()) for name in ("Add", "Sub", "Mul", "Div")},
    "Conv": _run_conv,
    "MaxPool": _run_max_pool,
    "ConvTranspose": lambda x, w, b=None, *, strides, **_: functional.conv_transpose2d(x, w, b, strides),
    "Gemm": lambda x, w, b=None, **attributes: functional.linear(
        x, w if attributes.get("transB") else w.T, b
    ),
    "BatchNormalization": lambda x, scale, bias, mean, variance, *, epsilon=1e-5, **_: functional.batch_norm(
        x, mean.float(), variance.float(), scale.float(), bias.float(), eps=epsilon
    ),
    "PRelu": lambda x, slope: functional.prelu(x, slope.flatten()),
    "LeakyRelu": lambda x, *, alpha: functional.leaky_relu(x, alpha),
    "Clip": lambda x, low, high: x.clamp(low, high),
    "Concat": lambda *inputs, axis: torch.cat(inputs, axis),
    "Flatten": lambda x, **_: x.flatten(1),
    "Dropout": lambda x, *_, **__: x,
    "Identity": lambda x: x,
}


class TorchTeacher:
    """Interprets the nodes that `outputs` depend on, and frees each tensor after its last use."""

    def __init__(
        self, model: onnx.ModelProto, outputs: list[str], device: str | torch.device, dtype: torch.dtype
    ) -> None:
        graph = model.graph
        self.input_name, self.outputs, self.dtype = _get_input_name(graph), outputs, dtype
        tensors = {tensor.name: tensor for tensor in graph.initializer}
        tensors |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
        required, statistics = set(outputs), set()
        self.steps: list[tuple[str, list[str], str, dict[str, Any], set[str]]] = []
        for node in reversed(graph.node):
            if node.op_type == "Constant" or node.output[0] not in required:
                continue
            if node.op_type not in _OPERATORS:
                raise ValueError(f"the teacher's operator {node.op_type} is not supported on {device}")
            inputs = list(node.input[:1] if node.op_type in _SHAPE_OPERATORS else node.input)
            attributes = {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}
            expired = set(inputs) - required - tensors.keys()
            self.steps.insert(0, (node.op_type, inputs, node.output[0], attributes, expired))
            required.update(inputs)
            if node.op_type == "BatchNormalization":
                statistics.update(inputs[1:])  # A variance can exceed float16's range.
        self.constants = {}
        for name in required & tensors.keys():
            value = torch.tensor(numpy_helper.to_array(tensors[name]), device=device)
            self.constants[name] = value.float() if name in statistics else self._convert(value)

    def _convert(self, value: Tensor) -> Tensor:
        memory_format = torch.channels_last if value.dim() == 4 else torch.contiguous_format
        return value.to(self.dtype).contiguous(memory_format=memory_format)

    @torch.no_grad()
    def __call__(self, images: Tensor) -> list[Tensor]:
        values = self.constants | {self.input_name: self._convert(images)}
        for operator, inputs, output, attributes, expired in self.steps:
            values[output] = _OPERATORS[operator](*(values[name] for name in inputs), **attributes)
            for name in expired:
                del values[name]
        return [values[name].float() for name in self.outputs]
