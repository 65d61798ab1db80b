"""Folds any arithmetic between the graph's input and conv1 into the model's mean and std."""

from dataclasses import replace

import numpy as np

from ..dfqa import DfqaOptions
from ..errors import ConversionError
from .evaluate import evaluate_constant
from .graph import Graph, Node


def fold_normalisation(
    graph: Graph, stem_input: Node, options: DfqaOptions, defaults: DfqaOptions
) -> DfqaOptions:
    """`options` describes the graph's input. The result describes `stem_input`, which conv1 reads."""
    scale, offset = _match_affine(stem_input)
    if graph.has_uint8_input:
        defaults = replace(defaults, mean=(0, 0, 0), std=(1, 1, 1))
    elif stem_input is not graph.image:
        divisor = 1 if options.std else _infer_input_divisor(scale, offset)
        defaults = replace(defaults, mean=(0, 0, 0), std=(divisor,) * 3)
    channel_order, mean, std = options.resolve_preprocessing(defaults)
    return replace(
        options, channel_order=channel_order, mean=[*(mean - offset * std / scale)], std=[*(std / scale)]
    )


def _match_affine(node: Node) -> tuple[np.ndarray, np.ndarray]:
    """Returns the per-channel scale and offset for which `node` is input * scale + offset."""
    scale, offset = np.ones(3), np.zeros(3)
    while node.op != "Input":
        if node.op not in ("Add", "Sub", "Mul", "Div"):
            raise node.make_error("is not supported; expected the image, or its normalisation")
        constant_is_first = node.op in ("Add", "Mul") and not node.get_input().depends_on_image
        values = evaluate_constant(node, 0 if constant_is_first else 1)
        if values.size != 1 and values.shape not in ((3, 1, 1), (1, 3, 1, 1)):
            raise node.make_error(f"has a constant of shape {values.shape}; expected one value per channel")
        values = values.ravel()
        if node.op in ("Add", "Sub"):
            offset = offset + scale * (values if node.op == "Add" else -values)
        else:
            scale = scale * values if node.op == "Mul" else scale / values
        node = node.get_input(1 if constant_is_first else 0)
    return scale, offset


def _infer_input_divisor(scale: np.ndarray, offset: np.ndarray) -> float:
    """Returns 1 if the graph takes samples of 0 to 255, or 255 if it takes 0 to 1, judging by its mean."""
    mean = -offset / scale
    if (mean > 1).all() or (not mean.any() and (scale < 0.01).all()):
        return 1
    if ((mean > 0) & (mean < 1)).all():
        return 255
    raise ConversionError(
        f"the graph scales its input by {scale}, and the input's range is ambiguous: "
        "pass --std 1 1 1 if it is 0 to 255, or --std 255 255 255 if it is 0 to 1"
    )
