"""YOLOX-Nano as a teacher. It has nano's widths and nearly its layers, but separable 3x3 convolutions."""

from collections.abc import Iterable
from pathlib import Path

import onnx
from torch import Tensor

from ..onnx_teacher import load_teacher

CONVOLUTION_COUNT = 113


class Yolox:
    """Returns the chosen convolutions' outputs before SiLU. They are numbered in the file's order."""

    def __init__(self, file: Path, numbers: Iterable[int]) -> None:
        self.numbers = sorted(set(numbers))

        def select_outputs(graph: onnx.GraphProto) -> list[str]:
            names = [node.output[0] for node in graph.node if node.op_type == "Conv"]
            if len(names) != CONVOLUTION_COUNT:
                raise ValueError(f"{file} has {len(names)} convolutions; YOLOX-Nano has {CONVOLUTION_COUNT}")
            return [names[number] for number in self.numbers]

        self.teacher = load_teacher(file, "cpu", select_outputs)

    def __call__(self, images: Tensor) -> dict[int, Tensor]:
        """Takes the detector's own input, with sides that are multiples of 32."""
        maps = self.teacher(255 * images.flip(1).cpu())
        return {number: one.to(images.device) for number, one in zip(self.numbers, maps, strict=True)}
