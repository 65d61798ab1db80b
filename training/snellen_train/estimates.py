"""Statistics with bootstrap intervals."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import stats

from .images import Array


class Estimate(NamedTuple):
    """A value with its 95% interval, and the number of cases behind it."""

    value: float
    low: float
    high: float
    case_count: int

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f}), n = {self.case_count}"


# Named estimates, computed as they are read.
Figures = Iterator[tuple[str, Estimate]]


def estimate_statistic(statistic: Callable[..., float], *columns: Array) -> Estimate:
    """Resamples the rows of `columns` together. With fewer than two rows, the estimate is NaN."""
    count = len(columns[0])
    if count < 2:
        return Estimate(np.nan, np.nan, np.nan, count)
    result = stats.bootstrap(
        columns, statistic, n_resamples=500, paired=True, vectorized=False, method="percentile", rng=0
    )
    low, high = result.confidence_interval
    return Estimate(float(statistic(*columns)), float(low), float(high), count)


def estimate_mean(values: Array) -> Estimate:
    return estimate_statistic(np.mean, values.astype(float))
