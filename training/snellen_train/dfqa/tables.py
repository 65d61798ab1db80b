"""Markdown tables, for the experiments' results."""

from collections.abc import Sequence

import numpy as np


def format_row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def format_header(*cells: str) -> str:
    return f"{format_row(*cells)}\n{'|---' * len(cells)}|"


def format_deviations(runs: Sequence[Sequence[float]]) -> list[str]:
    """Formats each column of shares as a percentage: the mean ± the sample deviation between the runs."""
    return [f"{column.mean():.1f} ± {column.std(ddof=1):.1f}" for column in 100 * np.transpose(runs)]
