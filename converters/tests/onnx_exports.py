"""Exports with PyTorch, and runs the result with ONNX Runtime."""

import warnings

import onnxruntime
import torch
from torch import nn


class _Function(nn.Module):
    def __init__(self, owner, function):
        super().__init__()
        self.owner, self.function = owner, function

    def forward(self, images):
        return self.function(images)


def export(owner, function, images, path, *, dynamic=(), opset=13, dynamo=False, **options):
    """`function` uses the parameters of `owner`. The default exporter is TorchScript's, as in YOLOv5."""
    axes = {"images": {axis: f"axis{axis}" for axis in dynamic}} if dynamic else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            _Function(owner, function).eval(),
            (images,),
            path,
            input_names=["images"],
            dynamic_axes=axes,
            opset_version=opset,
            dynamo=dynamo,
            **options,
        )
    return path


def run_onnx_runtime(path, images):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options).run(None, {"images": images.numpy()})[0]
