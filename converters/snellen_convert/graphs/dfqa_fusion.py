"""Measures each head's weight in the score, and checks that the score is only their weighted mean."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..errors import ConversionError
from .evaluate import RESHAPE_OPS, evaluate_constant, evaluate_postprocessing, make_zero_maps
from .graph import Graph, Node

_FUSION_OPS = {"Relu", "AveragePool", "GlobalAveragePool", "ReduceMean", "ReduceSum"}


def measure_head_weights(
    graph: Graph, output_counts: Mapping[Node, int], map_side: int, requested: Sequence[float] | None
) -> Sequence[float]:
    """Returns the weights that `graph` applies, or `requested` if it outputs the heads separately.

    `output_counts` maps each final convolution to its head count. A graph may output scores, maps or both.
    """
    batch_size, cell_count = graph.input_shape[0] or 2, map_side * map_side
    shapes = {head: (batch_size, count, map_side, map_side) for head, count in output_counts.items()}
    zeros = np.concatenate([*make_zero_maps(shapes).values()], 1)
    outputs = [_skip_final_clip(*output) for output in graph.outputs.items()]

    def evaluate_outputs(maps: np.ndarray) -> np.ndarray:
        """Returns a row for each image, with every score and the mean of every map."""
        parts = np.split(maps, np.cumsum([*output_counts.values()])[:-1], axis=1)
        feeds = dict(zip(output_counts, parts, strict=True))
        columns = []
        for name, node, clip in outputs:
            (values,) = evaluate_postprocessing(
                graph, {name: node}, feeds, (batch_size, 3, 128, 128), _FUSION_OPS
            )
            is_map = values.size % (batch_size * cell_count) == 0
            if is_map and clip:
                raise clip.make_error("clamps each cell; expected only the score to be clamped")
            if values.size % batch_size:
                raise node.make_error(
                    f"outputs {values.size} values for {batch_size} images; expected a multiple"
                )
            columns.append(values.reshape(batch_size, -1, cell_count if is_map else 1).mean(axis=2))
        return np.concatenate(columns, axis=1)

    basis = np.eye(zeros.shape[1], dtype=np.float32)[:, :, None, None]
    weights = np.stack([evaluate_outputs(zeros + vector)[0] for vector in basis], axis=1)
    for std in (0.01, 1, 100):
        maps = np.random.default_rng(0).normal(0, std, zeros.shape).astype(np.float32)
        expected = maps.clip(min=0).mean(axis=(2, 3)) @ weights.T
        if not weights.any() or not np.allclose(evaluate_outputs(maps), expected, rtol=1e-4, atol=1e-5 * std):
            raise outputs[0][1].make_error(
                "is not DFQA's score, a weighted mean of the heads' maps after ReLU"
            )
    return _select_fused_weights(weights, requested)


def _skip_final_clip(name: str, node: Node) -> tuple[str, Node, Node | None]:
    """The engine clamps every score to [0, 1], so a final Clip that is no tighter is skipped and returned."""
    clip = node.skip_identities()
    while clip.op in RESHAPE_OPS:
        clip = clip.get_input()
    if clip.op != "Clip":
        return name, node, None
    low = evaluate_constant(clip, 1).item() if clip.has_input(1) else clip.get_attribute("min", 0)
    high = evaluate_constant(clip, 2).item() if clip.has_input(2) else clip.get_attribute("max", 1)
    if not (low <= 0 and high >= 1):
        raise clip.make_error(f"clamps the score to [{low:g}, {high:g}]; expected [0, 1]")
    return clip.proto.input[0], clip.producers[0] or clip, clip


def _select_fused_weights(weights: np.ndarray, requested: Sequence[float] | None) -> Sequence[float]:
    """`weights` has a row for each output. The score is the output that depends on the most heads."""
    head_counts = np.count_nonzero(weights, axis=1)
    candidates = weights[head_counts == head_counts.max()]
    if not np.allclose(candidates, candidates[0]):
        if requested is None:
            raise ConversionError("the graph does not fuse its heads into one score: pass --head-weights")
        return requested
    # F32 arithmetic preserves six digits: 0.5 may have been measured as 0.49999997.
    measured = [float(f"{weight:.6g}") for weight in candidates[0]]
    if requested and (len(requested) != len(measured) or not np.allclose(requested, measured, atol=1e-3)):
        raise ConversionError(
            f"--head-weights is {list(requested)}, but the file's are {measured}: omit the option"
        )
    return measured
