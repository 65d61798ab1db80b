"""Finds the smallest images that retain a fraction of the accuracy, and the range over which they do."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby, takewhile

from .results import Results, Row


@dataclass(frozen=True)
class Recommendation:
    retention: float
    smallest: Row  # The setting with the fewest bytes that retains AP50.
    by_resolution: list[Row]  # The same at each resolution that can retain it.
    by_reach: list[tuple[str, Row]]  # For each bin, the smallest that also retains recall up to it.


def count_reached_bins(row: Row, reference: Row, retention: float) -> int:
    """Counts the bins, from the easiest, whose recall is at least `retention` times the reference's."""
    pairs = zip(row.recalls, reference.recalls, strict=True)
    passing = list(takewhile(lambda pair: pair[0] >= retention * pair[1], pairs))
    # A bin where both recalls are 0 neither ends the range nor extends it.
    return max((count for count, (recall, _) in enumerate(passing, 1) if recall > 0), default=0)


def recommend_setting(results: Results, retention: float) -> Recommendation | None:
    """Returns None if the reference's AP50 is 0, because every setting would then pass."""
    reference = results.reference
    if reference.ap50 == 0:
        return None

    def select_passing(bin_count: int) -> list[Row]:
        def passes(row: Row) -> bool:
            return (
                row.ap50 >= retention * reference.ap50
                and count_reached_bins(row, reference, retention) >= bin_count
            )

        return list(_take_until_failure(results, passes))

    by_resolution = [
        min(rows, key=_get_megabytes) for _, rows in groupby(select_passing(0), lambda row: row.resolution)
    ]
    by_reach = [
        (results.bins.format_reach(bin_count), min(select_passing(bin_count), key=_get_megabytes))
        for bin_count in range(1, count_reached_bins(reference, reference, retention) + 1)
    ]
    return Recommendation(retention, min(by_resolution, key=_get_megabytes), by_resolution, by_reach)


def _get_megabytes(row: Row) -> float:
    return row.megabytes


def _take_until_failure(results: Results, passes: Callable[[Row], bool]) -> Iterator[Row]:
    """A level that passes after a milder one of its codec has failed is noise, and is excluded."""
    for _, levels in groupby(results.select(), lambda row: (row.resolution, row.compression.codec)):
        yield from takewhile(passes, levels)
