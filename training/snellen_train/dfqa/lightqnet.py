"""Runs LightQNet's frozen TensorFlow graph, a chain of convolutions with shortcuts, in PyTorch."""

from pathlib import Path

import torch
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.util.tensor_util import make_ndarray
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights

INPUT_SIZE = 96
# From TensorFlow's filter layouts to OIHW.
PERMUTATIONS = {"Conv2D": (3, 2, 0, 1), "DepthwiseConv2dNative": (2, 3, 0, 1)}


class SameConvolution(nn.Module):
    """TensorFlow's SAME padding, for inputs whose size is a multiple of the stride."""

    def __init__(self, weight: Tensor, bias: Tensor | None, stride: int) -> None:
        super().__init__()
        self.weight, self.bias, self.stride = weight, bias, stride

    def forward(self, x: Tensor) -> Tensor:
        total = max(self.weight.shape[-1] - self.stride, 0)
        if total % 2:
            x = functional.pad(x, (0, 1, 0, 1))
        groups = x.shape[1] // self.weight.shape[1]
        return functional.conv2d(x, self.weight, self.bias, self.stride, total // 2, groups=groups)


class LightQNet(nn.Module):
    """Takes aligned 96x96 RGB, (x - 128) / 128, and returns scores [N]."""

    def __init__(self, file: Path) -> None:
        super().__init__()
        try:
            nodes = GraphDef.FromString(file.read_bytes()).node
        except DecodeError:
            raise ValueError(f"{file} is not a frozen TensorFlow graph") from None
        constants = {
            n.name: torch.tensor(make_ndarray(n.attr["value"].tensor)) for n in nodes if n.op == "Const"
        }
        self.layers = nn.ModuleList()
        # Maps a layer's index to that of the earlier layer whose output is added to its own.
        self.shortcuts: dict[int, int] = {}
        producers: dict[str, int] = {}
        for node in nodes:
            values = [constants.get(name.removesuffix("/read"), torch.empty(0)) for name in node.input]
            if node.op in PERMUTATIONS:
                weight, stride = values[1].permute(PERMUTATIONS[node.op]), node.attr["strides"].list.i[1]
            elif node.op == "FusedBatchNorm":
                scale, offset, mean, variance = values[1:]
                fused = fuse_conv_bn_weights(
                    weight, None, mean, variance, node.attr["epsilon"].f, scale, offset
                )
                self.layers.append(SameConvolution(*fused, stride))
            elif node.op == "Relu":
                self.layers.append(nn.ReLU(inplace=True))
            elif node.op == "Add":
                self.shortcuts[len(self.layers) - 1] = producers[node.input[1]]
            elif node.op in ("MatMul", "BiasAdd"):
                self.register_buffer("weight" if node.op == "MatMul" else "bias", values[1].flatten())
            producers[node.name] = len(self.layers) - 1

    def forward(self, x: Tensor) -> Tensor:
        outputs: dict[int, Tensor] = {}
        for index, layer in enumerate(self.layers):
            x = layer(x)
            if index in self.shortcuts:
                x = x + outputs.pop(self.shortcuts[index])
            if index in self.shortcuts.values():
                outputs[index] = x
        return (
            (x.float().mean((2, 3)) * self.get_buffer("weight")).sum(1) + self.get_buffer("bias")
        ).sigmoid()
