"""Turns saved detections into one row of metrics for each detector and condition."""

import math
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from .accuracy import Evaluator
from .bins import RecallBins
from .classes import ClassMap
from .plan import UNCOMPRESSED, Compression, Condition, Plan
from .store import Store
from .timing import make_timing_key


@dataclass(frozen=True)
class Row:
    detector: str
    resolution: float
    compression: Compression
    scales: tuple[int, ...]  # The scale counts that ran.
    megapixels: float
    megabytes: float
    psnr: float
    ap50: float
    ap30: float
    recall: float
    recalls: tuple[float, ...]  # In each recall bin.
    milliseconds: float | None


@dataclass(frozen=True)
class Results:
    rows: list[Row]  # In the plan's order.
    bins: RecallBins

    @property
    def reference(self) -> Row:
        """The primary model on the largest images, uncompressed."""
        return self.rows[0]

    @property
    def resolutions(self) -> list[float]:
        return list(dict.fromkeys(row.resolution for row in self.rows))

    def select(self, codec: str = "", resolution: float = 0, detector: str = "") -> list[Row]:
        """The rows of one detector, by default the primary model. An omitted filter matches all."""
        return [
            row
            for row in self.rows
            if row.detector == (detector or self.reference.detector)
            and codec in ("", row.compression.codec)
            and resolution in (0, row.resolution)
        ]

    def select_uncompressed(self) -> list[Row]:
        return [row for row in self.rows if row.compression == UNCOMPRESSED]


def tabulate_results(plan: Plan, store: Store, classes: ClassMap, bins: RecallBins) -> Results:
    evaluator = Evaluator(plan.sources, classes, plan.confidence)
    rows = [
        row
        for condition in plan.list_conditions()
        for row in _make_rows(plan, store, evaluator, bins, condition)
    ]
    return Results(rows, bins)


def _make_rows(
    plan: Plan, store: Store, evaluator: Evaluator, bins: RecallBins, condition: Condition
) -> list[Row]:
    resolution, compression = condition
    scored = ~np.concatenate([source.photo.ignored for source in plan.sources])
    sizes = [source.get_size(resolution) for source in plan.sources]
    rows = []
    for detector in plan.list_detectors(compression):
        saved = [
            store.get_result(plan.make_image_key(source, condition), detector.key) for source in plan.sources
        ]
        accuracy = evaluator.evaluate(zip((item.detections for item in saved), sizes, strict=True))
        error = fmean(item.error for item in saved)
        rows.append(
            Row(
                detector.name,
                resolution,
                compression,
                scales=tuple(sorted({item.detections.scales for item in saved})),
                megapixels=fmean(map(math.prod, sizes)) / 1e6,
                megabytes=fmean(item.size for item in saved) / 1e6,
                psnr=10 * math.log10(255**2 / error) if error else math.inf,
                ap50=accuracy.ap50,
                ap30=accuracy.ap30,
                recall=float(accuracy.is_found[scored].mean()),
                recalls=tuple(float(accuracy.is_found[recall_bin.mask].mean()) for recall_bin in bins.items),
                milliseconds=store.get_timing(make_timing_key(plan, detector, resolution)),
            )
        )
    return rows
