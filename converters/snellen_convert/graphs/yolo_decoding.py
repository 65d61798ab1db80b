"""Measures the anchors, and checks that the graph decodes boxes as the engine does."""

from collections.abc import Mapping

import numpy as np

from ..errors import ConversionError
from .evaluate import evaluate_constant, evaluate_postprocessing, make_zero_maps
from .graph import Graph, Node


def measure_anchors(graph: Graph, heads: Mapping[int, Node], channel_count: int) -> tuple[np.ndarray, int]:
    """Returns the anchors [head, anchor, 2] in pixels, and the class count. `heads` is keyed by level."""
    for head in heads.values():
        if (output_count := len(evaluate_constant(head, 1))) != channel_count:
            raise head.make_error(f"has {output_count} outputs; expected the first head's {channel_count}")
    stride = 2 ** max(heads)
    batch_size, _, height, width = graph.input_shape
    batch_size, height, width = batch_size or 1, height or 2 * stride, width or 3 * stride
    maps = make_zero_maps(
        {head: (batch_size, channel_count, height >> level, width >> level) for level, head in heads.items()}
    )
    cell_counts = [(height >> level) * (width >> level) for level in heads]

    def evaluate_boxes() -> tuple[Node, np.ndarray]:
        # Before v6.2, the heads' raw maps are outputs too.
        results = evaluate_postprocessing(
            graph, graph.outputs, maps, (batch_size, 3, height, width), {"Sigmoid"}
        )
        box_lists = [pair for pair in zip(graph.outputs.values(), results, strict=True) if pair[1].ndim == 3]
        if len(box_lists) != 1:
            raise ConversionError(
                f"the graph has {len(box_lists)} outputs of rank 3; expected YOLOv5's one list of boxes: "
                "export it with Detect's decoding, or convert the checkpoint"
            )
        return box_lists[0]

    # A logit of zero decodes to the anchor's own size.
    output, boxes = evaluate_boxes()
    anchor_count, row_size = boxes.shape[1] // sum(cell_counts), boxes.shape[2]
    expected_shape = (batch_size, anchor_count * sum(cell_counts), row_size)
    if boxes.shape != expected_shape or anchor_count * row_size != channel_count or row_size < 6:
        raise output.make_error(f"has shape {boxes.shape}; expected batch, boxes and 5 + classes")
    offsets = np.cumsum([0, *np.repeat(cell_counts, anchor_count)[:-1]])
    anchors = boxes[0, offsets, 2:4].reshape(len(heads), anchor_count, 2)

    generator = np.random.default_rng(0)
    for logits in maps.values():
        generator.standard_normal(dtype=np.float32, out=logits)
    expected = [
        _decode_boxes(maps[head], 2**level, head_anchors)
        for (level, head), head_anchors in zip(heads.items(), anchors, strict=True)
    ]
    if not np.allclose(evaluate_boxes()[1], np.concatenate(expected, axis=1), rtol=1e-5, atol=1e-4):
        raise output.make_error("does not decode boxes as YOLOv5 does")
    return anchors, row_size - 5


def _decode_boxes(logits: np.ndarray, stride: int, anchors: np.ndarray) -> np.ndarray:
    batch_size, _, row_count, column_count = logits.shape
    logits = logits.reshape(batch_size, len(anchors), -1, row_count, column_count)
    boxes = np.moveaxis(1 / (1 + np.exp(-logits)), 2, -1)
    grid = np.stack(np.meshgrid(np.arange(column_count), np.arange(row_count)), axis=-1)
    boxes[..., :2] = (2 * boxes[..., :2] - 0.5 + grid) * stride
    boxes[..., 2:4] = 4 * boxes[..., 2:4] ** 2 * anchors[:, None, None]
    return boxes.reshape(batch_size, -1, boxes.shape[-1])
