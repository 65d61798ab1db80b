"""Bins the labelled boxes by distance or, if the labels have none, by height."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from matplotlib.ticker import MaxNLocator

from snellen_train.labels import Photo

OCTAVES = 2.0 ** np.arange(3, 14)
MAX_EDGE_COUNT = 6


@dataclass(frozen=True)
class RecallBin:
    name: str  # "20-30 m"
    reach: str  # For this bin and all easier ones: "to 30 m".
    mask: np.ndarray  # A flag for each box of the set, in order.

    @property
    def count(self) -> int:
        return int(self.mask.sum())


@dataclass(frozen=True)
class RecallBins:
    by_distance: bool
    items: list[RecallBin]  # The easiest first. None is empty.

    @property
    def quantity(self) -> str:
        return "distance" if self.by_distance else "box height"

    def format_reach(self, count: int) -> str:
        """Describes the range that the first `count` bins cover."""
        return self.items[count - 1].reach if count else "nowhere"


def make_recall_bins(photos: Sequence[Photo], edges: Sequence[float] = ()) -> RecallBins:
    scored = ~np.concatenate([photo.ignored for photo in photos])
    distances = np.concatenate([photo.distances for photo in photos])
    by_distance = bool(np.isfinite(distances[scored]).any())
    values = distances if by_distance else np.concatenate([p.boxes[:, 3] - p.boxes[:, 1] for p in photos])
    scored &= np.isfinite(values)
    edges = sorted(set(edges)) or _choose_edges(values[scored], by_distance)

    bins, unit = [], "m" if by_distance else "px"
    for low, high in pairwise([0, *edges, np.inf]):
        name = f"{low:g}+ {unit}" if high == np.inf else f"{low:g}\N{EN DASH}{high:g} {unit}"
        if by_distance:
            reach = f"past {low:g} m" if high == np.inf else f"to {high:g} m"
        else:
            reach = f"below {high:g} px" if low == 0 else f"down to {low:g} px"
        recall_bin = RecallBin(
            name, reach if edges else "throughout", scored & (low <= values) & (values < high)
        )
        if recall_bin.count:
            bins.append(recall_bin)
    return RecallBins(by_distance, bins if by_distance else bins[::-1])


def _choose_edges(values: np.ndarray, by_distance: bool) -> list[float]:
    """The outermost bins are unbounded, and absorb the outliers."""
    low, high = np.percentile(values, [2, 98])
    if by_distance:
        choices = [np.array(MaxNLocator(MAX_EDGE_COUNT, steps=[1, 2, 5, 10]).tick_values(0, high))]
    else:
        choices = [np.sort([*OCTAVES, *(1.5 * OCTAVES)]), OCTAVES]
    inside = [[float(edge) for edge in edges if low < edge < high] for edges in choices]
    return next((edges for edges in inside if len(edges) <= MAX_EDGE_COUNT), inside[-1])
